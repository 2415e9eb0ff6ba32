"""How a saved model was made. The record lies in the model's own folder, so it goes wherever that goes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from whatchanged.errors import Damaged
from whatchanged.results.checksums import checksum, checksums_under
from whatchanged.results.documents import stored_document, write_document
from whatchanged.results.records import RunLabel

HISTORY_FILE = "whatchanged.json"


@dataclass(frozen=True)
class History:
    run: RunLabel
    parent: dict[str, Any]  # the path and revision of the model that training started from
    training: dict[str, Any]
    notes: list[str]


def write_history(folder: Path, history: History) -> None:
    """Call this last: it also lists the checksums of the model's files."""
    files = {name: found for name, found in checksums_under(folder).items() if name != "README.md"}
    write_document(folder / HISTORY_FILE, {**asdict(history), "files": files})


def require_intact_model(folder: Path, *only: str) -> None:
    """Refuses a model of ours if any of its files, or of those named, is not what its run saved."""
    if not (folder / HISTORY_FILE).is_file():
        return
    with stored_document(folder / HISTORY_FILE) as stored:
        for name, expected in stored.get("files", {}).items():  # the first release listed none
            file = folder / name
            if (name in only or not only) and not (file.is_file() and checksum(file) == expected):
                on_purpose = f"If you changed the model on purpose, delete {HISTORY_FILE} beside it."
                raise Damaged(file, f"Restore it, or run its command again. {on_purpose}")


def read_history(folder: Path) -> History | None:
    """None for a model that was not saved by a run."""
    if not (folder / HISTORY_FILE).is_file():
        return None
    with stored_document(folder / HISTORY_FILE) as stored:
        return History(RunLabel(**stored["run"]), stored["parent"], stored["training"], stored["notes"])
