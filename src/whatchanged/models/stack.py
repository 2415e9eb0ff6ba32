"""A model's own modules, wired up by the family table so that a pass can start and stop anywhere.

Nothing here registers a hook or sets an attribute, so there is nothing to undo in the model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from whatchanged.errors import UserError, first_line
from whatchanged.models.families import find_module, last_steps
from whatchanged.models.inference.devices import NO_MEMORY, upload
from whatchanged.models.inference.lm_head import Shortcut, sample_tokens
from whatchanged.models.language_model import LanguageModel

States = Float[Tensor, "batch token neuron"]
PerHead = Float[Tensor, "batch head token width"]
Weights = Float[Tensor, "batch head query key"]
Rotation = tuple[Float[Tensor, "token width"], Float[Tensor, "token width"]]
_FEW_TOKENS = 8
_FULL, _SLIDING = "full_attention", "sliding_attention"  # as a config's `layer_types` has them


@dataclass(frozen=True)
class Projections:
    query: PerHead
    key: PerHead
    value: PerHead


@dataclass(frozen=True)
class Layout:
    """Where each token stands and what it may attend to. Both can differ by the `kind` of a block."""

    positions: Int[Tensor, " token"]
    biases: dict[str, Float[Tensor, "query key"]]  # 0 where attention is allowed, and minus infinity elsewhere
    rotations: dict[str, Rotation | None]

    def from_row(self, first: int) -> "Layout":
        """The layout of the rows from `first` on. They still attend to the earlier ones."""
        biases = {kind: bias[first:] for kind, bias in self.biases.items()}
        rotations = {kind: both and (both[0][first:], both[1][first:]) for kind, both in self.rotations.items()}
        return Layout(self.positions[first:], biases, rotations)


def _tanh_gelu_(inner: Tensor) -> Tensor:
    """GPT-2's activation in place, from 1 + tanh(u) = 2 sigmoid(2u). A few rows at a time stay in a CPU's cache."""
    scale = 2 * math.sqrt(2 / math.pi)
    for x in inner.view(-1, inner.shape[-1]).split(32):
        x.mul_(torch.addcmul(x.new_tensor(scale), x, x, value=scale * 0.044715).mul_(x).sigmoid_())
    return inner


def _rotate(vectors: PerHead, rotation: Rotation) -> PerHead:
    cosine, sine = rotation
    if (turned := cosine.shape[-1]) < vectors.shape[-1]:
        return torch.cat([_rotate(vectors[..., :turned], rotation), vectors[..., turned:]], dim=-1)
    first, second = vectors.chunk(2, dim=-1)
    return vectors * cosine + torch.cat([-second, first], dim=-1) * sine


def head_width(model: LanguageModel) -> int:
    return getattr(model.config, "head_dim", None) or model.config.hidden_size // model.config.num_attention_heads


class Block:
    """One transformer block, cut where mediation needs to get in."""

    # The attributes that make up each sublayer.
    SUBLAYERS = (
        (
            "attention",
            ("attention_norm", "query_key_value", "query_key_norms", "attention_output", "after_attention", "scaling"),
        ),
        ("mlp", ("mlp_norm", "mlp_input", "activation", "mlp_multiplier", "mlp_output", "after_mlp")),
    )

    def __init__(self, module: nn.Module, model: LanguageModel, kind: str) -> None:
        family, config = model.require_family(), model.config
        self.wiring, self.kind = family.block, kind
        self.heads: int = config.num_attention_heads
        self.width = head_width(model)
        self.scaling: float = getattr(module.get_submodule(self.wiring.attention), "scaling", self.width**-0.5)
        self.cap: float | None = getattr(config, family.attention_cap) if family.attention_cap else None

        def norm(path: str | None) -> nn.Module:
            return module.get_submodule(path) if path else nn.Identity()

        self.attention_norm = norm(self.wiring.attention_norm)
        self.query_key_value = [module.get_submodule(path) for path in self.wiring.query_key_value]
        self.query_key_norms = [find_module(module, path) for path in self.wiring.query_key_norms]
        self.attention_output = module.get_submodule(self.wiring.attention_output)
        self.after_attention = norm(self.wiring.attention_output_norm)
        self.mlp_norm = norm(self.wiring.mlp_norm)
        self.mlp_input = module.get_submodule(self.wiring.mlp_input)
        self.activation = module.get_submodule(self.wiring.activation)
        self.mlp_multiplier = find_module(module, self.wiring.mlp_multiplier)
        self.mlp_output = module.get_submodule(self.wiring.mlp_output)
        self.after_mlp = norm(self.wiring.mlp_output_norm)

    def project(self, states: States, layout: Layout) -> Projections:
        inputs = self.attention_norm(states) if self.wiring.norm_first else states.contiguous()
        parts = [projection(inputs).unflatten(-1, (-1, self.width)) for projection in self.query_key_value]
        if self.wiring.fused_by_head:
            parts = parts[0].unflatten(-2, (self.heads, 3)).unbind(-2)
        elif len(parts) == 1:
            shared = (parts[0].shape[-2] - self.heads) // 2
            parts = parts[0].split([self.heads, shared, shared], dim=-2)
        normed = [
            norm(part.reshape(*states.shape[:2], -1, len(norm.weight))).view(part.shape)
            for norm, part in zip(self.query_key_norms, parts, strict=False)
        ]
        query, key, value = (part.transpose(1, 2) for part in (*normed, *parts[len(normed) :]))
        if (rotation := layout.rotations[self.kind]) is not None:
            query, key = _rotate(query, rotation), _rotate(key, rotation)
        if (sharing := self.heads // key.shape[1]) > 1:
            key, value = key.repeat_interleave(sharing, dim=1), value.repeat_interleave(sharing, dim=1)
        return Projections(query, key, value)

    def weights(self, query: PerHead, key: PerHead, bias: Float[Tensor, "query key"]) -> Weights:
        return self._softmax(query @ key.transpose(-1, -2), bias)

    def _softmax(self, scores: Weights, bias: Float[Tensor, "query key"]) -> Weights:
        if self.cap:
            return torch.add(bias, (scores * (self.scaling / self.cap)).tanh(), alpha=self.cap).softmax(-1)
        return torch.add(bias, scores, alpha=self.scaling).softmax(-1)

    def attend(self, query: PerHead, key: PerHead, value: PerHead, bias: Float[Tensor, "query key"]) -> PerHead:
        if query.is_cpu or key.shape[2] > _FEW_TOKENS:
            return self.weights(query, key, bias) @ value
        return self.attend_elementwise(query, key, value, bias)

    def attend_elementwise(
        self, query: PerHead, key: PerHead, value: PerHead, bias: Float[Tensor, "query key"]
    ) -> PerHead:
        """`attend` without matrix products, whose kernels on a GPU waste most of their tile on a few tokens."""
        weights = self._softmax((query[:, :, :, None] * key[:, :, None]).sum(-1), bias)
        return (weights[..., None] * value[:, :, None]).sum(-2)

    def finish(self, states: States, context: PerHead) -> tuple[States, States | None]:
        """The rest of the block, as (neurons, residual). Its output is `join(neurons, residual)`.

        The neurons are what the MLP adds to the residual sum. Where a norm follows that sum, they are its output.
        """
        attended = self.after_attention(self.attention_output(context.transpose(1, 2).flatten(2).contiguous()))
        summed = attended.add_(states)
        if self.wiring.norm_first:
            return self.after_mlp(self._mlp(self.mlp_norm(states if self.wiring.parallel else summed))), summed
        summed = self.attention_norm(summed)
        return self.mlp_norm(self._mlp(summed).add_(summed)), None

    def __call__(self, states: States, layout: Layout, rows: slice | Tensor = slice(None)) -> States:
        """The block's output, for these rows only."""
        projected = self.project(states, layout)
        weights = self.weights(projected.query[:, :, rows], projected.key, layout.biases[self.kind][rows])
        return join(*self.finish(states[:, rows], weights @ projected.value))

    def _mlp(self, states: States) -> States:
        inner = self.mlp_input(states)
        if self.wiring.fused_multiplier:
            inner, multiplier = inner.chunk(2, dim=-1)
            return self.mlp_output(self.activation(inner) * multiplier)
        if not isinstance(self.activation, NewGELUActivation):  # which makes eight full-size temporaries
            inner = self.activation(inner)
        elif inner.is_cpu and not inner.requires_grad:
            inner = _tanh_gelu_(inner)
        else:
            inner = nn.functional.gelu(inner, approximate="tanh")
        if self.mlp_multiplier is not None:
            inner = inner * self.mlp_multiplier(states)
        return self.mlp_output(inner)


