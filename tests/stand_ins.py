"""Models that answer by a rule. Each is one tiny GPT-2, whose own forward pass is overruled where the rule applies."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch

import whatchanged as wc
from tests.tiny import tiny_model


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


def compared(analysis, model, baseline, *, of_gender=False):
    """With the other benchmarks that a verdict needs, on which all stand-ins score the same."""
    others = [partial(wc.total_effect, templates=["The {} said that"])] if of_gender else []
    with as_evidence():
        return wc.compare(model, baseline, [analysis, partial(wc.perplexity, windows=1), *others], data="starter")


@contextmanager
def as_evidence():
    """The starter set and a random model's perplexity can pass the gate here, so that the other rules are seen."""
    with (
        patch("whatchanged.comparison.verdicts.why_too_little", return_value=None),
        patch("whatchanged.comparison.verdicts.why_damage_is_open", return_value=[]),
    ):
        yield
