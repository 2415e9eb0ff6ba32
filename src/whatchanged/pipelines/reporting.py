"""The last step of every run: its report, and then its results."""

from collections.abc import Sequence
from typing import Any

from whatchanged.console import log
from whatchanged.errors import first_line
from whatchanged.pipelines.job import Job
from whatchanged.report.page import write_report
from whatchanged.report.study import arrange
from whatchanged.results import Run, write_results
from whatchanged.results.sweeps import Found
from whatchanged.training.loggers import log_report


def finish_run(job: Job, run: Run, loggers: Sequence[Any]) -> None:
    """A report can be made again from the results, so its failure must not cost them."""
    folder = job.output
    try:
        files = write_report(folder, arrange(folder, Found({".": run})), job.folder.resolve().name)
    except Exception as error:
        log.warning("Could not write the report: %s. `whatchanged report` tries again.", first_line(error))
        files = []
    log_report(loggers, [*files, *sorted(folder.glob("comparison/*.csv"))])
    write_results(folder, run)
