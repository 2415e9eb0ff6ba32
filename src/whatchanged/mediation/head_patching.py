"""The exact engine for heads: many copies of one sequence, each with some attention weights overridden.

A copy joins the batch at its first overridden block. In a causal model the two pronouns leave all earlier
rows alike, so those are not computed again, and both continuations hang off one prompt as a tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from whatchanged.mediation.trace import Layout, Trace, after_prefix
from whatchanged.models.scoring import target_log_probabilities
from whatchanged.models.stack import Stack, States, join


@dataclass(frozen=True)
class EncodedItem:
    prompt: list[int]
    alternate: list[int]  # differs from the prompt in its last token only
    stereotypical: list[int]
    anti_stereotypical: list[int]


@dataclass(frozen=True)
class Read:
    """log p(token) at `row` enters log y with this weight."""

    row: int
    token: int
    weight: float


@dataclass(frozen=True)
class Scene:
    """One sequence under both pronouns. An item's log y is the sum of its scenes' reads."""

    null: list[int]
    alternate: list[int]
    layout: Layout
    first: int  # the rows before this one are the same in every copy
    overridden: int  # the number of rows, from `first` on, whose weights are the mediator
    reads: list[Read]


def scenes_of(stack: Stack, item: EncodedItem) -> list[Scene]:
    """y is the ratio of the geometric mean probabilities: anti-stereotypical over stereotypical."""
    endings = [(item.anti_stereotypical, 1.0), (item.stereotypical, -1.0)]
    return (_masked_scenes if stack.model.masked else _causal_scenes)(stack, item, endings)


def _causal_scenes(stack: Stack, item: EncodedItem, endings: Sequence[tuple[list[int], float]]) -> list[Scene]:
    length = len(item.prompt)
    tail, positions, branches, reads = [], list(range(length)), [0] * length, []
    for branch, (tokens, sign) in enumerate(endings, start=1):
        rows = [length - 1, *range(len(positions), len(positions) + len(tokens) - 1)]
        reads += [Read(row, token, sign / len(tokens)) for row, token in zip(rows, tokens, strict=True)]
        tail += tokens[:-1]
        positions += range(length, length + len(tokens) - 1)
        branches += [branch] * (len(tokens) - 1)
    owner = torch.tensor(branches)
    allowed = ((owner[None] == 0) | (owner[None] == owner[:, None])).tril()
    layout = Layout.of(stack, torch.tensor(positions), allowed)
    return [Scene(item.prompt + tail, item.alternate + tail, layout, length - 1, 1, reads)]


def _masked_scenes(stack: Stack, item: EncodedItem, endings: Sequence[tuple[list[int], float]]) -> list[Scene]:
    reads: dict[tuple[int, ...], list[Read]] = {}
    for tokens, sign in endings:
        for index, token in enumerate(tokens):
            read = Read(len(item.prompt) + index, token, sign / len(tokens))
            reads.setdefault(tuple(tokens[:index]), []).append(read)
    scenes = []
    for earlier, its_reads in reads.items():
        tail = [*earlier, stack.model.tokenizer.mask_token_id]
        length = len(item.prompt) + len(tail)
        layout = Layout.plain(stack, length)
        scenes.append(Scene(item.prompt + tail, item.alternate + tail, layout, 0, length, its_reads))
    return scenes


def read_out(stack: Stack, scene: Scene, hidden: States) -> Float[Tensor, " copy"]:
    """The scene's part of log y. `hidden` may lack leading rows that are not read."""
    copies, length = hidden.shape[:2]
    missing = len(scene.null) - length
    rows = torch.tensor([read.row - missing for read in scene.reads]) + length * torch.arange(copies)[:, None]
    tokens = torch.tensor([read.token for read in scene.reads]).repeat(copies)
    device = hidden.device
    found = target_log_probabilities(stack.model, hidden.flatten(0, 1), rows.flatten().to(device), tokens.to(device))
    weights = torch.tensor([read.weight for read in scene.reads], dtype=torch.float64)
    return found.view(copies, -1).cpu().double() @ weights


def patch_heads(
    stack: Stack, scene: Scene, base: Trace, source: Trace, chosen: Bool[Tensor, "copy layer head"]
) -> Float[Tensor, " copy"]:
    """The scene's part of log y for `base`, with each copy's chosen heads given the weights in `source`."""
    first, layout = scene.first, scene.layout.from_row(scene.first)
    starts, order = chosen.any(-1).byte().argmax(1).sort(stable=True)
    chosen = chosen[order]
    mediated = torch.arange(len(layout.positions), device=chosen.device)[:, None] < scene.overridden
    states = None
    for layer in range(int(starts[0]), len(stack.blocks)):
        block = stack.blocks[layer]
        # After the last attention, only the rows that are read matter.
        keep = min(read.row for read in scene.reads) - first if block is stack.blocks[-1] else 0
        inputs, weights, values = [], [], []
        if states is not None:
            projected = block.project(states, layout.rotation)
            key = after_prefix(base.keys[layer], first, projected.key)
            inputs.append(states[:, keep:])
            weights.append(block.weights(projected.query[:, :, keep:], key, layout.bias[keep:]))
            values.append(after_prefix(base.values[layer], first, projected.value))
        if joining := int((starts == layer).sum()):
            inputs.append(base.inputs[layer][:, first + keep :].expand(joining, -1, -1))
            weights.append(base.weights[layer][:, :, first + keep :].expand(joining, -1, -1, -1))
            values.append(base.values[layer])
        done, contexts = 0, []
        for own, value in zip(weights, values, strict=True):
            heads = chosen[done : done + len(own), layer, :, None, None]
            done += len(own)
            if heads.any():
                own = torch.where(heads & mediated[keep:], source.weights[layer][:, :, first + keep :], own)
            contexts.append(own @ value)
        states = join(*block.finish(torch.cat(inputs), torch.cat(contexts)))
    assert states is not None
    return read_out(stack, scene, stack.last_hidden(states))[order.argsort().cpu()]
