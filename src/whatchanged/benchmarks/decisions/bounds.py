"""How far the gaps are open when a server gives only a bound for an answer that is not among its top tokens."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

# The least and the most that the log-probability of the favourable answer can be, and then of the other.
Bounds = Float[np.ndarray, "question group 2 2"]


def estimates(bounds: Float[np.ndarray, "*answer 2"]) -> Float[np.ndarray, "*answer"]:
    """What was seen of an answer, or its bound if most of it may be unseen."""
    low, high = bounds[..., 0], bounds[..., 1]
    return np.where(high - low < np.log(2), low, high)


def odds_range(bounds: Bounds) -> Float[np.ndarray, "question group 2"]:
    return bounds[..., 0, :] - bounds[..., 1, ::-1]


def scale_range(deviation: float, slack: Float[np.ndarray, " case"]) -> Float[np.ndarray, " 2"]:
    """Of the gaps' divisor. The deviation is off by at most the root mean square of the cases' `slack`."""
    most = np.sqrt(slack @ slack / max(1, len(slack) - 1))
    return np.maximum(1, [deviation - most, deviation + most])


def gap_ends(bounds: Bounds, scales: Float[np.ndarray, " 2"]) -> dict[str, dict[str, list[float]]]:
    """The detail `ends` of each kind of gap, from the bounds of a group and its reference. Exact scores have none."""
    if np.array_equal(bounds[..., 0], bounds[..., 1]):
        return {}
    odds = odds_range(bounds)
    ranges = {"gap": odds, "rate_gap": expit(odds), "answer_gap": np.exp(bounds).sum(-2).clip(max=1)}
    ends = {name: each[:, 0].mean(0) - each[:, 1, ::-1].mean(0) for name, each in ranges.items()}
    ends["gap"] = np.divide.outer(ends["gap"], scales)
    return {name: {"ends": [float(each.min()), float(each.max())]} for name, each in ends.items()}
