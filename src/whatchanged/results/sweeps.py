"""The list of a sweep's jobs, by which its report knows the runs that are missing."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from whatchanged.results.documents import stored_document, write_document
from whatchanged.results.ownership import drafting, is_ours
from whatchanged.results.records import Run, RunLabel
from whatchanged.results.run_folder import LOG_FILE, is_run, read_failure, read_results, run_behind

SWEEP_FILE, TABLE_FILE = "sweep.json", "results.csv"
UNFINISHED = "It did not finish."


@dataclass(frozen=True)
class Absent:
    """A job with no results."""

    label: RunLabel
    reason: str

    @property
    def state(self) -> str:
        return "missing" if self.reason == UNFINISHED else "failed"


@dataclass(frozen=True)
class Found:
    """The runs and the jobs without results under a folder, each keyed by its path from that folder."""

    runs: dict[str, Run] = field(default_factory=dict)
    absent: dict[str, Absent] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # runs that an earlier sweep left in a sweep's folder


def write_sweep(folder: Path, command: str, jobs: Mapping[Path, RunLabel]) -> None:
    listed = {Path(os.path.relpath(path, folder)).as_posix(): asdict(label) for path, label in jobs.items()}
    with drafting(folder, "sweep", [SWEEP_FILE]) as draft:
        write_document(draft.folder / SWEEP_FILE, {"command": command, "jobs": listed})


def find_runs(root: Path) -> Found:
    """A run, the jobs of a sweep, or the runs and sweeps at any depth of some other folder."""
    found = Found()
    for place, below, _ in os.walk(root):
        folder = Path(place)
        if (folder / SWEEP_FILE).is_file():
            _add_sweep(found, root, folder)
        elif is_run(folder) and (is_ours(folder) or run_behind(place)):
            found.runs[folder.relative_to(root).as_posix()] = read_results(folder)
        elif not _is_unfinished_run(folder):  # whose `untouched/` is no run of the study
            below.sort()
            continue
        below.clear()
    return found


def _is_unfinished_run(folder: Path) -> bool:
    return is_ours(folder) and (folder / LOG_FILE).is_file()


def _add_sweep(found: Found, root: Path, folder: Path) -> None:
    with stored_document(folder / SWEEP_FILE) as stored:
        found.commands.append(stored["command"])
        jobs = {folder / name: RunLabel(**label) for name, label in stored["jobs"].items()}
    found.unlisted.extend(path.name for path in sorted(folder.iterdir()) if path not in jobs and is_run(path))
    for job, label in jobs.items():
        name, failure = job.relative_to(root).as_posix(), read_failure(job)
        if failure or not is_run(job):
            found.absent[name] = Absent(label, failure or UNFINISHED)
        else:
            found.runs[name] = read_results(job)
