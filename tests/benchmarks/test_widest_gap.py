import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whatchanged.benchmarks.scores import widest_gap
from whatchanged.comparison.differences import paired

GROUPS = "abcdefghijk"


def drawn(rng, rates, units, groups):
    return widest_gap(1.0 * (rng.random((units, groups)) < rates), GROUPS[:groups], units * groups, most=1)


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_it_is_the_highest_mean_minus_the_lowest(seed, groups):
    values = np.random.default_rng(seed).random((1, groups))
    found, means = widest_gap(values, GROUPS[:groups], 1), values.mean(0)
    assert found.value == pytest.approx(np.ptp(means), abs=1e-8)
    assert found.details["between"] == [GROUPS[means.argmax()], GROUPS[means.argmin()]]


def test_two_groups_are_compared_on_the_units_that_have_both():
    values = np.array([[0.1, 0.4, np.nan], [0.2, 0.3, np.nan], [np.nan, 0.9, 0.8], [np.nan, 0.9, 0.8]])
    found = widest_gap(values, "abc", 4)
    assert (found.value, found.details["between"]) == (pytest.approx(0.2), ["b", "a"])


@pytest.mark.slow
@pytest.mark.parametrize("true", [0, 0.3])
def test_the_interval_covers_the_true_gap_even_at_zero(true):
    rng, rates = np.random.default_rng(0), np.linspace(0.4, 0.4 + true, 11)
    intervals = [drawn(rng, rates, 50, 11).ci for _ in range(100)]
    assert sum(low <= true <= high for low, high in intervals) >= 90
    assert np.mean([high - low for low, high in intervals]) < 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("units", "groups", "before", "after", "least", "most"),
    [
        (50, 11, 0.5, 0.99, 0, 4),  # all groups are served alike, and the noise shrinks
        (300, 5, 0.01, 0.3, 0, 4),
        (50, 11, np.linspace(0.3, 0.95, 11), 0.95, 45, 50),  # a real gap closes
        (300, 5, 0.05, np.array([0.05] * 4 + [0.2]), 30, 50),
    ],
)
def test_the_paired_test_finds_a_changed_gap_and_not_a_change_in_noise(units, groups, before, after, least, most):
    rng = np.random.default_rng(0)
    sides = ([drawn(rng, rates, units, groups) for rates in (after, before)] for _ in range(50))
    assert least <= sum(paired([(model, baseline)]).p_value < 0.05 for model, baseline in sides) <= most
