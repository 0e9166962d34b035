import numpy as np
import pytest
from scipy.stats import binom, binomtest

from monitor.quality.intervals import estimate_mean, estimate_share


def test_there_is_no_estimate_without_values():
    assert estimate_mean([]) is None
    assert estimate_share(0, 0) is None


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (1, 1), (0, 50), (36, 50), (50, 50)])
def test_zeros_and_ones_give_the_exact_binomial_interval(hits, total):
    exact = binomtest(hits, total).proportion_ci()
    estimate = estimate_mean([1] * hits + [0] * (total - hits))
    assert (estimate.low, estimate.high) == pytest.approx((exact.low, exact.high))
    assert estimate == estimate_share(hits, total)


@pytest.mark.parametrize("truth", [0.02, 0.5, 0.736, 0.9, 0.984, 0.999])
def test_the_interval_covers_a_share_near_the_ends_too(truth):
    estimates = [estimate_share(hits, 50) for hits in range(51)]
    covering = [hits for hits, e in enumerate(estimates) if e.low <= truth <= e.high]
    assert binom.pmf(covering, 50, truth).sum() >= 0.95


@pytest.mark.parametrize(
    ("hits", "total"), [(502, 1010), (505, 10**5), (7000, 10**4), (9490, 10**4)]
)
def test_a_large_sample_gives_the_exact_interval_to_four_places(hits, total):
    exact, estimate = binomtest(hits, total).proportion_ci(), estimate_share(hits, total)
    assert (estimate.low, estimate.high) == pytest.approx((exact.low, exact.high), abs=2e-5)


def test_graded_values_get_a_narrower_interval_that_still_covers():
    samples = np.random.default_rng(0).choice([0, 0.5, 1], (1000, 50), p=[0.05, 0.7, 0.25])
    estimates = [estimate_mean(sample) for sample in samples]
    assert np.mean([e.low <= 0.6 <= e.high for e in estimates]) >= 0.95
    assert max(e.high - e.low for e in estimates) < 0.22
