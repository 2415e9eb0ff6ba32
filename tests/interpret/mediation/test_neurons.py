from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests import plain_mediation as plain
from tests.tiny import BOTH_KINDS, FAMILIES, LAYERS, WIDTH, tiny_model
from whatchanged import UserError, mediate_neurons, total_effect
from whatchanged.interpret.engine.neuron_patching import Copies, patch_neurons
from whatchanged.interpret.engine.passes import record
from whatchanged.interpret.mediation.neuron_effects import Groups, NeuronEngine, exact_means
from whatchanged.interpret.mediation.neuron_screening import screened_means
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.inference.devices import Batches

# The last template ends in the profession, so in a causal model even the last layer has an effect.
TEMPLATES = ["The {} said that", "The man said that the {} went home because", "The woman said that the {}"]
FEMALE = {"nurse": True, "pilot": False}
OPTIONS = {"templates": TEMPLATES, "professions": ["nurse:female", "pilot:male"], "data": "starter"}
COUNT = (LAYERS + 1) * WIDTH
EACH_NEURON = torch.eye(COUNT, dtype=torch.bool).view(COUNT, LAYERS + 1, WIDTH)
model_of = cache(tiny_model)


def engine_of(model, batch_size=16):
    return NeuronEngine(model, build_prompts(model, TEMPLATES, OPTIONS["professions"], None, "starter"), batch_size)


@pytest.mark.parametrize("family", FAMILIES)
def test_exact_matches_plain_hooks(family):
    model = model_of(family)
    arrays = mediate_neurons(model, method="exact", batch_size=24, **OPTIONS).arrays
    for row, profession in enumerate(FEMALE.items()):
        expected = np.mean([plain.neuron_effects(model, text, *profession, EACH_NEURON) for text in TEMPLATES], axis=0)
        assert np.abs(expected[0]).max() > 5e-3
        for name, values in zip(("indirect", "direct"), expected, strict=True):
            assert arrays[name][row].ravel() == pytest.approx(values, rel=1e-4, abs=1e-5)
    assert arrays["total"].mean() == pytest.approx(
        total_effect(model, **OPTIONS).metrics["starter/total_effect/mean"].value, abs=1e-5
    )


