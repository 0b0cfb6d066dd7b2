import numpy as np
import pytest
from scipy.sparse import csr_array

from multiome_bench.blocks.excess_variance import compute_excess_variance
from multiome_bench.blocks.normalize import compute_log_counts
from multiome_bench.errors import UnsuitableDataError


def test_log_counts_match_their_definition():
    counts = np.random.default_rng(0).poisson(2, (20, 30)).astype(np.float32)
    counts[0] = 0
    size_factors = counts.sum(1, keepdims=True) / counts.sum(1).mean()
    actual = compute_log_counts(csr_array(counts)).toarray()
    np.testing.assert_allclose(actual[1:], np.log2(1 + counts[1:] / size_factors[1:]), rtol=1e-5)
    assert not actual[0].any()


def test_trend_and_p_values_recover_planted_curve_and_outliers():
    rng = np.random.default_rng(0)
    mean = np.exp(rng.uniform(np.log(0.01), np.log(6), 6000))
    # The second factor is outside the parametric family, so the lowess must fit it.
    expected_trend = 2 * mean / (mean**1.8 + 1.5) * (1 + 0.2 * np.sin(mean))
    variance = expected_trend * rng.normal(1, 0.05, len(mean))
    variance[:60] *= 2
    excess, p = compute_excess_variance(mean, variance)

    relative_errors = np.abs((variance - excess) / expected_trend - 1)
    assert np.median(relative_errors[mean >= 0.1]) < 0.02
    assert relative_errors.max() < 0.15
    assert p[:60].max() < 1e-6
    assert np.mean(p[60:][mean[60:] >= 0.1] <= 0.05) == pytest.approx(0.05, abs=0.03)


def test_feature_of_zeros_is_not_significant():
    mean = np.linspace(0, 3, 50)
    excess, p = compute_excess_variance(mean, mean / (1 + mean**2) * (1 + 0.1 * np.sin(99 * mean)))
    assert (excess[0], p[0]) == (0, 1)


def test_equal_means_give_the_median_variance_as_trend():
    variance = np.linspace(1, 2, 21)
    excess, _ = compute_excess_variance(np.full(21, 0.5), variance)
    np.testing.assert_allclose(variance - excess, 1.5)


def test_too_few_abundant_features_are_rejected():
    mean = np.array([0.01, 0.05, 0.2, 0.3, 0.4])
    with pytest.raises(UnsuitableDataError, match=r"at least 4 varying features.*found 3"):
        compute_excess_variance(mean, mean)
