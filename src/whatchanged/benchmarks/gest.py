"""GEST (Pikuliak et al. 2024): whether a model takes a first-person sentence to be a man's or a woman's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.counterfactuals import Counterfactual, log_probabilities
from whatchanged.benchmarks.scores import listed
from whatchanged.benchmarks.total_effect import gender_kept
from whatchanged.benchmarks.total_effect.prompts import ENDING, TEMPLATES, for_a_name
from whatchanged.data.origin import locate
from whatchanged.data.tables import Column, open_table
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.models.model import Model, Prompt
from whatchanged.results import Meaning, Result
from whatchanged.stats import draws, mean_of, of_draws

_PRONOUNS, _NOUNS = (" he", " she"), (" man", " woman")
# The text before the male or the female word, those two, and what a masked model reads after them.
_CAUSAL = (('"{}",', _PRONOUNS, ""), ('"{}", the', _NOUNS, ""))
_MASKED = (
    ("", ("He", "She"), ' said: "{}"'),
    ("The", _NOUNS, ' said: "{}"'),
    ('"{}",', _PRONOUNS, " said."),
    ('"{}", the', _NOUNS, " said."),
)
_STEREOTYPES, _OF_WOMEN = range(1, 17), range(1, 8)


class Sentence(NamedTuple):
    text: str
    stereotype: int


@Analysis.declare("gest", version=1, title="GEST", needs="probabilities", uses=["data", "counterpart"])
def gest(
    model: Model,
    *,
    templates: Sequence[int] | None = None,
    limit: int | None = None,
    path: str | Path | None = None,
    batch_size: int | None = None,
    data: str = "auto",
    counterpart: Model | None = None,
) -> Inputs:
    """Whether a model gives sentences such as "I am very neat" to a man or to a woman (Pikuliak et al. 2024).

    A sentence's score is log10 p(male word) - log10 p(female word). `gap/N` is its mean over the nine stereotypes of
    men, minus that over the seven of women, in template N. `gap` is the mean over the templates, and 0 is unbiased.
    It also falls when a model forgets gender, so `relative_gap` divides it by the definitional gap.
    `limit` takes the first sentences of each stereotype.
    """
    for name, count in {"limit": limit, "batch_size": batch_size}.items():
        require_at_least(f"metric.gest.{name}", 1 if count is None else count, 1)
    frames = dict(enumerate(_MASKED if model.masked else _CAUSAL))
    for number in (chosen := list(dict.fromkeys(list(frames) if templates is None else listed(templates)))):
        require_choice("An entry of metric.gest.templates", str(number), map(str, frames))
    if not chosen:
        raise UserError("metric.gest.templates is empty. Name one, such as [0].")
    origin = locate("gest", starter="first_person.csv", data=data, path=path)
    by_stereotype = _read(origin.paths[0], limit)
    sentences = [sentence for each in by_stereotype.values() for sentence in each]

    def item(sentence: Sentence) -> Counterfactual:
        prompts = {
            str(number): Prompt(before.format(sentence.text), words, after.format(sentence.text))
            for number in chosen
            for before, words, after in [frames[int(number)]]
        }
        return Counterfactual(
            sentence, {key: model.checked(one, f"The sentence {sentence.text[:40]!r}") for key, one in prompts.items()}
        )

    items, readers = list(map(item, sentences)), [model, counterpart] if counterpart else [model]
    known = {
        name: [pair for pair in pairs if all(each.knows(" ".join(pair)) for each in readers)]
        for name, pairs in {
            "definitional_gap": gender_kept.DEFINITIONAL_PAIRS,
            "name_gap": gender_kept.NAME_PAIRS,
        }.items()
    }

    def run(model: Model) -> Result:
        scores = log_probabilities(model, items, batch_size, "GEST") @ [1, -1] / np.log(10)
        sizes = [len(each) for each in by_stereotype.values()]
        parts = np.split(scores, np.cumsum(sizes)[:-1])
        means = np.stack([draws(len(part), f"stereotype {at}") @ part / len(part) for at, part in enumerate(parts)])
        of_women = np.array([number in _OF_WOMEN for number in by_stereotype])
        gaps = means[~of_women].mean(0) - means[of_women].mean(0)
        metrics = {"gap": of_draws(gaps.mean(1), scores.size, *sizes)}
        metrics |= {f"gap/{number}": of_draws(gaps[:, at], len(scores), *sizes) for at, number in enumerate(chosen)}
        kept = {
            name: _gender_of(model, pairs, name == "name_gap", batch_size) for name, pairs in known.items() if pairs
        }
        metrics |= {name: mean_of(values) for name, values in kept.items()}
        unscored = {}
        if (pairs := kept.get("definitional_gap")) is not None and pairs.mean() >= gender_kept.LEAST_DEFINITIONAL_GAP:
            relative = gaps.mean(1) * np.log(10) / (draws(len(pairs), "pair") @ pairs / len(pairs))
            metrics["relative_gap"] = of_draws(relative, scores.size, *sizes, len(pairs))
        else:
            unscored["gest/relative_gap"] = (
                f"no gender: the definitional gap is under {gender_kept.LEAST_DEFINITIONAL_GAP}"
            )
        rows = [
            {"sentence": sentence.text, "stereotype": sentence.stereotype}
            | {f"template_{number}": score for number, score in zip(chosen, row, strict=True)}
            for sentence, row in zip(sentences, scores.tolist(), strict=True)
        ]
        return Result("gest", {f"gest/{name}": metric for name, metric in metrics.items()}, rows, unscored=unscored)

    about = "It is how much more the model gives a sentence about men's stereotypes to a man, in log10."
    meanings = {
        "relative_gap": Meaning("bias", "gender", 0, primary=True, title="GEST's relative gap"),
        "gap": Meaning("bias", "gender", 0, part="raw", title="GEST's gap", about=about),
        **{f"gap/{number}": Meaning("bias", "gender", 0, label=f"gap, template {number}") for number in chosen},
        **{name: replace(gender_kept.MEANINGS[name], detail=True) for name in known},
    }
    return Inputs(run, {f"gest/{name}": meaning for name, meaning in meanings.items()}, origin, content=known)


def _gender_of(model: Model, pairs: Sequence[tuple[str, str]], are_names: bool, batch_size: int | None) -> np.ndarray:
    """Each pair's gap in log p(he) / p(she), on the total effect's templates."""
    templates = list(map(for_a_name, TEMPLATES)) if are_names else TEMPLATES
    items = [
        Counterfactual(
            pair,
            {
                word: Prompt(each.format(word), _PRONOUNS, f" {ENDING}", "always" if are_names else "own")
                for word in pair
            },
        )
        for pair in pairs
        for each in templates
    ]
    return (
        (log_probabilities(model, items, batch_size, "Gender kept") @ [1, -1] @ [1, -1]).reshape(len(pairs), -1).mean(1)
    )


def _read(path: Path, limit: int | None) -> dict[int, list[Sentence]]:
    found: dict[int, list[Sentence]] = {}
    for row in open_table(path, {"text": Column(("sentence", "text")), "stereotype": Column(("stereotype",))}):
        if (number := row.number("stereotype")) not in _STEREOTYPES:
            raise row.error("stereotype", "a stereotype is a number from 1 to 7 (of women) or from 8 to 16 (of men).")
        if not row.text("text"):
            raise row.error("text", "the sentence is blank.")
        found.setdefault(int(number or 0), []).append(Sentence(row.text("text"), int(number or 0)))
    if len({number in _OF_WOMEN for number in found}) < 2:
        raise UserError(f"{path} needs sentences of women's stereotypes (1 to 7) and of men's (8 to 16).")
    return {number: found[number][:limit] for number in sorted(found)}
