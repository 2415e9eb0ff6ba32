from functools import partial
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import FAMILIES, tiny_model
from tests.training.setups import EachBatch, run, stage, trained_weights
from whatchanged.debias.recipe import Recipe
from whatchanged.models.dropout import DropoutRates
from whatchanged.training import kernels
from whatchanged.training.kernels import vocabulary_loss
from whatchanged.training.module import StepFigures


def in_small_chunks(features, projection, targets):
    with patch.object(kernels, "_MOST_LOGITS", 4_000):
        return kernels.chunked_loss(features, projection, targets)


@pytest.mark.parametrize("fast_loss", [vocabulary_loss, in_small_chunks])
@given(st.integers(1, 9), st.sampled_from([3, 1_024, 1_025, 2_500]), st.booleans(), st.sampled_from([0, -100]))
def test_a_fast_loss_and_its_gradients_are_the_stock_ones(fast_loss, rows, vocabulary, bias, shift):
    torch.manual_seed(rows)
    projection = torch.nn.Linear(6, vocabulary, bias=bias).double()
    projection.weight.data[:, 0] = shift  # GPT-2's logits are all near -100
    features = (5 * torch.randn(rows, 6).double()).index_fill(1, torch.tensor(0), 1).requires_grad_()
    targets = torch.tensor([vocabulary - 1, 0, 0, *torch.randint(vocabulary, (6,))])[:rows]
    losses = fast_loss(features, projection, targets), torch.nn.CrossEntropyLoss()(projection(features), targets)
    ours, stock = ([loss, *torch.autograd.grad(3 * loss, [features, *projection.parameters()])] for loss in losses)
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_has_the_stock_models_gradients_and_leaves_its_modules_alone(family):
    model, stock = tiny_model(family), tiny_model(family).model

    def gradients(_, batch, __):
        stock(batch["tokens"], labels=batch["labels"]).loss.backward()
        return [[weight.grad.clone() for weight in each.parameters()] for each in (model.model, stock)]

    watch = EachBatch(gradients)
    run(stage(model, Recipe(dropout=DropoutRates(0, 0)), steps=1, trainer={"gradient_clip_val": None}), watch)
    torch.testing.assert_close(*watch.seen[0], rtol=1e-3, atol=1e-6)
    assert not any("forward" in vars(module) or getattr(module, "sparse", False) for module in model.model.modules())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast_the_loss_and_its_gradients_are_near_float32s(dtype):
    torch.manual_seed(0)
    projection, targets = torch.nn.Linear(6, 300), torch.zeros(4_000, dtype=torch.long)
    features = torch.randn(4_000, 6).index_fill(1, torch.tensor(0), 30).requires_grad_()  # whose sum overflows float16
    with torch.autocast("cpu", dtype):
        mixed = vocabulary_loss(features, projection, targets)
    full = torch.nn.functional.cross_entropy(projection(features), targets)
    ours, stock = ([loss, *torch.autograd.grad(loss, [features, *projection.parameters()])] for loss in (mixed, full))
    assert all((one - other).norm() < 0.05 * other.norm() for one, other in zip(ours, stock, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_all_blocks_share_one_compilation_and_train_as_uncompiled(family, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    kernels.compiled.cache_clear()
    try:
        weights = [trained_weights(family, trainer={"compile": on, "precision": "bf16-mixed"}) for on in (True, False)]
    finally:
        kernels.compiled.cache_clear()
    assert len(graphs) == 2  # a block, and the loss
    assert torch.equal(*weights)


def test_figures_that_are_read_late_as_on_a_gpu_are_the_same(monkeypatch):
    _, at_once = run(stage(tiny_model("bert"), micro_batch_size=2))
    monkeypatch.setattr(StepFigures, "due", False)
    logged = EachBatch(lambda trainer, *_: len(trainer.lightning_module.progress.curves))
    _, late = run(stage(tiny_model("bert"), micro_batch_size=2), logged)
    assert logged.seen == [0] * 7 + [4]
    assert late == at_once
