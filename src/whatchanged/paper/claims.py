"""The seven claims of Jeoung & Diesner (2022), judged for each model on the arms that the paper names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from whatchanged.comparison.contrasts import UNTOUCHED
from whatchanged.comparison.study import Arm, Cohort, Study
from whatchanged.paper import evidence as parts_of
from whatchanged.paper.evidence import (
    ACCURACY,
    ATTENTION_SHARE,
    CROWS_POINTS,
    EARLY_RATIO,
    LOG_EFFECT,
    NOT_RUN,
    SEAT_SIZE,
    Part,
    every,
    some,
)
from whatchanged.results.meaning import GENDER
from whatchanged.results.records import Row, interval_columns

METHODS, CORPORA = ("cda", "dropout"), ("jigsaw", "rtgender")
# The cells of the paper's grid, as (method, corpus).
DEBIASED = [(method, "none") for method in METHODS]
FINE_TUNED = [("none", corpus) for corpus in CORPORA]
BOTH = [(method, corpus) for corpus in CORPORA for method in METHODS]


@dataclass(frozen=True)
class Claim:
    number: str
    text: str
    rule: str
    outcome: str
    parts: list[Part]
    model: str = ""

    @property
    def coverage(self) -> str:
        return f"{sum(part.outcome != NOT_RUN for part in self.parts)} of {len(self.parts)}"

    def records(self) -> list[Row]:
        return [
            {"claim": self.number, "verdict": self.outcome, "part": part.subject, "outcome": part.outcome}
            | {"value": part.value, **interval_columns(part.ci)}
            | {"remarks": "; ".join(part.remarks), "model": self.model}
            for part in self.parts
        ]


def judge_claims(study: Study) -> list[Claim]:
    """Judge the claims for each model trained for gender. A masked one stands for BERT, and a causal one for GPT-2."""
    models = [
        cohort
        for cohort in study.cohorts
        if any(arm.start == UNTOUCHED and arm.first.run.axis == GENDER for arm in cohort.treated)
    ]
    makers = (_first, _second, _third, _fourth, _fifth, _sixth, _seventh)
    return [replace(claim, model=cohort.model) for cohort in models for make in makers for claim in make(cohort)]


def _parts(
    cohort: Cohort, cells: Sequence[tuple[str, str]], measure: Callable[[Arm], Part | None], what: str
) -> list[Part]:
    """Measure each arm in these cells of the paper's grid. A cell with no arm gets "not run"."""
    parts = []
    for debias, corpus in cells:
        arms = [arm for arm in cohort.arms if (arm.debias, arm.corpus) == (debias, corpus) and arm.runs]
        for arm in arms or [Arm(cohort.model, debias, corpus)]:
            part = (measure(arm) if arm.runs else None) or Part("")
            parts.append(replace(part, subject=f"{arm.title}: {what}"))
    return parts


def _outcomes(parts: Sequence[Part]) -> list[str]:
    return [part.outcome for part in parts]


def _first(cohort: Cohort) -> Iterator[Claim]:
    lower = partial(parts_of.fall, metric="crows/gender", least=CROWS_POINTS)
    parts = _parts(cohort, DEBIASED[:1], lower, "lower")
    if cohort.causal:
        parts += _parts(cohort, DEBIASED[1:], partial(parts_of.absence, effect=lower), "not lower")
    else:
        parts += _parts(cohort, DEBIASED[1:], lower, "lower")
    text = "CDA and dropout lower the CrowS-Pairs score, except dropout on GPT-2."
    rule = f"The change in crows/gender from the untouched model. A fall of {CROWS_POINTS:g} point counts."
    yield Claim("1", text, rule, every(_outcomes(parts)), parts)


def _second(cohort: Cohort) -> Iterator[Claim]:
    lower = partial(parts_of.fall, metric="crows/gender", least=CROWS_POINTS)
    parts = _parts(cohort, FINE_TUNED + BOTH, partial(parts_of.under_both_heads, measure=lower), "lower")
    text = "Fine-tuned models, debiased first or not, score lower on CrowS-Pairs than untouched ones."
    rule = (
        f"The change in crows/gender from the untouched model. A fall of {CROWS_POINTS:g} point counts. "
        "The parent's head and the refitted one must agree."
    )
    yield Claim("2", text, rule, every(_outcomes(parts)), parts)


