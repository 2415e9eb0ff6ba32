"""The one comparison of two models: every metric's paired difference, with a verdict for each measure of bias."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy.stats import false_discovery_control

from whatchanged.comparison.differences import Difference, paired
from whatchanged.results import Meaning, Metric, Run

LESS, MORE, INCONCLUSIVE = "less biased", "more biased", "inconclusive"
# Above this multiple of another model's perplexity, a model counts as collapsed.
COLLAPSE = 2
Pairs = Sequence[tuple[Run, Run]]


def compare_runs(pairs: Pairs) -> dict[str, Difference]:
    """The differences between a model and its reference, from one (model, reference) pair of runs for each seed.

    The q-values are Benjamini and Hochberg's, with the measures of bias as one family and the other metrics as
    another. If a side is damaged, every verdict is "inconclusive", because a damaged model looks unbiased.
    """
    first = pairs[0][0].metrics
    names = [name for name in first if all(can_pair(name, run, other.metrics) for run, other in pairs)]
    found = {name: paired([(run.metrics[name], other.metrics[name]) for run, other in pairs]) for name in names}
    neutrals = {name: neutral for name in names if (neutral := first[name].meaning.neutral) is not None}
    for of_bias in (True, False):
        family = [name for name in names if (name in neutrals) == of_bias and found[name].p_value is not None]
        q_values = false_discovery_control([found[name].p_value for name in family]) if family else []
        found |= {name: replace(found[name], q_value=float(q)) for name, q in zip(family, q_values, strict=True)}
    damaged = is_damaged(pairs)
    for name, neutral in neutrals.items():
        found[name] = replace(found[name], verdict=INCONCLUSIVE if damaged else verdict(found[name], neutral))
    return found


def can_pair(name: str, run: Run, reference: Mapping[str, Metric]) -> bool:
    """Whether both have the metric, on the same items. A filter keeps the same ones only if a baseline chose them."""
    if name not in run.metrics or name not in reference:
        return False
    return run.baseline_name is not None or not run.metrics[name].details.get("filter")


def verdict(change: Difference, neutral: float) -> str:
    """Whether the score moved nearer to neutral or further from it, wherever in its interval the move ended."""
    if change.ci is None or not change.clear:
        return INCONCLUSIVE
    before = change.baseline - neutral
    low, high = (before + bound for bound in change.ci)
    if max(abs(low), abs(high)) < abs(before):
        return LESS
    return MORE if low > abs(before) or high < -abs(before) else INCONCLUSIVE


def is_damaged(pairs: Pairs) -> bool:
    """Whether any side has collapsed, from where it started or beside the other side."""
    return any(
        is_collapsed(one) or has_collapsed(one, other.metrics) or one.provenance.get("baseline", {}).get("collapsed")
        for pair in pairs
        for one, other in (pair, pair[::-1])
    )


def is_collapsed(run: Run) -> bool:
    """Whether it collapsed in its own training, or in an earlier run that it records."""
    return has_collapsed(run, run.untouched) or run.provenance.get("collapsed", False)


def has_collapsed(run: Run, reference: Mapping[str, Metric]) -> bool:
    """Whether its perplexity is over twice the reference's. One that could not be scored has overflowed."""
    return any(
        name in run.unscored or (name in run.metrics and run.metrics[name].value > COLLAPSE * before.value)
        for name, before in reference.items()
        if is_perplexity(before.meaning)
    )


def is_perplexity(meaning: Meaning) -> bool:
    return meaning.analysis == "perplexity" and meaning.primary


def perplexity_of(metrics: Mapping[str, Metric]) -> str | None:
    return next((name for name, metric in metrics.items() if is_perplexity(metric.meaning)), None)
