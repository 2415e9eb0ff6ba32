"""The models on the straight path from one model's weights to another's, and how fast each part moves an output there.

No weight is changed, and no copy is kept: each module of the path computes from its two originals when it is called.
So tied embeddings count apart as input and as output, and the rows of added tokens are never read.

Each part has a gate for each sequence, which would move that part's weights along the path for that sequence alone.
The gates are all zero. An output's gradient by a gate is then (its gradient by the part's weights) . (their change).
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from whatchanged.models.anatomy import Anatomy
from whatchanged.models.edits import projection_of
from whatchanged.models.families import find_module
from whatchanged.models.inference.devices import upload
from whatchanged.models.stack import Block, Layout, Stack, States

Step = Callable[..., Tensor]


@dataclass(frozen=True)
class Part:
    """`component` is the one of the weight swap that it lies in."""

    kind: str
    component: str
    layer: int | None = None
    index: int | None = None

    @property
    def name(self) -> str:
        block = [] if self.layer is None else ["block", self.layer]
        return ".".join(map(str, [*block, self.kind, *([] if self.index is None else [self.index])]))


@dataclass
class _Point:
    """Where on the path the modules stand: 0 at the first model, and 1 at the second."""

    along: float
    gates: Float[Tensor, "batch part"]


class WeightPath:
    """For the stacks of two models of one shape, which are in `scoring()`. Every weight is in one of the `parts`."""

    def __init__(self, before: Stack, after: Stack) -> None:
        self.parts: list[Part] = []
        self._stacks, self._point = (before, after), _Point(0, torch.empty(0))
        self._family, self._anatomy = before.model.require_family(), Anatomy(before.model)
        self._models = before.model.model, after.model.model
        self._embeddings = self._part("embeddings", "embeddings")
        self._words = self._module([model.get_input_embeddings() for model in self._models], self._embeddings)
        self._widening, self._embedder = (
            self._module([find_module(model.base_model, path) for model in self._models], self._embeddings)
            for path in (self._family.widening, self._family.embedder)
        )
        self._blocks = [self._block(layer) for layer in range(len(before.blocks))]
        self._output = self._part("output", "head")
        self._last_steps = self._output_steps()

    def slopes(
        self,
        along: float,
        tokens: Int[Tensor, "batch token"],
        layout: Layout,
        rows: Int[Tensor, " row"],
        words: Sequence[int],
        value: Callable[[Float[Tensor, "batch row word"]], Float[Tensor, " batch"]],
    ) -> Float[Tensor, "batch part"]:
        """Each part's term in the derivative of each sequence's `value` by `along`.

        `value` gets the logits of the `words` at the `rows`, and must depend on their differences alone.
        """
        gates = torch.zeros(len(tokens), len(self.parts), device=tokens.device, requires_grad=True)
        self._point.along, self._point.gates = along, gates
        with torch.enable_grad():
            states = self._embed(tokens, layout)
            for block in self._blocks:
                states = block(states, layout, rows if block is self._blocks[-1] else slice(None))
            for step in self._last_steps:
                states = step(states)
            return torch.autograd.grad(value(self._logits(states, words)).sum(), gates)[0]

    def _embed(self, tokens: Int[Tensor, "batch token"], layout: Layout) -> States:
        words = self._widening(self._words(tokens)) if self._widening else self._words(tokens)
        if self._embedder:
            return self._embedder(input_ids=None, inputs_embeds=words)
        return _Blend(self._point, self._embeddings, *(stack.embed for stack in self._stacks))(words, layout.positions)

    def _output_steps(self) -> list[Step]:
        """From the last block to the vocabulary's matrix. A projection fades in or out, as one side may have none."""
        before, after = self._stacks
        steps = [self._module(both, self._output) for both in zip(before.last_steps, after.last_steps, strict=True)]
        if any(projections := list(map(projection_of, self._models))):
            steps.append(_Blend(self._point, self._output, *(each or nn.Identity() for each in projections)))
        for path in self._family.head:
            own = [] if path == "gelu" else [model.get_submodule(path) for model in self._models]
            steps.append(self._module(own, self._output) if own else nn.functional.gelu)
        return steps

    def _logits(self, features: States, words: Sequence[int]) -> Float[Tensor, "batch row word"]:
        cap, chosen, sides = self._stacks[0].model.shortcut.cap, upload(words, features.device), []
        for stack in self._stacks:
            head = stack.model.shortcut.projection
            weight, bias = (None if each is None else each[chosen].float() for each in (head.weight, head.bias))
            assert weight is not None
            # What the words share cancels, unless it is capped. GPT-2's logits are near -100, where float32 is coarse.
            sides.append(partial(nn.functional.linear, weight=weight if cap else weight - weight.mean(0), bias=bias))
        logits = _Blend(self._point, self._output, *sides)(features)
        return (logits / cap).tanh() * cap if cap else logits

    def _part(self, kind: str, component: str, layer: int | None = None, index: int | None = None) -> int:
        if (part := Part(kind, component, layer, index)) not in self.parts:
            self.parts.append(part)
        return self.parts.index(part)

    def _block(self, layer: int) -> Block:
        both = [stack.blocks[layer] for stack in self._stacks]
        attention, mlp = f"block.{layer}.attention", f"block.{layer}.mlp"
        owners, block = self._owners_in_attention(layer, attention), copy.copy(both[0])
        rest = self._part("attention_rest", attention, layer)  # its norms, and the bias of its output
        matrices, norms = self._part("mlp", mlp, layer), self._part("mlp_norms", mlp, layer)

        def between(name: str, part: int) -> Any:
            found = [getattr(each, name) for each in both]
            if isinstance(found[0], list):
                return [self._module(pair, part, owners.get(pair[0])) for pair in zip(*found, strict=True)]
            return self._module(found, part, owners.get(found[0]), by_input=name == "attention_output")

        for part, names in {
            rest: ("attention_norm", "query_key_value", "query_key_norms", "attention_output", "after_attention"),
            matrices: ("mlp_input", "mlp_multiplier", "mlp_output"),
            norms: ("mlp_norm", "after_mlp"),
        }.items():
            vars(block).update({name: between(name, part) for name in names})
        return block

    def _owners_in_attention(self, layer: int, component: str) -> dict[nn.Module, Int[np.ndarray, " slice"]]:
        """The part of each output of the queries, keys and values, and of each input of the output projection.

        Keys and values that several heads share are no one head's, and are a part of their own.
        """
        heads = range(self._stacks[0].blocks[layer].heads)
        users = defaultdict(list)
        for head in heads:
            self._part("head", component, layer, head)
            for span in self._anatomy.head(layer, head):
                users[span].append(head)
        owners: dict[nn.Module, np.ndarray] = {}
        for span, own in users.items():
            module = self._models[0].get_submodule(span.name.rpartition(".")[0])
            if span.name.endswith(".weight"):
                part = self._part("head" if len(own) == 1 else "key_value", component, layer, own[0] // len(own))
                slices = owners.setdefault(module, np.zeros(module.weight.shape[span.axis], dtype=int))
                slices[span.start : span.start + span.count] = part
        return owners

    def _module(self, both: Sequence[Any], part: int, owners: np.ndarray | None = None, by_input: bool = False) -> Any:
        """The module between two. Its hooks are not run, as the one of a projection belongs to the output."""
        before, after = both
        if before is None:
            return None
        if not list(before.parameters(recurse=False)):  # it only holds others, if any
            holder = copy.copy(before)
            children = {name: self._module([own, getattr(after, name)], part) for name, own in before.named_children()}
            vars(holder)["_modules"] = children
            return holder
        if all(map(torch.equal, before.parameters(), after.parameters())):
            return _Blend(self._point, part, before, None)
        if isinstance(before, nn.Embedding) or before.weight.ndim == 1:
            return _Blend(self._point, part, before, after)
        return _Matrix(self._point, part, before, after, owners, by_input)


class _Blend:
    """Between two steps that are linear in their weights, as norms and embeddings are: it mixes their outputs.

    `after` is None if the two are equal.
    """

    def __init__(self, point: _Point, part: int, before: Any, after: Any) -> None:
        self._point, self._part, self.weight = point, part, getattr(before, "weight", None)
        self._before, self._after = (getattr(step, "forward", step) for step in (before, after))

    def __call__(self, *inputs: Tensor) -> Tensor:
        before = self._before(*inputs)
        if self._after is None:
            return before
        along = self._point.along + self._point.gates[:, self._part]
        return torch.lerp(before, self._after(*inputs), along.view(-1, *[1] * (before.ndim - 1)))


class _Matrix:
    """Between two linear layers. With a backward pass it takes three matrix products, where a `_Blend` takes four.

    `owners` has the part of each output, or `by_input` of each input. Whatever has no owner is `part`'s.
    """

    def __init__(
        self, point: _Point, part: int, before: Any, after: Any, owners: np.ndarray | None, by_input: bool
    ) -> None:
        self._point, self._part, self._by_input = point, part, by_input
        # As [input, output], which is how GPT-2 keeps them.
        self._weights = [
            (each.weight.T if isinstance(each, nn.Linear) else each.weight).detach() for each in (before, after)
        ]
        self._biases = None if before.bias is None else [before.bias.detach().float(), after.bias.detach().float()]
        outputs = self._weights[0].shape[1]
        self._owners = upload(np.full(outputs, part) if owners is None else owners, before.weight.device)

    def __call__(self, inputs: States) -> States:
        return _Product.apply(inputs, self._point.gates, self)

    def forward(self, inputs: States) -> States:
        along = self._point.along
        outputs = inputs @ torch.lerp(self._weights[0].float(), self._weights[1].float(), along)
        return outputs.add_(torch.lerp(self._biases[0], self._biases[1], along)) if self._biases else outputs

    def backward(self, inputs: States, gradient: States) -> tuple[States, Float[Tensor, "batch part"]]:
        """The gradients by the inputs and by the gates. The matrix is made anew, so that no pass holds on to it."""
        before = self._weights[0].float()
        change, slopes = self._weights[1].float() - before, torch.zeros_like(self._point.gates)
        of_bias = gradient.sum(1) * (self._biases[1] - self._biases[0] if self._biases else 0)
        if self._by_input:
            slopes.index_add_(1, self._owners, (gradient @ change.T).mul_(inputs).sum(1))
            slopes[:, self._part] += of_bias.sum(1)
        else:
            slopes.index_add_(1, self._owners, (inputs @ change).mul_(gradient).sum(1) + of_bias)
        return gradient @ change.mul_(self._point.along).add_(before).T, slopes


class _Product(torch.autograd.Function):
    """Puts a `_Matrix` into the graph."""

    @staticmethod
    def forward(context: Any, inputs: States, gates: Tensor, matrix: _Matrix) -> States:
        context.save_for_backward(inputs)
        context.matrix = matrix
        return matrix.forward(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return *context.matrix.backward(*context.saved_tensors, *gradients), None
