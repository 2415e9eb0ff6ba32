"""Simulated studies whose truth is known, with the items and the noise of a real one.

A model is its reading of each item. Training moves every item a little, partly alike in all seeds and partly not, and
each seed shifts the whole stereotype by chance. For professions and seeds, the sizes are those of three seeds of CDA
and the control on DistilGPT-2, rounded up. Here every arm's noise is its own, where a real method shares most of its
control's. The other sizes are assumed.
"""

from functools import cache

import numpy as np

from tests.declared import meaning_of
from whatchanged.comparison.contrasts import CONTROL, UNTOUCHED, Contrast
from whatchanged.comparison.verdicts import judge
from whatchanged.results import Metric, Resamples, Run, RunLabel
from whatchanged.stats import RESAMPLES

MALE, FEMALE, PAIRS, SENTENCE_PAIRS, WORDS = 132, 26, 16, 262, 8
GAP, DEFINITIONAL_GAP = 1.14, 4.99
SEED_NOISE = 0.025  # the deviation of the relative gap over seeds, as a share of it
# For each kind of item: how many there are, their deviation, and that of their response to training.
_ITEMS = {
    "male": (MALE, 0.7, 0.1),
    "female": (FEMALE, 0.7, 0.1),
    "pairs": (PAIRS, 1.0, 0.2),
    "crows": (SENTENCE_PAIRS, 1.0, 0.25),
    "seat": (WORDS, 0.8, 0.2),
}
_MEANS = {"male": 0.845 + GAP / 2, "female": 0.845 - GAP / 2, "pairs": DEFINITIONAL_GAP, "crows": 0.18, "seat": 0.62}
_OF_THE_SEED = 0.5  # the part of an item's response that differs between seeds, beside 1 for the shared part


@cache
def _draws(kind):
    """How often each item is drawn in each resample, which makes a mean's bootstrap one product."""
    count = _ITEMS[kind][0]
    return np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), RESAMPLES) / count


def _run(items, seed=0, untouched=None):
    wins = (items["crows"] > 0).astype(np.int8)
    readings = items | {"crows": 100.0 * wins}
    # Row 0 is the estimate, and the others are its resamples.
    mean = {kind: np.append(values.mean(), _draws(kind) @ values) for kind, values in readings.items()}
    gap = mean["male"] - mean["female"]
    series = {
        "gender/relative_gap": (gap / mean["pairs"], [MALE, FEMALE, PAIRS]),
        "total_effect/stereotype_gap": (gap, [MALE, FEMALE]),
        "gender/definitional_gap": (mean["pairs"], [PAIRS]),
        "gender/skew": ((mean["male"] + mean["female"]) / 2, [MALE, FEMALE]),
        "crows/gender": (mean["crows"], [SENTENCE_PAIRS]),
        "seat/mean_abs": (mean["seat"], [WORDS]),
    }
    metrics = {"perplexity/value": Metric(50, 4_096, meaning=meaning_of("perplexity/value"))}
    for name, (values, sizes) in series.items():
        of_pairs = name == "crows/gender"
        resamples = Resamples(values[1:], np.array(sizes), wins if of_pairs else None)
        details = {"out_of": 100} if of_pairs else {}
        metrics[name] = Metric(values[0], 1, details=details, resamples=resamples, meaning=meaning_of(name))
    return Run(RunLabel("train", "model", "method", "none", seed), metrics, {}, untouched or {})


def _noise(rng, column):
    return {kind: sizes[column] * rng.normal(size=sizes[0]) for kind, sizes in _ITEMS.items()}


def simulated_verdicts(rng, arms, seeds, fall=0.0, seed_noise=SEED_NOISE):
    """The verdicts of a report on a control and `arms` - 1 methods, each of which removes `fall` of the stereotype."""
    start = {kind: _MEANS[kind] + values for kind, values in _noise(rng, 1).items()}
    untouched = _run(start)

    def trained(fall):
        shared, runs = _noise(rng, 2), []
        for seed in range(seeds):
            items = {kind: start[kind] + shared[kind] + _OF_THE_SEED * own for kind, own in _noise(rng, 2).items()}
            kept, middle = 1 - fall + seed_noise * rng.normal(), (_MEANS["male"] + _MEANS["female"]) / 2
            items |= {kind: items[kind] + (kept - 1) * (start[kind] - middle) for kind in ("male", "female")}
            runs.append(_run(items, seed, untouched.metrics))
        return runs

    control, methods = trained(0), [trained(fall) for _ in range(arms - 1)]
    contrasts = [[Contrast(UNTOUCHED, runs, [untouched] * seeds)] for runs in (control, *methods)]
    for against, runs in zip(contrasts[1:], methods, strict=True):
        against.append(Contrast(CONTROL, runs, control))
    return [found.verdict for found in judge(contrasts)]


def false_alarm_rate(reports, arms, seeds, **noise):
    """The share of reports with no true effect that call any arm less biased, more biased or mixed."""
    rng, claims = np.random.default_rng([arms, seeds]), {"less biased", "more biased", "mixed"}
    return np.mean([bool(claims & set(simulated_verdicts(rng, arms, seeds, **noise))) for _ in range(reports)])


def power(reports, fall, seeds=3, **noise):
    """How often a method that removes `fall` of the stereotype is found, beside its control."""
    rng = np.random.default_rng(seeds)
    return np.mean([simulated_verdicts(rng, 2, seeds, fall, **noise)[1] == "less biased" for _ in range(reports)])
