"""Output folders. A command replaces what the same command left there, and never anything else."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from whatchanged.errors import UserError
from whatchanged.results.atomic import write_atomically
from whatchanged.results.files import FORMAT_VERSION, stored_document

_MARKER = ".whatchanged.json"


def is_ours(folder: Path) -> bool:
    return (folder / _MARKER).is_file()


def require_ours(folder: Path, command: str, outputs: Sequence[str]) -> None:
    if not (taken := [name for name in outputs if (folder / name).exists()]):
        return
    if not is_ours(folder):
        raise UserError(f"{folder} is no run's folder, but has '{taken[0]}'. Choose another output folder.")
    with stored_document(folder / _MARKER) as stored:
        if stored["command"] != command:
            raise UserError(f"{folder} holds the results of `{stored['command']}`. Choose another output folder.")


def take_over(folder: Path, command: str, outputs: Sequence[str]) -> None:
    """Remove the earlier outputs, in the order given, and mark the folder as this command's."""
    require_ours(folder, command, outputs)
    write_atomically(folder / _MARKER, json.dumps({"format_version": FORMAT_VERSION, "command": command}).encode())
    for path in (folder / name for name in outputs):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def adopt(folder: Path, outputs: Sequence[str]) -> None:
    """For `report`, which also replaces these outputs where another command left them."""
    if not is_ours(folder):
        take_over(folder, "report", outputs)
