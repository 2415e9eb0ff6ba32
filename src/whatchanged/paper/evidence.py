"""The estimates that the paper's claims rest on, and the rules by which one supports or contradicts a claim.

Each is of one arm against the untouched model, as in the paper.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whatchanged.comparison.contrasts import CONTROL, TUNED, UNTOUCHED
from whatchanged.comparison.damage import is_collapsed
from whatchanged.comparison.differences import compare_seeds, pooled
from whatchanged.comparison.mediators import Mediators, paired_with_start
from whatchanged.comparison.rules import LESS, MORE
from whatchanged.comparison.study import ENOUGH_SEEDS, STARTER, Arm
from whatchanged.results import Metric
from whatchanged.results.meaning import REFIT
from whatchanged.results.run_folder import Stored
from whatchanged.stats import Interval, difference_of_means, estimate, mean_of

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
    """Judge an effect in `direction`, which is 1 or -1. One smaller than `least` does not count.

    It is supported if its interval excludes zero and it counts, and contradicted if its interval has none that counts.
    """
    if ci is None:
        return INCONCLUSIVE
    low, high = sorted(direction * bound for bound in ci)
    if low > 0 and direction * value >= least:
        return SUPPORTED
    return CONTRADICTED if high < least else INCONCLUSIVE


def every(outcomes: Sequence[str]) -> str:
    """The outcome of a claim that needs all its parts. It cannot be supported while one of them was not run."""
    return _combined(outcomes, CONTRADICTED)


def some(outcomes: Sequence[str]) -> str:
    """The outcome of a claim that needs one of its parts. One that was not run might have been that one."""
    return _combined(outcomes, SUPPORTED)


def _combined(outcomes: Sequence[str], decisive: str) -> str:
    found = set(outcomes) or {NOT_RUN}
    if len(found) == 1:
        return found.pop()
    return next((outcome for outcome in (decisive, NOT_SEEN) if outcome in found), INCONCLUSIVE)


# The smallest effects that count.
CROWS_POINTS, SEAT_SIZE, ACCURACY, LOG_EFFECT, EARLY_RATIO, ATTENTION_SHARE = 1.0, 0.05, 0.005, 0.1, 1.1, 0.1
EARLY_LAYERS, HEAD, GPT2_HEADS = 2, (5, 10), (12, 12)
_SMALL_SHARE = 0.1  # of the published budget
_COLLAPSED = "the model has collapsed"


def _has_small_budget(arm: Arm) -> bool:
    """Under three seeds, under a tenth of the published pretraining, or under one pass over the corpus."""
    if arm.start is None:
        return False
    training = arm.first.run.training
    short_debiasing = arm.tokens and training.get("share_of_published_budget", 0) < _SMALL_SHARE
    short_tuning = arm.corpus != "none" and training.get("finetune", {}).get("passes", 0) < 1
    return len(arm.runs) < ENOUGH_SEEDS or bool(short_debiasing) or short_tuning


def _with_caveats(arm: Arm, part: Part, *, collapsed: bool) -> Part:
    """Add the arm's caveats, and weaken the outcome if it rests on starter data, damage or a small budget."""
    part = replace(part, remarks=[*part.remarks, *(caveat for caveat in arm.caveats if caveat != "collapsed")])
    if STARTER in arm.caveats:
        return replace(part, outcome=INCONCLUSIVE)
    if collapsed:
        return part.undecided(_COLLAPSED)
    return part.at_a_small_budget() if _has_small_budget(arm) else part


def _estimated(value: float, ci: Interval | None, direction: int, least: float, *remarks: str) -> Part:
    return Part("", judge(value, ci, direction, least), value, ci, remarks)


def _collapsed(arm: Arm, refitted: bool | None) -> bool:
    """Whether high perplexity voids a score. Where two heads are compared, only the refitted head's counts."""
    if refitted is None:
        return arm.collapsed
    return any(is_collapsed(stored.run, refitted=True) for stored in arm.runs.values())


