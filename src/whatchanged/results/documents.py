"""The JSON and CSV files that whatchanged stores.

Each is written atomically. A JSON file carries its format version, and a CSV file is safe to open in a spreadsheet.
"""

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from whatchanged.errors import UserError, first_line

PARTIAL = ".partial"


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces `path` once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


# Covers a whole folder: its JSON files, the columns of its CSV files and the arrays of its .npz files.
FORMAT_VERSION = 2


def write_document(file: Path, fields: dict[str, Any]) -> None:
    write_atomically(file, json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, allow_nan=False).encode())


@contextmanager
def stored_document(file: Path) -> Iterator[dict[str, Any]]:
    """Read a stored JSON file. A newer version, or a field that is missing or wrong in the block, is a `UserError`."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{file} has format version {stored['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade whatchanged."
            )
        yield stored
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is damaged, or is not a whatchanged file ({first_line(error)}).") from error


_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that only looks escaped gets one too, so that a reader can always undo this.
    """
    if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS):
        return "'" + cell
    return cell


def write_sheet(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    names = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    text = io.StringIO()
    writer = csv.DictWriter(text, names)
    writer.writeheader()
    writer.writerows({key: _as_text(cell) for key, cell in row.items()} for row in rows)
    write_atomically(path, text.getvalue().encode())


def read_sheet(path: Path) -> list[dict[str, str]]:
    """What `write_sheet` wrote, every cell as text."""

    def unescaped(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell

    csv.field_size_limit(max(csv.field_size_limit(), path.stat().st_size))
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{key: unescaped(cell) for key, cell in row.items()} for row in csv.DictReader(file, restval="")]
