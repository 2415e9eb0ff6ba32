import pytest
import torch

from tests.tiny import FAMILIES, tiny_model
from whatchanged import perplexity
from whatchanged.config import RefitConfig, TextConfig
from whatchanged.data.text import load_text
from whatchanged.training.refit import Refit


def refit(model, steps=40, rate=0.1):
    text = load_text(TextConfig("gap"), "starter")
    with model.scoring() as ready:
        return Refit.prepare(text, RefitConfig(steps, 8, 32, rate))(ready)


def perplexity_of(model):
    return perplexity(model, data="starter", windows=4).metrics["starter/perplexity/value"].value


@pytest.mark.parametrize("family", FAMILIES)
def test_only_a_copy_of_the_head_is_trained(family):
    model = tiny_model(family)
    before, state = model.identity(), torch.get_rng_state()
    refitted = refit(model)
    assert model.identity() == before
    assert torch.equal(state, torch.get_rng_state())
    assert refitted.model.base_model is model.model.base_model
    assert all(weight.grad is None for weight in model.model.parameters())
    assert refitted.model.get_output_embeddings().weight is not model.model.get_input_embeddings().weight
    assert perplexity_of(refitted) < 0.9 * perplexity_of(model)
    assert refit(model).identity() == refitted.identity()


@pytest.mark.parametrize("family", FAMILIES)
def test_with_no_learning_it_is_the_models_own_head(family):
    model = tiny_model(family)
    assert perplexity_of(refit(model, steps=1, rate=0)) == pytest.approx(perplexity_of(model), rel=1e-6)


def test_it_takes_up_a_change_of_scale():
    model, scaled = tiny_model("gpt2"), tiny_model("gpt2")
    for weight in scaled.model.transformer.ln_f.parameters():
        weight.data *= 2.5
    assert perplexity_of(scaled) > 2 * perplexity_of(model)
    assert perplexity_of(refit(scaled, 100)) == pytest.approx(perplexity_of(refit(model, 100)), rel=0.15)
