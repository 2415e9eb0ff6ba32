"""A model's identity by its content, wherever it is stored and whatever it is called."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import torch
import xxhash
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from whatchanged.models.edits import projection_of
from whatchanged.models.inference.devices import is_offloaded, with_values
from whatchanged.models.inference.tokenizers import digest_of_rules, rules_of
from whatchanged.models.low_rank import adapted_in
from whatchanged.results.checksums import digest

_INCIDENTAL = ("_name_or_path", "architectures", "dtype", "transformers_version", "use_cache")
_PART = 2**23  # values that are copied and hashed at a time


def fingerprint(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, weights: str | None = None, *, fast: bool = False
) -> str:
    """Of its config, its tokenizer, and every tensor that is saved with it. `weights` is their hash, if it is known.

    A rescaling of its probabilities is left out, as that does not touch its training. The `fast` one is for bfloat16
    products. With float32's it has to stay what it was, since stored runs are pooled by it.
    """
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL}
    adapter = [
        (f"{path}.{name}", each) for path, layer in adapted_in(model).items() for name, each in layer.named_buffers()
    ]
    rules = digest_of_rules(tokenizer) if fast else rules_of(tokenizer)
    parts = [weights or hash_of_weights(model, fast=fast), config, rules, tokenizer.special_tokens_map]
    return digest([*parts, _hash_in_parallel(adapter)] if adapter else parts)


def hash_of_weights(model: PreTrainedModel, *, fast: bool, buffers: bool = True) -> str:
    """The `fast` one is of their bytes. The other is of their values as float32, whatever type they are held in.

    Without `buffers`, it is what releases up to 7bdb58a recorded for a run's parent.
    """
    if fast and not is_offloaded(model):  # whose tensors come into memory one at a time
        return _hash_in_parallel(_tensors(model))
    found = hashlib.sha256()
    for name, tensor in with_values(model, _tensors(model, buffers=buffers)):
        found.update(f"{name} {tuple(tensor.shape)}".encode())
        for part in tensor.detach().flatten().split(_PART):
            found.update(_bytes(part.float() if part.dtype in (torch.bfloat16, torch.float16) else part))
    return found.hexdigest()


def _tensors(model: PreTrainedModel, *, buffers: bool = True) -> list[tuple[str, Tensor]]:
    saved, projection = model.state_dict().keys() if buffers else (), projection_of(model)
    own = [*model.named_parameters(), *(each for each in model.named_buffers() if each[0] in saved)]
    return [*own, *(projection.named_buffers() if projection else ())]


def _hash_in_parallel(tensors: list[tuple[str, Tensor]]) -> str:
    parts = [part for _, tensor in tensors for part in tensor.detach().flatten().split(_PART)]
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        hashes = list(threads.map(lambda part: xxhash.xxh3_128_hexdigest(_bytes(part)), parts))
    return digest([[(name, tuple(tensor.shape), str(tensor.dtype)) for name, tensor in tensors], hashes])


def _bytes(values: Tensor) -> memoryview:
    """A GPU copies fastest into pinned memory, which PyTorch uses again for the next part."""
    if values.is_cuda:
        values = torch.empty_like(values, device="cpu", pin_memory=True).copy_(values)
    return values.cpu().view(torch.uint8).numpy().data


def saved_beside_weights(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    """A digest of what a saved copy of the model holds besides its `fingerprint`, such as its chat template."""
    generation = getattr(model, "generation_config", None)
    settings = [tokenizer.chat_template, tokenizer.model_max_length, tokenizer.padding_side, tokenizer.truncation_side]
    return digest([settings, generation and generation.to_diff_dict()])
