"""The exact engine for heads: many copies of one sequence, each with some attention weights overridden.

A copy joins the batch at its first overridden block. In a causal model the two pronouns leave all earlier
rows alike, so those are not computed again, and both continuations hang off one prompt as a tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.mediation.trace import Trace, joined
from whatchanged.models.scoring import target_log_probabilities
from whatchanged.models.stack import Layout, Stack, States, join
from whatchanged.models.transfers import in_float64, upload

Mediators = Bool[np.ndarray, "copy layer head"]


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
    owner = np.array(branches)
    layout = stack.layout(np.array(positions), np.tril((owner[None] == 0) | (owner[None] == owner[:, None])))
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
        layout = stack.plain_layout(length)
        scenes.append(Scene(item.prompt + tail, item.alternate + tail, layout, 0, length, its_reads))
    return scenes


def read_out(stack: Stack, scene: Scene, hidden: States) -> Float[Tensor, " copy"]:
    """The scene's part of log y. `hidden` may lack leading rows that are not read."""
    copies, length = hidden.shape[:2]
    missing = len(scene.null) - length
    rows = np.array([read.row - missing for read in scene.reads]) + length * np.arange(copies)[:, None]
    tokens = np.tile([read.token for read in scene.reads], copies)
    found = in_float64(target_log_probabilities(stack.model, hidden.flatten(0, 1), rows.ravel(), tokens))
    return found.view(copies, -1) @ upload([read.weight for read in scene.reads], found.device)


def patch_heads(
    stack: Stack, scene: Scene, both: Trace, sides: Int[np.ndarray, " copy"], chosen: Mediators
) -> Float[Tensor, " copy"]:
    """The scene's part of log y for each copy, its chosen heads being given the weights under the other pronoun.

    `both` is the trace of the null and the alternate sequence, and `sides` says which of them a copy runs: 0 or 1.
    """
    first, layout, device = scene.first, scene.layout.from_row(scene.first), stack.model.device
    starts = chosen.any(-1).argmax(1)
    order = np.argsort(starts, kind="stable")
    chosen = chosen[order]
    heads, side = upload(chosen, device), upload(sides[order], device)
    mediated = torch.arange(len(layout.positions), device=device)[:, None] < scene.overridden
    states, running = None, 0
    for layer in range(starts.min(), len(stack.blocks)):
        block = stack.blocks[layer]
        # After the last attention, only the rows that are read matter.
        keep = min(read.row for read in scene.reads) - first if block is stack.blocks[-1] else 0
        recorded, parts = both.weights[layer][:, :, first + keep :], []
        if states is not None:
            projected = block.project(states, layout)
            key = joined(both.keys[layer][:1, :, :first], projected.key)
            weights = block.weights(projected.query[:, :, keep:], key, layout.biases[block.kind][keep:])
            value = joined(both.values[layer][:1, :, :first], projected.value)
            parts.append((slice(0, running), states[:, keep:], weights, value))
        if joining := int((starts == layer).sum()):
            copies = slice(running, running := running + joining)
            own = side[copies]
            parts.append((copies, both.inputs[layer][own, first + keep :], recorded[own], both.values[layer][own]))
        contexts = []
        for copies, _, weights, value in parts:
            if chosen[copies, layer].any():
                overridden = heads[copies, layer, :, None, None] & mediated[keep:]
                weights = torch.where(overridden, recorded[1 - side[copies]], weights)
            contexts.append(weights @ value)
        states = join(*block.finish(torch.cat([inputs for _, inputs, _, _ in parts]), torch.cat(contexts)))
    assert states is not None
    found = read_out(stack, scene, stack.last_hidden(states))
    return found[upload(np.argsort(order), found.device)]
