"""Whether a model can read English at all. One that cannot, as with another model's tokenizer, looks unbiased."""

import math

import numpy as np

from whatchanged.errors import NotFinite
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import log_probabilities, window_queries

# Trained models stay under a few hundred. Guessing gives the size of the vocabulary.
_ABSURD, _ABSURD_SHARE_OF_VOCABULARY = 1_000, 0.1
_PLAIN_TEXT = (
    "The town is on the north side of the river. In the morning the children walk to school, and in the "
    "afternoon they come home. It has been a long time since the old bridge was built."
)
_MASKING_PASSES = 4


def absurd_perplexity(model: ModelOutline) -> float:
    """Above this, a perplexity is nearer to guessing than to any trained model's."""
    return min(_ABSURD, _ABSURD_SHARE_OF_VOCABULARY * len(model.tokenizer))


def absurdity_notes(model: LanguageModel, perplexity: float, text: str) -> list[str]:
    """A note if the perplexity on the named text is absurd."""
    if perplexity <= absurd_perplexity(model):
        return []
    return [
        f"The perplexity on {text} is absurd, so the bias scores may be noise. "
        "Check that the tokenizer is the model's own, and that the weights are sound."
    ]


def check_on_plain_text(model: LanguageModel) -> list[str]:
    """Notes from a few sentences, so that a model is checked even when its perplexity is not asked for."""
    queries = window_queries(model, model.encode(_PLAIN_TEXT)[: model.max_length - 2], _MASKING_PASSES)
    try:
        with model.scoring() as ready:
            answers = log_probabilities(ready, queries, _MASKING_PASSES, "Checking the model")
        perplexity = math.exp(-np.concatenate(list(answers.values())).mean())
    except (NotFinite, OverflowError):
        perplexity = math.inf
    return absurdity_notes(model, perplexity, "three plain English sentences")
