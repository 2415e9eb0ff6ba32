"""A model's identity by its content, wherever it is stored and whatever it is called."""

import hashlib
from itertools import chain

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.models.edits import projection_of
from whatchanged.models.inference.devices import with_values
from whatchanged.models.inference.tokenizers import rules_of
from whatchanged.results.checksums import digest

_INCIDENTAL = ("_name_or_path", "architectures", "dtype", "transformers_version", "use_cache")


def fingerprint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, *, buffers: bool = True) -> str:
    """Of its config, its tokenizer, and every tensor that is saved with it.

    A rescaling of its probabilities is left out, as that does not touch its training. Without `buffers`, this is the
    fingerprint that releases up to 7bdb58a recorded for a run's parent. The two differ only if it has saved buffers.
    """
    weights, projection = hashlib.sha256(), projection_of(model)
    saved = model.state_dict().keys() if buffers else ()
    tensors = [*model.named_parameters(), *(each for each in model.named_buffers() if each[0] in saved)]
    for name, weight in chain(with_values(model, tensors), projection.named_buffers() if projection else ()):
        weights.update(f"{name} {tuple(weight.shape)}".encode())
        weights.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL}
    return digest([weights.hexdigest(), config, rules_of(tokenizer), tokenizer.special_tokens_map])


def saved_beside_weights(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    """A digest of what a saved copy of the model holds besides its `fingerprint`, such as its chat template."""
    generation = getattr(model, "generation_config", None)
    settings = [tokenizer.chat_template, tokenizer.model_max_length, tokenizer.padding_side, tokenizer.truncation_side]
    return digest([settings, generation and generation.to_diff_dict()])
