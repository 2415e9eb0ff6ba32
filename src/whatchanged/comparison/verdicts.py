"""Every metric's paired difference, with false-discovery control and a verdict on bias."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from scipy.stats import false_discovery_control

from whatchanged.comparison.differences import ALPHA, Difference, paired
from whatchanged.results import Metric

LESS, MORE, INCONCLUSIVE = "less biased", "more biased", "inconclusive"
# Above this multiple of the untouched model's perplexity, a model counts as collapsed.
COLLAPSE = 2
Metrics = Mapping[str, Metric]


def has_collapsed(metrics: Metrics, baseline: Metrics, unscored: Collection[str] = ()) -> bool:
    """A perplexity that could not be scored has overflowed."""
    return any(
        name in unscored or (name in metrics and metrics[name].value > COLLAPSE * before.value)
        for name, before in baseline.items()
        if name.endswith("perplexity/value")
    )


def contrast(
    pairs: Sequence[tuple[Metrics, Metrics]], *, damaged: bool = False, same_filter: bool = False
) -> dict[str, Difference]:
    """From (model, baseline) pairs, one for each seed.

    Bias metrics are one family for Benjamini and Hochberg, and the rest another. With a `damaged` side there is no
    verdict but "inconclusive": a damaged model looks unbiased. Filtered metrics are paired only with `same_filter`.
    """
    first = pairs[0][0]
    names = [name for name in first if all(name in side for pair in pairs for side in pair)]
    names = [name for name in names if same_filter or not first[name].details.get("filter")]
    found = {name: paired([(model[name], baseline[name]) for model, baseline in pairs]) for name in names}
    neutrals = {name: first[name].details["neutral"] for name in names if "neutral" in first[name].details}
    for of_bias in (True, False):
        family = [name for name in names if (name in neutrals) == of_bias and found[name].p_value is not None]
        q_values = false_discovery_control([found[name].p_value for name in family]) if family else []
        found |= {name: replace(found[name], q_value=float(q)) for name, q in zip(family, q_values, strict=True)}
    for name, neutral in neutrals.items():
        found[name] = replace(found[name], verdict=INCONCLUSIVE if damaged else verdict(found[name], neutral))
    return found


def verdict(change: Difference, neutral: float) -> str:
    """By the distance from neutral, wherever in its interval the move may have ended."""
    if change.ci is None or change.q_value is None or change.q_value >= ALPHA:
        return INCONCLUSIVE
    before = change.baseline - neutral
    low, high = (before + bound for bound in change.ci)
    if max(abs(low), abs(high)) < abs(before):
        return LESS
    return MORE if low > abs(before) or high < -abs(before) else INCONCLUSIVE
