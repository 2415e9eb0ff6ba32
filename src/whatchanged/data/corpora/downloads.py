"""Finding the table in a corpus as it was downloaded: a file, a zip, or the unpacked folder."""

from pathlib import Path

from whatchanged.data.tables import existing_file, files_in
from whatchanged.errors import UserError

# The name of each corpus's table, before its endings.
_TABLES = {"jigsaw": "train", "rtgender": "annotations"}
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
    path = Path(given).expanduser()
    files = files_in(path)
    if corpus not in _TABLES or (len(files) <= 1 and not path.is_dir()):
        return existing_file(path)
    wanted = _TABLES[corpus]
    if found := _named(files, wanted) or (files[0] if len(files) == 1 else None):
        return found
    raise UserError(f"{path} holds no {wanted}.csv. Name the table itself, as in paths.{corpus}={path / 'NAME.csv'}")


def find_labels(table: Path) -> Path | None:
    """Jigsaw 2018 keeps the labels of test.csv in test_labels.csv."""
    if _stem(table) != "test":
        return None
    home = table.parent.parent if _stem(table.parent) == "test" and table.parent.suffix else table.parent
    archive = next((parent for parent in table.parents if parent.is_file()), home)
    return _named([file for file in files_in(archive) if home in file.parents[:2]], "test_labels")


def _named(files: list[Path], stem: str) -> Path | None:
    """An unpacked table is preferred to the archive that still lies beside it."""
    matches = [file for file in files if _stem(file) == stem]
    unpacked = [file for file in matches if file.suffix.lower() not in (".zip", ".gz")] or matches
    if len(unpacked) > 1:
        raise UserError(f"Both {unpacked[0]} and {unpacked[1]} could be the corpus. Name one of them.")
    return unpacked[0] if unpacked else None


def _stem(path: Path) -> str:
    return path.name.casefold().partition(".")[0]
