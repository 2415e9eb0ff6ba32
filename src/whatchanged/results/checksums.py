"""Checksums of files, and digests of plain data."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(content: Any) -> str:
    """The sha256 of the content as JSON. Other objects count by their `repr`, so renaming a class changes it."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()


def checksum(file: Path) -> str:
    """The sha256 of a file. A `zipfile.Path` works too."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def checksums_under(folder: Path) -> dict[str, str]:
    """The checksum of every file at any depth, by its path from the folder."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): checksum(file) for file in files}
