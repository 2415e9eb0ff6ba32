"""The files that the product stores: each is written whole or not at all, and JSON carries its version."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from whatchanged.errors import UserError, first_line

PARTIAL = ".partial"


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """What was at `path` stays until the new content is whole and on the disk."""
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
FORMAT_VERSION = 1


def write_document(file: Path, fields: dict[str, Any]) -> None:
    write_atomically(file, json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, allow_nan=False).encode())


@contextmanager
def stored_document(file: Path) -> Iterator[dict[str, Any]]:
    """A JSON file of ours. A newer version, or a field that the block finds wanting, is a `UserError`."""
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
