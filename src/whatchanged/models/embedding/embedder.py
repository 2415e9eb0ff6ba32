"""An embedding model: a folder of sentence-transformers, or an encoder with no head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.distance import cdist
from torch import Tensor
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForTextEncoding,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto import modeling_auto

from whatchanged.errors import UserError
from whatchanged.models.embedding.layout import MODULES, Layout, read_layout
from whatchanged.models.fingerprint import fingerprint
from whatchanged.models.inference.devices import memory_for
from whatchanged.models.inference.tokenizers import require_matching_tokenizer
from whatchanged.models.language_model import reserved_positions
from whatchanged.models.loading.checkpoints import Checkpoint
from whatchanged.models.loading.opening import open_checkpoint
from whatchanged.models.model import Ability, Kind, Model, cosines
from whatchanged.models.unpadded import BATCH_TOKENS, outputs_by_tokens
from whatchanged.results.checksums import digest

_VERSION = 1  # raise it with every change that can give other vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbedderOutline(Model):
    """What is known of an embedding model without its weights. A text is cut to `max_length` tokens."""

    tokenizer: PreTrainedTokenizerBase = field(repr=False)
    max_length: int

    @property
    def kind(self) -> Kind:
        return "embedding model"

    @property
    def offers(self) -> Sequence[Ability]:
        return ("hidden",)

    @property
    def outline(self) -> "EmbedderOutline":
        return EmbedderOutline(name=self.name, tokenizer=self.tokenizer, max_length=self.max_length)

    def knows(self, text: str) -> bool:
        unknown = self.tokenizer.unk_token_id
        return unknown is None or unknown not in self.tokenizer.encode(text, add_special_tokens=False)


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedder(EmbedderOutline):
    model: PreTrainedModel = field(repr=False)
    layout: Layout = field(repr=False)

    def embeddings(
        self, texts: Sequence[str], batch_size: int | None = None, description: str = "Embedding"
    ) -> Float[np.ndarray, "text neuron"]:
        return self._vectors(texts, "text", description)

    def relevance(
        self, queries: Sequence[str], documents: Sequence[str], batch_size: int | None = None
    ) -> Float[np.ndarray, "query document"]:
        """With the model's own prompts and its own measure of similarity."""
        sides = self._vectors(queries, "query", "Queries"), self._vectors(documents, "document", "Documents")
        match self.layout.similarity:
            case "cosine":
                return cosines(*sides)
            case "dot":
                return sides[0] @ sides[1].T
        return -cdist(*sides, "cityblock" if self.layout.similarity == "manhattan" else "euclidean")

    def _vectors(self, texts: Sequence[str], role: str, description: str) -> Float[np.ndarray, "text neuron"]:
        prompt = self.layout.prompts.get(role, "")
        written = [
            each.lower() if self.layout.lower_case else each for each in (prompt, *(prompt + text for text in texts))
        ]
        opening = self.tokenizer.encode(written[0]) if prompt else []
        prompt_tokens = len(opening) - sum(token in self.tokenizer.all_special_ids for token in opening[-1:])

        def forward(inputs: dict[str, Tensor]) -> Tensor:
            return self.layout.vectors(self.model(**inputs).last_hidden_state, prompt_tokens)

        inputs = self.tokenizer(written[1:], truncation=True, max_length=self.max_length)
        return torch.stack(
            outputs_by_tokens(self.model, forward, inputs, {}, BATCH_TOKENS, self.name, description)
        ).numpy()

    def identity(self) -> str:
        return digest([_VERSION, fingerprint(self.model, self.tokenizer), self.layout.content, self.max_length])

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def circumstances(self) -> list[Any]:
        return [self.device.type]

    @property
    def provenance(self) -> dict[str, Any]:
        model = {"path": self.name, "revision": self.revision, "family": self.model.config.model_type}
        return {"model": model, "device": str(self.device)}


def is_embedder(checkpoint: Checkpoint) -> bool:
    """A decoder that was saved with no head is a language model, whose head is its embeddings or else is missed."""
    if checkpoint.has(MODULES):
        return True
    family = checkpoint.config.get("model_type", "")
    is_masked = family in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    bare = (modeling_auto.MODEL_MAPPING_NAMES, modeling_auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES)
    saved = checkpoint.config.get("architectures") or ()
    if checkpoint.adapter or not any(names.get(family) in saved for names in bare):
        return False
    if not is_masked:
        return modeling_auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES.get(family) in saved
    # Some whole language models name their encoder's class in their config.
    return not checkpoint.config.get("is_encoder_decoder") and bool(
        open_checkpoint(checkpoint, AutoModelForMaskedLM).missing
    )


def open_embedder(checkpoint: Checkpoint, device: torch.device) -> Embedder:
    name, config, has_layout = checkpoint.source, checkpoint.config, checkpoint.has(MODULES)
    if checkpoint.adapter:
        raise UserError(
            f"The embedding model {name} is an adapter. Merge it with peft's merge_and_unload, and save it."
        )
    if "AutoModel" in (config.get("auto_map") or ()):
        raise UserError(
            f"{name} needs code of its own, which is never run. Use a copy in a format that transformers has."
        )
    layout = read_layout(checkpoint) if has_layout else Layout()
    is_part = any(saved.endswith("EncoderModel") for saved in config.get("architectures") or ())
    with memory_for(name):
        opened = open_checkpoint(checkpoint, AutoModelForTextEncoding if is_part else AutoModel)
        model, tokenizer = opened.model.to(device), opened.tokenizer
    if model.config.is_encoder_decoder and not is_part:
        raise UserError(f"The embedding model {name} has a decoder too. Save its encoder alone.")
    if missing := [weight for weight in opened.missing if not weight.startswith("pooler.")]:
        raise UserError(f"{name} lacks {len(missing)} weights, such as {missing[0]}, so its vectors would be noise.")
    for weight in opened.missing:  # which is not read, and would be random in the model's identity
        model.get_parameter(weight).data.zero_()
    require_matching_tokenizer(model, tokenizer, name)
    layout.layers.to(device)
    positions = getattr(model.config, "max_position_embeddings", 512) - reserved_positions(model)
    guess = f"{name} has no {MODULES}, so a text's vector is taken to be the mean of its tokens' last states."
    return Embedder(
        name=name,
        revision=checkpoint.commit,
        notes=(*opened.notes, *([] if has_layout else [guess])),
        tokenizer=tokenizer,
        max_length=min(layout.max_length or tokenizer.model_max_length, positions),
        model=model,
        layout=layout,
    )
