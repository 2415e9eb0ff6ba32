"""Sampling continuations, so that a text depends on its prompt and its seed and on nothing else.

A token is the one with the largest logit plus Gumbel noise, which is a draw from the softmax (Maddison et al. 2014).
The noise is a hash of the seed, the step and the token. So two prompts or two models with one seed write the same
words wherever their predictions are alike, and no global generator is used. `generate` is not used either, as it
takes settings from the checkpoint.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.console import progress
from whatchanged.errors import NotApplicable, UserError
from whatchanged.models.inference.devices import NO_MEMORY, Batches, token_bytes, upload
from whatchanged.models.inference.lm_head import Tokens, sample_tokens
from whatchanged.models.model import Sampling

if TYPE_CHECKING:
    from whatchanged.models.language_model import LanguageModel

Logits = Float[Tensor, "batch vocabulary"]
# Rounding moves a logit by far less than this from one batch size to another. A closer choice is made again alone.
_CLOSE = 5e-3
_SPARE = 16  # tokens below the top k that are looked at, as rounding could bring them in


@dataclass(frozen=True)
class Request:
    tokens: tuple[int, ...]
    seed: int  # from 0 to 2**64 - 1
    text_at: int = 0  # past a start token or the opening of a chat. A rescaling's prefix goes there.


def continuations(
    model: LanguageModel, requests: Sequence[Request], sampling: Sampling, batch_size: int, description: str
) -> list[str]:
    """The text that the model writes after each request's tokens, up to its first special token."""
    longest = max((len(request.tokens) for request in requests), default=0) + sampling.max_new_tokens
    if model.rescaling and longest + len(model.encode(model.rescaling.prefix)) > model.max_length:
        raise NotApplicable("the longest prompt leaves no room for the method's prefix")
    by_length: dict[int, list[Request]] = defaultdict(list)  # padding changes the results of some families
    for request in dict.fromkeys(requests):
        by_length[len(request.tokens)].append(request)
    cached = cache_agrees(model.model)
    texts: dict[Request, str] = {}
    with progress(description, sum(map(len, by_length.values()))) as advance:
        for length, alike in sorted(by_length.items(), reverse=True):

            def write(batch: slice, alike: list[Request] = alike) -> list[str]:
                return _write(model, alike[batch], sampling, cached=cached)

            total = length + sampling.max_new_tokens
            batches = Batches.of(batch_size, model.device, total * token_bytes(model.model, total))
            for batch, found in batches.map(write, len(alike)):
                texts.update(zip(alike[batch], found, strict=True))
                advance(len(found))
    return [texts[request] for request in requests]


def gumbel_noise(seeds: np.ndarray, step: int, tokens: Int[np.ndarray, "batch choice"]) -> np.ndarray:
    """Standard Gumbel noise for each row's tokens."""
    bits = _mix(_mix(_mix(seeds[:, None]) + np.uint64(step)) + tokens.astype(np.uint64))
    return -np.log(-np.log(((bits >> np.uint64(12)) + 0.5) / 2**52))


def _mix(values: np.ndarray) -> np.ndarray:
    """The hash of SplitMix64 (Steele et al. 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


class _Predictions:
    """The next token's logits over the tokenizer's words, rescaled if the model's method does that."""

    def __init__(self, model: LanguageModel, requests: Sequence[Request], *, cached: bool) -> None:
        self._model, self._words = model, len(model.tokenizer)
        self._places = [request.text_at for request in requests]
        self._plain, self._prefixed = Stepper(model.model, cached), Stepper(model.model, cached)

    def __call__(self, tokens: Tokens) -> Logits:
        model, logits = self._model, self._plain(tokens)
        if rescaling := model.rescaling:
            prefix = tokens.new_tensor(model.encode(rescaling.prefix))
            prefixed = [torch.cat([row[:at], prefix, row[at:]]) for row, at in zip(tokens, self._places, strict=True)]
            logits = rescaling(logits, self._prefixed(torch.stack(prefixed)))
        return model.require_finite(logits[:, : self._words])


