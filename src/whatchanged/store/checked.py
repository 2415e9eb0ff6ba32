"""Files of the store, each with a hidden checksum file beside it. Those also list what the store may delete."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.results.checksums import checksum
from whatchanged.results.documents import atomic_file, stored_document, write_document

_ENDING = ".checksum"


def _checksum_file(file: Path) -> Path:
    return file.with_name(f".{file.name}{_ENDING}")


def _accepted(file: Path) -> list[str]:
    """The checksums that the file may have."""
    with suppress(FileNotFoundError, UserError), stored_document(_checksum_file(file)) as stored:
        return list(stored["sha256"])
    return []


@contextmanager
def writing_checked(file: Path) -> Iterator[BinaryIO]:
    """Like `atomic_file`. While the new content takes the place of the old, the checksums of both are accepted."""
    with atomic_file(file) as content:
        yield content
        content.flush()
        new = checksum(Path(content.name))
        write_document(_checksum_file(file), {"sha256": [*_accepted(file), new]})
    write_document(_checksum_file(file), {"sha256": [new]})


def is_intact(file: Path) -> bool:
    """Whether the file is there, and is what was written. Damage is logged, as its work is then done again."""
    if not file.is_file():
        return False
    if checksum(file) in _accepted(file):
        return True
    log.warning("%s is damaged, so it is made again.", file)
    return False


def checked_files(folder: Path) -> list[Path]:
    return [file.with_name(file.name[1 : -len(_ENDING)]) for file in folder.glob(f".*{_ENDING}")]


def remove_checked(file: Path) -> None:
    file.unlink(missing_ok=True)
    _checksum_file(file).unlink(missing_ok=True)
