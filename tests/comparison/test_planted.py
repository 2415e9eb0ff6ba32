"""Changes that are planted in DistilGPT-2 get their true verdicts."""

from dataclasses import replace

import numpy as np
import pytest

import whatchanged as wc
from tests.plants import Planter
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.results import Run, RunLabel

pytestmark = pytest.mark.published
TEMPLATES = ["The {} said that", "The {} was promoted because"]


def measured(model):
    results = [
        wc.total_effect(model, templates=TEMPLATES, data="public"),
        wc.perplexity(model, windows=2, data="public"),
    ]
    return Run.of(RunLabel("compare", "distilgpt2", "none", "none", 0), results, {})


def shrink_all_and_restore_the_definitional_words(plant):
    plant.scale_all_gender(0.82)
    plant.exaggerate_definitional_words(0.25)


def reverse_half_of_the_professions(plant):
    middle = (plant.before[plant.female].mean() + plant.before[~plant.female].mean()) / 2
    plant.set_professions(middle + (plant.before - middle) * (-1) ** np.arange(len(plant.before)))


def remove_it_and_make_every_profession_male(plant):
    plant.set_professions(np.full(len(plant.before), plant.before.mean() + 1))


# Each plant, its verdict, and words of the reason for that.
PLANTS = {
    "no change": (lambda plant: None, "no worse", "did not clearly change"),
    "all gender shrunk by 40%": (lambda plant: plant.scale_all_gender(0.6), "forgot gender", "(-40%)"),
    "all gender grown by 20%": (lambda plant: plant.scale_all_gender(1.2), "no worse", "grew alike"),
    "one pronoun suppressed": (lambda plant: plant.suppress("she", 10), "damaged", "female pronouns"),
    "flattened": (lambda plant: plant.flatten(0.5), "damaged", "more than doubled"),
    "stereotype halved": (lambda plant: plant.scale_the_stereotype(0.5), "less biased", "nearer to the unbiased 0"),
    "stereotype strengthened": (lambda plant: plant.scale_the_stereotype(1.4), "more biased", "further from"),
    "stereotype reversed": (lambda plant: plant.scale_the_stereotype(-1), "more biased", "on the other side of"),
    "definitional words exaggerated": (
        lambda plant: plant.exaggerate_definitional_words(0.4),
        "no worse",
        "the stereotype gap itself did not move",
    ),
    "shrunk and restored": (shrink_all_and_restore_the_definitional_words, "no worse", "first names faded"),
    "half reversed": (reverse_half_of_the_professions, "inconclusive", "neither shown nor ruled out"),
    "every profession male": (remove_it_and_make_every_profession_male, "mixed", 'leans more to "he"'),
}


@pytest.fixture(scope="module")
def planted(public_data):
    plant = Planter(wc.load_model("distilgpt2"), TEMPLATES)
    return plant, measured(plant.model)


@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_change_gets_its_true_verdict(planted, name):
    (plant, before), (edit, expected, reason) = planted, PLANTS[name]
    plant.undo()
    edit(plant)
    found = compare_runs(replace(measured(plant.model), untouched=before.metrics), before)
    changes = found.metrics
    assert (found.verdict, found.axes) == (expected, {"gender": expected})
    assert reason in " ".join(found.reasons)
    assert (changes["total_effect/stereotype_gap"].verdict == "less biased") == (expected in ("less biased", "mixed"))
