"""A model's own modules, wired up by the family table so that a pass can start and stop anywhere.

Nothing here registers a hook or sets an attribute, so there is nothing to undo in the model.
"""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from whatchanged.models.language_model import LanguageModel

States = Float[Tensor, "batch token neuron"]
PerHead = Float[Tensor, "batch head token width"]
Weights = Float[Tensor, "batch head query key"]
Rotation = tuple[Float[Tensor, "token width"], Float[Tensor, "token width"]]
_FEW_TOKENS = 8


@dataclass(frozen=True)
class Projections:
    query: PerHead
    key: PerHead
    value: PerHead


def _tanh_gelu_(inner: Tensor) -> Tensor:
    """GPT-2's activation in place, from 1 + tanh(u) = 2 sigmoid(2u). A few rows at a time stay in a CPU's cache."""
    scale = 2 * math.sqrt(2 / math.pi)
    for x in inner.view(-1, inner.shape[-1]).split(32):
        x.mul_(torch.addcmul(x.new_tensor(scale), x, x, value=scale * 0.044715).mul_(x).sigmoid_())
    return inner


def _rotate(vectors: PerHead, rotation: Rotation) -> PerHead:
    cosine, sine = rotation
    first, second = vectors.chunk(2, dim=-1)
    return vectors * cosine + torch.cat([-second, first], dim=-1) * sine


class Block:
    """One transformer block, cut where mediation needs to get in."""

    def __init__(self, module: nn.Module, model: LanguageModel) -> None:
        layout, part = model.family.block, module.get_submodule
        self.norm_first = layout.norm_first
        self.heads: int = model.model.config.num_attention_heads
        self.scaling: float = vars(part(layout.attention))["scaling"]
        self.attention_norm = part(layout.attention_norm)
        self.query_key_value = [part(path) for path in layout.query_key_value]
        self.attention_output = part(layout.attention_output)
        self.mlp_norm = part(layout.mlp_norm)
        self.mlp_input = part(layout.mlp_input)
        self.activation = part(layout.activation)
        self.mlp_multiplier = part(layout.mlp_multiplier) if layout.mlp_multiplier else None
        self.mlp_output = part(layout.mlp_output)

    def project(self, states: States, rotation: Rotation | None) -> Projections:
        inputs = self.attention_norm(states) if self.norm_first else states.contiguous()
        outputs = [projection(inputs) for projection in self.query_key_value]
        parts = outputs[0].chunk(3, dim=-1) if len(outputs) == 1 else outputs
        width = parts[0].shape[-1] // self.heads
        query, key, value = (part.unflatten(-1, (-1, width)).transpose(1, 2) for part in parts)
        if rotation is not None:
            query, key = _rotate(query, rotation), _rotate(key, rotation)
        if (sharing := self.heads // key.shape[1]) > 1:
            key, value = key.repeat_interleave(sharing, dim=1), value.repeat_interleave(sharing, dim=1)
        return Projections(query, key, value)

    def weights(self, query: PerHead, key: PerHead, bias: Float[Tensor, "query key"]) -> Weights:
        return torch.add(bias, query @ key.transpose(-1, -2), alpha=self.scaling).softmax(-1)

    def attend(self, query: PerHead, key: PerHead, value: PerHead, bias: Float[Tensor, "query key"]) -> PerHead:
        if query.is_cpu or key.shape[2] > _FEW_TOKENS:
            return self.weights(query, key, bias) @ value
        return self.attend_elementwise(query, key, value, bias)

    def attend_elementwise(
        self, query: PerHead, key: PerHead, value: PerHead, bias: Float[Tensor, "query key"]
    ) -> PerHead:
        """`attend` without matrix products, whose kernels on a GPU waste most of their tile on a few tokens."""
        scores = (query[:, :, :, None] * key[:, :, None]).sum(-1)
        weights = torch.add(bias, scores, alpha=self.scaling).softmax(-1)
        return (weights[..., None] * value[:, :, None]).sum(-2)

    def finish(self, states: States, context: PerHead) -> tuple[States, States | None]:
        """The rest of the block, as (neurons, residual). Its output is `join(neurons, residual)`.

        The neurons are the MLP's output where the norm comes first, and else the last norm's.
        """
        states = self.attention_output(context.transpose(1, 2).flatten(2).contiguous()).add_(states)
        if self.norm_first:
            return self._mlp(self.mlp_norm(states)), states
        states = self.attention_norm(states)
        return self.mlp_norm(self._mlp(states).add_(states)), None

    def _mlp(self, states: States) -> States:
        inner = self.mlp_input(states)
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
        self._family, self._base = model.family, model.model.base_model
        self.blocks = [Block(module, model) for module in self._base.get_submodule(self._family.blocks)]

    def word_vectors(self, tokens: Int[Tensor, "batch token"]) -> States:
        return self.model.model.get_input_embeddings()(tokens)

    def embed(self, words: States, positions: Int[Tensor, " token"]) -> States:
        """The first block's input. A masked model is always given its whole sequence."""
        if self._family.embedder:
            return self._base.get_submodule(self._family.embedder)(input_ids=None, inputs_embeds=words)
        if self._family.positions:
            return words + self._base.get_submodule(self._family.positions)(positions)
        return words

    def rotation(self, positions: Int[Tensor, " token"]) -> Rotation | None:
        if not self._family.rotary:
            return None
        like = torch.empty(0, device=positions.device)
        cosine, sine = self._base.get_submodule(self._family.rotary)(like, position_ids=positions[None])
        return cosine[0], sine[0]

    def last_hidden(self, states: States) -> States:
        norm = self._family.final_norm
        return self._base.get_submodule(norm)(states) if norm else states
