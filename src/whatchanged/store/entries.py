"""The store's entries: one folder for each key, used by one job at a time.

Each file of an entry has a hidden checksum file beside it. The store deletes no file that lacks one, except those that
the first release wrote.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.results.checksums import checksum, digest
from whatchanged.results.documents import PARTIAL, atomic_file, stored_document, write_document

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


_FORMAT = "v1"
_ABOUT, _RECORD = "about.json", "record.json"
_KEY = re.compile(r"[0-9a-f]{32}")
_PARTIAL_FILE = re.compile(rf"\..+\.[0-9a-f]{{32}}{re.escape(PARTIAL)}")
# The first release kept no checksums, so its files are known by name.
_FIRST_RELEASE_FILE = re.compile(
    r"(about|record)\.json|(weights|checkpoint)\.pt|(journal|\d+\.(arrays|resamples))\.npz"
)


@dataclass(frozen=True)
class Entry:
    """The folder of one piece of work, such as a training stage or a measurement."""

    folder: Path

    @property
    def about(self) -> str:
        described = self._read(_ABOUT)
        return described.get("about", "") if isinstance(described, dict) and "ingredients" in described else ""

    @property
    def record(self) -> Any | None:
        """None until the work is finished. Only `is_whole` says that it can be trusted."""
        return self._read(_RECORD)

    @property
    def files(self) -> list[Path]:
        """The files that the store wrote. A folder with none is not an entry, whatever its name."""
        if checked := checked_files(self.folder):
            return checked + self.partial_files
        named = [file for file in self.folder.iterdir() if _FIRST_RELEASE_FILE.fullmatch(file.name)]
        return named + self.partial_files if self.about else []

    @property
    def partial_files(self) -> list[Path]:
        return [file for file in self.folder.glob(f".*{PARTIAL}") if _PARTIAL_FILE.fullmatch(file.name)]

    @property
    def size(self) -> int:
        size = 0
        for file in self.files:
            with suppress(FileNotFoundError):  # a running job renames its files
                size += file.stat().st_size
        return size

    def is_whole(self, *names: str) -> bool:
        """Whether the work is finished, and its record and the files named are what was written."""
        return all(is_intact(self.folder / name) for name in (_RECORD, *names))

    def finish(self, record: Any) -> None:
        """Call this last, once the entry's other files are whole."""
        with writing_checked(self.folder / _RECORD) as file:
            file.write(json.dumps(record, default=lambda number: number.item()).encode())

    def _read(self, name: str) -> Any | None:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None


@dataclass(frozen=True)
class Store:
    """The cache of work. Without `reuse`, finished work is done again. Without `resume`, so is unfinished work."""

    root: Path
    reuse: bool = True
    resume: bool = True

    @contextmanager
    def entry(self, key: dict[str, Any], about: str) -> Iterator[Entry]:
        """Lock and yield the entry for `key`. If another job is making it, wait for that job."""
        entry = Entry(self.root / _FORMAT / digest(key)[:32])
        with exclusively(self._lock_file(entry), about):
            if not self.resume:
                for stored in checked_files(entry.folder):
                    remove_checked(stored)
            if not entry.about:
                document = json.dumps({"about": about, "ingredients": key}, indent=1, default=repr)
                with writing_checked(entry.folder / _ABOUT) as file:
                    file.write(document.encode())
            for partial in entry.partial_files:
                partial.unlink()
            yield entry

    def entries(self) -> list[Entry]:
        folders = (self.root / _FORMAT).glob("*")
        found = (Entry(folder) for folder in sorted(folders) if folder.is_dir() and _KEY.fullmatch(folder.name))
        return [entry for entry in found if entry.files]

    def remove(self, entry: Entry) -> bool:
        """Delete an entry, or return False if a job is using it. Any file that the store did not write stays."""
        try:
            with FileLock(self._lock_file(entry)).acquire(blocking=False):
                # First what marks it as finished, and last what marks it as an entry.
                for file in sorted(entry.files, key=lambda file: (file.name != _RECORD, file.name == _ABOUT)):
                    remove_checked(file)
                if not any(entry.folder.iterdir()):
                    entry.folder.rmdir()
        except Timeout:
            return False
        return True

    def _lock_file(self, entry: Entry) -> Path:
        return self.root / _FORMAT / "locks" / entry.folder.name


def open_store(folder: str, *, reuse: bool) -> Store:
    """Refuses a folder that cannot be written, before any work is done that would be lost."""
    root = Path(folder)
    nearest = next(path for path in (root / _FORMAT, root, *root.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot keep the store of stages in {root}. Name another folder in paths.stages.")
    return Store(root, reuse)


@contextmanager
def exclusively(lock_file: Path, about: str) -> Iterator[None]:
    """Hold a file lock. The system releases it when its process dies, however that happens."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another job, which is at work on %s.", about)
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()