def join(neurons: States, residual: States | None) -> States:
    return neurons if residual is None else neurons + residual


class Stack:
    """The embeddings, the blocks and the final norm of a model that is in `scoring()`."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._family, self._base = model.require_family(), model.model.base_model
        modules = list(self._base.get_submodule(self._family.blocks).children())
        self._window = 0 if self._family.windows == "none" else model.config.sliding_window or 0
        if self._family.windows == "layer_types":
            kinds = model.config.layer_types
        else:
            kinds = [_SLIDING if self._window else _FULL] * len(modules)
        self.blocks = [Block(module, model, kind) for module, kind in zip(modules, kinds, strict=True)]
        self.last_steps = last_steps(self._base, self._family)

    def __call__(self, tokens: Int[Tensor, "batch token"], layout: Layout, rows: slice | Tensor) -> States:
        """The last hidden layer, for these rows only."""
        states = self.embed(self.word_vectors(tokens), layout.positions)
        for block in self.blocks:
            states = block(states, layout, rows if block is self.blocks[-1] else slice(None))
        return self.last_hidden(states)

    def word_vectors(self, tokens: Int[Tensor, "batch token"]) -> States:
        words, widening = (
            self.model.model.get_input_embeddings()(tokens),
            find_module(self._base, self._family.widening),
        )
        return words if widening is None else widening(words)

    def embed(self, words: States, positions: Int[Tensor, " token"]) -> States:
        """The first block's input. A masked model is always given its whole sequence."""
        if self._family.embedder:
            return self._base.get_submodule(self._family.embedder)(input_ids=None, inputs_embeds=words)
        if (table := find_module(self._base, self._family.positions)) is not None:
            return words + nn.functional.embedding(positions + getattr(table, "offset", 0), table.weight)
        return words

    def last_hidden(self, states: States) -> States:
        for step in self.last_steps:
            states = step(states)
        return states

    def layout(self, positions: Int[np.ndarray, " token"], allowed: Bool[np.ndarray, "query key"]) -> Layout:
        """For tokens at these positions, which may attend to these others as far as a block's window reaches."""
        placed, biases, rotations = upload(positions, self.model.device), {}, {}
        for kind in {block.kind for block in self.blocks}:
            seen = allowed
            if kind == _SLIDING:  # a causal model's window counts the token itself
                seen = allowed & (abs(positions[:, None] - positions) < self._window + self.model.masked)
            biases[kind] = upload(np.where(seen, 0, -np.inf).astype(np.float32), placed.device)
            rotations[kind] = self._rotation(placed, kind)
        return Layout(placed, biases, rotations)

    def plain_layout(self, length: int) -> Layout:
        allowed = np.ones((length, length), dtype=bool)
        return self.layout(np.arange(length), allowed if self.model.masked else np.tril(allowed))

    def _rotation(self, positions: Int[Tensor, " token"], kind: str) -> Rotation | None:
        if not self._family.rotary:
            return None
        like, kinds = torch.empty(0, device=positions.device), [kind] if self._family.rotary_by_layer_type else []
        cosine, sine = self._base.get_submodule(self._family.rotary)(like, positions[None], *kinds)
        return cosine[0], sine[0]


