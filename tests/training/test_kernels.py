import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.tiny import FAMILIES, tiny_model
from tests.training.setups import EachBatch, run, stage
from whatchanged.debias.recipe import Recipe
from whatchanged.models.dropout import DropoutRates
from whatchanged.training.vocabulary_loss import vocabulary_loss


@given(st.integers(1, 9), st.sampled_from([3, 1_024, 1_025, 2_500]), st.booleans(), st.sampled_from([0, -100]))
def test_the_sliced_loss_and_its_gradients_are_the_stock_ones(rows, vocabulary, bias, shift):
    torch.manual_seed(rows)
    projection = torch.nn.Linear(6, vocabulary, bias=bias).double()
    projection.weight.data[:, 0] = shift  # GPT-2's logits are all near -100
    features = (5 * torch.randn(rows, 6).double()).index_fill(1, torch.tensor(0), 1).requires_grad_()
    targets = torch.tensor([vocabulary - 1, 0, 0, *torch.randint(vocabulary, (6,))])[:rows]
    losses = vocabulary_loss(features, projection, targets), torch.nn.CrossEntropyLoss()(projection(features), targets)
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
