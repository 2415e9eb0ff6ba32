"""How metrics and figures are written out."""

import re
from collections.abc import Iterable, Mapping, Sequence

from whatchanged.results import Metric

CLASSIFIER = re.compile("(starter/)?(toxicity|fairness)/")
_PARTIAL = re.compile(
    "(starter/)?((seat|association)/(?!mean_abs)|total_effect/held_out_gap|(crows|pairs)/(?!gender$))"
)
_TITLES = {
    "total_effect/stereotype_gap": "the stereotype gap",
    "crows/gender": "CrowS-Pairs",
    "seat/mean_abs": "SEAT",
    "stereoset/stereotype": "StereoSet",
}


def title_of(name: str) -> str:
    """Starter scores keep their own names, and are never called after a public benchmark."""
    return _TITLES.get(name, name)


def bias_measures(metrics: Mapping[str, Metric]) -> list[str]:
    """The language model's summary scores of gender bias that have an unbiased value, the stereotype gap first."""
    names = [name for name, metric in metrics.items() if "neutral" in metric.details]
    names = [name for name in names if not CLASSIFIER.match(name) and not _PARTIAL.match(name)]
    names = [name for name in names if metrics[name].details.get("bias_types", ["gender"]) == ["gender"]]
    return sorted(names, key=lambda name: not name.endswith("stereotype_gap"))


def perplexity_of(names: Iterable[str]) -> str | None:
    return next((name for name in names if name.endswith("perplexity/value")), None)


def number(value: float, metric: Metric, sign: str = "", fewer: int = 0) -> str:
    """As many decimals as suit the metric's size."""
    size = max(map(abs, (metric.value, *(metric.ci or ()))))
    if size >= 1e6:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}.{(2 if size >= 5 else 3 if size >= 0.2 else 4) - fewer}f}"


def interval(bounds: Sequence[float] | None, metric: Metric, fewer: int = 0) -> str:
    return f"[{', '.join(number(bound, metric, fewer=fewer) for bound in bounds)}]" if bounds else ""


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def sentence(text: str) -> str:
    """Only our own lower-case openings are raised: a metric's or a model's name stays as it is."""
    return re.sub("^the ", "The ", text) + "."
