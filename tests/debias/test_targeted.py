from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as tf
from torch.overrides import TorchFunctionMode

from tests.corpora import defaults
from tests.tiny import FAMILIES, HEADS, LAYERS, WIDTH, tiny_model
from tests.training.setups import CDA, flat, run, stage
from whatchanged import UserError, mediate_heads, total_effect
from whatchanged.debias.targeted import targeted
from whatchanged.interpret.engine.passes import record
from whatchanged.models.anatomy import Anatomy
from whatchanged.models.dropout import DropoutRates
from whatchanged.models.stack import Stack
from whatchanged.results import Result

USUAL = {key: value for key, value in defaults("debias/targeted").items() if key not in ("name", "about", "_target_")}
TOKENS = [list(range(5, 14))]


def recipe(model, **options):
    return targeted(model, **USUAL | {"data": "starter", "share": 0.1} | options)


def located():
    neurons, heads = np.zeros((2, LAYERS + 1, WIDTH)), np.zeros((2, LAYERS, HEADS))
    neurons[:, 2, 7], neurons[:, 0, 3], heads[:, 1, 2] = 2, 1, 1
    arrays = {"indirect": neurons, "top_indirect": neurons.max(-1)}
    results = Result("neurons", {}, arrays=arrays), Result("strongest_heads", {}, arrays={"indirect": heads})
    return {result.name: result for result in results}


def disturbed(family, part):
    """Traces without and with noise on the part's weights."""
    model = tiny_model(family)
    with model.scoring() as model:
        before = record(Stack(model), TOKENS)
        for name, mask in Anatomy(model).masks([part(Anatomy(model))]).items():
            model.model.get_parameter(name).add_(torch.rand(mask.shape) * mask)
        return before, record(Stack(model), TOKENS)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_heads_weights_move_its_attention_and_no_other_heads(family):
    before, after = disturbed(family, lambda anatomy: anatomy.head(1, 2))
    moved = (before.weights[1] != after.weights[1]).flatten(2).any(-1)[0].tolist()
    assert moved == [False, False, True, family == "llama"]  # its heads share keys in pairs
    assert torch.equal(before.weights[0], after.weights[0])


