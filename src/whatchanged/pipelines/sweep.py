"""What a sweep does before its first job and after its last."""

from collections.abc import Mapping
from pathlib import Path

from whatchanged import tracking
from whatchanged.config import LoggerConfig
from whatchanged.errors import UserError
from whatchanged.pipelines.reporting import OUTPUTS, apply_gate, report
from whatchanged.report.lines import study_lines
from whatchanged.report.terminal import print_comparison
from whatchanged.results import RunLabel, is_run, write_failure
from whatchanged.results.ownership import take_over
from whatchanged.results.sweeps import SWEEP_FILE, UNFINISHED, find_runs, write_sweep


def begin_sweep(folder: Path, command: str, as_typed: str, jobs: Mapping[Path, RunLabel]) -> None:
    """List the jobs by their folders, so that the report knows which are missing."""
    take_over(folder, command, (*OUTPUTS, SWEEP_FILE))
    write_sweep(folder, as_typed, jobs)
    for job in jobs:
        if is_run(job):  # until its job has run, it may be the result of other settings
            write_failure(job, UNFINISHED)


def end_sweep(folder: Path, logger: LoggerConfig, *, gate: bool = False) -> None:
    """Print the table and write the report. Then any jobs that failed are an error."""
    found = find_runs(folder)
    print_comparison(study_lines(found.runs))
    study, files = report(folder, found)
    if logger.name == "wandb":
        with tracking.wandb_run(logger, folder, None, folder.name, {}) as run:
            if run is not None:
                tracking.log_report(run, files)
    if found.absent:
        listed = (f"  {folder / name}: {absent.reason}" for name, absent in found.absent.items())
        count = f"{len(found.absent)} of {len(found.absent) + len(found.runs)} jobs failed."
        raise UserError("\n".join([count, *listed]))
    if gate:
        apply_gate(study)
