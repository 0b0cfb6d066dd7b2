from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from multiome_bench.algorithms.stabmap import (
    predict_scores,
    select_features,
    solve_ordered_least_squares,
)
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import stabmap


@pytest.fixture(scope="module")
def draw():
    data, truth = simulate_draw("multiome-guided")
    return data, truth, stabmap.run(data, seed=0, n_features=60, n_comps=8)


def solve_by_greedy_rank(design, targets):
    columns = []
    for column in range(design.shape[1]):
        if np.linalg.matrix_rank(design[:, [*columns, column]]) > len(columns):
            columns.append(column)
    coefficients = np.zeros((design.shape[1], targets.shape[1]))
    coefficients[columns] = np.linalg.lstsq(design[:, columns], targets)[0]
    return coefficients


@pytest.mark.parametrize("row_count", [5, 12, 15, 16, 40])
def test_least_squares_drops_each_column_that_depends_on_earlier_ones(row_count):
    rng = np.random.default_rng(row_count)
    design, targets = rng.normal(size=(row_count, 15)), rng.normal(size=(row_count, 3))
    design[:, 2] = design[:, 0] - design[:, 1]
    design[:, 7] = 3 * design[:, 4]
    actual = solve_ordered_least_squares(design, targets)
    np.testing.assert_allclose(actual, solve_by_greedy_rank(design, targets), atol=1e-8)
    assert not np.allclose(actual, np.linalg.pinv(design) @ targets)


def test_penalty_gives_ridge_regression_with_unpenalised_intercept():
    rng = np.random.default_rng(0)
    reference, query = zscore(rng.normal(size=(20, 30))), rng.normal(size=(5, 30))
    scores = rng.normal(7, 1, (20, 2))
    slopes = np.linalg.solve(reference.T @ reference + 9 * np.eye(30), reference.T @ scores)
    actual = predict_scores(reference, scores, query, penalty=9, data_type="scRNA")
    np.testing.assert_allclose(actual, scores.mean(0) + query @ slopes)


def test_feature_that_is_constant_in_the_query_is_excluded_from_the_fit():
    rng = np.random.default_rng(0)
    reference, query = zscore(rng.normal(size=(30, 4))), rng.normal(size=(5, 4))
    query[:, 0] = 0
    scores = reference[:, :2]
    actual = predict_scores(reference, scores, query, penalty=0, data_type="scRNA")
    np.testing.assert_allclose(actual, query[:, 1:] @ np.linalg.lstsq(reference[:, 1:], scores)[0])


def test_selection_finds_planted_features_and_lowers_the_mean_bound_for_shallow_data():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.uniform(0.05, 0.2, 600), (800, 1))
    rates[:, :80] *= np.where(rng.random((800, 80)) < 0.1, 10, 0)
    rates[:, -100:] = np.linspace(0.2, 2, 100)
    counts = csr_array(rng.poisson(rates).astype(np.float32))
    columns, _ = select_features(counts, 60, (0.25, 0.01), "peaks")
    assert len(columns) == 60
    assert np.mean(columns < 80) > 0.9
    assert (np.diff(columns) > 0).all()


def test_embedding_matches_dense_implementation(draw):
    data, _, result = draw
    blocks = []
    for assay, is_paired, min_means in (
        (data.rna, data.rna_is_paired, stabmap.MIN_GENE_MEANS),
        (data.atac, data.atac_is_paired, stabmap.MIN_PEAK_MEANS),
    ):
        counts = assay.counts.toarray().astype(float)
        values = np.log2(1 + counts / counts.sum(1, keepdims=True) * counts.sum(1).mean())
        values = values[:, select_features(assay.counts, 60, min_means, "features")[0]]
        blocks.append([zscore(values[mask], ddof=1) for mask in (is_paired, ~is_paired)])
    u, singular_values, _ = np.linalg.svd(np.hstack([block[0] for block in blocks]), False)
    scores = (u * singular_values)[:, :8]
    predictions = [query @ np.linalg.lstsq(paired, scores)[0] for paired, query in blocks]
    expected = data.merge_rows(scores, *predictions)
    expected *= np.sign((expected * result.embedding).sum(0))
    np.testing.assert_allclose(result.embedding, expected, atol=2e-3)


def test_imputation_is_the_mean_of_the_five_nearest_paired_cells(draw):
    data, _, result = draw
    for imputation, assay in ((result.imputed_rna, data.rna), (result.imputed_atac, data.atac)):
        query, measured = (
            result.embedding[data.cells.index.get_indexer(cells)]
            for cells in (imputation.cells, assay.cells.index)
        )
        distances = cdist(query, measured)
        distances[:, assay.cells["data_type"] != "multiome"] = np.inf
        expected = (distances <= np.sort(distances)[:, [4]]) / 5
        np.testing.assert_allclose(imputation.weights.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("data_type", ["scRNA", "snATAC"])
def test_cells_are_nearest_to_multiome_cells_of_their_type(draw, data_type):
    _, truth, result = draw
    labels = truth["label"].to_numpy()
    is_query, is_paired = (truth["data_type"] == name for name in (data_type, "multiome"))
    nearest = cdist(result.embedding[is_query], result.embedding[is_paired]).argmin(1)
    chance = np.square(truth["label"].value_counts(normalize=True)).sum()
    assert np.mean(labels[is_paired][nearest] == labels[is_query]) > 2 * chance


@pytest.mark.parametrize(
    ("cell_counts", "message"),
    [((50, 50, 2), "at least 3 multiome cells, but found 2"), ((50, 1, 100), "1 snATAC cells")],
)
def test_too_few_cells_are_rejected(cell_counts, message):
    with pytest.raises(UnsuitableDataError, match=message):
        stabmap.run(simulate_draw("multiome-guided", *cell_counts)[0], seed=0)


def test_empty_peak_counts_are_rejected(draw):
    data = draw[0]
    atac = replace(data.atac, counts=csr_array(data.atac.counts.shape, dtype=np.float32))
    with pytest.raises(UnsuitableDataError, match="cannot select peaks"):
        stabmap.run(replace(data, atac=atac), seed=0)
