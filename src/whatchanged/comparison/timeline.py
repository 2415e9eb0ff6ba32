"""The rows of the files that follow a model's scores and verdicts over its training."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from whatchanged.comparison.differences import Difference
from whatchanged.comparison.verdicts import Verdict
from whatchanged.comparison.wording import listed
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


def when_it_moved(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """A sentence on the verdicts of a run's checkpoints, from the rows of checkpoints.csv, if there are several."""
    if len(rows) < 2:
        return []
    spans = [(word, [row["checkpoint"] for row in same]) for word, same in groupby(rows, lambda row: row["verdict"])]
    if len(spans) == 1:
        return [f"All {len(rows)} checkpoints are {spans[0][0]!r}, from the first, {rows[0]['checkpoint']}, on."]
    parts = [
        f"{word} at {names[0]}" if len(names) == 1 else f"{word} from {names[0]} to {names[-1]}"
        for word, names in spans
    ]
    return [f"Over training, the verdict is {listed(parts, 'and then')}."]