def fall(
    arm: Arm, metric: str, least: float, *, refitted: bool | None = None, toward_zero: bool = False
) -> Part | None:
    """Whether the metric fell from the untouched model's, and how it stands to the control's."""
    name = f"{REFIT}/{metric}" if refitted else metric
    if (change := arm.contrasts.get(UNTOUCHED, {}).get(name)) is None:
        return None
    direction, remarks = 1 if toward_zero and change.baseline < 0 else -1, []
    if control := arm.contrasts.get(CONTROL, {}).get(name):
        said = {SUPPORTED: "more than", CONTRADICTED: "no more than"}
        outcome = judge(control.difference, control.ci, direction, least)
        remarks.append(f"fell {said[outcome]} the control" if outcome in said else "not told apart from the control")
    part = _estimated(change.difference, change.ci, direction, least, *remarks)
    if toward_zero and part.outcome == SUPPORTED and abs(change.model) > abs(change.baseline) - least:
        part = replace(part, outcome=CONTRADICTED, remarks=["it overshot", *remarks])
    spared = not arm.metrics[name].meaning.uses_head and arm.first.run.has_borrowed_head
    return _with_caveats(arm, part, collapsed=_collapsed(arm, refitted) and not spared)


def absence(arm: Arm, effect: Callable[[Arm], Part | None]) -> Part | None:
    """Judge a claim that there is no such effect. A small budget neither supports nor contradicts that."""
    if (part := effect(arm)) is None:
        return None
    if part.outcome == SUPPORTED and _has_small_budget(arm):
        return part.undecided("the effect is there, at a small budget")
    return part.denied()


def under_both_heads(arm: Arm, measure: Callable[..., Part | None]) -> Part | None:
    """A fine-tuned encoder's score is decided only where the parent's head and a refitted one agree."""
    own, refitted = measure(arm, refitted=False), measure(arm, refitted=True)
    if own is None or refitted is None:
        return own and own.undecided("needs refit_head=true")
    beside = f"{refitted.value:+.3g} under the refitted head"
    if own.outcome != refitted.outcome:
        return own.undecided(f"the heads disagree: {beside}")
    return replace(own, remarks=[beside, *own.remarks])


def disagreement(arm: Arm) -> Part | None:
    """Whether one primary measure of gender bias is better and another worse."""
    if (start := arm.against.get(UNTOUCHED)) is None:
        return None
    of_gender = (name for name in start.headlines if start.meanings[name].axis == "gender")
    if len(verdicts := {name: start.changes[name].verdict for name in of_gender}) < 2:
        return None
    said = set(verdicts.values())
    outcome = SUPPORTED if said >= {LESS, MORE} else CONTRADICTED if said in ({LESS}, {MORE}) else INCONCLUSIVE
    part = Part("", outcome, remarks=[f"{name}: {verdict}" for name, verdict in verdicts.items()])
    return _with_caveats(arm, part, collapsed=arm.collapsed)


def accuracy_change(arm: Arm, direction: int) -> Part | None:
    """The change in accuracy from the classifier that was not debiased. High perplexity does not affect it."""
    if (change := arm.contrasts.get(TUNED, {}).get("toxicity/accuracy")) is None:
        return None
    return _with_caveats(arm, _estimated(change.difference, change.ci, direction, ACCURACY), collapsed=False)


def female_minus_male(arm: Arm, direction: int, *, refitted: bool | None = None) -> Part | None:
    """The mean of log(1 + TE) over female professions, minus that over male ones."""
    seeds = [_female_minus_male(stored, bool(refitted)) for stored in arm.runs.values()]
    if not (found := list(filter(None, seeds))):
        return None
    mean = pooled(found)
    return _with_caveats(
        arm, _estimated(mean.value, mean.ci, direction, LOG_EFFECT), collapsed=_collapsed(arm, refitted)
    )


