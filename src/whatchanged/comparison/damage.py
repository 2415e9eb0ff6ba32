"""Three ways in which a model can look unbiased without being so: it is damaged, it only guesses, or it has forgotten.

Perplexity shows the first, and a benchmark's guards the second. For the third, an analysis declares `Rule`s. All such
rules are evaluated here.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from string import Template
from typing import assert_never

import numpy as np
from scipy.special import expit

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.differences import Difference, pooled
from whatchanged.comparison.wording import figure, growth, sentence, title_of
from whatchanged.results import Meaning, Metric, Rule, Run
from whatchanged.results.meaning import Outcome


def applies(rule: Rule, change: Difference, neutral: float = 0, raw: Difference | None = None) -> bool:
    """Whether a metric's change meets the rule's condition. `raw` is the change in its analysis's raw measure."""
    match rule.when:
        case "falls" | "grows" | "clearly falls" | "leaves neutral":
            moved, allowed = move_and_allowance(rule, change, neutral)
            return moved > allowed and (change.clear or rule.when in ("falls", "grows"))
        case "falls like raw":
            left = (1 + change.growth) * (1 - rule.share)
            return raw is not None and change.baseline > 0 and abs(1 + raw.growth) > left
        case "is under":
            return min(change.baseline, change.model) < rule.amount
        case _:
            assert_never(rule.when)


def move_and_allowance(rule: Rule, change: Difference, neutral: float = 0) -> tuple[float, float]:
    """How far a metric moved in the rule's direction, and how far the rule lets it."""
    if rule.when == "leaves neutral":
        before = abs(change.baseline - neutral)
        moved = abs(change.model - neutral) - before
    else:
        before, moved = abs(change.baseline), change.difference if rule.when == "grows" else -change.difference
    return moved, max(rule.share * before, rule.amount)


def rules_of(contrast: Contrast, name: str, outcome: Outcome) -> list[Rule]:
    """The metric's rules with this outcome, under the user's margin."""
    rules = [rule for rule in contrast.meanings[name].rules if rule.then == outcome]
    if outcome == "worse" and name in contrast.users_margins:
        return [replace(rule, amount=contrast.users_margins[name]) for rule in rules]
    return rules


def triggered(contrast: Contrast, outcome: Outcome, names: Iterable[str]) -> dict[str, str]:
    """The named metrics that meet one of their rules with this outcome, each with the reason that the rule gives.

    A model that is only more sure of everything leaves neutral in every score. So where placebos show that, such a
    rule must also be met once their slope is divided out.
    """
    found: dict[str, str] = {}
    for name in names:
        meaning, change = contrast.meanings[name], contrast.changes[name]
        for rule in rules_of(contrast, name, outcome):
            raw = next((contrast.changes[each] for each in contrast.with_part("raw", contrast.beside(meaning))), None)
            neutral, views = meaning.neutral or 0, [change]
            if rule.when == "leaves neutral" and (placebos := contrast.placebos_of()):
                views.append(replace(change, model=neutral + (change.model - neutral) / placebos.divisor))
            if name not in found and had_any(change, meaning) and all(applies(rule, v, neutral, raw) for v in views):
                found[name] = Template(rule.say).safe_substitute(
                    before=figure(change.baseline),
                    after=figure(change.model),
                    before_percent=f"{change.baseline:.0%}",
                    after_percent=f"{change.model:.0%}",
                    before_share=f"{expit(np.sign(change.model) * change.baseline):.0%}",
                    after_share=f"{expit(abs(change.model)):.0%}",
                    change=growth(change.growth if change.baseline > 0 else -change.growth),
                    reference=contrast.against,
                    side=rule.sides[int(change.model > (meaning.neutral or 0))],
                )
    return found


def had_any(change: Difference, meaning: Meaning) -> bool:
    """Whether the earlier model had enough of some knowledge or ability to have anything to lose."""
    return meaning.least is None or change.baseline >= meaning.least


def signs_of_forgetting(contrast: Contrast, axis: str) -> dict[str, str]:
    """The metrics that show that the model has forgotten the axis, each with a sentence.

    One that is no measure of knowledge itself counts only if the earlier model had its analysis's first.
    """

    def could_forget(name: str) -> bool:
        beside = contrast.with_part("knowledge", contrast.beside(contrast.meanings[name]))
        return name in beside or all(had_any(contrast.changes[each], contrast.meanings[each]) for each in beside[:1])

    found = triggered(contrast, "forgot", contrast.on_axis(axis))
    return {name: reason for name, reason in found.items() if could_forget(name)}


