"""One forward pass over sequences that begin alike, with each shared token computed once.

The sequences are laid out as a tree, depth first, in a single row with no padding between them. A token has the
position that it has in its own sequence, and attends only to the tokens that precede it there. Attention takes the row
a block at a time: all that a block can see before itself are the ancestors of its first token. So its cost grows with
the length of a sequence, and not with that of the row.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from whatchanged.models.families import Family
from whatchanged.models.inference.devices import input_device, upload
from whatchanged.models.inference.kernels import SHORT, attention_kernels

Tokens = tuple[int, ...]
_ATTENTION = "whatchanged_tree"
_ALIGNMENT = 16  # a GPU's attention kernels want a mask whose rows are a multiple of this


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """The number of tokens with which both begin."""
    differing = (at for at, (own, theirs) in enumerate(zip(one, other, strict=False)) if own != theirs)
    return next(differing, min(len(one), len(other)))


def shared_lengths(sequences: Sequence[Tokens]) -> list[int]:
    """What each sequence shares with the one before it."""
    return [shared_length(*pair) for pair in pairwise([(), *sequences])]


@dataclass(frozen=True)
class Tree:
    """Tokens in depth-first order. `last` has the index of each sequence's last token."""

    tokens: Int[np.ndarray, " node"]
    positions: Int[np.ndarray, " node"]
    last: Int[np.ndarray, " sequence"]

    @classmethod
    def of(cls, sequences: Sequence[Tokens], shared: Sequence[int]) -> "Tree":
        """The sequences are distinct and sorted, and `shared` are their `shared_lengths`. The first shares nothing."""
        tokens: list[int] = []
        positions: list[int] = []
        last = []
        for sequence, start in zip(sequences, [0, *shared[1:]], strict=True):
            tokens += sequence[start:]
            positions += range(start, len(sequence))
            last.append(len(tokens) - 1)
        return cls(np.array(tokens), np.array(positions), np.array(last))

    def ancestors(self, nodes: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Where each node's own sequence has that position. That is the latest node with it, up to the node itself."""
        count = len(self.tokens)
        keys = np.sort(self.positions * count + np.arange(count))
        return keys[np.searchsorted(keys, positions * count + nodes, side="right") - 1] % count


@dataclass(frozen=True)
class Blocks:
    """A tree on a device, padded to whole blocks. Each block's tokens attend to some of its `keys`."""

    tokens: Int[Tensor, " node"]
    positions: Int[Tensor, " node"]
    keys: Int[Tensor, "block key"]
    bias: Float[Tensor, "block query key"]  # 0 where attention is allowed, and minus infinity elsewhere

    @classmethod
    def of(cls, tree: Tree, device: torch.device) -> "Blocks":
        size = _aligned(1 + tree.positions.max() // 4)  # a smaller block reads fewer keys, but copies more of them
        tokens, positions = (np.pad(each, (0, -len(each) % size)) for each in (tree.tokens, tree.positions))
        tokens[len(tree.tokens) :] = tokens[0]
        own = np.arange(len(tokens)).reshape(-1, size)
        reached = positions[own[:, :1]]
        depths = np.arange(reached.max() if device.type == "cpu" else _aligned(reached.max()))
        earlier = np.where(depths < reached, tree.ancestors(own[:, :1], depths), -1)
        key_positions = np.hstack([np.broadcast_to(depths, earlier.shape), positions[own]])
        keys, key_positions = upload([np.hstack([earlier, own]), key_positions], device)[:, :, None]
        tokens, positions = upload([tokens, positions], device)
        # A key stays in sight until a later token is no deeper than it.
        queries = keys[:, 0, -size:, None]
        has_left = ((queries > keys) & (positions.view(-1, size, 1) <= key_positions)).cumsum(1) > 0
        bias = torch.where(has_left | (queries < keys), -torch.inf, 0.0)
        return cls(tokens, positions, keys[:, 0].clamp(min=0), bias)


def _aligned(count: int) -> int:
    return int(count + -count % _ALIGNMENT)


def _attend(
    _: nn.Module,
    query: Float[Tensor, "1 head node width"],
    key: Float[Tensor, "1 key_head node width"],
    value: Float[Tensor, "1 key_head node width"],
    attention_mask: None,
    *,
    blocks: Blocks,
    scaling: float | None = None,
    **__: Any,
) -> tuple[Float[Tensor, "1 node head width"], None]:
    """Heads that share their keys are taken as one head with more queries, so the keys are not repeated."""
    keys, bias = blocks.keys.to(query.device), blocks.bias.to(query.device)
    sharing, scale = query.shape[1] // key.shape[1], scaling or query.shape[-1] ** -0.5
    queries = query[0].unflatten(1, bias.shape[:2]).unflatten(0, (-1, sharing)).transpose(1, 2).flatten(2, 3)

    def seen(vectors: Tensor) -> Float[Tensor, "key_head block key width"]:
        return vectors[0].index_select(1, keys.flatten()).unflatten(1, keys.shape)

    if query.is_cpu and keys.shape[1] <= SHORT:  # where the fused kernel is the slower one
        scores = queries.float() @ seen(key.float() * scale).mT
        scores.unflatten(2, (sharing, -1)).add_(bias[:, None])
        in_place = None if scores.requires_grad else scores  # new memory costs more than the sums
        found = torch.softmax(scores, -1, out=in_place) @ seen(value.float())
    else:
        bias = bias.repeat(1, sharing, 1)[None]
        found = nn.functional.scaled_dot_product_attention(queries, seen(key), seen(value), bias, scale=scale)
    return found.unflatten(2, (sharing, -1)).permute(1, 3, 0, 2, 4).reshape(1, query.shape[2], query.shape[1], -1), None


AttentionInterface.register(_ATTENTION, _attend)  # transformers builds no mask for a name that has no mask function


@contextmanager
def tree_attention(model: PreTrainedModel) -> Iterator[None]:
    """Inside the block, the model takes only trees."""
    before = model.config._attn_implementation  # which has no public reader
    model.set_attn_implementation(_ATTENTION)
    try:
        yield
    finally:
        model.set_attn_implementation(before)


def tree_states(model: PreTrainedModel, family: Family, tree: Tree, nodes: np.ndarray) -> Float[Tensor, "node neuron"]:
    """The last hidden layer of these distinct nodes. Call this inside `tree_attention`."""
    blocks = Blocks.of(tree, device := input_device(model))
    inputs = {"input_ids": blocks.tokens[None], "position_ids": blocks.positions[None], "blocks": blocks}
    wanted = upload(nodes, device)
    with attention_kernels(device, blocks.keys.shape[1]), _last_mlp_only_at(model, family, wanted, len(blocks.tokens)):
        hidden = model.base_model(**inputs, use_cache=False, return_dict=True).last_hidden_state[0]
    return hidden[wanted.to(hidden.device)]


@contextmanager
def _last_mlp_only_at(model: PreTrainedModel, family: Family, rows: Tensor, count: int) -> Iterator[None]:
    """No other token reads what the last MLP writes, so it writes zeros to all of the `count` rows but these."""
    block, wiring = model.base_model.get_submodule(family.blocks)[-1], family.block

    def take(_: nn.Module, __: object, states: Tensor) -> Tensor:
        return states.index_select(-2, rows.to(states.device))

    def put_back(_: nn.Module, __: object, states: Tensor) -> Tensor:
        whole = torch.zeros_like(states[..., :1, :]).repeat_interleave(count, -2)
        return whole.index_copy_(-2, rows.to(states.device), states)

    with ExitStack() as hooks:
        if wiring.norm_first and wiring.mlp_norm:
            hooks.enter_context(block.get_submodule(wiring.mlp_norm).register_forward_hook(take))
            hooks.enter_context(block.get_submodule(wiring.mlp_output).register_forward_hook(put_back))
        yield
