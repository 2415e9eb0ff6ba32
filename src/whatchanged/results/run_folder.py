"""Reading and writing a run folder: its results, its items and arrays, and the record of a failure."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from whatchanged.errors import Damaged, UserError, first_line
from whatchanged.results.documents import (
    FORMAT_VERSION,
    atomic_file,
    read_sheet,
    stored_document,
    write_document,
    write_sheet,
)
from whatchanged.results.experiment import Experiment
from whatchanged.results.migration import first_release_experiment, first_release_meaning, stored_meaning
from whatchanged.results.ownership import (
    BASELINE_FOLDER,
    MODEL_FOLDERS,
    RESULTS_FILE,
    UNTOUCHED_FOLDER,
    checked_file,
    is_ours,
)
from whatchanged.results.records import Metric, Result, Run, RunLabel, pack_resamples, with_resamples

FAILURE_FILE = "failure.json"
LOG_FILE = "run.log"
_FAILURE_STARTS = (b'{"format_version":', b'{\n "format_version":')


def is_run(folder: Path) -> bool:
    return (folder / RESULTS_FILE).is_file()


def write_measurement(folder: Path, result: Result) -> None:
    sheets = {result.name: result.items} | {f"{result.name}_{name}": rows for name, rows in result.other_items.items()}
    for name, rows in sheets.items():
        if rows:
            write_sheet(folder / "items" / f"{name}.csv", rows)
    for kind, content in {"mediation": result.arrays, "resamples": pack_resamples(result.metrics)}.items():
        if content:
            arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, **content}
            with atomic_file(folder / kind / f"{result.name}.npz") as file:
                np.savez(file, allow_pickle=False, **arrays)


def write_results(folder: Path, run: Run) -> None:
    """Call this last: the file's presence is what marks a run as finished."""
    document = {
        "run": asdict(run.run),
        "metrics": {name: metric.to_json() for name, metric in run.metrics.items()},
        "unscored": run.unscored,
        "unscored_meanings": {name: meaning.to_json() for name, meaning in run.unscored_meanings.items()},
        "experiment": run.experiment and asdict(run.experiment),
        "untouched": {name: metric.to_json() for name, metric in run.untouched.items()},
        "notes": run.notes,
        "provenance": run.provenance,
    }
    write_document(folder / RESULTS_FILE, document)


def read_results(path: str | Path) -> Run:
    """Read a finished run, given its folder or its `results.json`."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RESULTS_FILE
    if not file.is_file():
        raise UserError(f"{file} does not exist: that is not a run's folder, or the run did not finish.")
    checked_file(file.parent, file.name)
    with stored_document(file) as stored:
        metrics, untouched = (
            {name: Metric.from_json(metric, name) for name, metric in named.items()}
            for named in (stored["metrics"], stored.get("untouched", {}))
        )
        notes, unscored = stored.get("notes", []), stored.get("unscored", {})
        if "unscored_meanings" in stored:
            meanings = {name: stored_meaning(meaning) for name, meaning in stored["unscored_meanings"].items()}
        else:
            meanings = {name: first_release_meaning(name, {}) for name in unscored}
        experiment = Experiment(**stored["experiment"]) if stored.get("experiment") else None
        label, provenance = RunLabel(**stored["run"]), stored["provenance"]
        return Run(label, metrics, provenance, untouched, notes, unscored, meanings, experiment)


def run_behind(model_path: str) -> Run | None:
    """The finished run that `model.path` names, by its folder, `model/` or `classifier/`. Else None."""
    folder = Path(model_path).expanduser()
    if folder.name in MODEL_FOLDERS and folder.is_dir() and not is_ours(folder):
        folder = folder.parent
    try:
        return read_results(folder)
    except Damaged:
        raise
    except UserError:  # Hugging Face folders often hold some other results.json
        return None


def write_failure(folder: Path, message: str) -> None:
    write_document(folder / FAILURE_FILE, {"error": message})


def read_failure(folder: Path) -> str | None:
    """Why a sweep's job failed, if it did."""
    if not (file := folder / FAILURE_FILE).is_file():
        return None
    try:
        with stored_document(file) as stored:
            return str(stored["error"])
    except UserError:
        return f"Its {FAILURE_FILE} is damaged. See its {LOG_FILE}."


def clear_failure(folder: Path) -> None:
    """Delete the record of a failure. A file of that name that does not start like ours is the user's, and stays."""
    if (file := folder / FAILURE_FILE).is_file():
        text = file.read_bytes().rstrip(b"\0")
        if any(start.startswith(text[: len(start)]) for start in _FAILURE_STARTS):
            file.unlink()


@dataclass(frozen=True, eq=False)
class Stored:
    """A finished run, whose items and arrays are read on demand.

    A missing file counts as empty, so that a run without its larger files still opens.
    """

    folder: Path
    run: Run

    @cached_property
    def resampled(self) -> Run:
        """The run, with the resamples that pair its metrics with another run's."""
        names = sorted(f"resamples/{file.name}" for file in self.folder.glob("resamples/*.npz"))
        files = filter(None, (checked_file(self.folder, name) for name in names))
        packed = {name: array for file in files for name, array in _arrays(file).items()}
        return replace(self.run, metrics=with_resamples(self.run.metrics, packed))

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.resampled.metrics

    @cached_property
    def baseline(self) -> "Stored | None":
        """What it was compared with, or else the model that its training started from."""
        folder = self.folder / (BASELINE_FOLDER if self.run.baseline_name else UNTOUCHED_FOLDER)
        if checked_file(folder, RESULTS_FILE):
            return Stored(folder, read_results(folder))
        return Stored(folder, Run(self.run.run, self.run.untouched, {})) if self.run.untouched else None

    @cached_property
    def experiment(self) -> Experiment:
        if self.run.experiment:
            return self.run.experiment
        start = self.baseline.run.provenance if self.baseline else {}
        return first_release_experiment(self.run.provenance, start or self.run.provenance)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        file = checked_file(self.folder, f"mediation/{name}.npz")
        return _arrays(file) if file else {}

    def sheet(self, name: str) -> list[dict[str, str]]:
        """The rows of one of the run's CSV files, as in `sheet("items/crows")`."""
        if (file := checked_file(self.folder, f"{name}.csv")) is None:
            return []
        with _reading(file):
            return read_sheet(file)


def _arrays(file: Path) -> dict[str, np.ndarray]:
    with _reading(file), np.load(file) as stored:
        return dict(stored)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, AttributeError, zipfile.BadZipFile, csv.Error) as error:
        raise UserError(f"{file} is damaged ({first_line(error)}). Restore it, or remove it to go without.") from error