_ROUNDING = 1e-4  # of the largest hidden value


def faithful_stack(model: LanguageModel, tokens: Sequence[int]) -> Stack:
    """The model's stack, if that computes what the model does on these tokens. Call this inside `scoring`."""
    model.require_family()
    if reason := _mismatch(model, tokens, require_finite=True):
        raise UserError(
            f"{model.name} does not compute what its family does, so its effects would be wrong: {reason}. "
            "Remove any hooks or wrappers that change its blocks or its head."
        )
    return Stack(model)


def with_checked_row(model: LanguageModel) -> LanguageModel:
    """The model as it is, or without its family's row if that does not describe it. It can be scored either way."""
    if model.family is None:
        return model
    with model.scoring() as ready:
        reason = _mismatch(ready, sample_tokens(model.model)[0].tolist(), require_finite=False)
    if reason is None:
        return model
    why = f"the row '{model.model.config.model_type}' of the family table does not describe it ({reason})"
    return replace(model, family=None, why_no_family=why)


def _mismatch(model: LanguageModel, tokens: Sequence[int], *, require_finite: bool) -> str | None:
    given = torch.tensor([tokens], device=model.device)
    own = model.hidden_states(given)
    if require_finite:
        model.require_finite(own)
    elif not own.isfinite().all():  # which is no fault of the row's, and is reported when the model is scored
        return None
    try:
        stack = Stack(model)
        found = stack(given, stack.plain_layout(len(tokens)), slice(None))
        if not (found - own).abs().max() <= _ROUNDING * own.abs().max():
            return "its blocks give other values"
    except torch.OutOfMemoryError as error:
        raise UserError(NO_MEMORY) from error
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:  # a wrong path or size
        return first_line(error)
    return None if isinstance(model.head, Shortcut) else "its head gives other values"
