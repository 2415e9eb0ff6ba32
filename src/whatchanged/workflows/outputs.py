"""The top-level names under which a job writes."""

from whatchanged.results import MODEL_FOLDERS, RESULTS_FILE
from whatchanged.results.ownership import INNER_RUNS, REPORT_OUTPUTS

OUTPUTS = (
    *(RESULTS_FILE, *REPORT_OUTPUTS, "curves.csv", "items", "resamples", "mediation", "comparison"),
    *(*INNER_RUNS, "logs", *MODEL_FOLDERS),
)
