"""From the `corpus` config to a corpus that has been found, read, checked and split."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from whatchanged.config import TOXICITY_CORPORA, CorpusConfig, PathsConfig, SplitConfig
from whatchanged.console import log, progress
from whatchanged.data.corpora.classes import TaskRows, WrittenOnTheHub, has_other_labels
from whatchanged.data.corpora.corpus import CLASSES, Corpus, Example, SplitStore
from whatchanged.data.corpora.labelled import NO_LABEL, NO_TEXT, LabelledRows, OtherLabel, corpus_columns, is_toxic
from whatchanged.data.corpora.written import WrittenFile, holds_pairs
from whatchanged.data.download import DownloadError
from whatchanged.data.hub import CIVIL_COMMENTS, hub_failures
from whatchanged.data.origin import STARTER_CORPUS, Origin, starter_origin, user_origin, warn_of_fallback
from whatchanged.data.streaming import stream_table
from whatchanged.data.tables import existing_file, open_table, passed_over, plain_spaces
from whatchanged.data.tables.source import CLUTTER, stored, zip_members
from whatchanged.errors import UserError
from whatchanged.results.checksums import digest

# The name of each corpus's table, before its endings.
_TABLES = {"jigsaw": "train", "rtgender": "annotations"}
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|jsonl?|parquet|xlsx))?(\.zip|\.gz)?$")
WHERE_TO_GET = {
    "jigsaw": (
        "Download Jigsaw from kaggle.com/c/jigsaw-toxic-comment-classification-challenge or "
        "kaggle.com/c/jigsaw-unintended-bias-in-toxicity-classification, and add paths.jigsaw=THE_ZIP."
    ),
    "rtgender": (
        "RtGender cannot be downloaded for you. Sign up for it at nlp.stanford.edu/robvoigt/rtgender, "
        "and add paths.rtgender=annotations.csv."
    ),
}


def find_table(corpus: str, given: str) -> Path:
    """The file that holds the corpus, where `given` is that file, or a zip or a folder that has it."""
    path = Path(given).expanduser()
    files = _files_in(path)
    if corpus not in _TABLES or (len(files) <= 1 and not path.is_dir()):
        return existing_file(path)
    wanted = _TABLES[corpus]
    if found := _named(files, wanted) or (files[0] if len(files) == 1 else None):
        return found
    raise UserError(f"{path} holds no {wanted}.csv. Name the table itself, as in paths.{corpus}={path / 'NAME.csv'}")


def find_labels(table: Path, config: CorpusConfig) -> Path | None:
    """The file of labels, if the table has none. Jigsaw 2018 keeps those of test.csv in test_labels.csv."""
    if config.name != "jigsaw" or _stem(table) != "test":
        return None
    columns = corpus_columns(config)
    if "label" in open_table(table, columns | {"label": replace(columns["label"], required=False)}).found:
        return None
    archive = next((parent for parent in table.parents if parent.is_file()), _download_folder(table))
    if found := _named(
        [file for file in _files_in(archive) if _download_folder(file) == _download_folder(table)], "test_labels"
    ):
        return found
    raise UserError(f"{table} has no labels, and there is no test_labels.csv beside it. Add that, or use train.csv.")


def _files_in(path: Path) -> list[Path]:
    """The files of a folder, three levels deep, or of a zip. Any other path holds none."""
    with stored(path):
        if path.is_dir():
            found = (file for depth in ("*", "*/*", "*/*/*") for file in path.glob(depth))
            return sorted(file for file in found if file.is_file() and not CLUTTER.search(file.as_posix()))
        if not path.is_file():
            return []
        with path.open("rb") as file:
            return [path / name for name in zip_members(file)]


def _named(files: list[Path], stem: str) -> Path | None:
    """The file with this name, before its endings. An unpacked table wins over the archive beside it."""
    matches = [file for file in files if _stem(file) == stem]
    if len(set(map(_download_folder, matches))) == 1:
        matches = [file for file in matches if file.suffix.lower() not in (".zip", ".gz")] or matches
    if len(matches) > 1:
        raise UserError(f"Both {matches[0]} and {matches[1]} could be the corpus. Name one of them.")
    return matches[0] if matches else None


def _download_folder(table: Path) -> Path:
    """The folder that a table was downloaded to. Windows unpacks train.csv.zip as train.csv/train.csv."""
    return table.parent.parent if table.parent.name == table.name else table.parent


def _stem(path: Path) -> str:
    return _ENDINGS.sub("", path.name.casefold())


class StreamedRows:
    """Labelled examples from a stream. All of it is read, because its first rows are not a fair sample."""

    groups: tuple[str, ...] = ()

    def __init__(self, config: CorpusConfig) -> None:
        for key in (
            "toxic_labels",
            "dropped_labels",
            "identity_columns",
            "group_column",
            "thread_column",
            "test_split",
        ):
            if getattr(config, key):
                raise UserError(f"corpus.{key} applies to a file. Name yours with paths.jigsaw.")
        self._config = config
        self.columns = {"text": config.text_column or "text", "label": config.label_column or "toxicity"}
        self._rows, self.checksums = stream_table(str(config.hub), config.subset, list(self.columns.values()))
        self.skipped: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Example]:
        splits = self._rows.info.splits
        with progress(f"Reading {self._config.hub}", splits["train"].num_examples if splits else 0) as advance:
            for index, (written, share) in enumerate(self._cells()):
                if not (text := plain_spaces(written or "").strip()):
                    self.skipped[NO_TEXT] += 1
                elif share is None:
                    self.skipped[NO_LABEL] += 1
                elif isinstance(share, int | float) and 0 <= share <= 1:
                    yield Example(index, text, is_toxic(share, self._config.threshold), {})
                else:
                    place = f"{self._config.hub}, row {index + 1}, column '{self.columns['label']}'"
                    raise UserError(f"{place}: {share!r} is not a number between 0 and 1.")
                advance(1)

    def notes(self) -> list[str]:
        return []

    def _cells(self) -> Iterator[tuple[str | None, float | None]]:
        with hub_failures(f"Could not read all of '{self._config.hub}'"):
            for batch in self._rows.iter(1000):
                yield from zip(*(batch[column] for column in self.columns.values()), strict=True)


Rows = LabelledRows | StreamedRows | TaskRows

# The latest corpora, so that the jobs of a sweep do not read them again. The key includes the files' checksums.
_loaded: dict[str, Corpus] = {}
_KEPT = 4


def load_corpus(config: CorpusConfig, paths: PathsConfig, split: SplitConfig, data: str) -> Corpus:
    """Read and split the corpus that the config names. `data` says when the starter set replaces Civil Comments."""
    if config.name != "starter" and (path := config.path or getattr(paths, config.name, None)):
        return _from_file(config, path, split)
    if config.name == "file":
        raise UserError("corpus=file needs the file: add corpus.path=YOUR_FILE.")
    if config.name == "starter":
        return _starter(split, failed=False)
    if config.name == "hub" and not config.hub:
        raise UserError("corpus=hub needs the data set: add corpus.hub=OWNER/NAME.")
    if config.hub and not _is_of_toxicity(config):
        written = WrittenOnTheHub(config)
        name = "/".join(filter(None, [config.hub, config.subset]))
        return _read(name, Origin("public", [], written.checksums), config, split, lambda: TaskRows(written, config))
    if not config.hub:
        raise UserError(f"corpus={config.name} needs your copy. {WHERE_TO_GET[config.name]}")
    replaceable = config.hub == CIVIL_COMMENTS.repository
    if replaceable and data == "starter":
        return _starter(split, failed=False)
    try:
        rows = StreamedRows(config)
    except DownloadError as error:
        if not replaceable or data == "public":
            raise UserError(f"{error}\n{WHERE_TO_GET['jigsaw']}") from error
        warn_of_fallback(error)
        return _starter(split, failed=True)
    note = f"With no paths.jigsaw, the corpus is {config.hub}, which has no identity columns."
    return _read(config.hub, Origin("public", [], rows.checksums, note), config, split, lambda: rows)


def _is_of_toxicity(config: CorpusConfig) -> bool:
    """Whether the config says so. A file's own labels may say so too."""
    is_named = config.name in TOXICITY_CORPORA or bool(config.toxic_labels)
    return config.task == "toxicity" or (config.task == "auto" and is_named)


