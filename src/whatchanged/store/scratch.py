"""Temporary folders that are deleted with their owner. Those of a killed process are deleted by a later one."""

import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from whatchanged.errors import UserError
from whatchanged.results.documents import stored_document, write_document

_PREFIX, _LOCK, _LIST = "whatchanged-", "in-use", "scratch.json"


def scratch_folder(owner: object, *files: str) -> Path:
    """`files` are the names that the owner will write there. Nothing else in the folder is ever deleted."""
    _remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    lock = FileLock(folder / _LOCK, thread_local=False)
    lock.acquire()
    # Only now, or its lock could be found free although its process is alive.
    write_document(folder / _LIST, {"folder": folder.name, "files": files})
    weakref.finalize(owner, _release, folder, files, lock, os.getpid())
    return folder


def _release(folder: Path, files: tuple[str, ...], lock: BaseFileLock, process: int) -> None:
    if process == os.getpid():  # not in a forked child
        lock.release()
        _remove(folder, files)


def _remove(folder: Path, files: tuple[str, ...]) -> None:
    with suppress(OSError):
        for name in (*files, _LIST, _LOCK):
            (folder / Path(name).name).unlink(missing_ok=True)
        folder.rmdir()


def _remove_abandoned() -> None:
    for listed in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LIST}"):
        with suppress(OSError, Timeout, UserError), stored_document(listed) as stored:
            if stored["folder"] == listed.parent.name:  # else it is a user's copy
                with FileLock(listed.with_name(_LOCK)).acquire(blocking=False):
                    _remove(listed.parent, stored["files"])