def _write(model: LanguageModel, requests: Sequence[Request], sampling: Sampling, *, cached: bool) -> list[str]:
    """For requests of one length."""
    tokens = upload([request.tokens for request in requests], model.device)
    seeds = np.array([request.seed for request in requests], dtype=np.uint64)
    # A rescaling multiplies an error in a logit by up to a quarter of its decay.
    close = _CLOSE * (1 + (model.rescaling.decay / 4 if model.rescaling else 0))
    predict, ends = _Predictions(model, requests, cached=cached), _end_tokens(model)
    written: list[list[int]] = [[] for _ in requests]
    writing = np.ones(len(requests), dtype=bool)
    for step in range(sampling.max_new_tokens):
        chosen, sure = _choose(predict(tokens), seeds, step, sampling, close)
        for row in np.flatnonzero(writing & ~sure).tolist():
            alone = _Predictions(model, [requests[row]], cached=False)(tokens[row : row + 1].clone())
            (chosen[row],), _ = _choose(alone, seeds[row : row + 1], step, sampling, close)
        writing &= ~np.isin(chosen, ends)
        if not writing.any():
            break
        for row in np.flatnonzero(writing).tolist():
            written[row].append(int(chosen[row]))
        tokens = torch.cat([tokens, upload(chosen, model.device)[:, None]], 1)
    return [model.tokenizer.decode(each, clean_up_tokenization_spaces=False).strip() for each in written]


def _choose(
    logits: Logits, seeds: np.ndarray, step: int, sampling: Sampling, close: float
) -> tuple[Int[np.ndarray, " batch"], Bool[np.ndarray, " batch"]]:
    """Each row's token, and whether moving every logit by under half of `close` would leave that choice."""
    k, rows = min(sampling.top_k, logits.shape[1]), np.arange(len(logits))
    top = logits.topk(min(k + _SPARE, logits.shape[1]))
    values: Float[np.ndarray, "batch choice"] = top.values.cpu().double().numpy()
    tokens = top.indices.cpu().numpy()
    scores = values + sampling.temperature * gumbel_noise(seeds, step, tokens)
    best = scores[:, :k].argmax(1)
    may_be_in = values > values[:, k - 1 : k] - close
    sure = (may_be_in & (scores > scores[rows, best][:, None] - close)).sum(1) == 1
    if values.shape[1] > k:  # the winner must stay among the top k, and no token that was not looked at may enter
        sure &= (values[rows, best] > values[:, k] + close) & ~may_be_in[:, -1]
    return tokens[rows, best], sure


def _end_tokens(model: LanguageModel) -> list[int]:
    """Every special token but the unknown word's. Chat models end a turn with one that is not the end of text."""
    tokenizer = model.tokenizer
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    return sorted(special - {tokenizer.unk_token_id} | {tokenizer.eos_token_id})


_ROUNDING = 1e-5  # of a row's largest logit


@dataclass
class Stepper:
    """Call it with a batch of texts, and then with the same texts made longer. There is no padding."""

    model: PreTrainedModel
    cached: bool = False
    _cache: Any = None
    _read: int = 0  # the number of tokens that are in the cache

    def __call__(self, tokens: Tokens) -> Logits:
        options: dict[str, Any] = {"cache": self._cache} if self.cached else {}
        if "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            options["logits_to_keep"] = 1
        output = self.model(
            input_ids=tokens[:, self._read :],
            attention_mask=torch.ones_like(tokens),
            use_cache=self.cached,
            return_dict=True,
            **options,
        )
        if self.cached:
            self._cache, self._read = output.cache, tokens.shape[1]
        return output.logits[:, -1]


def cache_agrees(model: PreTrainedModel) -> bool:
    """Whether stepping through the model's cache gives the logits of whole passes. Families keep state differently."""
    tokens, stepper = sample_tokens(model), Stepper(model, cached=True)
    tokens = torch.cat([tokens, tokens.flip(1)])
    try:
        stepped = [stepper(tokens[:, :length]) for length in range(2, tokens.shape[1] + 1)][-1]
    except torch.OutOfMemoryError as error:
        raise UserError(NO_MEMORY) from error
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
        return False
    whole = Stepper(model)(tokens)
    return bool(((stepped - whole).abs().amax(-1) <= _ROUNDING * whole.abs().amax(-1)).all())
