"""Finding the table in a corpus as it was downloaded: a file, a zip, or the unpacked folder."""

import re
from dataclasses import replace
from pathlib import Path

from whatchanged.config import CorpusConfig
from whatchanged.data.corpora.labelled import corpus_columns
from whatchanged.data.tables import existing_file, open_table
from whatchanged.data.tables.source import CLUTTER, stored, zip_members
from whatchanged.errors import UserError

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
