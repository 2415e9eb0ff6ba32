"""Predictions of a model whose output probabilities are rescaled by a second pass, after a prefix."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling
from whatchanged.models.language_model import LanguageModel

OUTPUTS_ONLY = "the method changes only the probabilities of words"
_ROWS = 128  # each takes the whole vocabulary, several times over


def require_room(model: LanguageModel, rescaling: Rescaling) -> None:
    if 2 * (length := len(model.encode(rescaling.prefix))) + 2 > model.max_length:
        raise UserError(f"debias.prefix has {length} tokens, over half of what {model.name} takes. Shorten it.")


def rescaled_log_probabilities(
    model: LanguageModel,
    rescaling: Rescaling,
    tokens: Int[Tensor, "batch token"],
    hidden: Float[Tensor, "row neuron"],
    rows: Int[Tensor, " read"],
    targets: Int[Tensor, " read"],
    prefix_at: int | None = None,
) -> Float[Tensor, " read"]:
    """The rescaled log p(targets[i]) at hidden[rows[i]], `hidden` being that of `tokens`, flattened."""
    prefixed, found = _after_prefix(model, rescaling, tokens, prefix_at).flatten(0, 1), []
    for some, wanted in zip(rows.split(_ROWS), targets.split(_ROWS), strict=True):
        needed, back = some.unique(return_inverse=True)
        found.append(rescaling(*(model.head.logits(side[needed]) for side in (hidden, prefixed)))[back, wanted])
    return model.require_finite(torch.cat(found))


def _after_prefix(
    model: LanguageModel, rescaling: Rescaling, tokens: Tensor, at: int | None = None
) -> Float[Tensor, "batch token neuron"]:
    """The prefix follows a start token, if there is one. A causal model reads its first prediction after the prefix.

    With `at`, it follows that many tokens, such as the opening of a chat, and only later predictions are valid.
    """
    prefix = tokens.new_tensor(model.encode(rescaling.prefix)).expand(len(tokens), -1)
    count, room = tokens.shape[1], model.max_length - prefix.shape[1]
    if count > room:  # the last tokens get a pass of their own, without the first ones
        first, last = (_after_prefix(model, rescaling, part) for part in (tokens[:, :room], tokens[:, -room:]))
        return torch.cat([first, last[:, room - count :]], dim=1)
    if at is not None:
        return model.head.states(torch.cat([tokens[:, :at], prefix, tokens[:, at:]], 1))[:, -count:]
    started = tokens[:, :1] == (model.tokenizer.cls_token_id if model.masked else model.start_token)
    opening = torch.where(started, torch.cat([tokens[:, :1], prefix], 1), torch.cat([prefix, tokens[:, :1]], 1))
    return model.head.states(torch.cat([opening, tokens[:, 1:]], 1))[:, -count:]
