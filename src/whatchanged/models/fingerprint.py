"""A model's identity by its content, wherever it is stored and whatever it is called."""

import hashlib

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.models.classifier import Classifier
from whatchanged.models.edits import projection_of
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.tokenizer_fit import rules_of
from whatchanged.results.checksums import digest

_INCIDENTAL = ("_name_or_path", "architectures", "dtype", "transformers_version", "use_cache")


def fingerprint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    """A rescaling of its probabilities is left out, as that does not touch its training."""
    weights = hashlib.sha256()
    projection = projection_of(model)
    for name, weight in (*model.named_parameters(), *(projection.named_buffers() if projection else ())):
        weights.update(f"{name} {tuple(weight.shape)}".encode())
        weights.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL}
    return digest([weights.hexdigest(), config, rules_of(tokenizer), tokenizer.special_tokens_map])


def identity_of(subject: LanguageModel | Classifier) -> str:
    """A digest of all that decides the outputs of a language model or a classifier."""
    weights = fingerprint(subject.model, subject.tokenizer)
    if isinstance(subject, Classifier):
        return digest([weights, subject.max_length, subject.toxic, subject.activation])
    return digest([weights, subject.rescaling])
