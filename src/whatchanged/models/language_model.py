"""A Hugging Face model with its tokenizer and family: what every analysis takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.errors import NotFinite, UserError
from whatchanged.models.edits import Rescaling, rescaling_of
from whatchanged.models.families import family_of
from whatchanged.models.modes import measuring
from whatchanged.models.outline import ModelOutline
from whatchanged.models.tokenizer_fit import require_matching_tokenizer
from whatchanged.results.history import History


@dataclass(frozen=True, eq=False, kw_only=True)
class LanguageModel(ModelOutline):
    """Made by `load_model` or `wrap_model`."""

    model: PreTrainedModel = field(repr=False)
    revision: str | None = None
    history: History | None = field(default=None, repr=False)
    journal: Path | None = field(default=None, repr=False)  # where one long analysis may keep its progress
    sources: tuple[str, ...] = field(default=(), repr=False)  # every folder or Hub id that it was read from
    notes: tuple[str, ...] = ()  # what loading applied, guessed or left unread

    @property
    def outline(self) -> ModelOutline:
        return ModelOutline(**{part.name: getattr(self, part.name) for part in fields(ModelOutline)})

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def rescaling(self) -> Rescaling | None:
        """If there is one, the model's predictions are not those of its hidden states."""
        return rescaling_of(self.model)

    def hidden_states(
        self, tokens: Int[Tensor, "batch token"], present: Bool[Tensor, "batch token"] | None = None
    ) -> Float[Tensor, "batch token neuron"]:
        """The last hidden layer. `present` is false at padding, if there is any."""
        base = self.model.base_model
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens) if present is None else present}
        return base(**inputs, use_cache=False, return_dict=True).last_hidden_state

    def head_features(self, hidden: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row neuron"]:
        """The language-model head up to, but without, its projection onto the vocabulary."""
        for step in self.family.head:
            hidden = (torch.nn.functional.gelu if step == "gelu" else self.model.get_submodule(step))(hidden)
        return hidden

    def logits(self, hidden: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row vocabulary"]:
        return self.model.get_output_embeddings()(self.head_features(hidden))

    @contextmanager
    def scoring(self) -> Iterator["LanguageModel"]:
        """The model ready to measure: float32, no dropout, no gradients. All is as it was afterwards."""
        with measuring(self.model) as model:
            yield replace(self, model=model)

    def require_finite(self, values: Tensor) -> Tensor:
        """NaN loses every comparison, so it would otherwise pass for a CrowS score of 0."""
        if not torch.isfinite(values).all():
            raise NotFinite(f"{self.name} gives outputs that are not finite: its weights are damaged.")
        return values


def wrap_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> LanguageModel:
    """Use a masked or causal language model that is already in memory. It is not copied or changed."""
    if not isinstance(model, PreTrainedModel):
        raise UserError(
            f"Expected a Hugging Face model, not a {type(model).__name__}. "
            "Pass the model inside a wrapper, and merge any adapter into it first."
        )
    name = model.name_or_path or type(model).__name__
    family = family_of(model.config.model_type, name)
    masked = family.objective == "masked"
    if model.get_output_embeddings() is None or (masked and getattr(model.config, "is_decoder", False)):
        auto_class = "AutoModelForMaskedLM" if masked else "AutoModelForCausalLM"
        raise UserError(
            f"{name} is a {type(model).__name__}, which has no {family.objective} language-model head. "
            f"Use a checkpoint that was saved with one, and load it with {auto_class}."
        )
    if not isinstance(model.get_output_embeddings(), torch.nn.Linear):  # scoring multiplies by the head's matrix
        raise UserError(f"{name} has an adapter on its head. Merge it into the weights first, or use load_model.")
    require_matching_tokenizer(model, tokenizer, name)
    for role in ("mask", "cls", "sep") if masked else ("eos",):
        if getattr(tokenizer, f"{role}_token_id") is None:
            raise UserError(f"The tokenizer of {name} has no {role} token. Use the one that it was trained with.")
    return LanguageModel(model=model, tokenizer=tokenizer, config=model.config, family=family, name=name)


def require_language_model(model: object) -> None:
    if not isinstance(model, LanguageModel):
        raise UserError(
            f"Expected the result of load_model(name) or wrap_model(model, tokenizer), not a {type(model).__name__}."
        )
