import numpy as np
import pytest
from scipy import stats
from scipy.linalg import eigh

from multiome_bench.algorithms.mojitoo import compute_canonical_variates, sum_correlated_variates
from multiome_bench.algorithms.paired_reductions import compute_paired_reductions
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import mojitoo


def simulate_views(factor_count, cell_count=500):
    """Return two uncentred views of 12 and 10 columns, and the factors that they share."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(cell_count, factor_count))
    first, second = (
        factors @ rng.normal(size=(factor_count, width)) + rng.normal(5, 0.5, (cell_count, width))
        for width in (12, 10)
    )
    return first, second, factors


def test_embedding_matches_generalised_eigenproblem_and_scipy_tests():
    first, second, _ = simulate_views(5)
    covariance = np.cov(first, second, rowvar=False)
    cxx, cxy, cyy = covariance[:12, :12], covariance[:12, 12:], covariance[12:, 12:]
    second_weights = eigh(cxy.T @ np.linalg.solve(cxx, cxy), cyy)[1][:, ::-1]
    a = stats.zscore(first @ np.linalg.solve(cxx, cxy @ second_weights), ddof=1)
    b = stats.zscore(second @ second_weights, ddof=1)
    is_significant = stats.false_discovery_control(stats.pearsonr(a, b).pvalue).round(3) < 0.05
    expected = (a + b)[:, is_significant]

    actual = sum_correlated_variates(first, second, max_fdr=0.05)
    assert 5 <= actual.shape[1] < 10
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(0)), expected, atol=1e-5)


def test_leading_components_span_planted_factors():
    first, second, factors = simulate_views(5)
    embedding = sum_correlated_variates(first, second, max_fdr=0.05)
    assert compute_canonical_variates(embedding[:, :5], factors)[2].min() > 0.9


def test_singular_covariance_gives_the_result_without_the_redundant_column():
    first, second, _ = simulate_views(5)
    redundant = np.column_stack([second, second[:, 0] - second[:, 1]])
    np.testing.assert_allclose(
        np.abs(sum_correlated_variates(first, redundant, max_fdr=0.05)),
        np.abs(sum_correlated_variates(first, second, max_fdr=0.05)),
        atol=1e-5,
    )


def test_fewer_than_four_significant_pairs_are_rejected():
    first, second, _ = simulate_views(3)
    # Sample correlations that were maximised pass the test, so make the other seven exactly 0.
    design = np.column_stack([np.ones(len(first)), first])
    second[:, 3:] -= design @ np.linalg.lstsq(design, second[:, 3:])[0]
    with pytest.raises(UnsuitableDataError, match=r"at least 4 significant.*found 3 of 10"):
        sum_correlated_variates(first, second, max_fdr=0.05)


def test_method_uses_the_pca_and_the_lsi_without_its_first_component():
    data, _ = simulate_draw("paired", 0, 0, 200)
    pca, lsi = compute_paired_reductions(data, 3000, 10, rng=np.random.default_rng(0))
    expected = sum_correlated_variates(pca, lsi[:, 1:], max_fdr=0.05)
    np.testing.assert_array_equal(mojitoo.run(data, seed=0, n_comps=10).embedding, expected)


def test_few_cells_do_not_force_correlations_of_one():
    embedding = mojitoo.run(simulate_draw("paired", 0, 0, 40)[0], seed=0).embedding
    # The sum of two variates has variance 2 + 2r.
    correlations = embedding.var(0, ddof=1) / 2 - 1
    assert embedding.shape[1] < 20
    assert correlations[-1] < 0.9


def test_too_few_cells_are_rejected():
    with pytest.raises(UnsuitableDataError, match="at least 10 multiome cells, but found 9"):
        mojitoo.run(simulate_draw("paired", 0, 0, 9)[0], seed=0)
