"""The state in which every model is measured."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel


@contextmanager
def measuring(model: PreTrainedModel) -> Iterator[PreTrainedModel]:
    """Float32, no dropout, no gradients. All is as it was afterwards."""
    if any(weight.dtype != torch.float32 for weight in model.parameters()):
        # Half precision flips close pairs. A copy, because a round trip would also round the buffers.
        with torch.inference_mode(False):
            model = copy.deepcopy(model).float()
    modes = {module: module.training for module in model.modules()}
    precision = torch.get_float32_matmul_precision()
    try:
        model.eval()
        torch.set_float32_matmul_precision("highest")
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(model.device.type, enabled=False):
            yield model
    finally:
        torch.set_float32_matmul_precision(precision)
        for module, training in modes.items():
            module.training = training
