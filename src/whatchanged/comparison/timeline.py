"""The rows of the files that follow a model's scores and verdicts over its training."""

from collections.abc import Mapping

from whatchanged.comparison.differences import Difference
from whatchanged.comparison.verdicts import Verdict
from whatchanged.results import Metric
from whatchanged.results.records import Row, interval_columns
from whatchanged.results.run_folder import Stored

CURVES_FILE, CHECKPOINTS_FILE = "curves.csv", "comparison/checkpoints.csv"


def curve_rows(
    step: int, stage: str, metrics: Mapping[str, Metric], changes: Mapping[str, Difference] | None = None
) -> list[Row]:
    """One point of a curve. A metric that is among the `changes` also gets its paired difference from the baseline."""
    rows = []
    for name, metric in metrics.items():
        rows.append({"step": step, "stage": stage, "metric": name, "value": metric.value} | interval_columns(metric.ci))
        if change := (changes or {}).get(name):
            rows[-1] |= {"difference": change.difference} | interval_columns(change.ci, "difference_")
            rows[-1] |= {"q_value": change.q_value, "verdict": change.verdict}
    return rows


def checkpoint_row(step: int, name: str, verdict: Verdict) -> Row:
    return {"step": step, "checkpoint": name, "verdict": verdict.verdict, "reason": " ".join(verdict.reasons[:1])}


def checkpoints_of(run: Stored) -> list[dict[str, str]]:
    """The rows of `checkpoint_row`. There are none unless the run is of a folder of checkpoints."""
    return run.sheet(CHECKPOINTS_FILE.removesuffix(".csv"))