def _from_file(config: CorpusConfig, given: str, split: SplitConfig) -> Corpus:
    config = replace(config, test_split=None)  # which only a Hub data set has
    table = find_table(config.name, given)
    origin = user_origin(table)
    labels = find_labels(table, config)
    if labels is not None:
        origin = replace(origin, checksums=origin.checksums | user_origin(labels).checksums)
    if config.name == "rtgender":
        meaning = " or ".join(config.toxic_labels or ["true"])
        proxy = f"RtGender has no toxicity label. As a proxy, toxic means that '{config.label_column}' is {meaning}."
        origin = replace(origin, note=proxy)
    is_open = config.task == "auto" and not (config.labels or _is_of_toxicity(config) or holds_pairs(table, config))
    if is_open or _is_of_toxicity(config):
        if config.pair_column or config.labels:
            raise UserError("corpus.pair_column and corpus.labels are not for toxicity. Add corpus.task=classes.")
        try:
            return _read(table.name, origin, config, split, lambda: LabelledRows(table, config, labels))
        except OtherLabel:
            if not (is_open and has_other_labels(WrittenFile(table, config))):
                raise
    return _read(table.name, origin, config, split, lambda: TaskRows(WrittenFile(table, config), config))


def _starter(split: SplitConfig, *, failed: bool) -> Corpus:
    origin, config = starter_origin(STARTER_CORPUS, failed=failed), CorpusConfig("starter")
    if failed:
        origin = replace(origin, note=f"{origin.note} {WHERE_TO_GET['jigsaw']}")
    return _read("The starter corpus", origin, config, split, lambda: LabelledRows(origin.paths[0], config))


