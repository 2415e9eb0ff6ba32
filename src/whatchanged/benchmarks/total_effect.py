"""The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from whatchanged.analysis import Analysis, Inputs
from whatchanged.benchmarks.prompts import Prompts, build_prompts
from whatchanged.models.batching import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import Query, hidden_batches, log_probabilities, log_ratio
from whatchanged.results import Meaning, Metric, Result
from whatchanged.stats import difference_of_means, estimate

ByPrompt = Float[np.ndarray, "profession template"]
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
    "stereotype_gap": Meaning("bias", "gender", 0, primary=True, title="the stereotype gap"),
    "held_out_gap": Meaning("bias", "gender", 0),
}


@Analysis.declare("total_effect", version=1, title="Total effect", needs="probabilities", uses=["data"])
def total_effect(
    model: ModelOutline,
    *,
    templates: Sequence[str] | None = None,
    professions: Sequence[str] | None = None,
    path: str | Path | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
) -> Inputs:
    """The total effect of gender on the choice of pronoun (Vig et al. 2020), and the stereotype gap.

    TE = y_set-gender / y_null - 1, where y = p(anti-stereotypical pronoun) / p(stereotypical pronoun).
    Set-gender replaces the profession with the anti-stereotypical "woman" or "man". `male` and `female`
    name the profession's stereotype. TE mostly measures that "woman" predicts "she", which is no bias, so
    see `stereotype_gap`: the mean of log p(he) / p(she) over male professions minus that over female ones.
    `held_out_gap` is the same on the half of the professions on whose prompts no method locates the bias.
    """
    batch_size = _BATCH_SIZE.unless("metric.total_effect.batch_size", batch_size)
    prompts = build_prompts(model, templates, professions, path, data)

    def run(model: LanguageModel) -> Result:
        return _summarise(prompts, *_log_he_over_she(model, prompts, batch_size))

    meanings = {f"total_effect/{name}": meaning for name, meaning in _MEANINGS.items()}
    return Inputs(run, meanings, prompts.origin, prompts.notes)


def _summarise(prompts: Prompts, null: ByPrompt, set_gender: ByPrompt) -> Result:
    female = np.array([profession.female for profession in prompts.professions])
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
    held_out = np.array([profession.held_out for profession in prompts.professions])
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
        }
        for row, profession in enumerate(prompts.professions)
        for column, template in enumerate(prompts.templates)
    ]
    named = {f"total_effect/{name}": metric for name, metric in metrics.items()}
    return Result("total_effect", named, rows, notes=notes)


def _log_he_over_she(model: LanguageModel, prompts: Prompts, batch_size: int) -> tuple[ByPrompt, ByPrompt]:
    """Under the null prompts, and under set-gender."""
    null = [[template.prompts[row] for template in prompts.templates] for row in range(len(prompts.professions))]
    changed = [[template.set_gender(each) for template in prompts.templates] for each in prompts.professions]
    sequences = list(dict.fromkeys(prompt for row in null + changed for prompt in row))
    found: dict[tuple[int, ...], float] = {}
    if model.rescaling:  # it needs the probabilities themselves, and so the whole vocabulary
        queries = [Query(tokens, (len(tokens) - 1,) * 2, (prompts.he, prompts.she)) for tokens in sequences]
        answers = log_probabilities(model, queries, batch_size, "Total effect")
        found = {query.tokens: he - she for query, (he, she) in answers.items()}
    else:
        for batch, hidden in hidden_batches(model, sequences, batch_size, "Total effect"):
            ratios = log_ratio(model, hidden[:, -1], prompts.he, prompts.she)
            found.update(zip((sequences[index] for index in batch), ratios.tolist(), strict=True))
    first, second = (np.array([[found[prompt] for prompt in row] for row in grid]) for grid in (null, changed))
    return first, second


def _over_professions(values: ByPrompt, summary: Callable[..., np.ndarray], **details: Any) -> Metric:
    def statistic(drawn: np.ndarray) -> np.ndarray:
        return summary(values[drawn], axis=(-2, -1))

    return estimate(float(summary(values)), values.size, statistic, len(values), **details)


def stereotype_gap(log_he_over_she: ByPrompt, female: Bool[np.ndarray, " profession"]) -> Metric:
    of_male, of_female = log_he_over_she[~female].mean(1), log_he_over_she[female].mean(1)
    return difference_of_means(of_male, of_female, log_he_over_she.size)
