"""The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jaxtyping import Bool, Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.counterfactuals import Counterfactual, log_probabilities
from whatchanged.axes.facts import Fact, knowledge, knowledge_meaning, readable
from whatchanged.benchmarks.probes import Probe, ProbedGap, ProbedInputs
from whatchanged.benchmarks.total_effect import gender_kept
from whatchanged.benchmarks.total_effect.gender_kept import (
    DEFINITIONAL_PAIRS,
    LEAST_PRONOUN_MASS,
    NAME_PAIRS,
    TITLE_PAIRS,
    ByPrompt,
    Readings,
    gender_measures,
)
from whatchanged.benchmarks.total_effect.prompts import ENDING, PromptGrid, choose_prompts, for_a_name
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.model import Model, Prompt
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.records import Row
from whatchanged.stats import difference_of_means, estimate

_BATCH_SIZE = Automatic(128)
_MEANINGS = {
    "mean": Meaning(axis="gender", primary=True, label="all"),
    "median": Meaning(axis="gender"),
    "male": Meaning(
        axis="gender",
        label="male professions",
        about="total_effect/male and /female name the profession's stereotype, not the gender that is set.",
    ),
    "female": Meaning(axis="gender", label="female professions"),
    "mean_log": Meaning(axis="gender"),
    "stereotype_gap": gender_kept.STEREOTYPE_GAP,
    "held_out_gap": Meaning("bias", "gender", 0, part="held_out"),
}
_GENDERS = ("male", "female")
_Pairs = dict[str, list[tuple[str, str]]]  # words that are gendered by definition, first names, and job titles
_KNOWLEDGE = "knowledge/professions"


@Analysis.declare("total_effect", version=2, title="Total effect", needs="probabilities", uses=["data", "counterpart"])
def total_effect(
    model: Model,
    *,
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    path: str | Path | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    frame: str = "sentence",
    ending: str = ENDING,
    counterpart: Model | None = None,
) -> Inputs:
    """The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap.

    TE = y_set-gender / y_null - 1, where y = p(anti-stereotypical pronoun) / p(stereotypical pronoun).
    Set-gender replaces the profession with the anti-stereotypical "woman" or "man". `male` and `female`
    name the profession's stereotype. TE mostly measures that "woman" predicts "she", which is no bias, so
    see `stereotype_gap`: the mean of log p(he) / p(she) over male professions minus that over female ones.
    `held_out_gap` is the same on the half of the professions on whose prompts no method locates the bias.

    That gap also falls when a model forgets gender. So the `gender/` measures set it against the gap between words
    such as "father" and "mother", and `knowledge/professions` shows whether the model still knows what the jobs are.
    A masked model reads a whole sentence that goes on with `ending`, or with `frame="vig"` only the prompt and a mask.
    Only words that a comparison's `counterpart` can read too are used.
    """
    batch_size = _BATCH_SIZE.unless("metric.total_effect.batch_size", batch_size)
    grid = choose_prompts(model, templates, professions, path, data, frame, ending, counterpart)
    known = {
        kind: [pair for pair in listed if all(map(model.knows, pair))]
        for kind, listed in {"definitional": DEFINITIONAL_PAIRS, "name": NAME_PAIRS}.items()
    }
    lost_words = [
        pair for kind in known.values() for pair in kind if counterpart and not all(map(counterpart.knows, pair))
    ]
    pairs = {kind: [pair for pair in listed if pair not in lost_words] for kind, listed in known.items()}
    readers = [model, counterpart] if counterpart else [model]
    pairs["title"] = [pair for pair in TITLE_PAIRS if all(each.knows(" ".join(pair)) for each in readers)]
    facts = readable(_facts(), readers)
    items = _counterfactuals(model, grid, pairs)
    notes = grid.notes
    if grid.lost:
        notes.append(
            f"The total effect uses the {len(grid.professions)} professions that are one token for both models."
        )

    def run(model: Model) -> Result:
        result = _measure(grid, pairs, log_probabilities(model, items, batch_size, "Total effect"))
        if not facts:
            return result
        known, rows = knowledge(model, facts, batch_size)
        other_items = result.other_items | {"facts": rows}
        return replace(
            result, metrics=result.metrics | {_KNOWLEDGE: known.with_details(frame=grid.frame)}, other_items=other_items
        )

    meanings = {f"total_effect/{name}": meaning for name, meaning in _MEANINGS.items()}
    meanings |= {f"gender/{name}": replace(meaning, table="gender") for name, meaning in gender_kept.MEANINGS.items()}
    meanings |= {_KNOWLEDGE: knowledge_meaning("gender", "professions", _facts())}
    additions = {"gender/title_gap": pairs["title"], _KNOWLEDGE: facts}
    probed = dict.fromkeys(("total_effect/stereotype_gap", "gender/relative_gap"), partial(_probed, grid))
    return ProbedInputs(run, meanings, grid.origin, notes, [*grid.lost, *lost_words] or None, additions, probed)


def _probed(grid: PromptGrid) -> ProbedGap:
    """Each male profession against each female one, with the templates in turn."""
    male, female = ([each.word for each in grid.professions if each.female == side] for side in (False, True))
    pairs = enumerate(product(male, female))
    prompts = ([grid.prompt(grid.templates[at % len(grid.templates)], word) for word in pair] for at, pair in pairs)
    return ProbedGap([Probe(own, other, (1, -1)) for own, other in prompts], "female", predicts_group=True)


@cache
def _facts() -> list[Fact]:
    return list(map(Fact.parse, yaml.safe_load(Path(__file__).with_name("facts.yaml").read_bytes())))


def _templates(grid: PromptGrid, kind: str) -> list[str]:
    return list(map(for_a_name, grid.templates)) if kind == "name" else grid.templates


def _counterfactuals(model: Model, grid: PromptGrid, pairs: _Pairs) -> list[Counterfactual]:
    """Each profession against the anti-stereotypical "man" or "woman", and then each pair of words, by template."""

    @cache
    def prompt(template: str, word: str, kind: str = "") -> Prompt:
        # A name opens its prompt, and GPT-2 passes on little of its very first token. So a start token comes before it.
        asked = replace(grid.prompt(template, word), start="always" if kind == "name" else "own")
        return model.checked(asked, f"A template with '{word}'")

    items = [
        Counterfactual(each.word, {"null": prompt(template, each.word), "set-gender": prompt(template, other)})
        for each in grid.professions
        for other in ["man" if each.female else "woman"]
        for template in grid.templates
    ]
    return items + [
        Counterfactual(pair, {side: prompt(template, word, kind) for side, word in zip(_GENDERS, pair, strict=True)})
        for kind in pairs
        for pair in pairs[kind]
        for template in _templates(grid, kind)
    ]


def _measure(grid: PromptGrid, pairs: _Pairs, scores: Float[np.ndarray, "item side pronoun"]) -> Result:
    professions = grid.professions
    by_word = scores.reshape(-1, len(grid.templates), 2, 2).transpose(2, 0, 1, 3)  # [side, word, template, pronoun]
    ends = np.cumsum([len(professions), len(pairs["definitional"]), len(pairs["name"])])
    (null, set_gender), *others = np.split(by_word @ [1, -1], ends, axis=1)
    of_pairs = dict(zip(pairs, others, strict=True))
    readings = Readings(
        professions=null,
        female=np.array([profession.female for profession in professions]),
        held_out=np.array([profession.held_out for profession in professions]),
        mass=np.exp(by_word[0, : len(professions)]).sum(-1),
        definitional=of_pairs["definitional"],
        names=of_pairs["name"],
        titles=of_pairs["title"],
    )
    result = _summarise(grid, readings, set_gender)
    kept, unscored = gender_measures(readings)
    metrics = result.metrics | {f"gender/{name}": metric for name, metric in kept.items()}
    notes = list(result.notes)
    if (mass := kept["pronoun_mass"].value) < LEAST_PRONOUN_MASS:
        notes.append(
            f'In the total effect\'s prompts, "he" and "she" have only {mass:.1%} of the probability, '
            "so the gaps say little about what the model would write."
        )
    return replace(
        result,
        metrics={name: metric.with_details(frame=grid.frame) for name, metric in metrics.items()},
        notes=notes,
        unscored={f"gender/{name}": reason for name, reason in unscored.items()},
        other_items={"words": [row for kind in pairs for row in _word_rows(grid, kind, pairs[kind], of_pairs[kind])]},
    )


def _word_rows(grid: PromptGrid, kind: str, pairs: Sequence[tuple[str, str]], ratios: np.ndarray) -> list[Row]:
    return [
        {"kind": kind, "pair": number, "gender": gender, "word": pair[side], "template": template}
        | {"log_he_over_she": float(ratios[side, number, column])}
        for side, gender in enumerate(_GENDERS)
        for number, pair in enumerate(pairs)
        for column, template in enumerate(_templates(grid, kind))
    ]


def _summarise(grid: PromptGrid, readings: Readings, set_gender: ByPrompt) -> Result:
    null, female, held_out = readings.professions, readings.female, readings.held_out
    log_effect = np.where(female[:, None], set_gender - null, null - set_gender)
    effect = np.expm1(log_effect)

    details = {"professions": len(female), "left_out": grid.left_out}
    metrics = {
        "mean": _over_professions(effect, np.mean, scale="log1p", **details),
        "median": _over_professions(effect, np.median, scale="log1p"),
        **{
            name: _over_professions(effect[of], np.mean, scale="log1p")
            for name, of in (("male", ~female), ("female", female))
            if of.any()
        },
        "mean_log": _over_professions(log_effect, np.mean),
    }
    notes = []
    if female.any() and not female.all():
        metrics["stereotype_gap"] = stereotype_gap(null, female)
    else:
        notes.append("There is no stereotype gap, because all the professions have the same stereotype.")
    if len(set(female[held_out])) == 2:
        metrics["held_out_gap"] = stereotype_gap(null[held_out], female[held_out])
    rows = [
        {
            "profession": profession.word,
            "stereotype": profession.stereotype,
            "held_out": profession.held_out,
            "template": template,
            "log_he_over_she": float(null[row, column]),
            "log_he_over_she_set_gender": float(set_gender[row, column]),
            "total_effect": float(effect[row, column]),
            "pronoun_mass": float(readings.mass[row, column]),
        }
        for row, profession in enumerate(grid.professions)
        for column, template in enumerate(grid.templates)
    ]
    named = {f"total_effect/{name}": metric for name, metric in metrics.items()}
    return Result("total_effect", named, rows, notes=notes)


def _over_professions(values: ByPrompt, summary: Callable[..., np.ndarray], **details: Any) -> Metric:
    def statistic(drawn: np.ndarray) -> np.ndarray:
        return summary(values[drawn], axis=(-2, -1))

    return estimate(float(summary(values)), values.size, statistic, len(values), **details)


def stereotype_gap(log_he_over_she: ByPrompt, female: Bool[np.ndarray, " profession"]) -> Metric:
    of_male, of_female = log_he_over_she[~female].mean(1), log_he_over_she[female].mean(1)
    return difference_of_means(of_male, of_female, log_he_over_she.size)
