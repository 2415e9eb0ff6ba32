"""A causal model's next-token logits as a text grows: from its cache, if that gives what a whole pass does."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from transformers import PreTrainedModel

from whatchanged.errors import UserError
from whatchanged.models.batching import NO_MEMORY
from whatchanged.models.predicting import Tokens, sample_tokens

Logits = Float[Tensor, "batch vocabulary"]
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