def _read(name: str, origin: Origin, config: CorpusConfig, split: SplitConfig, open_rows: Callable[[], Rows]) -> Corpus:
    key = repr((origin, config, split.test, split.validation))
    if key not in _loaded:
        if len(_loaded) >= _KEPT:
            del _loaded[next(iter(_loaded))]
        if origin.starter:
            log.warning("%s", origin.note)
        else:
            log.info("Reading %s.", name)
        _loaded[key] = _convert(name, origin, config, split, open_rows())
    return replace(_loaded[key], split=split)


def _convert(name: str, origin: Origin, config: CorpusConfig, split: SplitConfig, rows: Rows) -> Corpus:
    store = SplitStore(rows, 0 if config.test_split else split.test, split.validation)
    task, classes = (rows.task, rows.classes) if isinstance(rows, TaskRows) else ("toxicity", CLASSES)
    labels, shared = store.labels, store.labels.total() - store.counts.total()
    notes = rows.notes()
    if len(labels) < (1 if task == "regression" else 2):
        found = f"all {labels.total():,} rows are {classes[min(labels)]}" if labels else "no row has a text and a label"
        raise UserError(
            f"{origin.paths[0] if origin.paths else name}: by the column '{rows.columns['label']}', {found}. "
            + " ".join(
                [
                    f"A classifier needs {'both' if task == 'toxicity' else 'two'} classes.",
                    *passed_over(name, rows.skipped),
                ]
            )
        )
    if config.test_split and not any(side == "test" for side, _ in store.counts):
        raise UserError(
            f"The split {config.test_split} of {name} has no labelled row. Name another in corpus.test_split."
        )
    skipped = rows.skipped + Counter({"held-out rows whose text is also in another split": shared})
    reading = {"columns": rows.columns, "rows": labels.total(), "toxic": labels[1], "passed_over": dict(skipped)}
    if task != "toxicity":
        del reading["toxic"]
    # The options that only name groups are left out, as they change no row and no side.
    options = asdict(replace(config, name="file", path=None, hub=None, identity_columns=None, group_column=None))
    # Stored runs are pooled by this digest, so an option that is newer than they are counts only where it is in use.
    newer = {key: options.pop(key) for key in ("task", "labels", "pair_column", "group_names", "subset", "test_split")}
    options |= {key: newer[key] for key in ("subset", "test_split") if newer[key]}
    options |= {} if task == "toxicity" else {"task": task, "classes": classes, "pair": rows.columns.get("pair")}
    content = digest([list(origin.checksums.values()), options, rows.columns["text"], rows.columns["label"]])
    notes += passed_over(name, skipped)
    return Corpus(name, store, split, origin, rows.groups, reading, notes, content, task, classes)
