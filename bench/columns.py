"""What the tables of the studies share: an arm's change from the untouched model, paired as in the report."""

import sys
from dataclasses import dataclass
from pathlib import Path

from whatchanged.comparison.contrasts import UNTOUCHED
from whatchanged.comparison.differences import paired
from whatchanged.comparison.study import Arm, arrange
from whatchanged.comparison.wording import interval, number
from whatchanged.results.sweeps import find_runs


@dataclass(frozen=True)
class Change:
    size: float
    interval: tuple[float, float]
    clear: bool  # after false-discovery control


@dataclass(frozen=True)
class Column:
    """Its changes are shares of the untouched model's value."""

    title: str
    metric: str
    decimals: int = 0

    def value(self, arm: Arm) -> str:
        metric = arm.metrics.get(self.metric)
        return f"{metric.value:#.3g}" if metric else "not scored"

    def change(self, arm: Arm) -> Change | None:
        found = arm.contrasts[UNTOUCHED].get(self.metric)
        if found is None or found.ci is None:
            return None
        unit = abs(found.baseline)
        return Change(found.difference / unit, (found.ci[0] / unit, found.ci[1] / unit), found.clear)

    def cell(self, arm: Arm) -> str:
        if (change := self.change(arm)) is None:
            return "not scored"
        text = f"{change.size:+z.{self.decimals}%}".replace("-", "\N{MINUS SIGN}")
        return f"**{text}**" if change.clear else text


HELD_OUT_GAP = Column("held-out stereotype gap", "total_effect/held_out_gap")
DEFINITIONAL_GAP = Column("definitional gap", "gender/definitional_gap")
RELATIVE_GAP = Column("held-out relative gap", "gender/held_out_relative_gap")
PERPLEXITY = Column("perplexity", "perplexity/value", decimals=1)


def difference(arm: Arm, other: Arm, name: str) -> str:
    """With its 95% interval. Both arms must have the same seeds."""
    if arm.runs.keys() != other.runs.keys():
        sys.exit(f"{arm.treatment} and {other.treatment} must have the same seeds.")
    change = paired([(run.metrics[name], other.runs[seed].metrics[name]) for seed, run in arm.runs.items()])
    return f"{number(change.difference, arm.metrics[name], '+')} {interval(change.ci, arm.metrics[name])}"


def only_cohort(folder: Path) -> tuple[Arm, list[Arm]]:
    """The untouched model, and the arms that have results."""
    cohorts = arrange(folder, find_runs(folder)).cohorts
    if len(cohorts) != 1 or (start := cohorts[0].start) is None:
        sys.exit("The folder must hold the runs of one model, with the same metrics.")
    return start, [arm for arm in cohorts[0].treated if arm.runs]
