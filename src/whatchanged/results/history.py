"""How a saved model was made. The record lies in the model's own folder, so it goes wherever that goes."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from whatchanged.results.atomic import write_atomically
from whatchanged.results.files import FORMAT_VERSION, stored_document
from whatchanged.results.records import RunLabel

HISTORY_FILE = "whatchanged.json"


@dataclass(frozen=True)
class History:
    run: RunLabel
    parent: dict[str, Any]  # the path and revision of the model that training started from
    training: dict[str, Any]
    notes: list[str]


def write_history(folder: Path, history: History) -> None:
    document = {"format_version": FORMAT_VERSION, **asdict(history)}
    write_atomically(folder / HISTORY_FILE, json.dumps(document, indent=1).encode())


def read_history(folder: Path) -> History | None:
    """None for a model that was not saved by a run."""
    if not (folder / HISTORY_FILE).is_file():
        return None
    with stored_document(folder / HISTORY_FILE) as stored:
        return History(RunLabel(**stored["run"]), stored["parent"], stored["training"], stored["notes"])