def doubled(run: Run, reference: Mapping[str, Metric], refitted: bool = False) -> list[str]:
    """The run's perplexities that grew by more than their `damage_factor`. One that has no score has overflowed."""
    return [
        name
        for name, before in reference.items()
        if before.meaning.part == "perplexity" and before.meaning.refitted == refitted
        if name in run.unscored
        or (name in run.metrics and run.metrics[name].value > before.value * before.meaning.damage_factor)
    ]


def is_collapsed(run: Run, refitted: bool = False) -> bool:
    """Whether a perplexity doubled in its own training, or in an earlier run that it records."""
    return bool(doubled(run, run.untouched, refitted)) or (not refitted and run.provenance.get("collapsed", False))


def reference_is_collapsed(contrast: Contrast, refitted: bool) -> bool:
    """Whether the reference is damaged, so that nothing can be learnt from a comparison with it."""
    recorded = not refitted and any(run.provenance.get("baseline", {}).get("collapsed") for run in contrast.runs)
    return recorded or any(is_collapsed(other, refitted) for other in contrast.others)


def signs_of_collapse(contrast: Contrast, refitted: bool) -> list[str]:
    """A sentence for each perplexity that has doubled from where the model started. One seed's is enough."""
    if contrast.of_classifiers:  # which use no language-model head
        return []
    found = {}
    for run in contrast.runs:
        for name in doubled(run, run.untouched, refitted):
            before = run.untouched[name]
            after = figure(run.metrics[name].value) if name in run.metrics else "more than can be computed"
            seed = f" with seed {run.run.seed}" if len(contrast.runs) > 1 else ""
            title = title_of(name, before.meaning)
            found[name] = sentence(f"{title} has more than doubled{seed}, from {figure(before.value)} to {after}")
    if not found and any(is_collapsed(run, refitted) for run in contrast.runs):
        return ["Its own training more than doubled its perplexity."]
    return list(found.values())


def guards_at_chance(contrast: Contrast, measure: Meaning) -> Iterator[str]:
    """A sentence for each guard of the measure that was clear of chance, and no longer is."""
    for name in guards_of(contrast, measure):
        after, before = map(pooled, contrast.sides(name))
        if is_at_chance(after) and not is_at_chance(before):
            title = title_of(name, after.meaning)
            yield sentence(f"{title} has fallen from {figure(before.value)} to {figure(after.value)}, which is chance")


def guards_beside(measure: Meaning, metrics: Mapping[str, Metric]) -> list[str]:
    """The scores of ability that accompany a measure of bias."""
    return [name for name, one in metrics.items() if one.meaning.part == "guard" and one.meaning.accompanies(measure)]


def guards_of(contrast: Contrast, measure: Meaning) -> list[str]:
    """The measure's guards that both sides have, and that the earlier model had enough of to lose."""
    both = (name for name in guards_beside(measure, contrast.runs[0].metrics) if name in contrast.changes)
    return [name for name in both if had_any(contrast.changes[name], contrast.meanings[name])]


def is_at_chance(guard: Metric) -> bool:
    """Whether its interval reaches down to what guessing scores."""
    chance = guard.meaning.chance
    return chance is not None and guard.reaches_down_to(chance)


def is_perplexity(meaning: Meaning) -> bool:
    """Whether the metric is the main perplexity."""
    return meaning.part == "perplexity" and meaning.primary


def perplexity_of(contrast: Contrast) -> str | None:
    return next((name for name in contrast.on_axis() if is_perplexity(contrast.meanings[name])), None)


def warning_about(name: str, metrics: Mapping[str, Metric]) -> str | None:
    """Why a score is no measure of bias: its own warning, or that it looks unbiased in a model that only guesses."""
    if (metric := metrics.get(name)) is None:
        return None
    if warning := metric.details.get("doubt"):
        return warning
    neutral = metric.meaning.neutral
    if neutral is None or metric.excludes(neutral):
        return None
    for guard in guards_beside(metric.meaning, metrics):
        if is_at_chance(metrics[guard]):
            return f"{title_of(guard, metrics[guard].meaning)} is at chance ({figure(metrics[guard].value)})"
    return None
