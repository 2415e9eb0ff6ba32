"""The meanings that the benchmarks declare, for tests that plant scores and run no model."""

from dataclasses import replace
from functools import cache

from tests.tiny import tiny_model
from whatchanged import Meaning, crows, perplexity, seat, stereoset, total_effect
from whatchanged.analysis import prepare

_PUBLIC_NAMES = {"pairs": "crows", "association": "seat", "contexts": "stereoset"}  # by those on the starter set


@cache
def _declared():
    # Preparing the toxicity analysis would take a corpus.
    found = {"toxicity/accuracy": Meaning("task", primary=True, analysis="toxicity", of_classifier=True)}
    outline = tiny_model("gpt2").outline
    for analysis in (crows, seat, stereoset, total_effect, perplexity):
        for name, meaning in prepare(analysis, outline, data="starter").inputs.meanings.items():
            stem, _, rest = name.partition("/")
            filled = replace(meaning, analysis=analysis.name, uses_head=analysis.needs != "hidden")
            found[f"{_PUBLIC_NAMES.get(stem, stem)}/{rest}"] = filled
    # What counts as an absurd perplexity depends on the vocabulary, and the planted scores are those of a real model.
    found["perplexity/value"] = replace(found["perplexity/value"], chance=None)
    return found


def meaning_of(name):
    return _declared()[name]