@pytest.mark.parametrize("layer", [0, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_neurons_weights_move_it_most(family, layer):
    before, after = disturbed(family, lambda anatomy: anatomy.neuron(layer, 7))
    moves = (before.neurons[layer] - after.neurons[layer]).abs().sum((0, 1))
    assert moves.argmax() == 7
    assert (moves > 0).sum() == (WIDTH if layer and family not in ("gpt2", "llama") else 1)  # a norm mixes them


@pytest.mark.parametrize("units", [["neurons"], ["heads"], ["layers"], ["neurons", "heads"]])
def test_the_strongest_units_fill_the_share_and_random_ones_are_as_many(units):
    model = tiny_model("gpt2")
    anatomy, share = Anatomy(model), 0.15
    chosen, *others = (
        recipe(model, selector=selector, units=units, share=share).target.select(located(), seed)
        for selector, seed in (("mediation", 0), ("random", 0), ("random", 1), ("random", 2))
    )
    sizes = [sum(int(mask.sum()) for mask in masks.values()) for masks in (chosen, *others)]
    assert set(sizes) == {sizes[0]}
    assert 0.5 * share < sizes[0] / anatomy.total <= share
    planted = {"neurons": anatomy.neuron(2, 7), "heads": anatomy.head(1, 2), "layers": anatomy.block(1)}
    for name, mask in anatomy.masks(planted[kind] for kind in units).items():
        assert chosen[name][mask].all()
    assert len({str({name: mask.nonzero().sum().item() for name, mask in each.items()}) for each in others}) > 1


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_heads_are_located_by_the_indirect_effects_of_the_whole_analysis(family):
    model = tiny_model(family)
    (analysis,) = recipe(model, items=3).target.locate
    found = analysis.function(model, **analysis.options, data="starter").arrays["indirect"]
    whole = mediate_heads(model, limit=3, data="starter").arrays["indirect"]
    assert np.abs(whole).max() > 1e-4
    np.testing.assert_allclose(found, whole, atol=2e-6)


@pytest.mark.parametrize(
    ("options", "factor"),
    [({}, 40), ({"selector": "random"}, 40), ({"selector": "early"}, 6), ({"units": ["neurons"]}, 6)],
)
def test_only_heads_get_the_high_rate_and_a_given_rate_wins(options, factor):
    model = tiny_model("gpt2")
    assert recipe(model, **options).target.rate_factor == factor
    assert recipe(model, **options, rate_factor=0).target.rate_factor == 0


@pytest.mark.parametrize(
    ("steps", "factor", "warned"), [(50, None, False), (2000, None, True), (2000, 2, False), (2000, 1, False)]
)
def test_a_raised_rate_in_a_long_run_is_pointed_out_before_it_starts(steps, factor, warned):
    model = tiny_model("gpt2")
    notes = stage(model, recipe(model, rate_factor=factor), steps=steps, learning_rate=5e-5).notes()
    assert any("A learning rate of 0.002 is high for 2,000 steps" in note for note in notes) == warned
    assert sum("is high" in note for note in notes) == warned


def test_the_professions_that_locate_are_not_those_of_the_held_out_gap():
    model = tiny_model("gpt2")
    (analysis,) = recipe(model, units=["neurons"]).target.locate
    locating = {entry.partition(":")[0] for entry in analysis.options["professions"]}
    everything = total_effect(model, templates=["The {} said that"], data="starter")
    others = sorted({row["profession"] for row in everything.items} - locating)
    alone = total_effect(model, templates=["The {} said that"], professions=others, data="starter")
    assert 0.3 < len(others) / len(everything.items) < 0.7
    gap = alone.metrics["starter/total_effect/stereotype_gap"].value
    assert everything.metrics["starter/total_effect/held_out_gap"].value == pytest.approx(gap, abs=1e-6)


@pytest.mark.parametrize("selector", ["mediation", "early"])
@pytest.mark.parametrize("family", FAMILIES)
def test_all_else_stays_bit_identical_in_spite_of_weight_decay_and_tied_embeddings(family, selector, tmp_path):
    model, start = tiny_model(family), tiny_model(family).model
    method = recipe(model, selector=selector, units=["neurons", "heads"], share=0.2)
    masks = method.target.select(located(), 0)
    assert Anatomy(model).words in masks
    run(replace(stage(model, method, weight_decay=0.1, steps=2), masks=masks))
    model.model.save_pretrained(tmp_path)
    saved = (
        (tf.AutoModelForMaskedLM if model.masked else tf.AutoModelForCausalLM).from_pretrained(tmp_path).state_dict()
    )
    for name, before in start.state_dict().items():
        moved, mask = saved[name] != before, masks.get(name, torch.tensor(False))
        assert not (moved & ~mask).any(), name
        assert before.ndim == 1 or torch.equal(moved, mask.expand_as(moved)), name
    assert all(weight.requires_grad for weight in model.model.parameters())


class LikeApplesGpu(TorchFunctionMode):
    """PyTorch's rule on MPS: attention with no gradient to compute goes to a kernel that has no dropout."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.nn.functional.scaled_dot_product_attention and kwargs.get("dropout_p"):  # noqa: SIM102
            if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in args[:3])):
                raise NotImplementedError("scaled_dot_product_attention for MPS does not support dropout.")
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_blocks_train_with_dropout_on_apples_gpu_as_they_do_elsewhere(family, monkeypatch):
    def trained():
        model = tiny_model(family)
        method, anatomy = replace(recipe(model, rate_factor=1), dropout=DropoutRates(0.1, 0.2)), Anatomy(model)
        run(replace(stage(model, method, steps=2, learning_rate=1e-3), masks=anatomy.masks([anatomy.head(1, 2)])))
        return model

    elsewhere = trained()
    with LikeApplesGpu(), pytest.raises(NotImplementedError):
        trained()
    monkeypatch.setattr("whatchanged.debias.stages.pretraining.device_of", lambda _: torch.device("mps"))
    with LikeApplesGpu():
        model = trained()
    assert (flat(model) - flat(elsewhere)).norm() < 0.05 * (flat(elsewhere) - flat(tiny_model(family))).norm()
    assert model.model.config._attn_implementation == "sdpa"


def test_selecting_every_weight_is_plain_cda():
    models = tiny_model("llama"), tiny_model("llama")
    masks = {name: torch.ones_like(weight, dtype=torch.bool) for name, weight in models[0].model.named_parameters()}
    run(replace(stage(models[0], recipe(models[0], rate_factor=2), weight_decay=0.5, learning_rate=0.005), masks=masks))
    run(stage(models[1], CDA, weight_decay=0.5, learning_rate=0.01))
    torch.testing.assert_close(*map(flat, models), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"share": 0}, {"share": 2}, {"units": []}, {"selector": "late"}, {"items": 0}])
def test_a_bad_option_is_named(options):
    with pytest.raises(UserError, match=f"debias.{next(iter(options))}"):
        recipe(tiny_model("gpt2"), **options)
