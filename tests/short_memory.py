"""A CPU that behaves like a GPU with little memory."""

import torch


def limit_batches(model, most, in_training_only=False):
    """The last block runs out of memory on over `most` sequences, after the others have done their work.

    A tree of shared prefixes is one row, and counts as a sequence for every 20 of its tokens.
    Returns the list that the refused sizes are added to.
    """
    refused = []

    def check(_, inputs):
        is_tree = model.model.config._attn_implementation == "whatchanged_tree"
        size = inputs[0].shape[1] // 20 if is_tree else len(inputs[0])
        if size > most and (torch.is_grad_enabled() or not in_training_only):
            refused.append(size)
            raise torch.OutOfMemoryError("CUDA out of memory")

    last = model.model.base_model.get_submodule(model.family.blocks)[-1]
    last.get_submodule(model.family.block.mlp_input).register_forward_pre_hook(check)
    return refused
