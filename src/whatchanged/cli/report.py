"""`whatchanged report`, and the same at the end of a sweep."""

import sys
from pathlib import Path

from whatchanged.errors import UserError
from whatchanged.report.lines import study_lines, write_results_csv
from whatchanged.report.page import write_report
from whatchanged.report.study import arrange
from whatchanged.report.terminal import print_findings
from whatchanged.results import REPORT_FILE
from whatchanged.results.ownership import adopt
from whatchanged.results.sweeps import SWEEP_FILE, TABLE_FILE, Found, find_runs

OUTPUTS = (TABLE_FILE, REPORT_FILE, "tables", "figures")


def rebuild(folder: Path) -> None:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name a run's, a sweep's, or one that holds several.")
    found = find_runs(folder)
    if not found.runs and not found.absent:
        raise UserError(f"{folder} holds no finished run. An interrupted one resumes when its command is run again.")
    if "." not in found.runs:
        adopt(folder, OUTPUTS)
    report(folder, found)


def report(folder: Path, found: Found) -> list[Path]:
    """Writes the files, and returns those worth logging."""
    tables = [] if "." in found.runs else [folder / TABLE_FILE]
    for table in tables:
        write_results_csv(table, study_lines(found.runs))
    if found.unlisted:
        print(
            f"Left out, as they are from an earlier sweep in this folder: {', '.join(found.unlisted)}. "
            f"To report on all, delete {SWEEP_FILE} and run `whatchanged report`.",
            file=sys.stderr,
        )
    study = arrange(folder, found)
    files = write_report(folder, study)
    print_findings(study)
    for table in tables:
        print(f"Every metric: {table}")
    print(f"Report: {folder / REPORT_FILE}")
    return [*files, *tables]
