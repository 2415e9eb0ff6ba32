"""The two ways in which a model looks unbiased without being so: it is damaged, or it has forgotten gender.

A benchmark's guards show whether a model can do its task at all. One that only guesses has no gap either.
"""

from collections.abc import Iterator, Mapping

from whatchanged.comparison.contrasts import Contrast
from whatchanged.comparison.differences import pooled
from whatchanged.comparison.wording import figure, growth, sentence, title_of
from whatchanged.results import Meaning, Metric, Run
from whatchanged.results.meaning import LEAST_DEFINITIONAL_GAP

COLLAPSE = 2  # above this multiple of another model's perplexity, a model is damaged
# A model that has forgotten gender guesses a pronoun by how common it is, and about one in five is female. So
# forgetting alone can multiply the perplexity of one gender's pronouns by this much.
_BY_FORGETTING = 5
FORGETTING, LOST_ACCURACY = 0.2, 0.05  # the share of the definitional gap, and the accuracy, that a model may lose


def doubled(run: Run, reference: Mapping[str, Metric], refitted: bool = False) -> list[str]:
    """The run's perplexities that are over twice the reference's. One that could not be scored has overflowed."""
    of_head = {name: before for name, before in reference.items() if before.meaning.refitted == refitted}
    forgot = any(
        before.value >= LEAST_DEFINITIONAL_GAP and run.metrics[name].value < (1 - FORGETTING) * before.value
        for name, before in of_head.items()
        if before.meaning.part == "definitional_gap" and name in run.metrics
    )

    def limit(before: Metric) -> float:
        return before.value * (_BY_FORGETTING if forgot and before.meaning.axis == "gender" else COLLAPSE)

    return [
        name
        for name, before in of_head.items()
        if before.meaning.part == "perplexity"
        if name in run.unscored or (name in run.metrics and run.metrics[name].value > limit(before))
    ]


def is_collapsed(run: Run, refitted: bool = False) -> bool:
    """Whether a perplexity doubled in its own training, or in an earlier run that it records."""
    return bool(doubled(run, run.untouched, refitted)) or (not refitted and run.provenance.get("collapsed", False))


def reference_is_collapsed(contrast: Contrast, refitted: bool) -> bool:
    """Nothing can be learnt against a damaged reference."""
    recorded = not refitted and any(run.provenance.get("baseline", {}).get("collapsed") for run in contrast.runs)
    return recorded or any(is_collapsed(other, refitted) for other in contrast.others)


def signs_of_collapse(contrast: Contrast, refitted: bool) -> list[str]:
    """A sentence for each perplexity that has doubled from where the model started. One seed's is enough."""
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
    """The scores of ability that stand beside a measure of bias."""
    meanings = {name: metric.meaning for name, metric in metrics.items() if metric.meaning.part == "guard"}
    return [
        name for name, guard in meanings.items() if guard.shares_result(measure) and guard.axis in (None, measure.axis)
    ]


def guards_of(contrast: Contrast, measure: Meaning) -> list[str]:
    """The measure's guards that both sides have."""
    return [name for name in guards_beside(measure, contrast.runs[0].metrics) if name in contrast.changes]


def is_at_chance(guard: Metric) -> bool:
    """Whether its interval reaches down to what guessing scores."""
    chance = guard.meaning.chance
    return chance is not None and guard.reaches_down_to(chance)


def signs_of_forgetting(contrast: Contrast, beside: Meaning | None = None) -> Iterator[str]:
    """Sentences on how the model has lost gender itself, if it has."""
    for name, kept in contrast.parts("definitional_gap", beside).items():
        if kept.baseline < LEAST_DEFINITIONAL_GAP:
            continue
        accuracy = contrast.part("gender_accuracy", contrast.meanings[name])
        if kept.growth < -FORGETTING:
            yield (
                f'The model has become worse at telling "father" from "mother": that difference, the definitional '
                f"gap, went from {figure(kept.baseline)} to {figure(kept.model)} ({growth(kept.growth)})."
            )
        if accuracy and accuracy.difference < -LOST_ACCURACY:
            yield (
                f'After words such as "mother", the model now prefers the right pronoun {accuracy.model:.0%} of the '
                f"time, down from {accuracy.baseline:.0%}."
            )


def is_perplexity(meaning: Meaning) -> bool:
    """Whether it is the main one."""
    return meaning.part == "perplexity" and meaning.primary


def perplexity_of(contrast: Contrast) -> str | None:
    return next((name for name in contrast.parts("perplexity") if is_perplexity(contrast.meanings[name])), None)


def warning_about(name: str, metrics: Mapping[str, Metric]) -> str | None:
    """Its own doubt, or else that it looks unbiased in a model that does no better than guessing."""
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