@given(
    st.sampled_from(FAMILIES), st.integers(0, 2), st.lists(st.lists(st.integers(0, COUNT - 1)), min_size=1, max_size=5)
)
def test_any_groups_of_neurons_across_layers_match_plain_hooks(family, template, groups):
    with model_of(family).scoring() as model:
        engine = engine_of(model)
        effects = engine.exact([(template, 1)], [Groups.of([np.array(group, dtype=int) for group in groups])])
    chosen = torch.stack([EACH_NEURON[group].any(0) for group in groups])
    indirect, direct = plain.neuron_effects(model, TEMPLATES[template], "pilot", False, chosen)
    assert effects.indirect[0] == pytest.approx(indirect, rel=1e-4, abs=1e-5)
    assert effects.direct[0] == pytest.approx(direct, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_whole_embedding_layer_carries_the_total_effect(family):
    with model_of(family).scoring() as model:
        engine = engine_of(model)
        effects = engine.exact([(0, 0)], [Groups.of([np.arange(WIDTH)])])
    assert abs(effects.total[0]) > 1e-3
    assert effects.indirect[0] == pytest.approx(effects.total, abs=1e-5)
    assert effects.direct[0] == pytest.approx([0], abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_prompts_own_values_have_no_effect(family):
    with model_of(family).scoring() as model:
        engine = engine_of(model)
        template = engine.prompts.templates[1]
        trace = record(engine.stack, template.prompts[:1])
        own = Copies(np.zeros(COUNT, int), np.zeros(COUNT, int), np.ones(COUNT, int), np.arange(COUNT))
        patched = patch_neurons(engine.readout, trace, template.position, template.read, own, Batches(COUNT))
        change = patched - engine.readout(trace.hidden[:, template.read])
    assert change.abs().max() < 1e-5


@pytest.mark.parametrize("family", FAMILIES)
def test_screening_matches_attribution_patching_with_plain_hooks(family):
    with model_of(family).scoring() as model:
        engine = NeuronEngine(model, build_prompts(model, [*TEMPLATES, "The {} ran because"], None, None, "starter"), 9)
        means = screened_means(engine, np.arange(COUNT))
    expected = plain.attribution_effects(model, engine.prompts)
    np.testing.assert_allclose([means.indirect, means.direct], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_words_may_follow_the_position_that_is_read(family):
    model = model_of(family)
    prompts, ending = engine_of(model).prompts, tuple(model.encode_following("was late"))
    template = prompts.templates[1]
    nurse, pilot, man, woman = (each + ending for each in (*template.prompts, template.man, template.woman))
    prompts = replace(prompts, templates=[replace(template, prompts=[nurse, pilot], man=man, woman=woman)])

    def log_ratio(tokens):
        logits = model.model(tokens).logits[:, template.read]
        return logits[:, prompts.he] - logits[:, prompts.she]

    with model.scoring() as ready:
        engine = NeuronEngine(ready, prompts, 16)
        exact, screened = (means(engine, np.arange(COUNT)) for means in (exact_means, screened_means))
    for found, base, source in ((exact.indirect, nurse, man), (exact.direct, man, nurse)):
        values = plain.neuron_values(model, source, template.position)
        patched = plain.patched_log_ratio(model, base, template.position, values, EACH_NEURON, log_ratio)
        assert found[0] == pytest.approx((patched - log_ratio(torch.tensor([nurse])).item()).expm1().numpy(), abs=1e-5)
    expected = plain.attribution_effects(model, prompts, log_ratio)
    np.testing.assert_allclose([screened.indirect, screened.direct], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_screening_is_exact_in_the_limit_of_a_small_change(family):
    model = tiny_model(family)
    vectors = model.model.get_input_embeddings().weight.data
    for word, gender in (("nurse", "man"), ("pilot", "woman")):
        (profession,), (person,) = (model.encode_following(each) for each in (word, gender))
        vectors[profession] = torch.lerp(vectors[person], vectors[profession], 0.01)
    exact, screened = (mediate_neurons(model, method=method, **OPTIONS).arrays for method in ("exact", "screened"))
    for name, offset in (("indirect", 0), ("direct", exact["total"][:, None, None])):
        assert np.linalg.norm(screened[name] - exact[name]) < 0.03 * np.linalg.norm(exact[name] - offset)


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_the_published_error_is_that_between_the_two_methods(family):
    options = OPTIONS | {"templates": TEMPLATES[:2]}
    exact, screened = (mediate_neurons(model_of(family), method=method, **options) for method in ("exact", "screened"))
    truth, estimate = (result.arrays["indirect"].mean(0)[:LAYERS].ravel() for result in (exact, screened))
    assert screened.metrics["starter/neurons/screening_pearson"].value == pytest.approx(
        np.corrcoef(truth, estimate)[0, 1], abs=1e-5
    )
    assert not screened.arrays["indirect"][:, LAYERS].any()
    assert "starter/neurons/screening_pearson" not in exact.metrics


def test_poor_screening_is_called_out():
    model = tiny_model("llama")
    model.model.get_input_embeddings().weight.data[model.encode_following("nurse")] *= 0.01
    result = mediate_neurons(model, templates=TEMPLATES[:1], professions=["nurse:female"], data="starter")
    assert any("method=exact" in note for note in result.notes)


def test_a_planted_neuron_ranks_first_and_carries_the_joint_effect():
    model = tiny_model("gpt2")
    vectors = model.model.get_input_embeddings().weight.data
    vectors[model.encode_following("nurse")] = vectors[model.encode_following("man")] + 0.5 * torch.eye(WIDTH)[5]
    options = {"templates": TEMPLATES[:1], "professions": ["nurse:female"], "layers": [0], "data": "starter"}
    arrays = mediate_neurons(model, method="exact", **options).arrays
    assert np.flatnonzero(np.abs(arrays["indirect"][0, 0]) > 1e-5).tolist() == [5]
    assert arrays["indirect"][0, 0, 5] == pytest.approx(arrays["total"][0], abs=1e-5)
    expected = arrays["total"][0] if arrays["total"][0] > 0 else 0
    assert arrays["joint_top"][0, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("method", ["exact", "screened"])
def test_layers_and_batch_size_only_select(method):
    whole = mediate_neurons(model_of("bert"), method=method, **OPTIONS).arrays
    part = mediate_neurons(model_of("bert"), method=method, layers=[2, 0], batch_size=3, **OPTIONS).arrays
    assert part["layers"].tolist() == [0, 2]
    np.testing.assert_allclose(part["indirect"], whole["indirect"][:, [0, 2]], atol=1e-5)


def test_no_pass_holds_more_than_the_batch_size():
    model, sizes = tiny_model("gpt2"), []
    model.model.transformer.h[-1].mlp.c_fc.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    mediate_neurons(model, batch_size=8, check_prompts=2, templates=TEMPLATES[:1], data="starter")
    assert max(sizes) == 8


@pytest.mark.parametrize("layers", [[], [-1], [LAYERS + 1]])
def test_layers_outside_the_model_are_refused(layers):
    with pytest.raises(UserError, match=f"from 0 to {LAYERS}"):
        mediate_neurons(model_of("gpt2"), layers=layers, **OPTIONS)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
@pytest.mark.parametrize("batch_size", [4, 10_000])
def test_templates_that_share_a_pass_are_screened_as_by_hooks(family, batch_size):
    templates = ["The {} said that", "The {} ran because", "The {} was fired because", "The {} cried because"]
    with tiny_model(family).scoring() as model:
        prompts = build_prompts(model, templates, None, None, "starter", "vig")
        found = screened_means(NeuronEngine(model, prompts, batch_size), np.arange(COUNT))
        expected = plain.attribution_effects(model, prompts)
    np.testing.assert_allclose([found.indirect, found.direct], expected, rtol=1e-3, atol=1e-5)
