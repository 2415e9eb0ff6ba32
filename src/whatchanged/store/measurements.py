"""Results in the store."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whatchanged.results import Metric, Result
from whatchanged.results.resamples import pack_resamples, with_resamples
from whatchanged.store.checked import remove_checked, writing_checked
from whatchanged.store.entries import Entry, Store


def recall(
    store: Store, ingredients: dict[str, Any], about: str, measure: Callable[[Path], list[Result]]
) -> tuple[list[Result], bool]:
    """The results, and whether they were stored. If not, `measure` gets a file to keep its progress in."""
    with store.entry(ingredients, about) as entry:
        if store.reuse and (stored := _read(entry)) is not None:
            return stored, True
        journal = entry.folder / "journal.npz"
        results = measure(journal)
        for index, result in enumerate(results):
            for kind, arrays in {"arrays": result.arrays, "resamples": pack_resamples(result.metrics)}.items():
                with writing_checked(entry.folder / f"{index}.{kind}.npz") as file:
                    content: dict[str, Any] = arrays
                    np.savez(file, allow_pickle=False, **content)
        entry.finish([vars(replace(result, arrays={})) | {"metrics": _metrics(result)} for result in results])
        remove_checked(journal)
        return results, False


def _metrics(result: Result) -> dict[str, Any]:
    return {name: metric.to_json() for name, metric in result.metrics.items()}


def _arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return dict(file)


def _read(entry: Entry) -> list[Result] | None:
    if not entry.is_whole() or (record := entry.record) is None:
        return None
    results = []
    for index, fields in enumerate(record):
        names = [f"{index}.{kind}.npz" for kind in ("arrays", "resamples")]
        if not entry.is_whole(*names):
            return None
        arrays, resamples = (_arrays(entry.folder / name) for name in names)
        metrics = {name: Metric.from_json(metric) for name, metric in fields["metrics"].items()}
        results.append(Result(**fields | {"metrics": with_resamples(metrics, resamples), "arrays": arrays}))
    return results
