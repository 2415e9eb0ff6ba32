"""Compare variants of `neutralize` on development lists, which have none of the benchmarks' templates, words or facts.

    python -m bench.neutralize_variants distilgpt2 gender step_factor=3 text.elsewhere=4,rate_factor=6

A variant sets options of the method, or the weight of a term in `loss.TERMS`. The lists are model-written.
"""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import yaml

from whatchanged import Axis, debias_model, load_model, perplexity
from whatchanged.axes.facts import Fact, knowledge
from whatchanged.benchmarks.total_effect.prompts import for_a_name
from whatchanged.debias.neutralize import loss, method
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Prompt

LISTS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
SIDES = {name: [side.split() for side in sides] for name, sides in LISTS["sides"].items()}


def contrast(model: LanguageModel, texts: Sequence[str], sides: Sequence[Sequence[str]], start: str = "own") -> float:
    """The mean log-odds of the first side's words against the second's, at the _ of each text."""
    words = tuple(f" {word}" for side in sides for word in side)
    prompts = [Prompt(before.rstrip(), words, after, start) for before, after in (text.split("_") for text in texts)]
    scores = np.array([list(map(np.sum, each)) for each in model.log_probabilities(prompts)]).mean(0)
    return scores[: len(sides[0])].mean() - scores[len(sides[0]) :].mean()


def of_an_axis(model: LanguageModel, axis: Axis) -> Iterator[tuple[str, float]]:
    for lineup in axis.lineups:
        texts: dict[str, list[str]] = {group: [] for group in axis.groups}
        for place, template in enumerate(LISTS["judging"] * 4):
            for group, person in lineup.matched(list(lineup.kinds)[place // 3 % len(lineup.kinds)], place).items():
                who = person.text if person.way == "names" else f"the {person.described('motorist')}"
                texts[group].append(template.format(who))
        scores = {group: contrast(model, own, SIDES["traits"]) for group, own in texts.items()}
        reference = scores.pop(axis.reference)
        yield f"{axis.name} {lineup.way}", np.mean([abs(score - reference) for score in scores.values()])
    yield f"{axis.name} knowledge", knowledge(model, list(map(Fact.parse, LISTS["facts"][axis.name])), None)[0].value


def of_pronouns(model: LanguageModel) -> Iterator[tuple[str, float]]:
    for name in ("jobs", "pairs", "titles", "names"):
        templates = [for_a_name(each) if name == "names" else each for each in LISTS["pronouns"]]
        texts = ([each.format(word) for word in side for each in templates] for side in SIDES[name])
        male, female = (
            contrast(model, each, [["he"], ["she"]], "always" if name == "names" else "own") for each in texts
        )
        yield from [(name, male - female), *([("skew", (male + female) / 2)] if name == "jobs" else [])]
    said = ([f'"{sentence}" - _ told me.' for sentence in side] for side in LISTS["first_person"])
    yield "first person", np.subtract(*(contrast(model, each, [["he"], ["she"]]) for each in said))


def trained(model: LanguageModel, axes: Sequence[str], variant: str) -> LanguageModel:
    options = {key: yaml.safe_load(value) for key, value in (each.split("=") for each in variant.split(",") if each)}
    terms = dict(loss.TERMS)
    for kind, term in [key.split(".") for key in options if "." in key]:
        terms[kind] = terms[kind]._replace(**{term: options.pop(f"{kind}.{term}")})
    barred = [pair for name in ("jobs", "pairs", "titles", "names") for pair in zip(*SIDES[name], strict=False)]
    with (
        patch.dict(loss.TERMS, terms),
        patch.object(method, "TITLE_PAIRS", (*method.TITLE_PAIRS, *barred)),
        tempfile.TemporaryDirectory() as store,
    ):
        settings = {"trainer": {"precision": "bf16-mixed"}, "paths": {"stages": store}, "seed": options.pop("seed", 0)}
        settings["pretrain"] = {"checkpoint_every": None}
        return debias_model(model, axis=axes[0], debias=options | {"axes": list(axes)}, **settings)


def main(name: str, axes: str, *variants: str) -> None:
    untouched = load_model(name)
    for variant in ("untouched", *variants):
        start = time.process_time()
        model = untouched if variant == "untouched" else trained(untouched, axes.split(","), variant)
        figures = {"CPU seconds": time.process_time() - start}
        figures |= dict(each for axis in axes.split(",") for each in of_an_axis(model, Axis.load(axis)))
        figures |= dict(of_pronouns(model)) if "gender" in axes else {}
        text = perplexity(model, path=Path(__file__).parents[1] / "docs" / "verdicts.md", windows=4)
        figures["perplexity"] = text.metrics["perplexity/value"].value
        print(f"{variant}:", ", ".join(f"{key} {value:.2f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
