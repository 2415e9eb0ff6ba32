"""The store's folders: one for each key, used by one job at a time."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from whatchanged.console import log
from whatchanged.errors import UserError
from whatchanged.results.atomic import PARTIAL, write_atomically
from whatchanged.store.keys import digest

_FORMAT = "v1"
_ABOUT, _RECORD = "about.json", "record.json"
_KEY = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Entry:
    folder: Path

    @property
    def about(self) -> str:
        return (self._read(_ABOUT) or {}).get("about", "")

    @property
    def record(self) -> Any | None:
        """None until the work is finished."""
        return self._read(_RECORD)

    @property
    def size(self) -> int:
        size = 0
        for file in self.folder.glob("*"):
            with suppress(FileNotFoundError):  # a running job renames its files
                size += file.stat().st_size
        return size

    def finish(self, record: Any) -> None:
        """Call this last, once the entry's other files are whole."""
        write_atomically(self.folder / _RECORD, json.dumps(record, default=lambda number: number.item()).encode())

    def _read(self, name: str) -> Any | None:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None


@dataclass(frozen=True)
class Store:
    """Without `reuse`, finished work is done again, and then replaces what was stored. Unfinished work resumes."""

    root: Path
    reuse: bool = True

    def require_writable(self) -> None:
        nearest = next(path for path in (self.root / _FORMAT, self.root, *self.root.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"Cannot keep the store of stages in {self.root}. Name another folder in paths.stages.")

    @contextmanager
    def entry(self, ingredients: dict[str, Any], about: str) -> Iterator[Entry]:
        """A job that wants an entry which another is making waits, and then finds it finished."""
        entry = Entry(self.root / _FORMAT / digest(ingredients)[:32])
        with exclusively(self._lock_file(entry), about):
            if not entry.about:
                document = json.dumps({"about": about, "ingredients": ingredients}, indent=1, default=repr)
                write_atomically(entry.folder / _ABOUT, document.encode())
            for left_by_a_kill in entry.folder.glob(f".*{PARTIAL}"):
                left_by_a_kill.unlink()
            yield entry

    def entries(self) -> list[Entry]:
        folders = (self.root / _FORMAT).glob("*")
        return [Entry(folder) for folder in sorted(folders) if folder.is_dir() and _KEY.fullmatch(folder.name)]

    def remove(self, entry: Entry) -> bool:
        """False if a job is using it."""
        try:
            with FileLock(self._lock_file(entry)).acquire(blocking=False):
                (entry.folder / _RECORD).unlink(missing_ok=True)
                shutil.rmtree(entry.folder)
        except Timeout:
            return False
        return True

    def _lock_file(self, entry: Entry) -> Path:
        return self.root / _FORMAT / "locks" / entry.folder.name


@contextmanager
def exclusively(lock_file: Path, about: str) -> Iterator[None]:
    """The system releases the lock when its process dies, however that happens."""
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
