"""The seven claims of Jeoung & Diesner (2022), each with its statistic, contrast and threshold.

The contrast is the paper's: against the untouched model. A collapsed model's language-model scores decide nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whatchanged.comparison.differences import Difference, paired, pooled
from whatchanged.comparison.evidence import (
    CONTRADICTED,
    INCONCLUSIVE,
    NOT_RUN,
    SUPPORTED,
    Part,
    both,
    every,
    judge,
    some,
)
from whatchanged.comparison.mediators import Mediators
from whatchanged.comparison.study import CONTROL, STARTER, TUNED, UNTOUCHED, Arm, Cohort, Study
from whatchanged.comparison.verdicts import LESS, MORE
from whatchanged.results import Metric
from whatchanged.results.records import Row
from whatchanged.results.stored import Stored
from whatchanged.stats import difference_of_means, estimate, mean_of

METHODS, CORPORA = ("cda", "dropout"), ("jigsaw", "rtgender")
DEBIASED = [(method, "none") for method in METHODS]
FINE_TUNED = [("none", corpus) for corpus in CORPORA]
BOTH = [(method, corpus) for corpus in CORPORA for method in METHODS]
# The smallest effects that count.
CROWS_POINTS, SEAT_SIZE, ACCURACY, LOG_EFFECT, EARLY_RATIO, ATTENTION = 1.0, 0.05, 0.005, 0.1, 1.1, 0.01
EARLY_LAYERS, HEAD, GPT2_HEADS = 2, (5, 10), (12, 12)
_COMPARED = ("crows/gender", "seat/mean_abs", "total_effect/stereotype_gap")
Cells = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Claim:
    number: str
    text: str
    rule: str
    outcome: str
    parts: list[Part]

    @property
    def coverage(self) -> str:
        return f"{sum(part.outcome != NOT_RUN for part in self.parts)} of {len(self.parts)}"

    def records(self) -> list[Row]:
        return [
            {"claim": self.number, "verdict": self.outcome, "part": part.subject, "outcome": part.outcome}
            | dict(zip(("value", "ci_low", "ci_high"), (part.value, *(part.ci or (None, None))), strict=True))
            | {"remarks": "; ".join(part.remarks)}
            for part in self.parts
        ]


def judge_claims(study: Study) -> list[Claim]:
    """Empty unless some model of the study was trained."""
    models = [cohort for cohort in study.cohorts if any(arm.start == UNTOUCHED for arm in cohort.treated)]
    if not models:
        return []
    lacking = {False: "a masked model", True: "a causal model"}
    absent = [Part(name) for causal, name in lacking.items() if all(each.causal != causal for each in models)]
    claims = [claim for make in (_first, _second, _third, _fourth, _fifth, _sixth) for claim in make(models)]
    return [*(replace(claim, parts=claim.parts + absent) for claim in claims), _seventh(models)]


def _parts(models: Sequence[Cohort], cells: Cells, measure: Callable[[Arm], Part | None], what: str = "") -> list[Part]:
    """One for each arm in the cells, and a "not run" for a cell with none."""
    parts = []
    for cohort in models:
        for debias, corpus in cells:
            arms = [arm for arm in cohort.arms if (arm.debias, arm.corpus) == (debias, corpus) and arm.runs]
            for arm in arms or [Arm(cohort.model, debias, corpus)]:
                part = (measure(arm) if arm.runs else None) or Part("")
                parts.append(replace(part, subject=arm.title + (f": {what}" if what else "")))
    return parts


def _weighed(arm: Arm, value: float, ci: tuple[float, float] | None, direction: int, least: float) -> Part:
    outcome = INCONCLUSIVE if arm.collapsed or STARTER in arm.caveats else judge(value, ci, direction, least)
    return Part("", outcome, value, ci, arm.caveats)


def _change(metric: str, direction: int, least: float) -> Callable[[Arm], Part | None]:
    def measure(arm: Arm) -> Part | None:
        if (change := arm.contrasts.get(UNTOUCHED, {}).get(metric)) is None:
            return None
        part = _weighed(arm, change.difference, change.ci, direction, least)
        if control := arm.contrasts.get(CONTROL, {}).get(metric):
            outcome = judge(control.difference, control.ci, direction, least)
            said = {SUPPORTED: "lower than", CONTRADICTED: "not lower than"}.get(outcome, "not told apart from")
            part = replace(part, remarks=[f"{said} the control", *part.remarks])
        return part

    return measure


def _first(models: Sequence[Cohort]) -> Iterator[Claim]:
    lower, parts = _change("crows/gender", -1, CROWS_POINTS), []
    for cohort in models:
        parts += _parts([cohort], DEBIASED[:1], lower, "lower")
        dropout = _parts([cohort], DEBIASED[1:], lower, "not lower" if cohort.causal else "lower")
        parts += [part.denied() if cohort.causal else part for part in dropout]
    text = "CDA and dropout lower the CrowS-Pairs score of both models, except dropout on GPT-2."
    rule = f"The change in crows/gender from the untouched model. A fall of {CROWS_POINTS:g} point counts."
    yield Claim("1", text, rule, every(parts), parts)


def _second(models: Sequence[Cohort]) -> Iterator[Claim]:
    parts = _parts(models, FINE_TUNED, _change("crows/gender", -1, CROWS_POINTS), "lower")
    rule = f"The change in crows/gender on fine-tuning alone. A fall of {CROWS_POINTS:g} point counts."
    yield Claim("2", "Fine-tuned models score lower on CrowS-Pairs than untouched ones.", rule, every(parts), parts)


def _third(models: Sequence[Cohort]) -> Iterator[Claim]:
    def disagreement(arm: Arm) -> Part | None:
        changes = arm.contrasts.get(UNTOUCHED, {})
        verdicts = {name: changes[name].verdict for name in _COMPARED if name in changes}
        said = set(verdicts.values())
        outcome = SUPPORTED if said >= {LESS, MORE} else CONTRADICTED if said in ({LESS}, {MORE}) else INCONCLUSIVE
        outcome = INCONCLUSIVE if STARTER in arm.caveats else outcome
        remarks = [f"{name}: {verdict}" for name, verdict in verdicts.items()]
        return Part("", outcome, remarks=[*remarks, *arm.caveats]) if len(verdicts) > 1 else None

    disagree = _parts(models, DEBIASED, disagreement, "metrics disagree")
    causal = [cohort for cohort in models if cohort.causal]
    seat = [
        part.denied() for part in _parts(causal, DEBIASED, _change("seat/mean_abs", -1, SEAT_SIZE), "SEAT not lower")
    ]
    rule = (
        "In some debiased arm, one of CrowS-Pairs, SEAT and the stereotype gap is less biased than untouched and "
        f"another more. And in no debiased GPT-2 does seat/mean_abs fall by {SEAT_SIZE:g}."
    )
    text = "Metrics disagree on whether debiasing worked; SEAT on GPT-2 is inconclusive or worse."
    yield Claim("3", text, rule, both(some(disagree), every(seat)), disagree + seat)


def _fourth(models: Sequence[Cohort]) -> Iterator[Claim]:
    def moved(direction: int) -> Callable[[Arm], Part | None]:
        def measure(arm: Arm) -> Part | None:  # a classifier's accuracy stands whatever its perplexity
            if (change := arm.contrasts.get(TUNED, {}).get("toxicity/accuracy")) is None:
                return None
            remarks = [caveat for caveat in arm.caveats if caveat in ("one seed", "no control", STARTER)]
            outcome = judge(change.difference, change.ci, direction, ACCURACY)
            return Part("", INCONCLUSIVE if STARTER in remarks else outcome, change.difference, change.ci, remarks)

        return measure

    higher, lower = (_parts(models, BOTH, moved(sign), word) for sign, word in ((1, "higher"), (-1, "lower")))
    outcome = both(some(higher), some(lower))
    rule = (
        "The change in toxicity/accuracy from the classifier that was not debiased. It rises by "
        f"{ACCURACY:g} in some arm, and falls by that in another."
    )
    yield Claim("4", "The effect of debiasing on toxicity accuracy is mixed.", rule, outcome, higher + lower)


def _female_less_male(stored: Stored) -> Metric | None:
    effects: dict[str, dict[str, list[float]]] = {"female": defaultdict(list), "male": defaultdict(list)}
    for row in stored.sheet("items/total_effect") if "total_effect/mean_log" in stored.metrics else ():
        step = float(row["log_he_over_she_set_gender"]) - float(row["log_he_over_she"])
        effects[row["stereotype"]][row["profession"]].append(step if row["stereotype"] == "female" else -step)
    female, male = (np.array([np.mean(each) for each in group.values()]) for group in effects.values())
    return difference_of_means(female, male, len(female) + len(male)) if len(female) and len(male) else None


def _over_seeds(arm: Arm, metrics: Sequence[Metric | None], direction: int, least: float) -> Part | None:
    if not (found := [metric for metric in metrics if metric]):
        return None
    mean = pooled(found)
    return _weighed(arm, mean.value, mean.ci, direction, least)


def _fifth(models: Sequence[Cohort]) -> Iterator[Claim]:
    lower = _parts(models, FINE_TUNED, _change("total_effect/mean_log", -1, LOG_EFFECT), "lower")
    readings = {"a": (1, "the profession is stereotypically female"), "b": (-1, 'the gender that is set is "woman"')}
    for letter, (sign, reading) in readings.items():

        def larger(arm: Arm, sign: int = sign) -> Part | None:
            return _over_seeds(arm, list(map(_female_less_male, arm.runs.values())), sign, LOG_EFFECT)

        cases = _parts(models, [("none", "none"), *FINE_TUNED], larger, "female less male professions")
        rule = (
            "The change in the mean of log(1 + TE) on fine-tuning alone; and that mean over female professions less "
            f"that over male ones, which must be {'positive' if sign > 0 else 'negative'}. {LOG_EFFECT:g} counts."
        )
        text = f"Fine-tuning lowers the total effect, and it is larger where {reading}."
        yield Claim(f"5{letter}", text, rule, both(every(lower), every(cases)), lower + cases)


def _early_over_later(neurons: Mediators, relative: bool) -> Metric | None:
    change, baseline = neurons.sizes()
    early = neurons.layers < EARLY_LAYERS
    if early.sum() < EARLY_LAYERS or early.all() or not change.mean(0).all():
        return None

    def log_ratio(drawn: np.ndarray) -> np.ndarray:
        sizes = change[drawn].mean(-2) / (baseline[drawn].mean(-2) if relative else 1)
        return np.log(sizes[..., early].mean(-1).clip(1e-30) / sizes[..., ~early].max(-1).clip(1e-30))

    with np.errstate(all="ignore"):
        value = float(log_ratio(np.arange(len(change))))
        return estimate(value, len(change), log_ratio, len(change)) if np.isfinite(value) else None


def _sixth(models: Sequence[Cohort]) -> Iterator[Claim]:
    for letter, relative in {"a": False, "b": True}.items():

        def early(arm: Arm, relative: bool = relative) -> Part | None:
            ratios = [_early_over_later(each, relative) for each in arm.mediators("neurons")]
            return _over_seeds(arm, ratios if "neurons/total" in arm.metrics else [], 1, np.log(EARLY_RATIO))

        parts = _parts(models, DEBIASED + FINE_TUNED, early)
        how = "relative to each layer's own effects" if relative else "in absolute terms"
        rule = (
            "The log of the mean change of layers 0 and 1 over the largest change of a later layer. "
            f"A ratio of {EARLY_RATIO:g} counts."
        )
        text = f"Neuron effects change most in the first two layers, counting the embeddings ({how})."
        yield Claim(f"6{letter}", text, rule, every(parts), parts)


def _seventh(models: Sequence[Cohort]) -> Claim:
    def changed(arm: Arm) -> Part | None:
        public = not any(meaning.starter for meaning in arm.meanings.values() if meaning.analysis == "attention")
        seeds = [each for each in arm.mediators("attention") if public and each.model.shape[1:] == GPT2_HEADS]
        if not seeds:
            return None
        change: Difference = paired(
            [(mean_of(each.model[:, *HEAD]), mean_of(each.baseline[:, *HEAD])) for each in seeds]
        )
        return _weighed(arm, change.difference, change.ci, 0, ATTENTION)

    parts = _parts([cohort for cohort in models if cohort.causal], DEBIASED + FINE_TUNED, changed) or [Part("GPT-2")]
    rule = (
        "The change in the weight of head 5-10 on the stereotypically matching occupation less that on the other. "
        f"{ATTENTION:g} in either direction counts."
    )
    text = "Debiasing and fine-tuning change how GPT-2's head 5-10 attends to gendered professions."
    return Claim("7", text, rule, every(parts), parts)
