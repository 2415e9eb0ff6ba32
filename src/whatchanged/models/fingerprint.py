"""A model's identity by its content, wherever it is stored and whatever it is called."""

import hashlib
import json

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.store.keys import digest

_INCIDENTAL = ("_name_or_path", "architectures", "dtype", "transformers_version", "use_cache")


def fingerprint(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    weights = hashlib.sha256()
    for name, weight in model.named_parameters():
        weights.update(f"{name} {tuple(weight.shape)}".encode())
        weights.update(weight.detach().cpu().contiguous().numpy().data)
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL}
    backend = getattr(tokenizer, "backend_tokenizer", None)
    # Its truncation and padding are whatever the latest call asked for.
    rules = json.loads(backend.to_str()) | {"truncation": None, "padding": None} if backend else tokenizer.get_vocab()
    return digest([weights.hexdigest(), config, rules, tokenizer.special_tokens_map])
