"""Whichever kernels are chosen, products keep float32's accuracy, and the user's switches come back."""

from itertools import count

import pytest
import torch

from tests.tiny import tiny_model
from whatchanged.models.inference import kernels


@pytest.mark.parametrize("shape", [(3, 64, 64), (700, 300, 900)])
def test_products_have_the_accuracy_of_float32(shape):
    left, right, before = torch.randn(shape[:2]), torch.randn(shape[1:]), torch.backends.mkldnn.matmul.fp32_precision
    with tiny_model("gpt2").scoring():
        found = left @ right
    exact = left.double() @ right.double()
    assert (found - exact).norm() / exact.norm() < 1e-6
    assert torch.backends.mkldnn.matmul.fp32_precision == before


@pytest.mark.parametrize(("gain", "rounds", "chosen"), [(2, False, True), (1.1, False, False), (8, True, False)])
def test_onednn_is_chosen_only_if_it_is_exact_and_clearly_faster(gain, rounds, chosen, monkeypatch):
    def is_on():
        return torch.backends.mkldnn.matmul.fp32_precision == "bf16"

    def product(left, right):
        values = [each.bfloat16() if rounds and is_on() else each for each in (left, right)]
        return torch.mm(*(each.double() for each in values)).float()

    ticks = count()
    clock = type("Clock", (), {"thread_time": lambda: next(ticks) % 2 / (gain if is_on() else 1)})
    monkeypatch.setattr(kernels, "time", clock)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.Tensor, "__matmul__", product)
    assert kernels.prefers_onednn.__wrapped__() == chosen
