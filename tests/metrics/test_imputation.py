import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.metrics._imputation import (
    ScoredFeatures,
    compute_mean_auprc,
    compute_mean_correlation,
    select_scored_features,
)
from multiome_bench.numerics.factored import FactoredMatrix


@pytest.fixture
def exact_imputation(tiny):
    return FactoredMatrix(log_normalize(tiny.rna.counts))


def test_exact_imputation_has_correlation_one(tiny, exact_imputation):
    correlation = compute_mean_correlation(
        select_scored_features(tiny.rna.counts, exact_imputation, np.arange(900))
    )
    assert correlation == pytest.approx(1, abs=1e-4)


def test_omitted_genes_count_as_uncorrelated(tiny, exact_imputation):
    odd_genes = exact_imputation.take_features(np.where(np.arange(600) % 2, np.arange(600), -1))
    correlation = compute_mean_correlation(
        select_scored_features(tiny.rna.counts, odd_genes, np.arange(900))
    )
    assert correlation == pytest.approx(0.5, abs=0.02)


def test_omitted_cells_count_as_uncorrelated(tiny, exact_imputation):
    first_half = FactoredMatrix(exact_imputation.basis[:450])
    correlation = compute_mean_correlation(
        select_scored_features(tiny.rna.counts, first_half, np.arange(450))
    )
    assert correlation == pytest.approx(0.5**0.5, abs=0.02)


def test_exact_imputation_has_auprc_one(tiny, exact_imputation):
    features = select_scored_features(tiny.rna.counts, exact_imputation, np.arange(900))
    assert compute_mean_auprc(features) == 1


@pytest.mark.parametrize("imputed_count", [200, 120])
@pytest.mark.parametrize("decimals", [0, 5])
def test_auprc_matches_scikit_learn_with_ties_and_omitted_cells(imputed_count, decimals):
    rng = np.random.default_rng(0)
    withheld = rng.poisson(rng.uniform(0.1, 1, 30), (200, 30))
    rows = rng.permutation(200)[:imputed_count]
    imputed = rng.normal(withheld[rows]).round(decimals).astype(np.float32)
    imputed[:, 0] = 0
    scores = np.full(withheld.shape, imputed.min() - 1, np.float64)
    scores[rows] = imputed
    actual = compute_mean_auprc(ScoredFeatures(withheld, imputed, rows))
    assert actual == pytest.approx(average_precision_score(withheld > 0, scores), abs=1e-12)
