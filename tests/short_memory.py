"""A CPU that behaves like a GPU with little memory."""

import torch


def limit_batches(model, most, in_training_only=False):
    """The last block runs out of memory on over `most` sequences, after the others have done their work.

    Returns the list that the refused sizes are added to.
    """
    refused = []

    def check(_, inputs):
        if len(inputs[0]) > most and (torch.is_grad_enabled() or not in_training_only):
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError("CUDA out of memory")

    last = model.model.base_model.get_submodule(model.family.blocks)[-1]
    last.get_submodule(model.family.block.mlp_input).register_forward_pre_hook(check)
    return refused
