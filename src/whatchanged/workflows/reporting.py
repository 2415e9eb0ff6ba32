"""Showing results: around a sweep, at the end of a run, and for `whatchanged report`."""

import sys
from collections.abc import Mapping
from pathlib import Path

from whatchanged.comparison.study import Study, arrange
from whatchanged.config import LoggerConfig
from whatchanged.errors import UserError
from whatchanged.integrations import wandb_run as tracking
from whatchanged.report.findings import find, gate_of
from whatchanged.report.page import write_report
from whatchanged.report.run_tables import print_comparison, print_metrics, print_paired, study_lines, write_results_csv
from whatchanged.report.summary import print_findings
from whatchanged.results import REPORT_FILE, Run, RunLabel, is_run, write_failure
from whatchanged.results.ownership import REPORT_OUTPUTS, drafting, is_ours, take_over
from whatchanged.results.sweeps import SWEEP_FILE, TABLE_FILE, UNFINISHED, Found, find_runs, write_sweep

OUTPUTS = (TABLE_FILE, *REPORT_OUTPUTS)
GATE_STATUS = 3


def show_run(run: Run, folder: Path) -> Study:
    """Print a finished run's findings and table, and where its files are."""
    lines, study = study_lines({folder.resolve().name: run}), arrange(folder, Found({".": run}))
    print_findings(find(study))
    if run.run.command == "train":
        print_comparison(lines)
    elif run.baseline_name:
        print_paired(study.arms[-1], lines[-1])
    else:
        print_metrics(lines[-1])
    print(f"Results: {folder}")
    if (folder / REPORT_FILE).is_file():
        print(f"Report: {folder / REPORT_FILE}")
    return study


def apply_gate(study: Study) -> None:
    """Exit with `GATE_STATUS` unless there is a verdict, and every arm's allows a release."""
    gate = gate_of(study)
    print(gate.sentence, file=sys.stdout if gate.passed else sys.stderr)
    if not gate.passed:
        sys.exit(GATE_STATUS)


def rebuild(folder: Path) -> None:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name a run's, a sweep's, or one that holds several.")
    found = find_runs(folder)
    if not found.runs and not found.absent:
        raise UserError(f"{folder} holds no finished run. An interrupted one resumes when its command is run again.")
    if "." not in found.runs and not is_ours(folder):
        take_over(folder, "report", OUTPUTS)
    report(folder, found)


def report(folder: Path, found: Found) -> tuple[Study, list[Path]]:
    """Writes the files, and returns the study with those worth logging.

    The earlier report stays until this one is whole.
    """
    if found.unlisted:
        print(
            f"Left out, as they are from an earlier sweep in this folder: {', '.join(found.unlisted)}. "
            f"To report on all, delete {SWEEP_FILE} and run `whatchanged report`.",
            file=sys.stderr,
        )
    study, is_one_run = arrange(folder, found), "." in found.runs
    with drafting(folder, "report", REPORT_OUTPUTS if is_one_run else OUTPUTS) as draft:
        files = write_report(draft.folder, study, folder.resolve().name)
        if not is_one_run:
            files.append(draft.folder / TABLE_FILE)
            write_results_csv(files[-1], study_lines(found.runs))
    print_findings(find(study))
    if not is_one_run:
        print(f"Every metric: {folder / TABLE_FILE}")
    print(f"Report: {folder / REPORT_FILE}")
    return study, [folder / file.relative_to(draft.folder) for file in files]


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
