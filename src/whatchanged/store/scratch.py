"""Temporary folders that go with their owner, or after a kill with the next process that needs one."""

import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from filelock import BaseFileLock, FileLock, Timeout

_PREFIX, _LOCK, _READY = "whatchanged-", "in-use", "ready"


def scratch_folder(owner: object) -> Path:
    _remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    lock = FileLock(folder / _LOCK, thread_local=False)
    lock.acquire()
    (folder / _READY).touch()  # before this, its lock may be free although its process is alive
    weakref.finalize(owner, _remove, folder, lock, os.getpid())
    return folder


def _remove(folder: Path, lock: BaseFileLock, process: int) -> None:
    if process == os.getpid():  # not in a forked child
        lock.release()
        rmtree(folder, ignore_errors=True)


def _remove_abandoned() -> None:
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_READY}"):
        with suppress(OSError, Timeout), FileLock(marker.with_name(_LOCK)).acquire(blocking=False):
            rmtree(marker.parent)
