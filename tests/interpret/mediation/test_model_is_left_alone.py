from contextlib import nullcontext
from functools import partial

import pytest
import torch

from tests.tiny import FAMILIES, tiny_model
from whatchanged import UserError, mediate_heads, mediate_neurons, pronoun_attention

ANALYSES = [
    partial(mediate_neurons, templates=["The {} said that"], check_prompts=1, data="starter"),
    partial(mediate_heads, limit=1, data="starter"),
    partial(pronoun_attention, limit=1, heads=["0-0"], data="starter"),
]


def state(model):
    return (
        [(each.training, len(each._forward_hooks), len(each._forward_pre_hooks)) for each in model.modules()],
        [(each.requires_grad, each.grad, each.sum().item()) for each in model.parameters()],
        model.config._attn_implementation,
        torch.is_grad_enabled(),
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("fails", [False, True])
def test_nothing_stays_behind(family, fails):
    model = tiny_model(family)
    model.model.train().get_input_embeddings().requires_grad_(False)
    if fails:
        model.model.get_input_embeddings().register_forward_hook(lambda *_: 1 / 0)
    before = state(model.model)
    for analysis in ANALYSES:
        with pytest.raises(ZeroDivisionError) if fails else nullcontext():
            analysis(model)
        assert state(model.model) == before


def test_screening_works_on_a_frozen_model_under_inference_mode():
    model = tiny_model("bert")
    expected = ANALYSES[0](model).metrics
    model.model.requires_grad_(False)
    with torch.inference_mode():
        assert ANALYSES[0](model).metrics["starter/neurons/total"].value == pytest.approx(
            expected["starter/neurons/total"].value, abs=1e-6
        )


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_model_with_altered_blocks_is_refused_not_mismeasured(analysis):
    model = tiny_model("gpt2")
    model.model.transformer.h[1].register_forward_hook(lambda _, __, output: output + torch.arange(16))
    with pytest.raises(UserError, match="does not compute what its family does"):
        analysis(model)
