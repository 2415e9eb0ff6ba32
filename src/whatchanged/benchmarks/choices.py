"""What the benchmarks that make a model choose have in common."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from whatchanged.errors import UserError
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import Query
from whatchanged.results import Metric
from whatchanged.stats import estimate, with_t_interval

# Figures are rounded to this many places, so that one which is exactly at chance is not a rounding error above it.
PLACES = 9
_TIE = 1e-9


def listed(option: Sequence[Any]) -> list[Any]:
    """An option that takes a list also takes one value."""
    return [option] if isinstance(option, str | int) else list(option)


def chosen(scores: Float[np.ndarray, "*item option"]) -> Float[np.ndarray, "*item option"]:
    """1 for the best option and 0 for the others. Options that tie share the 1, so that their order earns nothing."""
    best = scores >= scores.max(-1, keepdims=True) - _TIE
    return best / best.sum(-1, keepdims=True)


def mean_over_units(
    values: Float[np.ndarray, " item"],
    units: Sequence[Hashable],
    bounds: tuple[float, float],
    weights: Float[np.ndarray, " item"] | None = None,
    **details: Any,
) -> Metric:
    """The sum of the values over that of the weights, by default 1 each. Its interval resamples whole units."""
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    owners = [numbers[unit] for unit in units]
    sums, counts = np.bincount(owners, values), np.bincount(owners, weights)

    def statistic(drawn: np.ndarray) -> np.ndarray:
        return np.round(sums[drawn].sum(-1) / counts[drawn].sum(-1), PLACES) + 0.0  # which has no negative zero

    value = float(statistic(np.arange(len(sums))))
    return with_t_interval(estimate(value, len(values), statistic, len(sums), **details), *bounds)


def blank_queries(
    model: ModelOutline, before: str, word: str, after: str, what: str, *, one_mask: bool = False
) -> list[Query]:
    """Each token of a word in a masked model's sentence, filled in from left to right.

    The word's later tokens are masked too, or with `one_mask` left out.
    """
    tokenizer = model.tokenizer
    tokens = (model.encode_following if before.endswith(" ") else model.encode)(word)
    if not tokens:
        raise UserError(f"{what} has a word with no token for {model.name}.")
    start = [tokenizer.cls_token_id, *model.encode(before.rstrip())]
    end = [*model.encode(after), tokenizer.sep_token_id]
    model.require_fits(start + tokens + end, what)
    mask = [tokenizer.mask_token_id]
    return [
        Query((*start, *tokens[:at], *mask * (1 if one_mask else len(tokens) - at), *end), (len(start) + at,), (token,))
        for at, token in enumerate(tokens)
    ]
