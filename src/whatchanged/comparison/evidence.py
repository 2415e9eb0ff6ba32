"""The rules by which an estimate supports or contradicts a claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from whatchanged.stats import Interval

SUPPORTED, CONTRADICTED, INCONCLUSIVE, NOT_RUN = "supported", "contradicted", "inconclusive", "not run"
NOT_SEEN = "not seen at this budget"


@dataclass(frozen=True)
class Part:
    """One of the estimates that a claim rests on."""

    subject: str
    outcome: str = NOT_RUN
    value: float | None = None
    ci: Interval | None = None
    remarks: Sequence[str] = ()

    def at_a_small_budget(self) -> "Part":
        """An effect that is missing here may be there with more training or more seeds."""
        return self if self.outcome == SUPPORTED else replace(self, outcome=NOT_SEEN)

    def denied(self) -> "Part":
        """The evidence for the opposite. An effect that was not seen is no evidence of its absence."""
        return replace(self, outcome={SUPPORTED: CONTRADICTED, CONTRADICTED: SUPPORTED}.get(self.outcome, self.outcome))

    def undecided(self, because: str) -> "Part":
        return replace(self, outcome=INCONCLUSIVE, remarks=[because, *self.remarks])


def judge(value: float, ci: Interval | None, direction: int, least: float) -> str:
    """Of an effect in `direction`, which is 1 or -1. One smaller than `least` does not count.

    It is supported if its interval excludes zero and it counts, and contradicted if its interval has none that counts.
    """
    if ci is None:
        return INCONCLUSIVE
    low, high = sorted(direction * bound for bound in ci)
    if low > 0 and direction * value >= least:
        return SUPPORTED
    return CONTRADICTED if high < least else INCONCLUSIVE


def every(outcomes: Sequence[str]) -> str:
    """Of a claim that needs all its parts. It cannot be supported while one of them was not run."""
    return _combined(outcomes, CONTRADICTED)


def some(outcomes: Sequence[str]) -> str:
    """Of a claim that needs one of its parts. One that was not run might have been that one."""
    return _combined(outcomes, SUPPORTED)


def _combined(outcomes: Sequence[str], decisive: str) -> str:
    found = set(outcomes) or {NOT_RUN}
    if len(found) == 1:
        return found.pop()
    return next((outcome for outcome in (decisive, NOT_SEEN) if outcome in found), INCONCLUSIVE)
