"""From tokens to logits: by the model's own forward pass, or by a shortcut that has been checked against it.

Both ways have two steps, so that a caller can pick the rows that it reads in between.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers import PreTrainedModel

from whatchanged.errors import UserError
from whatchanged.models.inference.devices import NO_MEMORY, input_device
from whatchanged.models.inference.modes import measuring

Tokens = Int[Tensor, "batch token"]
Present = Bool[Tensor, "batch token"]
Words = slice | Int[Tensor, " word"]  # a part of the vocabulary
_ALL = slice(None)
_SAMPLE_LENGTH = 8
_GAINS = (1, 1, 1, 1, 10, 100, 1_000, 10_000)
_ROUNDING = 1e-5  # of a row's largest logit


def _inputs(tokens: Tokens, present: Present | None) -> dict[str, Any]:
    mask = torch.ones_like(tokens) if present is None else present
    return {"input_ids": tokens, "attention_mask": mask, "use_cache": False, "return_dict": True}


def last_hidden_state(
    model: PreTrainedModel, tokens: Tokens, present: Present | None = None
) -> Float[Tensor, "batch token neuron"]:
    if model.base_model is model:  # it does not say which part is its head
        return model(**_inputs(tokens, present), output_hidden_states=True).hidden_states[-1]
    return model.base_model(**_inputs(tokens, present)).last_hidden_state


@dataclass(frozen=True)
class OwnForward:
    """Right for any model. Its states are the logits of every token."""

    model: PreTrainedModel

    def states(self, tokens: Tokens, present: Present | None = None) -> Float[Tensor, "batch token vocabulary"]:
        return self.model(**_inputs(tokens, present)).logits

    def logits(self, states: Float[Tensor, "*row vocabulary"], words: Words = _ALL) -> Float[Tensor, "*row word"]:
        return states[..., words]


@dataclass(frozen=True)
class Shortcut:
    """Its states are the last hidden layer. The head is some steps, a matrix, and perhaps a soft cap."""

    model: PreTrainedModel
    steps: Sequence[str]
    cap: float | None

    @property
    def projection(self) -> nn.Linear:
        return self.model.get_output_embeddings()

    def states(self, tokens: Tokens, present: Present | None = None) -> Float[Tensor, "batch token neuron"]:
        return last_hidden_state(self.model, tokens, present)

    def features(self, states: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row neuron"]:
        """The head up to, but without, its projection onto the vocabulary."""
        for step in self.steps:
            states = (nn.functional.gelu if step == "gelu" else self.model.get_submodule(step))(states)
        return states

    def project(self, features: Float[Tensor, "*row neuron"], words: Words = _ALL) -> Float[Tensor, "*row word"]:
        """The logits of a part of the vocabulary."""
        weight, bias = self.projection.weight, self.projection.bias
        features = features.to(weight.device)
        return self._capped(nn.functional.linear(features, weight[words], None if bias is None else bias[words]))

    def projector(self, features: Float[Tensor, "row neuron"], *, in_halves: bool) -> Callable[[slice], Tensor]:
        """`project` for one part of the vocabulary after another.

        `in_halves` lets a GPU's bfloat16 units do it, if the matrix has that type. The features are then the sum of
        two bfloat16 values, which keeps 16 of their 24 bits, and the products are added up in float32.
        """
        weight, bias = self.projection.weight, self.projection.bias
        if not (in_halves and weight.is_cuda and weight.dtype == torch.bfloat16):
            return partial(self.project, features)
        upper = features.bfloat16()
        halves = torch.cat([upper, (features - upper).bfloat16()]).to(weight.device)

        def project(words: slice) -> Tensor:
            logits = torch.add(*torch.mm(halves, weight[words].T, out_dtype=torch.float32).chunk(2))
            return self._capped(logits if bias is None else logits + bias[words])

        return project

    def _capped(self, logits: Tensor) -> Tensor:
        return (logits / self.cap).tanh() * self.cap if self.cap else logits

    def logits(self, states: Float[Tensor, "*row neuron"], words: Words = _ALL) -> Float[Tensor, "*row word"]:
        return self.project(self.features(states), words)


def sample_tokens(model: PreTrainedModel) -> Tokens:
    """One short sequence from the middle of the vocabulary, as special tokens are at its ends."""
    size = model.config.get_text_config().vocab_size
    return torch.linspace(0.2 * size, 0.8 * size, _SAMPLE_LENGTH, device=input_device(model)).long()[None]


def checked_head(model: PreTrainedModel, steps: Sequence[str]) -> Shortcut | OwnForward:
    """The shortcut through these steps if it gives the model's own logits, and else the model's own forward pass.

    Some rows are amplified on their way into the projection, since a cap on the logits shows only in large ones.
    """
    projection, own = model.get_output_embeddings(), OwnForward(model)
    if not isinstance(projection, nn.Linear) or projection.weight.is_meta or model.base_model is model:
        return own
    shortcut = Shortcut(model, steps, getattr(model.config, "final_logit_softcapping", None))
    tokens, gains = sample_tokens(model), torch.tensor(_GAINS, device=input_device(model))[:, None]
    with measuring(model):
        try:
            with projection.register_forward_pre_hook(lambda _, inputs: inputs[0] * gains.to(inputs[0].device)):
                expected = own.states(tokens)
            features = shortcut.features(shortcut.states(tokens)).to(gains.device) * gains
            errors = (shortcut.project(features).to(expected.device) - expected).abs().amax(-1)
        except torch.OutOfMemoryError as error:
            raise UserError(NO_MEMORY) from error
        except (AttributeError, RuntimeError):  # the head has other parts or sizes
            return own
    return shortcut if (errors <= _ROUNDING * expected.abs().amax(-1)).all() else own


def looks_ahead(model: PreTrainedModel) -> bool:
    """Whether a prediction depends on later tokens. A causal model's must not."""
    tokens = sample_tokens(model)
    other, kept = tokens.clone(), _SAMPLE_LENGTH // 2
    other[:, kept:] -= 1
    with measuring(model):
        one, two = (OwnForward(model).states(each)[:, :kept] for each in (tokens, other))
    return bool((one - two).abs().max() > 100 * _ROUNDING * one.std() + _ROUNDING * one.abs().max())
