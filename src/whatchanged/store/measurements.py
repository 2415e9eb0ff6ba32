"""Results in the store."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.resamples import pack_resamples, with_resamples
from whatchanged.store.checked import remove_checked, writing_checked
from whatchanged.store.entries import Entry, Store

_ARRAY_FILES = ("0.arrays.npz", "0.resamples.npz")


def recall(store: Store, key: dict[str, Any], about: str, measure: Callable[[Path], Result]) -> tuple[Result, bool]:
    """The result, and whether it was stored. If it was not, `measure` gets a file to keep its progress in."""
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
