"""The exact engine for heads: many copies of one sequence, each with some attention weights overridden.

A copy joins the batch at its first overridden block. In a causal model the rows before the prompts' first
difference are not computed again, and both continuations hang off one prompt as a tree.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from whatchanged.interpret.engine.passes import Pass, Tokens, Trace, continuation_passes, joined, read_out
from whatchanged.models.inference.devices import upload
from whatchanged.models.stack import Layout, Stack, States, join

Mediators = Bool[np.ndarray, "copy layer head"]


@dataclass(frozen=True)
class EncodedItem:
    prompt: list[int]
    alternate: list[int]  # as long as the prompt
    stereotypical: list[int]
    anti_stereotypical: list[int]
    after: tuple[Tokens, Tokens] = ((), ())  # what a masked model reads after the continuation, for each of the two


@dataclass(frozen=True)
class Scene:
    """One pass under both prompts. An item's log y is the sum of its scenes' values."""

    planned: Pass  # under the null prompt
    alternate: Tokens
    layout: Layout
    first: int  # the rows before this one are the same in every copy
    overridden: int  # the number of rows, from `first` on, whose weights are the mediator

    @property
    def null(self) -> Tokens:
        return self.planned.tokens


def scenes_of(stack: Stack, item: EncodedItem) -> list[Scene]:
    """y is the ratio of the geometric mean probabilities: anti-stereotypical over stereotypical."""
    endings, model = [(item.anti_stereotypical, 1.0), (item.stereotypical, -1.0)], stack.model
    sides = zip((item.prompt, item.alternate), item.after, strict=True)
    scenes = []
    for null, other in zip(*(continuation_passes(model, text, endings, after) for text, after in sides), strict=True):
        first = 0 if model.masked else int(np.flatnonzero(np.not_equal(item.prompt, item.alternate))[0])
        overridden = len(null.tokens) if model.masked else len(item.prompt) - first
        scenes.append(Scene(null, other.tokens, null.layout(stack), first, overridden))
    return scenes


def value_of(stack: Stack, scene: Scene, hidden: States) -> Float[Tensor, " copy"]:
    """The scene's part of log y. `hidden` may lack leading rows that are not read."""
    return read_out(stack.model, [scene.planned], hidden, range(len(scene.null) - hidden.shape[1], len(scene.null)))


def patch_heads(
    stack: Stack, scene: Scene, both: Trace, sides: Int[np.ndarray, " copy"], chosen: Mediators
) -> Float[Tensor, " copy"]:
    """The scene's part of log y for each copy, its chosen heads being given the weights under the other prompt.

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
        keep = scene.planned.rows.start - first if block is stack.blocks[-1] else 0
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
    found = value_of(stack, scene, stack.last_hidden(states))
    return found[upload(np.argsort(order), found.device)]
