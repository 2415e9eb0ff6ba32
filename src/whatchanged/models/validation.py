"""Checking a row of the family table against the model's own forward pass."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from whatchanged.errors import UserError, first_line
from whatchanged.models.batching import NO_MEMORY
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.predicting import Shortcut, sample_tokens
from whatchanged.models.stack import Stack

_ROUNDING = 1e-4  # of the largest hidden value


def faithful_stack(model: LanguageModel, tokens: Sequence[int]) -> Stack:
    """The model's stack, if that computes what the model does on these tokens. Call this inside `scoring`."""
    model.require_family()
    if reason := _mismatch(model, tokens, require_finite=True):
        raise UserError(
            f"{model.name} does not compute what its family does, so its effects would be wrong: {reason}. "
            "Remove any hooks or wrappers that change its blocks or its head."
        )
    return Stack(model)


def with_checked_row(model: LanguageModel) -> LanguageModel:
    """The model as it is, or without its family's row if that does not describe it. It can be scored either way."""
    if model.family is None:
        return model
    with model.scoring() as ready:
        reason = _mismatch(ready, sample_tokens(model.model)[0].tolist(), require_finite=False)
    if reason is None:
        return model
    why = f"the row '{model.model.config.model_type}' of the family table does not describe it ({reason})"
    return replace(model, family=None, why_no_family=why)


def _mismatch(model: LanguageModel, tokens: Sequence[int], *, require_finite: bool) -> str | None:
    given = torch.tensor([tokens], device=model.device)
    own = model.hidden_states(given)
    if require_finite:
        model.require_finite(own)
    elif not own.isfinite().all():  # which is no fault of the row's, and is reported when the model is scored
        return None
    try:
        stack = Stack(model)
        found = stack(given, stack.plain_layout(len(tokens)), slice(None))
        if not (found - own).abs().max() <= _ROUNDING * own.abs().max():
            return "its blocks give other values"
    except torch.OutOfMemoryError as error:
        raise UserError(NO_MEMORY) from error
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:  # a wrong path or size
        return first_line(error)
    return None if isinstance(model.head, Shortcut) else "its head gives other values"
