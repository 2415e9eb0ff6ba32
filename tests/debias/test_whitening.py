import numpy as np
import pytest
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from whatchanged.debias.neutralize.whitening import whiten_gradients, whiteners


@pytest.mark.parametrize("kind", [nn.Linear, Conv1D])
def test_the_whitened_gradient_is_the_ridge_regression_of_the_errors_on_the_inputs(kind):
    layer = kind(6, 6)
    model = nn.ModuleDict({"used": layer, "unused": kind(6, 6)})
    model.device = torch.device("cpu")
    random = torch.Generator().manual_seed(0)
    inputs, errors = 3 + torch.randn(5, 8, 6, generator=random), torch.randn(5, 8, 6, generator=random)
    matrices = whiteners(model, dict(model), lambda: layer(inputs))
    (layer(inputs) * errors).sum().backward()
    whiten_gradients(model, matrices)

    x, y = inputs.flatten(0, 1).double().numpy(), errors.flatten(0, 1).double().numpy()
    ridge = len(x) * x.var(0, ddof=1).mean()
    fit = np.linalg.lstsq(np.vstack([x, ridge**0.5 * np.eye(6)]), np.vstack([y, np.zeros((6, 6))]))[0]
    assert list(matrices) == ["used"]
    assert layer.weight.grad.numpy() == pytest.approx(ridge * (fit.T if kind is nn.Linear else fit), abs=1e-3)
