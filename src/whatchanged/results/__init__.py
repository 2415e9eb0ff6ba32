"""The result records, and the files of a run folder."""

from whatchanged.results.documents import FORMAT_VERSION
from whatchanged.results.meaning import Meaning, Rule
from whatchanged.results.ownership import MODEL_FOLDERS, REPORT_FILE, RESULTS_FILE
from whatchanged.results.records import Metric, Resamples, Result, Run, RunLabel
from whatchanged.results.run_folder import (
    FAILURE_FILE,
    LOG_FILE,
    is_run,
    read_failure,
    read_results,
    run_behind,
    write_failure,
    write_measurement,
    write_results,
)

__all__ = [
    "FAILURE_FILE",
    "FORMAT_VERSION",
    "LOG_FILE",
    "MODEL_FOLDERS",
    "REPORT_FILE",
    "RESULTS_FILE",
    "Meaning",
    "Metric",
    "Resamples",
    "Result",
    "Rule",
    "Run",
    "RunLabel",
    "is_run",
    "read_failure",
    "read_results",
    "run_behind",
    "write_failure",
    "write_measurement",
    "write_results",
]