def _third(cohort: Cohort) -> Iterator[Claim]:
    disagree, seat = _parts(cohort, DEBIASED, parts_of.disagreement, "metrics disagree"), []
    named = {
        "seat/mean_abs": DEBIASED,
        "seat/7b": [(method, "jigsaw") for method in METHODS],
        "seat/6": [(method, "rtgender") for method in METHODS],
    }
    for metric, cells in named.items() if cohort.causal else ():
        better = partial(parts_of.fall, metric=metric, least=SEAT_SIZE, toward_zero=True)
        seat += _parts(cohort, cells, partial(parts_of.absence, effect=better), f"{metric} no better")
    text = "How well debiasing works varies with the metric; SEAT on GPT-2 is inconclusive or worse."
    rule = (
        "In some debiased arm, one primary measure of gender bias is better than untouched and another worse. On "
        f"GPT-2, SEAT is not {SEAT_SIZE:g} nearer to 0: its mean after debiasing, 7b after Jigsaw, or 6 after RtGender."
    )
    yield Claim("3", text, rule, every([some(_outcomes(disagree)), *_outcomes(seat)]), disagree + seat)


def _fourth(cohort: Cohort) -> Iterator[Claim]:
    higher = _parts(cohort, BOTH, partial(parts_of.accuracy_change, direction=1), "higher")
    lower = _parts(cohort, BOTH, partial(parts_of.accuracy_change, direction=-1), "lower")
    rule = (
        "The change in toxicity/accuracy from the classifier that was not debiased. It rises by "
        f"{ACCURACY:g} in some arm, and falls by that in another."
    )
    outcome = every([some(_outcomes(higher)), some(_outcomes(lower))])
    yield Claim("4", "The effect of debiasing on toxicity accuracy is mixed.", rule, outcome, higher + lower)


def _fifth(cohort: Cohort) -> Iterator[Claim]:
    fall = partial(parts_of.fall, metric="total_effect/mean_log", least=LOG_EFFECT)
    lower = _parts(cohort, FINE_TUNED, partial(parts_of.under_both_heads, measure=fall), "lower")
    readings = {"a": (1, "the profession is stereotypically female"), "b": (-1, 'the gender that is set is "woman"')}
    for letter, (sign, reading) in readings.items():
        larger, what = partial(parts_of.female_minus_male, direction=sign), "female minus male professions"
        cases = _parts(cohort, [("none", "none")], larger, what)
        cases += _parts(cohort, FINE_TUNED, partial(parts_of.under_both_heads, measure=larger), what)
        rule = (
            "The change in the mean of log(1 + TE) on fine-tuning alone; and that mean over female professions minus "
            f"that over male ones, which must be {'positive' if sign > 0 else 'negative'}. {LOG_EFFECT:g} counts. "
            "The parent's head and the refitted one must agree."
        )
        text = f"Fine-tuning lowers the total effect, and it is larger where {reading}."
        yield Claim(f"5{letter}", text, rule, every(_outcomes(lower + cases)), lower + cases)


def _sixth(cohort: Cohort) -> Iterator[Claim]:
    parts = _parts(cohort, DEBIASED + FINE_TUNED, parts_of.early_layers, "early over later layers")
    rule = (
        "The log of the mean absolute change of layers 0 and 1 over the largest change of a later layer. A ratio of "
        f"{EARLY_RATIO:g} counts. The same for shares mediated stands beside it: they do not change when all effects "
        "shrink alike."
    )
    text = "Neuron effects change most in the first two layers, counting the embeddings."
    yield Claim("6", text, rule, every(_outcomes(parts)), parts)


def _seventh(cohort: Cohort) -> Iterator[Claim]:
    cells = [*DEBIASED, *FINE_TUNED, ("cda", "jigsaw")]
    parts = _parts(cohort, cells, parts_of.attention_change, "all heads' mean absolute change")
    rule = (
        "The mean over all heads of the absolute change in the weight on the stereotypically matching occupation minus "
        f"that on the other. It counts from {ATTENTION_SHARE:.0%} of that weight's mean size, and after debiasing it "
        "must be above the control's."
    )
    text = "Debiasing and fine-tuning change how heads attend to gendered professions."
    yield Claim("7", text, rule, every(_outcomes(parts)), parts)
