"""The checksums by which a stored file is known to be the one that was written."""

import hashlib
from pathlib import Path


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def checksums_under(folder: Path) -> dict[str, str]:
    """Of every file at any depth, by its path from the folder."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): checksum(file) for file in files}
