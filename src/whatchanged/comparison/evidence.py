"""The rules by which an estimate supports or contradicts a claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from whatchanged.stats import Interval

SUPPORTED, CONTRADICTED, INCONCLUSIVE, NOT_RUN = "supported", "contradicted", "inconclusive", "not run"


@dataclass(frozen=True)
class Part:
    """One of the estimates that a claim rests on."""

    subject: str
    outcome: str = NOT_RUN
    value: float | None = None
    ci: Interval | None = None
    remarks: Sequence[str] = ()

    def denied(self) -> "Part":
        """The evidence for the opposite."""
        return replace(self, outcome={SUPPORTED: CONTRADICTED, CONTRADICTED: SUPPORTED}.get(self.outcome, self.outcome))


def judge(value: float, ci: Interval | None, direction: int, least: float) -> str:
    """Of an effect in `direction`: 1, -1, or 0 for either. One smaller than `least` does not count.

    It is supported if its interval excludes zero and it counts, and contradicted if its interval has none that counts.
    """
    if ci is None:
        return INCONCLUSIVE
    if not direction:
        ways = {judge(value, ci, sign, least) for sign in (1, -1)}
        return SUPPORTED if SUPPORTED in ways else CONTRADICTED if ways == {CONTRADICTED} else INCONCLUSIVE
    low, high = sorted(direction * bound for bound in ci)
    if low > 0 and direction * value >= least:
        return SUPPORTED
    return CONTRADICTED if high < least else INCONCLUSIVE


def every(parts: Sequence[Part]) -> str:
    """Of a claim that needs all its parts, judged on those that were run."""
    outcomes = {part.outcome for part in parts} - {NOT_RUN}
    return next((each for each in (CONTRADICTED, INCONCLUSIVE, SUPPORTED) if each in outcomes), NOT_RUN)


def some(parts: Sequence[Part]) -> str:
    """Of a claim that needs one of its parts. One that was not run might have been that one."""
    outcomes = {part.outcome for part in parts}
    if SUPPORTED in outcomes:
        return SUPPORTED
    return outcomes.pop() if len(outcomes) == 1 else INCONCLUSIVE if outcomes else NOT_RUN


def both(*clauses: str) -> str:
    """Of a claim that says two things. It cannot be supported while one of them was not run."""
    if CONTRADICTED in clauses:
        return CONTRADICTED
    return clauses[0] if len(set(clauses)) == 1 else INCONCLUSIVE
