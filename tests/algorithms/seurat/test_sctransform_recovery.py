"""SCTransform on counts that are sampled from its model with known parameters."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.stats import nbinom

from multiome_bench.algorithms.seurat.count_models import (
    fit_offset_negative_binomial,
    fit_poisson_then_theta,
)
from multiome_bench.algorithms.seurat.sctransform import fit_sctransform, fit_sctransform_v2
from multiome_bench.errors import UnsuitableDataError

N_CELLS, N_GENES, N_VARIABLE_GENES = 1000, 400, 10
THETA = 4


@pytest.fixture(scope="module")
def counts():
    """Negative-binomial counts. The first `N_VARIABLE_GENES` differ between two cell types."""
    rng = np.random.default_rng(0)
    means = rng.lognormal(0, 0.5, (N_CELLS, 1)) * np.exp(rng.uniform(-1.5, 2, N_GENES))
    type_effects = np.where(rng.random((N_CELLS, N_VARIABLE_GENES)) < 0.25, 3.1, 0.3)
    means[:, :N_VARIABLE_GENES] *= type_effects
    return rng.negative_binomial(THETA, THETA / (THETA + means)).astype(np.float32)


@pytest.fixture(scope="module")
def sct(counts):
    return fit_sctransform(csr_array(counts), rng=np.random.default_rng(0))


def test_model_recovers_the_planted_parameters(counts, sct):
    model = sct.model
    # The mean is proportional to depth, so ln μ = ln(gene's fraction) + ln 10 · log10(depth).
    intercept_errors = model.intercept - np.log(counts.sum(0) / counts.sum())
    np.testing.assert_allclose(model.slope, np.log(10), rtol=0.03)
    assert np.median(np.abs(intercept_errors)) < 0.1
    assert np.median(model.theta) == pytest.approx(THETA, rel=0.1)


def test_only_variable_genes_have_excess_residual_variance(sct):
    assert set(sct.select_variable_genes(N_VARIABLE_GENES)) == set(range(N_VARIABLE_GENES))
    assert np.median(sct.residual_variance[N_VARIABLE_GENES:]) == pytest.approx(1, abs=0.05)


def test_residuals_equal_clipped_pearson_residuals(counts, sct):
    model = sct.model
    means = np.exp(model.intercept + model.slope * np.log10(counts.sum(1, keepdims=True)))
    residuals = (counts - means) / np.sqrt(means + means**2 / model.theta)
    expected_variance = residuals.clip(-(N_CELLS**0.5), N_CELLS**0.5).var(0, ddof=1)
    np.testing.assert_allclose(sct.residual_variance, expected_variance, rtol=1e-3)

    limit = (N_CELLS / 30) ** 0.5
    assert residuals.max() > limit
    clipped = residuals.clip(-limit, limit)
    actual = sct.scale_residuals(csr_array(counts), np.arange(N_GENES))
    np.testing.assert_allclose(actual, clipped - clipped.mean(0), atol=1e-3)


def test_genes_without_a_model_and_an_empty_cell_leave_the_others_exact(counts):
    counts = counts.copy()
    is_undetected = np.isin(np.arange(N_GENES), [0, 57, N_GENES - 1])
    counts[3:, is_undetected] = counts[10] = 0
    sct = fit_sctransform(csr_array(counts), rng=np.random.default_rng(0))
    model = sct.model
    np.testing.assert_array_equal(model.genes, np.flatnonzero(~is_undetected))

    def compute_moments(log_depth):
        means = np.exp(model.intercept + model.slope * log_depth)
        return means, np.sqrt(means + means**2 / model.theta)

    log_depth = np.log10(counts.sum(1, float, keepdims=True).clip(1))
    means, sd = compute_moments(log_depth)
    residuals = (counts[:, model.genes] - means) / sd
    clipped = residuals.clip(-(N_CELLS**0.5), N_CELLS**0.5)
    np.testing.assert_allclose(sct.residual_mean, clipped.mean(0), atol=1e-5)
    np.testing.assert_allclose(sct.residual_variance, clipped.var(0, ddof=1), rtol=1e-4)

    median_means, median_sd = compute_moments(np.median(log_depth))
    expected = np.zeros_like(counts)
    expected[:, model.genes] = np.rint(median_means + residuals * median_sd).clip(0)
    corrected = sct.correct_counts(csr_array(counts))
    assert corrected.data.all()
    assert expected[counts == 0].any()
    assert np.isclose(np.expm1(corrected.toarray()), expected).mean() > 0.9999


@pytest.mark.parametrize("is_depth_constant", [False, True])
def test_poisson_fit_and_theta_maximize_the_likelihood_of_all_cells(counts, is_depth_constant):
    log_depth = np.full(N_CELLS, 3.3) if is_depth_constant else np.log10(counts.sum(1, float))
    observed = counts[:, :N_VARIABLE_GENES]
    intercepts, slopes, thetas = fit_poisson_then_theta(csr_array(observed), log_depth)
    means = np.exp(intercepts + slopes * log_depth[:, None])
    np.testing.assert_allclose(means.sum(0), observed.sum(0), rtol=1e-6)
    np.testing.assert_allclose(log_depth @ means, log_depth @ observed, rtol=1e-6)

    def compute_loss(log_theta, gene):
        theta = np.exp(log_theta)
        return -nbinom.logpmf(observed[:, gene], theta, theta / (theta + means[:, gene])).sum()

    expected = [minimize_scalar(compute_loss, (-1, 0), args=(gene,)).x for gene in range(3)]
    np.testing.assert_allclose(thetas[:3], np.exp(expected), rtol=1e-4)


def test_offset_fit_maximizes_the_adjusted_likelihood(counts):
    # With so few cells, the adjustment changes θ by far more than the tolerance.
    depth, observed = counts[:40].sum(1).astype(float), counts[:40, :N_VARIABLE_GENES]
    intercepts, slopes, thetas = fit_offset_negative_binomial(
        csr_array(observed), np.log10(depth), np.full(N_VARIABLE_GENES, 1e3)
    )

    def compute_loss(values, means, theta, adjustment_weight):
        likelihood = nbinom.logpmf(values, theta, theta / (theta + means)).sum()
        return adjustment_weight * np.log(np.sum(means / (1 + means / theta))) - likelihood

    def fit_gene(values):
        means = depth * values.sum() / depth.sum()
        theta = np.exp(
            minimize_scalar(lambda x: compute_loss(values, means, np.exp(x), 0.5), (-1, 0)).x
        )
        fit = minimize_scalar(lambda x: compute_loss(values, depth * np.exp(x), theta, 0), (-8, -6))
        return fit.x, theta

    expected_intercepts, expected_thetas = np.transpose([fit_gene(gene) for gene in observed.T])
    np.testing.assert_allclose(thetas, expected_thetas, rtol=0.01)
    np.testing.assert_allclose(intercepts, expected_intercepts, atol=0.005)
    np.testing.assert_array_equal(slopes, np.log(10))


def test_offset_fit_gives_infinite_theta_to_counts_that_follow_depth():
    depth = np.arange(1, 51) * 100.0
    counts = csr_array(depth[:, None] / 100)
    intercept, _, theta = fit_offset_negative_binomial(counts, np.log10(depth), np.array([1e3]))
    assert theta == np.inf
    assert intercept == pytest.approx(np.log(0.01))


@pytest.fixture(scope="module")
def counts_with_rare_genes(counts):
    """`counts`, followed by 20 genes of zeros and ones, whose variance is below their mean."""
    is_detected = np.random.default_rng(1).random((N_CELLS, 20)) < 0.02
    return np.hstack([counts, is_detected])


@pytest.fixture(scope="module")
def sct_v2(counts_with_rare_genes):
    return fit_sctransform_v2(csr_array(counts_with_rare_genes), rng=np.random.default_rng(0))


def test_v2_recovers_the_planted_parameters_and_poisson_genes(counts_with_rare_genes, sct_v2):
    model, counts = sct_v2.model, counts_with_rare_genes
    intercept_errors = np.abs(model.intercept - np.log(counts.sum(0) / counts.sum()))
    np.testing.assert_allclose(model.slope, np.log(10), rtol=1e-5)
    assert np.median(intercept_errors[:N_GENES]) < 0.1
    assert np.median(model.theta[:N_GENES]) == pytest.approx(THETA, rel=0.1)
    assert np.isinf(model.theta[N_GENES:]).all()
    assert intercept_errors[N_GENES:].max() < 1e-5
    assert set(sct_v2.select_variable_genes(N_VARIABLE_GENES)) == set(range(N_VARIABLE_GENES))


def test_v2_bounds_the_variance_by_the_median_count_or_by_1_for_queries(
    counts_with_rare_genes, sct_v2
):
    model, counts = sct_v2.model, counts_with_rare_genes
    median_count = np.median(counts[counts > 0])
    assert median_count > 1

    def compute_moments(depth):
        means = np.exp(model.intercept) * depth
        return means, np.sqrt(means + means**2 / model.theta)

    means, sd = compute_moments(counts.sum(1, keepdims=True))
    residuals = (counts - means) / np.maximum(sd, median_count / 5)
    limit, genes = (N_CELLS / 30) ** 0.5, np.arange(counts.shape[1])
    clipped = residuals.clip(-limit, limit)
    actual = sct_v2.scale_residuals(csr_array(counts), genes)
    np.testing.assert_allclose(actual, clipped - clipped.mean(0), atol=1e-3)

    query_residuals = (counts - means) / np.maximum(sd, 1 / 5) - sct_v2.residual_mean
    actual = sct_v2.scale_query_residuals(csr_array(counts), genes)
    np.testing.assert_allclose(actual, query_residuals.clip(-limit, limit), atol=1e-3)

    # The bound does not apply to the standard deviation at the median depth.
    median_means, median_sd = compute_moments(np.median(counts.sum(1)))
    expected = np.rint(median_means + residuals * median_sd).clip(0)
    corrected = np.expm1(sct_v2.correct_counts(csr_array(counts)).toarray())
    assert np.isclose(corrected, expected).mean() > 0.9999


def test_v2_rejects_counts_without_overdispersion(counts):
    with pytest.raises(UnsuitableDataError, match="more variance than Poisson counts"):
        fit_sctransform_v2(csr_array(np.minimum(counts, 1)), rng=np.random.default_rng(0))
