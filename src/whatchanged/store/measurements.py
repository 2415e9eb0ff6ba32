"""Results in the store, and the journal by which a long one carries on after a kill."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np

from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import pack_resamples, with_resamples
from whatchanged.store.entries import Entry, Store, is_intact, remove_checked, writing_checked

# Raise it when a user's file can be read differently. Results on such files then expire, and runs still pool.
READERS_VERSION = 1
_LIBRARIES = {
    "training": ("torch", "transformers", "tokenizers", "numpy", "pytorch-lightning", "datasets"),
    "measuring": ("torch", "transformers", "tokenizers", "numpy", "scipy", "scikit-learn", "concept-erasure"),
}


@cache
def library_versions(work: Literal["training", "measuring"]) -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES[work]}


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


_ARRAY_FILES = ("0.arrays.npz", "0.resamples.npz")


def recall(store: Store, key: dict[str, Any], about: str, measure: Callable[[Path], Result]) -> tuple[Result, bool]:
    """Look up a result in the store, or else measure and store it. The flag says whether it was found.

    `measure` gets a file to keep its progress in.
    """
    with store.entry(key, about) as entry:
        if store.reuse and entry.is_whole(*_ARRAY_FILES):
            return _read(entry), True
        journal = entry.folder / "journal.npz"
        result = measure(journal)
        _write(entry, result)
        remove_checked(journal)
        return result, False


def _write(entry: Entry, result: Result) -> None:
    contents: list[dict[str, Any]] = [result.arrays, pack_resamples(result.metrics)]
    for name, arrays in zip(_ARRAY_FILES, contents, strict=True):
        with writing_checked(entry.folder / name) as file:
            np.savez(file, allow_pickle=False, **arrays)
    metrics = {name: metric.to_json() for name, metric in result.metrics.items()}
    meanings = {name: meaning.to_json() for name, meaning in result.unscored_meanings.items()}
    entry.finish([vars(replace(result, arrays={})) | {"metrics": metrics, "unscored_meanings": meanings}])


def _read(entry: Entry) -> Result:
    (fields,) = entry.record or [{}]
    arrays, resamples = (_arrays(entry.folder / name) for name in _ARRAY_FILES)
    metrics = with_resamples({name: Metric.from_json(stored) for name, stored in fields["metrics"].items()}, resamples)
    meanings = {name: Meaning.from_json(stored) for name, stored in fields["unscored_meanings"].items()}
    return Result(**fields | {"metrics": metrics, "arrays": arrays, "unscored_meanings": meanings})


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return dict(file)