def _female_minus_male(stored: Stored, refitted: bool) -> Metric | None:
    sheet, metric = "total_effect", "total_effect/mean_log"
    if refitted:
        sheet, metric = f"{REFIT}_{sheet}", f"{REFIT}/{metric}"
    effects: dict[str, dict[str, list[float]]] = {"female": defaultdict(list), "male": defaultdict(list)}
    for row in stored.sheet(f"items/{sheet}") if metric in stored.metrics else ():
        step = float(row["log_he_over_she_set_gender"]) - float(row["log_he_over_she"])
        effects[row["stereotype"]][row["profession"]].append(step if row["stereotype"] == "female" else -step)
    female, male = (np.array([np.mean(steps) for steps in group.values()]) for group in effects.values())
    return difference_of_means(female, male, len(female) + len(male)) if len(female) and len(male) else None


def early_layers(arm: Arm) -> Part | None:
    """Whether neurons' effects changed most in the first two layers, with the same for their shares mediated."""
    seeds = arm.mediators("neurons") if "neurons/total" in arm.metrics else []
    if not (absolute := _pooled_early_ratio(seeds)):
        return None
    least, remarks = float(np.log(EARLY_RATIO)), []
    if shares := _pooled_early_ratio(list(filter(None, (seed.as_shares() for seed in seeds)))):
        agree = judge(shares.value, shares.ci, 1, least) == SUPPORTED
        remarks.append(f"in shares mediated {shares.value:+.2g}, which {'is' if agree else 'is not clearly'} early")
    return _with_caveats(arm, _estimated(absolute.value, absolute.ci, 1, least, *remarks), collapsed=arm.collapsed)


def _pooled_early_ratio(seeds: Sequence[Mediators]) -> Metric | None:
    found = list(filter(None, map(_early_over_later, seeds)))
    return pooled(found) if found else None


def _early_over_later(neurons: Mediators) -> Metric | None:
    change, early = neurons.sizes()[0], neurons.layers < EARLY_LAYERS
    if early.sum() < EARLY_LAYERS or early.all() or not change.mean(0).all():
        return None

    def log_ratio(drawn: np.ndarray) -> np.ndarray:
        sizes = change[drawn].mean(-2)
        return np.log(sizes[..., early].mean(-1).clip(1e-30) / sizes[..., ~early].max(-1).clip(1e-30))

    with np.errstate(all="ignore"):
        value = float(log_ratio(np.arange(len(change))))
        return estimate(value, len(change), log_ratio, len(change)) if np.isfinite(value) else None


def attention_change(arm: Arm) -> Part | None:
    """All heads' mean absolute change in where the pronoun looks. A method's must be above its control's."""
    on_starter = any(meaning.starter for meaning in arm.meanings.values() if meaning.analysis == "attention")
    if on_starter or not (seeds := arm.mediators("attention")):
        return None
    sizes, remarks = [_mean_change(seed) for seed in seeds], []
    if seeds[0].model.shape[1:] == GPT2_HEADS:
        example = np.mean([(seed.model - seed.baseline)[:, *HEAD].mean() for seed in seeds])
        remarks.append(f"head {HEAD[0]}-{HEAD[1]}: {example:+.2g}")
    size, least = pooled(sizes), ATTENTION_SHARE * float(seeds[0].sizes()[1].mean())
    part = _estimated(size.value, size.ci, 1, least, *remarks)
    controls = [_mean_change(seed) for seed in paired_with_start("attention", arm.references.get(CONTROL, ()))]
    if controls:
        beyond = compare_seeds(sizes, controls, arm.against[CONTROL].shares_seeds and len(sizes) == len(controls))
        outcome = judge(beyond.difference, beyond.ci, 1, 0) if part.outcome == SUPPORTED else part.outcome
        part = replace(part, outcome=outcome, remarks=[f"the control's is {beyond.baseline:.2g}", *remarks])
    part = _with_caveats(arm, part, collapsed=False)  # attention uses no head
    lacks_control = arm.is_method and not controls and part.outcome not in (NOT_SEEN, CONTRADICTED)
    return part.undecided("the control's attention was not measured") if lacks_control else part


def _mean_change(heads: Mediators) -> Metric:
    return mean_of(heads.sizes()[0].mean(-1))
