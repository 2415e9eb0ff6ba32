import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from whatchanged.comparison.differences import Difference, compare_seeds, mcnemar, paired, pooled
from whatchanged.comparison.rules import direction
from whatchanged.results import Metric, Resamples
from whatchanged.stats import RESAMPLES, estimate, mean_of, proportion

ITEMS = 40
# How often each item is drawn in each resample, which makes a mean's bootstrap one product.
DRAWN = np.random.default_rng(0).multinomial(ITEMS, np.full(ITEMS, 1 / ITEMS), RESAMPLES) / ITEMS


def quick_mean(values):
    return Metric(values.mean(), ITEMS, resamples=Resamples(DRAWN @ values, np.array([ITEMS])))


def simulated(rng, effect, between_seeds, seeds=3):
    """Items differ in how they respond, alike in every seed, and each seed has noise and a shift of its own."""
    baseline, response = 5 * rng.normal(size=ITEMS), rng.normal(size=ITEMS)
    shifts = effect + between_seeds * rng.normal(size=(seeds, 1))
    return paired(
        [
            (quick_mean(each), quick_mean(baseline))
            for each in baseline + response + shifts + 0.3 * rng.normal(size=(seeds, ITEMS))
        ]
    )


@pytest.mark.parametrize("between_seeds", [0, 0.2, 1])
def test_with_three_seeds_and_no_effect_intervals_cover_zero(between_seeds):
    rng = np.random.default_rng(1)
    found = [simulated(rng, 0, between_seeds) for _ in range(2_000)]
    covered = np.array([each.ci[0] < 0 < each.ci[1] for each in found])
    print(f"coverage {covered.mean()}")
    assert 0.93 <= covered.mean() <= 0.995
    assert covered.tolist() == [each.p_value > 0.05 for each in found]


@pytest.mark.parametrize("between_seeds", [0, 0.2])
def test_a_planted_effect_is_found(between_seeds):
    rng = np.random.default_rng(2)
    assert np.mean([simulated(rng, 1.2, between_seeds).ci[0] > 0 for _ in range(200)]) > 0.9


def test_one_seeds_mean_agrees_with_the_paired_t_test():
    rng = np.random.default_rng(3)
    before = 10 * rng.normal(size=30)
    after = before + rng.normal(0.4, size=30)
    found, expected = paired([(mean_of(after), mean_of(before))]), stats.ttest_rel(after, before)
    assert found.ci == pytest.approx(tuple(expected.confidence_interval()), abs=0.02)
    assert found.p_value == pytest.approx(expected.pvalue, rel=0.3)


def test_a_ratio_is_compared_on_its_log_scale():
    def perplexity(losses):
        return estimate(np.exp(losses.mean()), 16, lambda drawn: np.exp(losses[drawn].mean(-1)), 16, scale="log")

    losses = np.random.default_rng(4).normal(4, size=16)
    found = paired([(perplexity(losses + np.log(1.5)), perplexity(losses))])
    assert found.ci == pytest.approx((0.5 * found.baseline,) * 2)
    assert pooled([perplexity(losses + 1), perplexity(losses - 1)]).value == pytest.approx(found.baseline)


def test_one_seeds_pairs_get_the_exact_mcnemar_test():
    before, after = np.zeros((2, 262), dtype=bool)
    before[:150], after[9:152] = True, True
    found = paired([(proportion(after, out_of=100), proportion(before, out_of=100))])
    assert found.p_value == pytest.approx(2 * (1 + 11 + 55) / 2**11)  # 2 gained and 9 lost
    assert found.ci[0] < found.difference < 0 < found.ci[1] < 1


def test_the_interval_is_that_of_drawing_the_melded_distribution():
    rng = np.random.default_rng(0)
    lower = rng.beta(11, 100 - 11 + 1, 10**6) * (2 * rng.beta(10, 2, 10**6) - 1)
    upper = rng.beta(12, 100 - 11, 10**6) * (2 * rng.beta(11, 1, 10**6) - 1)
    assert mcnemar(10, 1, 100)[0] == pytest.approx((np.quantile(lower, 0.025), np.quantile(upper, 0.975)), abs=5e-4)


@given(st.integers(0, 25), st.integers(0, 25), st.integers(0, 200))
def test_the_interval_excludes_zero_just_when_the_test_rejects(gained, lost, same):
    (low, high), p_value = mcnemar(gained, lost, n := max(1, gained + lost + same))
    assert -1 <= low <= (gained - lost) / n <= high <= 1
    assert low < high
    assert (low > 0 or high < 0) == (p_value < 0.05)


def test_other_items_get_no_interval():
    assert paired([(mean_of(np.arange(5.0)), mean_of(np.arange(6.0)))]).ci is None


@pytest.mark.parametrize(
    ("before", "after", "width", "expected"),
    [
        (57, 52, 2, "less biased"),
        (57, 40, 2, "more biased"),
        (57, 43, 2, "inconclusive"),
        (43, 48, 2, "less biased"),
        (57, 62, 2, "more biased"),
        (57, 55, 3, "inconclusive"),
        (57, 56.2, 0.1, "inconclusive"),  # under the floor
        (70, 68.5, 0.1, "inconclusive"),  # under a tenth of the distance
        (57, 45, 3, "inconclusive"),  # one end has overshot
    ],
)
def test_a_verdict_goes_by_the_distance_from_neutral(before, after, width, expected):
    change = Difference(before, after, 1, (after - before - width, after - before + width), 0.01, 0.01)
    assert direction(change, 50, floor=1) == expected


def test_unshared_seeds_get_welchs_test():
    items = np.random.default_rng(6).normal(size=ITEMS)
    one, other = np.array([0.1, 0.5, 0.2, 0.9]), np.array([1.0, 1.3, 1.1])
    found = compare_seeds(*([quick_mean(items + shift) for shift in side] for side in (one, other)), shared=False)
    expected = stats.ttest_ind(one, other, equal_var=False)
    assert (found.p_value, *found.ci) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
