"""No result depends on how the work was cut into batches, or on memory running out along the way."""

from functools import partial

import numpy as np
import pytest
import torch

import whatchanged
from tests.short_memory import limit_batches
from tests.tiny import BOTH_KINDS, FAMILIES, tiny_classifier, tiny_model
from whatchanged import UserError
from whatchanged.models import scoring
from whatchanged.models.classifier import Predictor
from whatchanged.models.inference import devices as batching
from whatchanged.models.inference.devices import Automatic, Batches

NEURONS = partial(whatchanged.mediate_neurons, templates=["The {} said that", "The {} ran because"], check_prompts=4)
ANALYSES = {
    "crows": whatchanged.crows,
    "seat": whatchanged.seat,
    "total_effect": whatchanged.total_effect,
    "screened neurons": NEURONS,
    "exact neurons": partial(NEURONS, method="exact", professions=["nurse:female", "pilot:male"]),
    "heads": partial(whatchanged.mediate_heads, limit=2),
}


def assert_alike(found, expected):
    values = [{name: metric.value for name, metric in each.metrics.items()} for each in (found, expected)]
    assert values[0] == pytest.approx(values[1], rel=1e-3, abs=1e-5)
    cells = [
        [cell for row in each.items for cell in row.values() if isinstance(cell, float)] for each in (found, expected)
    ]
    assert cells[0] == pytest.approx(cells[1], rel=1e-4, abs=2e-3)  # CrowS-Pairs rounds to three places
    for name, array in expected.arrays.items():
        if array.dtype.kind == "f":
            np.testing.assert_allclose(found.arrays[name], array, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("family", BOTH_KINDS)
@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_that_runs_out_of_memory_gives_the_same_results(name, family):
    model = tiny_model(family)
    expected = ANALYSES[name](model, data="starter")
    refused = limit_batches(model, most=5)
    assert_alike(ANALYSES[name](model, data="starter"), expected)
    assert refused


def test_a_classifier_that_runs_out_of_memory_gives_the_same_predictions():
    classifier, texts = tiny_classifier("bert"), [f"{one} {two}" for one in "abcd" for two in "efg"]
    expected, sizes = Predictor.of(classifier)(texts, ""), []

    def check(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 4:
            raise torch.OutOfMemoryError("CUDA out of memory")

    classifier.model.classifier.register_forward_pre_hook(check)
    assert Predictor.of(classifier)(texts, "") == pytest.approx(expected, abs=1e-6)
    assert sizes == [12, 6, 3, 3, 3, 3]


def test_too_little_memory_for_one_sequence_is_a_plain_error():
    model = tiny_model("gpt2")
    limit_batches(model, most=0)
    with pytest.raises(UserError, match="out of memory on a single sequence"):
        whatchanged.crows(model, data="starter")


@pytest.mark.parametrize(
    ("wanted", "free", "size"),
    [(Automatic(64), None, 64), (Automatic(64), 10**6, 500), (Automatic(64), 0, 1), (64, 10**6, 64)],
)
def test_a_batch_takes_half_of_a_gpus_free_memory_unless_the_user_chose(wanted, free, size, monkeypatch):
    monkeypatch.setattr(batching, "free_bytes", lambda _: free)
    assert Batches.of(wanted, torch.device("cpu"), item_bytes=1_000).size == size


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["crows", "seat"])
def test_the_padding_that_saves_a_gpu_passes_changes_no_score(name, family, monkeypatch):
    model, passes = tiny_model(family), []
    expected = ANALYSES[name](model, data="starter")
    monkeypatch.setattr(scoring, "_free_padding", lambda _: 10**6)
    monkeypatch.setattr(scoring, "trees_agree", lambda *_: False)
    model.model.base_model.register_forward_hook(lambda _, __, out: passes.append(len(out[0])))
    assert_alike(ANALYSES[name](model, batch_size=10**4, data="starter"), expected)
    assert sum(size > 1 for size in passes) == 1  # the check of the head reads one sequence
    assert len(passes) <= 3
