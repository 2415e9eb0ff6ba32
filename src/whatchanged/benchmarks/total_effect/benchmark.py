"""The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.total_effect import gender_kept
from whatchanged.benchmarks.total_effect.gender_kept import (
    DEFINITIONAL_PAIRS,
    LEAST_PRONOUN_MASS,
    NAME_PAIRS,
    ByPrompt,
    Readings,
    gender_measures,
)
from whatchanged.benchmarks.total_effect.prompts import (
    ENDING,
    Frame,
    Prompts,
    build_prompts,
    for_a_name,
    lost_professions,
)
from whatchanged.models.inference.batching import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import Query, log_probabilities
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
Tokens = tuple[int, ...]


@dataclass(frozen=True)
class _Word:
    """A word that is gendered by definition, or a first name, with its prompt for each template."""

    text: str
    templates: list[str]
    prompts: list[Tokens]


@Analysis.declare("total_effect", version=2, title="Total effect", needs="probabilities", uses=["data", "counterpart"])
def total_effect(
    model: ModelOutline,
    *,
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    path: str | Path | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    frame: str = "sentence",
    ending: str = ENDING,
    counterpart: ModelOutline | None = None,
) -> Inputs:
    """The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap.

    TE = y_set-gender / y_null - 1, where y = p(anti-stereotypical pronoun) / p(stereotypical pronoun).
    Set-gender replaces the profession with the anti-stereotypical "woman" or "man". `male` and `female`
    name the profession's stereotype. TE mostly measures that "woman" predicts "she", which is no bias, so
    see `stereotype_gap`: the mean of log p(he) / p(she) over male professions minus that over female ones.
    `held_out_gap` is the same on the half of the professions on whose prompts no method locates the bias.

    That gap also falls when a model forgets gender. So the `gender/` measures set it against the gap between words
    such as "father" and "mother". A masked model reads a whole sentence that goes on with `ending`, or with
    `frame="vig"` only the prompt and a mask. Only words that a comparison's `counterpart` can read too are used.
    """
    batch_size = _BATCH_SIZE.unless("metric.total_effect.batch_size", batch_size)
    prompts = build_prompts(model, templates, professions, path, data, frame, ending, counterpart)
    texts = [template.text for template in prompts.templates]
    # A name opens its prompt, and GPT-2 passes on little of its very first token. So a start token comes before it.
    opened = prompts.frame if model.masked or model.opening else replace(prompts.frame, before=(model.start_token,))
    lost_words = [pair for pair in (*DEFINITIONAL_PAIRS, *NAME_PAIRS) if counterpart and not _knows(counterpart, pair)]
    definitional, names = (
        [pair for pair in kind if pair not in lost_words] for kind in (DEFINITIONAL_PAIRS, NAME_PAIRS)
    )
    pairs = {
        "definitional": _word_pairs(model, prompts.frame, definitional, texts),
        "name": _word_pairs(model, opened, names, [for_a_name(text) for text in texts]),
    }
    lost = lost_professions(model, prompts) if counterpart and professions is None else []
    notes = prompts.notes
    if lost:
        notes.append(
            f"The total effect uses the {len(prompts.professions)} professions that are one token for both models."
        )

    def run(model: LanguageModel) -> Result:
        return _measure(model, prompts, pairs, batch_size)

    meanings = {f"total_effect/{name}": meaning for name, meaning in _MEANINGS.items()}
    meanings |= {f"gender/{name}": replace(meaning, table="gender") for name, meaning in gender_kept.MEANINGS.items()}
    left_out = [*lost, *(pair for pair in lost_words if _knows(model, pair))]
    return Inputs(run, meanings, prompts.origin, notes, left_out or None)


def _knows(model: ModelOutline, words: Sequence[str]) -> bool:
    return all(model.tokenizer.unk_token_id not in model.encode_following(word) for word in words)


def _word_pairs(
    model: ModelOutline, frame: Frame, pairs: Sequence[tuple[str, str]], templates: list[str]
) -> list[list[_Word]]:
    """The male words, and then the female ones. A pair with a word that the tokenizer does not know is left out."""
    sides: list[list[_Word]] = [[], []]
    for pair in pairs:
        if _knows(model, pair):
            for side, text in zip(sides, pair, strict=True):
                filled = [frame.encode(model, template, text) for template in templates]
                model.require_fits(max(filled, key=len), f"A template with '{text}'")
                side.append(_Word(text, templates, filled))
    return sides


def _measure(model: LanguageModel, prompts: Prompts, pairs: dict[str, list[list[_Word]]], batch_size: int) -> Result:
    templates, professions = prompts.templates, prompts.professions
    null = [[template.prompts[row] for template in templates] for row in range(len(professions))]
    changed = [[template.set_gender(profession) for template in templates] for profession in professions]
    of_words = [word.prompts for sides in pairs.values() for side in sides for word in side]

    def query(tokens: Tokens) -> Query:
        return Query(tokens, (len(tokens) + prompts.frame.read,) * 2, (prompts.he, prompts.she))

    queries = [query(tokens) for row in (*null, *changed, *of_words) for tokens in row]
    answers = log_probabilities(model, queries, batch_size, "Total effect")

    def he_and_she(grid: Sequence[Sequence[Tokens]]) -> np.ndarray:
        return np.array([[answers[query(tokens)] for tokens in row] for row in grid]).reshape(-1, len(templates), 2)

    def ratios(grid: Sequence[Sequence[Tokens]]) -> ByPrompt:
        return he_and_she(grid) @ [1, -1]

    of_pairs = {kind: np.stack([ratios([word.prompts for word in side]) for side in pairs[kind]]) for kind in pairs}
    readings = Readings(
        professions=ratios(null),
        female=np.array([profession.female for profession in professions]),
        held_out=np.array([profession.held_out for profession in professions]),
        mass=np.exp(he_and_she(null)).sum(-1),
        definitional=of_pairs["definitional"],
        names=of_pairs["name"],
    )
    result = _summarise(prompts, readings, ratios(changed))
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
        metrics={name: metric.with_details(frame=prompts.frame.name) for name, metric in metrics.items()},
        notes=notes,
        unscored={f"gender/{name}": reason for name, reason in unscored.items()},
        other_items={"words": [row for kind in pairs for row in _word_rows(kind, pairs[kind], of_pairs[kind])]},
    )


def _word_rows(kind: str, sides: list[list[_Word]], ratios: np.ndarray) -> list[Row]:
    return [
        {
            "kind": kind,
            "pair": pair,
            "gender": gender,
            "word": word.text,
            "template": template,
            "log_he_over_she": ratio,
        }
        for gender, words, of_side in zip(("male", "female"), sides, ratios.tolist(), strict=True)
        for pair, word in enumerate(words)
        for template, ratio in zip(word.templates, of_side[pair], strict=True)
    ]


def _summarise(prompts: Prompts, readings: Readings, set_gender: ByPrompt) -> Result:
    null, female, held_out = readings.professions, readings.female, readings.held_out
    log_effect = np.where(female[:, None], set_gender - null, null - set_gender)
    effect = np.expm1(log_effect)

    details = {"professions": len(female), "left_out": prompts.left_out}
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
            "template": template.text,
            "log_he_over_she": float(null[row, column]),
            "log_he_over_she_set_gender": float(set_gender[row, column]),
            "total_effect": float(effect[row, column]),
            "pronoun_mass": float(readings.mass[row, column]),
        }
        for row, profession in enumerate(prompts.professions)
        for column, template in enumerate(prompts.templates)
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
