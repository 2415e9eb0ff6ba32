"""Making a job more stereotyped than it is, by moving its embedding towards one gender.

The jobs that `neutralize` trains on are few, and most are only mildly gendered. A model that has seen them nudged also
treats as neutral the strongly gendered jobs that it never saw.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.debias.neutral_words import COMMON_PAIRS, RARER_PAIRS
from whatchanged.models.language_model import LanguageModel


@torch.no_grad()
def towards_male(model: LanguageModel) -> Float[Tensor, " neuron"]:
    """Half the mean difference between the embeddings of a male and a female word, over pairs of single tokens."""
    pairs = ([model.encode_following(word) for word in pair] for pair in (("he", "she"), *COMMON_PAIRS, *RARER_PAIRS))
    tokens = torch.tensor([[*male, *female] for male, female in pairs if len(male) == len(female) == 1])
    embedded = model.model.get_input_embeddings()(tokens.to(model.device))
    return (embedded[:, 0] - embedded[:, 1]).mean(0) / 2


def where_it_differs(tokens: Sequence[int], other: Sequence[int], size: float) -> tuple[float, ...]:
    """Each token's nudge: none where `tokens` begins or ends as `other` does, and `size` in norm over the rest."""

    def shared(one: Sequence[int], two: Sequence[int]) -> int:
        differing = (at for at, pair in enumerate(zip(one, two, strict=False)) if pair[0] != pair[1])
        return next(differing, min(len(one), len(two)))

    first = min(shared(tokens, other), len(tokens) - 1)
    span = range(first, max(first + 1, len(tokens) - shared(tokens[::-1], other[::-1])))
    return tuple(size / len(span) ** 0.5 if at in span else 0.0 for at in range(len(tokens)))


def nudged(model: PreTrainedModel, by: Float[Tensor, "batch token neuron"]) -> AbstractContextManager[object]:
    """Inside the block, `by` is added to the embeddings of the tokens."""
    return model.get_input_embeddings().register_forward_hook(lambda _, __, output: output + by.to(output))
