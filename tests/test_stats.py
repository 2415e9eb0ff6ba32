import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import permutation_test, ttest_1samp

from tests import plain_fairness as plain
from whatchanged import stats


def test_wilson_interval_matches_the_textbook_value():
    # Newcombe (1998), 81 of 263
    assert stats.proportion_interval(81, 263) == pytest.approx((25.53, 36.62), abs=0.01)


@given(st.integers(1, 2000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_a_proportion_lies_in_its_interval(counts):
    low, high = stats.proportion_interval(*counts)
    assert -1e-9 <= low <= 100 * counts[0] / counts[1] + 1e-9 <= high + 2e-9 <= 100 + 3e-9


def test_bootstrap_interval_covers_the_true_mean_about_95_times_in_100():
    rng = np.random.default_rng(0)
    intervals = np.array([stats.mean_of(rng.normal(size=60)).ci for _ in range(300)])
    assert 0.91 <= np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) <= 0.98


def test_one_unit_has_no_interval():
    assert stats.mean_of(np.array([1.0])).ci is None


def test_permutation_test_is_one_sided():
    high, low = np.array([4.0, 5, 6]), np.array([1.0, 2, 3])
    assert stats.permutation_p_value(high, low) == pytest.approx(1 / 20)
    assert stats.permutation_p_value(low, high) == 1


@pytest.mark.parametrize(("sizes", "tolerance"), [((4, 7), 1e-12), ((9, 14), 0.01), ((40, 25), 0.01)])
def test_the_permutation_test_is_scipys_with_ties_too(sizes, tolerance):
    rng = np.random.default_rng(1)
    first, second = (rng.normal(mean, size=size).round(1) for mean, size in zip((0.3, 0), sizes, strict=True))
    options = {"vectorized": True, "n_resamples": 20_000, "alternative": "greater", "rng": rng}
    expected = permutation_test((first, second), lambda one, _, axis: one.sum(axis), **options).pvalue
    assert 0.01 < expected < 0.9
    assert stats.permutation_p_value(first, second) == pytest.approx(expected, abs=tolerance)


def test_an_undefined_correlation_is_none():
    assert stats.pearson(np.zeros(5), np.arange(5.0)) is None


SCORES = st.lists(st.integers(0, 5).map(float), min_size=1, max_size=12)


@given(SCORES, SCORES)
def test_auc_counts_pairs_and_half_of_the_ties(toxic, other):
    expected = plain.auc([(score, True) for score in toxic] + [(score, False) for score in other])
    assert stats.auc(np.array(toxic), np.array(other)).value == pytest.approx(expected)


def test_the_auc_interval_is_that_of_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    toxic, other = rng.normal(1, size=30).round(1), rng.normal(size=50).round(1)

    def by_pairs(first, second):
        return (np.sign(toxic[first][:, :, None] - other[second][:, None]).mean((1, 2)) + 1) / 2

    plainly = stats.estimate(0, 80, by_pairs, 30, 50)
    assert stats.auc(toxic, other).resamples.values == pytest.approx(plainly.resamples.values)
    assert stats.auc(toxic, other).ci == pytest.approx(plainly.ci)


def test_with_few_units_the_t_interval_is_scipys():
    values = np.random.default_rng(0).normal(50, 5, 10)
    expected = ttest_1samp(values, 0).confidence_interval()
    assert stats.with_t_interval(stats.mean_of(values), 0, 100).ci == pytest.approx(tuple(expected), abs=0.1)
