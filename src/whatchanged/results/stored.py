"""A finished run with its items and arrays, which are read when they are asked for."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from whatchanged.errors import UserError, first_line
from whatchanged.results.experiment import Experiment
from whatchanged.results.files import read_results
from whatchanged.results.migration import first_release_experiment
from whatchanged.results.ownership import BASELINE_FOLDER, RESULTS_FILE, UNTOUCHED_FOLDER, checked_file
from whatchanged.results.records import Metric, Run, with_resamples
from whatchanged.results.sheets import read_sheet


@dataclass(frozen=True, eq=False)
class Stored:
    """A file that is not there counts as empty, so that a run without its larger files still opens."""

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
        """As in `sheet("items/crows")`."""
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
