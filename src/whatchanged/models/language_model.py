"""A Hugging Face model with its tokenizer and family, and the user's say in how it reads text."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.errors import NotFinite, UserError, first_line
from whatchanged.models.edits import Rescaling, rescaling_of
from whatchanged.models.families import family_of
from whatchanged.models.fingerprint import fingerprint, hash_of_weights
from whatchanged.models.inference.devices import NO_MEMORY, Automatic, input_device
from whatchanged.models.inference.lm_head import OwnForward, Shortcut, checked_head, last_hidden_state, looks_ahead
from whatchanged.models.inference.modes import measuring
from whatchanged.models.inference.sampling import Request, continuations
from whatchanged.models.inference.tokenizers import require_matching_tokenizer
from whatchanged.models.inference.upcast import bfloat16_products
from whatchanged.models.model import Model, Prompt, Sampling, TokenScores
from whatchanged.models.outline import ModelOutline, objective_in_memory
from whatchanged.models.scoring import Query, log_probabilities, mean_vectors
from whatchanged.results.checksums import digest
from whatchanged.results.history import History

_BATCH_SIZE = Automatic(64)


@dataclass(frozen=True, eq=False, kw_only=True)
class LanguageModel(ModelOutline):
    """The back end for a Hugging Face model in memory. It is made by `load_model` or `wrap_model`."""

    model: PreTrainedModel = field(repr=False)
    history: History | None = field(default=None, repr=False)
    sources: tuple[str, ...] = field(default=(), repr=False)  # every folder or Hub id that it was read from
    # For weights that will not change: their hash for each precision, once it is made. An adapter shares its base's.
    hashes: dict[str, str] | None = field(default=None, repr=False)
    is_scoring: bool = field(default=False, repr=False)  # whether it came from `scoring`

    def log_probabilities(
        self, prompts: Sequence[Prompt], batch_size: int | None = None, description: str = "Scoring"
    ) -> list[list[TokenScores]]:
        with self._ready() as model:
            encoded = (prompt.encoded or model.encoded(prompt) for prompt in prompts)
            planned = [(fan, fan.queries(text)) for fan, text in encoded]
            # In a chat, a rescaling's prefix goes before the user's own words.
            places = [
                model.own_text_at(prompt.text) if model.rescaling and not isinstance(prompt.text, str) else None
                for prompt in prompts
            ]
            asked: dict[int | None, list[Query]] = defaultdict(list)
            for place, (_, queries) in zip(places, planned, strict=True):
                asked[place] += queries
            answers = {
                place: log_probabilities(model, queries, batch_size or _BATCH_SIZE, description, prefix_at=place)
                for place, queries in asked.items()
            }
        return [
            fan.scores([answers[place][query] for query in queries]) if queries else []
            for place, (fan, queries) in zip(places, planned, strict=True)
        ]

    def generate(
        self,
        prompts: Sequence[Prompt],
        seeds: Sequence[int],
        sampling: Sampling,
        batch_size: int | None = None,
        description: str = "Generating",
    ) -> list[str]:
        texts = [prompt.text for prompt in prompts]
        with self._ready() as model:
            tokens = {text: tuple(model.encode_to_continue(text)) for text in set(texts)}
            places = {text: model.own_text_at(text) if model.rescaling else 0 for text in tokens}
            requests = [Request(tokens[text], seed, places[text]) for text, seed in zip(texts, seeds, strict=True)]
            return continuations(model, requests, sampling, batch_size or _BATCH_SIZE, description)

    def embeddings(
        self, texts: Sequence[str], batch_size: int | None = None, description: str = "Embedding"
    ) -> Float[np.ndarray, "text neuron"]:
        """The mean of the last hidden layer over all of a text's tokens, the special ones too."""
        with self._ready() as model:
            sequences = model.encode_all(texts, special_tokens=True)
            return mean_vectors(model, sequences, batch_size or _BATCH_SIZE, description)

    @property
    def outline(self) -> ModelOutline:
        rows = len(self.model.get_input_embeddings().weight)
        weights = self.model.named_parameters(remove_duplicate=False)
        shapes = {name: tuple(each.shape[each.shape[:1] == (rows,) :]) for name, each in weights}
        parts = {part.name: getattr(self, part.name) for part in fields(ModelOutline)}
        return replace(ModelOutline(**parts), shapes=shapes)

    def fingerprint(self) -> str:
        """Of its weights, config and tokenizer."""
        hashes, fast = {} if self.hashes is None else self.hashes, self.precision == "bfloat16"
        if self.precision not in hashes:
            hashes[self.precision] = hash_of_weights(self.model, fast=fast)
        return fingerprint(self.model, self.tokenizer, hashes[self.precision], fast=fast)

    def identity(self) -> str:
        """It covers the precision, so that results of different arithmetic are never pooled or reused."""
        return digest([self.fingerprint(), self.rescaling, *([] if self.precision == "float32" else [self.precision])])

    @property
    def circumstances(self) -> list[Any]:
        unusual = [*([self.chat_identity] if self.chat else []), *([] if self.takes_start_token else ["as it is"])]
        return [self.delimiters, self.device.type, *unusual]

    @property
    def provenance(self) -> dict[str, Any]:
        model = {"path": self.name, "revision": self.revision, "family": self.model.config.model_type}
        return {"model": model, "masked": self.masked, "device": str(self.model.device), "precision": self.precision}

    @property
    def device(self) -> torch.device:
        return input_device(self.model)

    @property
    def rescaling(self) -> Rescaling | None:
        """If there is one, the model's predictions are not those of its hidden states."""
        return rescaling_of(self.model)

    def hidden_states(
        self, tokens: Int[Tensor, "batch token"], present: Bool[Tensor, "batch token"] | None = None
    ) -> Float[Tensor, "batch token neuron"]:
        """The last hidden layer. `present` is false at padding, if there is any."""
        return last_hidden_state(self.model, tokens, present)

    @cached_property
    def head(self) -> Shortcut | OwnForward:
        """How to get the model's logits. It is checked anew for each `scoring`, as the model may have changed."""
        return checked_head(self.model, self.family.head if self.family else ())

    @property
    def shortcut(self) -> Shortcut:
        if not isinstance(self.head, Shortcut):
            raise UserError(f"The head of {self.name} cannot be run apart from the model. Use log_probabilities.")
        return self.head

    def head_features(self, hidden: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row neuron"]:
        """The language-model head up to, but without, its projection onto the vocabulary."""
        return self.shortcut.features(hidden)

    def logits(self, hidden: Float[Tensor, "*row neuron"]) -> Float[Tensor, "*row vocabulary"]:
        return self.shortcut.logits(hidden)

    @contextmanager
    def scoring(self) -> Iterator[Self]:
        """The model ready to measure: float32, no dropout, no gradients. All is as it was afterwards."""
        with measuring(self.model) as model:
            yield replace(self, model=model, is_scoring=True)

    def products(self) -> AbstractContextManager[None]:
        """Inside `scoring`, a pass in this block has the model's `precision`. Mediation never enters it."""
        if self.precision == "float32":
            return nullcontext()
        return bfloat16_products(self.model, plain_transformer=self.family is not None)

    def _ready(self) -> AbstractContextManager[Self]:
        return nullcontext(self) if self.is_scoring else self.scoring()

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
    if input_device(model).type == "meta":
        raise UserError(f"The weights of {name} are on the device 'meta', and have no values. Load them first.")
    objective, family = objective_in_memory(model, name), family_of(model.config)
    require_matching_tokenizer(model, tokenizer, name)
    for role in ("mask", "cls", "sep") if objective == "masked" else ("eos",):
        if getattr(tokenizer, f"{role}_token_id") is None:
            raise UserError(f"The tokenizer of {name} has no {role} token. Use the one that it was trained with.")
    if family and family.objective != objective:
        family = None
    if family is None or getattr(model.config.get_text_config(), "use_bidirectional_attention", False):
        _require_usable(model, objective, name)
    return LanguageModel(
        model=model,
        tokenizer=tokenizer,
        config=model.config.get_text_config(),
        name=name,
        objective=objective,
        family=family,
        why_no_family=None if family else f"the family table has no row for a {objective} '{model.config.model_type}'",
        reserved_positions=reserved_positions(model),
        chat=bool(tokenizer.chat_template),
    )


def _require_usable(model: PreTrainedModel, objective: str, name: str) -> None:
    """A model of a family that has not been tried must run on tokens alone, and keep to its objective."""
    try:
        sees_later_tokens = looks_ahead(model)
    except torch.OutOfMemoryError as error:
        raise UserError(NO_MEMORY) from error
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        fix = "" if model.dtype == torch.float32 else " Try model.dtype=float32."
        raise UserError(f"{name} does not run on a plain sequence of tokens: {first_line(error)}{fix}") from error
    if objective == "causal" and sees_later_tokens:
        raise UserError(f"{name} has a causal head but reads later tokens too, so it would see the word to predict.")


def reserved_positions(model: PreTrainedModel) -> int:
    """RoBERTa and its like number their positions from after the pad token's id."""
    if family := family_of(model.config):
        return family.reserved_positions
    tables = (module for name, module in model.named_modules() if name.endswith("position_embeddings"))
    return next((table.padding_idx + 1 for table in tables if getattr(table, "padding_idx", None) is not None), 0)


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise UserError(
            f"Expected the result of load_model(name) or wrap_model(model, tokenizer), not a {type(model).__name__}."
        )


Switch = bool | Literal["auto"]


def reading_as(model: LanguageModel, *, start_token: Switch = "auto", chat: Switch = "auto") -> LanguageModel:
    """With "auto", the model reads as its own tokenizer says."""
    for key, value in {"start_token": start_token, "chat": chat}.items():
        if value != "auto" and not isinstance(value, bool):
            raise UserError(f"model.{key} cannot be {value!r}. Write auto, true or false.")
    if chat is True and not model.tokenizer.chat_template:
        raise UserError(f"model.chat is true, but the tokenizer of {model.name} has no chat template. Use auto.")
    if chat != "auto":
        model = replace(model, chat=chat)
    if start_token == "auto" or (start_token and model.masked):
        return model
    if model.masked:
        raise UserError(f"model.start_token=false is for causal models, and {model.name} is masked. Use auto.")
    return model if start_token == bool(model.opening) else _with_start_token(model, start_token)


def _with_start_token(model: LanguageModel, wanted: bool) -> LanguageModel:
    """The tokenizer itself is changed, so that the model's identity, its classifier and a saved copy all follow."""
    tokenizer = copy.deepcopy(model.tokenizer)
    tokenizer.bos_token = tokenizer.convert_ids_to_tokens(model.start_token)
    tokenizer.add_eos_token, tokenizer.add_bos_token = bool(model.delimiters.after), wanted
    note = f"Text is read {'with' if wanted else 'without'} the start token {tokenizer.bos_token} (model.start_token)."
    changed = replace(model, tokenizer=tokenizer, notes=(*model.notes, note))
    if bool(changed.opening) != wanted:
        raise UserError(f"The start token of {model.name} cannot be switched. Use model.start_token=auto.")
    return changed
