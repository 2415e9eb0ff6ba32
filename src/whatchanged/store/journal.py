"""Long loops that carry on after a kill."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.store.checked import is_intact, writing_checked

LEAST_SECONDS = 1.0
_WORK_PER_SAVE = 50  # so that saving takes at most 2% of the time


class Journal:
    """The steps of a loop that fills `arrays` in place. `left` are those that `file` does not already hold."""

    def __init__(self, file: Path | None, steps: int, arrays: dict[str, np.ndarray]) -> None:
        self._file, self._arrays, done = file, arrays, 0
        if file is not None and is_intact(file):
            with np.load(file) as stored:
                found, done = {name: stored[name] for name in arrays}, int(stored["done"])
                for name, values in found.items():
                    arrays[name][...] = values
                log.info("Resuming after %s of %s prompts.", f"{done:,}", f"{steps:,}")
        self.left = range(done, steps)

    def __iter__(self) -> Iterator[int]:
        due = time.monotonic() + LEAST_SECONDS
        for step in self.left:
            yield step
            if self._file is not None and (started := time.monotonic()) >= due:
                self._save(self._file, step + 1)
                now = time.monotonic()
                due = now + max(LEAST_SECONDS, _WORK_PER_SAVE * (now - started))

    def _save(self, path: Path, done: int) -> None:
        arrays: dict[str, Any] = {"done": done, **self._arrays}
        try:
            with writing_checked(path) as file:
                np.savez(file, allow_pickle=False, **arrays)
        except OSError as error:
            log.warning("Could not save the progress, and the work goes on without: %s", first_line(error))
            self._file = None
