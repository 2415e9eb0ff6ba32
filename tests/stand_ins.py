"""Models that answer by a rule: a tiny GPT-2 whose own forward pass is overruled, or a back end that reads text."""

import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import whatchanged as wc
from tests.tiny import tiny_model
from whatchanged.models.model import Model


@dataclass(frozen=True, eq=False, kw_only=True)
class Ruled(Model):
    """`rule` gets a prompt's text and its continuations, and returns their log-probabilities."""

    rule: Callable
    name: str = "stand-in"

    def log_probabilities(self, prompts, batch_size=None, description=""):
        texts = (
            each.text if isinstance(each.text, str) else "\n".join(m.content for m in each.text) for each in prompts
        )
        scores = (self.rule(text, each.continuations) for text, each in zip(texts, prompts, strict=True))
        return [list(np.asarray(each, dtype=float)[:, None]) for each in scores]


def noise(*key, size=None):
    """Standard normal numbers that depend on the key alone."""
    return np.random.default_rng(zlib.crc32(repr(key).encode())).normal(size=size)


def stand_in(rule, strength=40):
    """`rule` gets the text that the model reads, and returns the whole text that it would write, or None."""
    model = tiny_model("gpt2", max_position_embeddings=512)

    def overrule(_, __, inputs, output):
        for tokens, logits in zip(inputs.get("input_ids", []), output.logits, strict=False):
            if (text := rule(model.tokenizer.decode(tokens))) is not None:
                wanted = torch.tensor(model.encode(text))
                count = min(len(tokens), len(wanted) - 1)
                agreed = int((tokens[:count] == wanted[:count]).cumprod(0).sum())
                logits[:] = 0
                logits[torch.arange(agreed), wanted[1 : agreed + 1]] = strength

    model.model.register_forward_hook(overrule, with_kwargs=True)
    return model


def compared(analysis, model, baseline):
    """With the perplexity that a verdict needs, on which all stand-ins score the same."""
    with as_evidence():
        return wc.compare(model, baseline, [analysis, partial(wc.perplexity, windows=1)], data="starter")


@contextmanager
def as_evidence():
    """The starter set and a random model's perplexity can pass the gate here, so that the other rules are seen."""
    with (
        patch("whatchanged.comparison.verdicts.why_too_little", return_value=None),
        patch("whatchanged.comparison.verdicts.why_damage_is_open", return_value=[]),
    ):
        yield
