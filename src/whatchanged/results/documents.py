"""The JSON files that the product stores, each with the version of its format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whatchanged.errors import UserError, first_line
from whatchanged.results.atomic import write_atomically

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
