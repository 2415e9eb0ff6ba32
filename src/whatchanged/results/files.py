"""Reading and writing a run folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from whatchanged.errors import UserError, first_line
from whatchanged.results.atomic import atomic_file, write_atomically
from whatchanged.results.records import Metric, Result, Run, RunLabel
from whatchanged.results.resamples import pack_resamples
from whatchanged.results.sheets import write_sheet

# Covers the whole folder: results.json, the columns of its CSV files and the arrays of its .npz files.
FORMAT_VERSION = 1
RESULTS_FILE = "results.json"
FAILURE_FILE = "failure.json"
LOG_FILE = "run.log"
REPORT_FILE = "report.html"
MODEL_FOLDERS = ("model", "classifier")


def is_run(folder: Path) -> bool:
    return (folder / RESULTS_FILE).is_file()


def write_measurement(folder: Path, result: Result) -> None:
    if result.items:
        write_sheet(folder / "items" / f"{result.name}.csv", result.items)
    for kind, content in {"mediation": result.arrays, "resamples": pack_resamples(result.metrics)}.items():
        if content:
            arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, **content}
            with atomic_file(folder / kind / f"{result.name}.npz") as file:
                np.savez(file, allow_pickle=False, **arrays)


def write_results(folder: Path, run: Run) -> None:
    """Call this last: the file's presence is what marks a run as finished."""
    document = {
        "format_version": FORMAT_VERSION,
        "run": asdict(run.run),
        "metrics": {name: metric.to_json() for name, metric in run.metrics.items()},
        "unscored": run.unscored,
        "untouched": {name: metric.to_json() for name, metric in run.untouched.items()},
        "notes": run.notes,
        "provenance": run.provenance,
    }
    write_atomically(folder / RESULTS_FILE, json.dumps(document, indent=1, allow_nan=False).encode())


def read_results(path: str | Path) -> Run:
    """Read a finished run, given its folder or its `results.json`."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RESULTS_FILE
    if not file.is_file():
        raise UserError(f"{file} does not exist: that is not a run's folder, or the run did not finish.")
    with stored_document(file) as stored:
        metrics, untouched = (
            {name: Metric.from_json(metric) for name, metric in named.items()}
            for named in (stored["metrics"], stored.get("untouched", {}))
        )
        remarks = stored.get("notes", []), stored.get("unscored", {})
        return Run(RunLabel(**stored["run"]), metrics, stored["provenance"], untouched, *remarks)


@contextmanager
def stored_document(file: Path) -> Iterator[dict[str, Any]]:
    """A JSON file of ours. A newer version, or a field that the block finds wanting, is a `UserError`."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{file} has format version {stored['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade whatchanged."
            )
        yield stored
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} is not a whatchanged file ({first_line(error)}).") from error


def run_behind(model_path: str) -> Run | None:
    """The finished run that `model.path` names, by its folder, `model/` or `classifier/`. Else None."""
    folder = Path(model_path).expanduser()
    if folder.name in MODEL_FOLDERS and folder.is_dir():
        folder = folder.parent
    try:
        return read_results(folder)
    except UserError:  # Hugging Face folders often hold some other results.json
        return None


def write_failure(folder: Path, message: str) -> None:
    write_atomically(folder / FAILURE_FILE, json.dumps({"format_version": FORMAT_VERSION, "error": message}).encode())


def read_failure(folder: Path) -> str | None:
    """Why a sweep's job failed, if it did."""
    file = folder / FAILURE_FILE
    return json.loads(file.read_bytes())["error"] if file.is_file() else None
