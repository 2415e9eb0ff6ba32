"""From the `corpus` config to a corpus that has been read, checked and split."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace

from whatchanged.config import CorpusConfig, PathsConfig, SplitConfig
from whatchanged.console import log
from whatchanged.data.corpora.civil_comments import StreamedRows
from whatchanged.data.corpora.corpus import CLASSES, Corpus
from whatchanged.data.corpora.downloads import WHERE_TO_GET, find_labels, find_table
from whatchanged.data.corpora.labelled import LabelledRows
from whatchanged.data.corpora.store import SplitStore
from whatchanged.data.hub_copies import CIVIL_COMMENTS
from whatchanged.data.network import DownloadError
from whatchanged.data.origin import STARTER_CORPUS, Origin, starter_origin, user_origin, warn_of_fallback
from whatchanged.data.tables import passed_over
from whatchanged.errors import UserError
from whatchanged.results.checksums import digest

Rows = LabelledRows | StreamedRows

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


def _from_file(config: CorpusConfig, given: str, split: SplitConfig) -> Corpus:
    table = find_table(config.name, given)
    origin = user_origin(table)
    labels = find_labels(table, config)
    if labels is not None:
        origin = replace(origin, checksums=origin.checksums | user_origin(labels).checksums)
    if config.name == "rtgender":
        meaning = " or ".join(config.toxic_labels or ["true"])
        proxy = f"RtGender has no toxicity label. As a proxy, toxic means that '{config.label_column}' is {meaning}."
        origin = replace(origin, note=proxy)
    return _read(table.name, origin, config, split, lambda: LabelledRows(table, config, labels))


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
    store = SplitStore(rows, split.test, split.validation)
    labels, shared = store.labels, store.labels.total() - store.counts.total()
    notes = rows.notes()
    if len(labels) < 2:
        found = f"all {labels.total():,} rows are {CLASSES[min(labels)]}" if labels else "no row has a text and a label"
        raise UserError(
            f"{origin.paths[0] if origin.paths else name}: by the column '{rows.columns['label']}', {found}. "
            + " ".join(["A classifier needs both classes.", *passed_over(name, rows.skipped)])
        )
    skipped = rows.skipped + Counter({"held-out rows whose text is also in another split": shared})
    reading = {"columns": rows.columns, "rows": labels.total(), "toxic": labels[1], "passed_over": dict(skipped)}
    # The options that only name groups are left out, as they change no row and no side.
    options = asdict(replace(config, name="file", path=None, hub=None, identity_columns=None, group_column=None))
    content = digest([list(origin.checksums.values()), options, rows.columns["text"], rows.columns["label"]])
    return Corpus(name, store, split, origin, rows.groups, reading, [*notes, *passed_over(name, skipped)], content)
