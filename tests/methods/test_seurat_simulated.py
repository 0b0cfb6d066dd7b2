"""The Seurat ports on simulated cells, against scanpy, dense definitions and the true types."""

from dataclasses import replace

import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from benchmarks.reference import (
    compare_labelings,
    compute_neighbor_overlap,
    compute_subspace_overlap,
)
from multiome_bench.benchmark.simulated_draws import simulate_assays, simulate_draw
from multiome_bench.blocks.features import (
    compute_common_peak_tfidf,
    compute_vst_variance,
    select_top_indices,
)
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import seurat_v3, seurat_v4, seurat_v4_integrate, seurat_v5
from multiome_bench.simulation.presets import PRESETS

# Peaks that separate the types well, so that a correct mapping places nearly every snATAC cell.
DISTINCT_TYPES = replace(PRESETS["tiny"], type_effect=2, peak_counts=3000)


def log_normalize(counts):
    return np.log1p(1e4 * counts / counts.sum(1, keepdims=True))


def normalize_rows(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def find_nearest(queries, points, k):
    return cdist(queries, points).argsort(1)[:, :k]


def compute_dense_pca(values, n_comps):
    left, singular_values, _ = np.linalg.svd(values - values.mean(0), full_matrices=False)
    return (left * singular_values)[:, :n_comps]


def compute_dense_lsi(counts, n_comps):
    """Signac's RunTFIDF and RunSVD, on the peaks that are detected in at least 10 cells."""
    counts = counts[:, (counts > 0).sum(0) >= 10]
    weighted = np.log1p(1e4 * counts / counts.sum(1, keepdims=True) * len(counts) / counts.sum(0))
    return zscore(np.linalg.svd(weighted, full_matrices=False).U[:, :n_comps], ddof=1)


def find_cca_anchors(rna, activity):
    """Return FindTransferAnchors' RNA cells, ATAC cells and scores, for log-normalised values."""
    scaled = [np.minimum(np.nan_to_num(zscore(x, ddof=1)), 10) for x in (rna, activity)]
    left, _, right = np.linalg.svd(zscore(scaled[0], axis=1) @ zscore(scaled[1], axis=1).T)
    return find_dense_anchors(left[:, :30], right[:30].T)


def find_dense_anchors(reference, query, k_anchor=5, k_score=30):
    """Return the anchors' reference cells, query cells and scores."""
    reference, query = normalize_rows(reference), normalize_rows(query)
    forward = find_nearest(reference, query, k_anchor)
    backward = find_nearest(query, reference, k_anchor)
    anchors = [(i, j) for i, row in enumerate(forward) for j in row if i in backward[j]]

    # Each cell has k_score neighbours among the reference cells and k_score among the query cells.
    stacked, offset = np.vstack([reference, query]), len(reference)
    neighbors = np.hstack(
        [find_nearest(stacked, reference, k_score), offset + find_nearest(stacked, query, k_score)]
    )
    overlaps = np.array([len(set(neighbors[i]) & set(neighbors[offset + j])) for i, j in anchors])
    low, high = np.quantile(overlaps, [0.01, 0.9])
    return *np.array(anchors).T, ((overlaps - low) / (high - low)).clip(0, 1)


def compute_dense_weights(space, anchor_cells, scores, k_weight):
    """Return FindWeights' matrix, of shape (n_query, n_anchors)."""
    weights = np.zeros((len(space), len(scores)))
    for row, distances in zip(weights, cdist(space, space), strict=True):
        radius = np.sort(distances[np.unique(anchor_cells)])[k_weight - 1]
        nearest = np.argsort(distances[anchor_cells], kind="stable")[:k_weight]
        proximity = 1 - distances[anchor_cells[nearest]] / radius
        row[nearest] = 1 - np.exp(-proximity * scores[nearest] / 4)
    return weights / weights.sum(1, keepdims=True)


def correct_densely(reference, query, k_anchor=5, k_score=30, k_weight=50):
    reference_cells, query_cells, scores = find_dense_anchors(reference, query, k_anchor, k_score)
    weights = compute_dense_weights(query, query_cells, scores, k_weight)
    return query - weights @ (query[query_cells] - reference[reference_cells])


def run_dense_seurat_v3(data, k_weight=50):
    """Stuart et al. (2019) on all genes, for too few cells to trigger the anchor filter."""
    rna = log_normalize(data.rna.counts.toarray().astype(float))
    is_variable = rna.std(0) > 0
    rna, genes = rna[:, is_variable], data.rna.features.index[is_variable]
    has_activity = genes.isin(data.activity.features.index[data.activity.counts.sum(0) > 0])
    columns = data.activity.features.index.get_indexer(genes[has_activity])
    activity = log_normalize(data.activity.counts.toarray().astype(float)[:, columns])
    rna_cells, atac_cells, scores = find_cca_anchors(rna[:, has_activity], activity)

    atac_lsi = compute_dense_lsi(data.atac.counts.toarray().astype(float), 30)[:, 1:]
    imputed = compute_dense_weights(atac_lsi, atac_cells, scores, k_weight) @ rna[rna_cells]
    return compute_dense_pca(np.vstack([rna, imputed]), 30)


def compute_dense_tfidf(counts):
    idf = len(counts) / np.maximum(counts.sum(0), 1)
    return np.log1p(1e4 * counts / counts.sum(1, keepdims=True) * idf)


def run_dense_seurat_v5(data):
    """Hao et al. (2024) on all log-normalised genes, in the order: multiome, scRNA, snATAC."""
    bridge_rna, reference_rna = (
        log_normalize(counts.toarray().astype(float)) for counts in data.split(data.rna)
    )
    mean, sd = reference_rna.mean(0), reference_rna.std(0, ddof=1)
    reference_rna, bridge_rna = (
        np.minimum((x - mean)[:, sd > 0] / sd[sd > 0], 10) for x in (reference_rna, bridge_rna)
    )
    loadings = np.linalg.svd(reference_rna, full_matrices=False).Vh[:50].T
    reference_pca = reference_rna @ loadings
    bridge_pca = correct_densely(reference_pca, bridge_rna @ loadings)

    adjacency = np.zeros((len(bridge_pca), len(bridge_pca)))
    np.put_along_axis(adjacency, find_nearest(bridge_pca, bridge_pca, 20), 1, axis=1)
    shared = adjacency @ adjacency.T
    jaccard = shared / (40 - shared)
    degree_roots = np.sqrt(jaccard.sum(1))
    laplacian = np.eye(len(jaccard)) - jaccard / np.outer(degree_roots, degree_roots)
    eigenvalues, eigenvectors = np.linalg.eigh(laplacian)
    assert eigenvalues[1] > 1e-6, "the graph must be connected"
    eigenvectors = eigenvectors[:, 1:51]

    bridge_tfidf, query_tfidf = (
        compute_dense_tfidf(counts.toarray().astype(float)) for counts in data.split(data.atac)
    )
    _, singular_values, right = np.linalg.svd(adjacency.T @ bridge_tfidf, full_matrices=False)
    projection = right[1:50].T / singular_values[1:50]
    bridge_lsi = bridge_tfidf @ projection
    query_lsi = correct_densely(bridge_lsi, query_tfidf @ projection)

    bridge = normalize_rows(bridge_pca @ np.linalg.pinv(bridge_pca) @ eigenvectors)
    reference = normalize_rows(reference_pca @ np.linalg.pinv(bridge_pca) @ eigenvectors)
    query = normalize_rows(query_lsi @ np.linalg.pinv(bridge_lsi) @ eigenvectors)
    return np.vstack([bridge, reference, correct_densely(reference, query, 20, 50, 100)])


@pytest.mark.filterwarnings("ignore")
def test_vst_variances_and_ranking_match_scanpy(tiny):
    import scanpy

    expected = scanpy.pp.highly_variable_genes(
        AnnData(csr_matrix(tiny.rna.counts)), flavor="seurat_v3", n_top_genes=100, inplace=False
    )
    variances = compute_vst_variance(tiny.rna.counts)
    np.testing.assert_allclose(variances, expected["variances_norm"], rtol=1e-4)
    ranks = expected["highly_variable_rank"].to_numpy()
    assert ranks[select_top_indices(variances, 100)].tolist() == list(range(100))


def test_pca_and_lsi_match_a_dense_svd(tiny):
    rng = np.random.default_rng(0)
    expression = log_normalize(tiny.rna.counts[:400].toarray())
    atac = tiny.atac.counts[:400]
    # As on real data, 50 components are computed and the first 30 are compared.
    for actual, expected in (
        (compute_pca(expression, 50, rng=rng), compute_dense_pca(expression, 30)),
        (lsi(compute_common_peak_tfidf(atac), 50, rng=rng), compute_dense_lsi(atac.toarray(), 30)),
    ):
        assert compute_subspace_overlap(actual[:, :30], expected) > 0.9999
        np.testing.assert_allclose(actual[:, :30].std(0), expected.std(0), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_seurat_v3_matches_a_dense_implementation():
    data, _ = simulate_draw("unpaired", 190, 180, 0)
    embedding = seurat_v3.run(data, seed=0).embedding
    expected = run_dense_seurat_v3(data)
    assert compute_subspace_overlap(embedding, expected) > 0.999
    assert compute_neighbor_overlap(embedding, expected) > 0.98


def test_seurat_v5_matches_a_dense_implementation():
    data, truth = simulate_draw("multiome-guided", 180, 170, 300)
    embedding = seurat_v5.run(data, seed=0, normalization="lognorm").embedding
    groups = data.rna.cells.index[data.rna_is_paired], data.rna_only, data.atac_only
    actual = np.vstack([embedding[data.cells.index.get_indexer(cells)] for cells in groups])
    expected = run_dense_seurat_v5(data)
    assert actual.shape == (len(truth), 50)
    signs = np.sign((actual * expected).sum(0))
    errors = np.linalg.norm(actual * signs - expected, axis=1)
    # In single precision, two anchors that tie for a cell's last weight can swap.
    assert np.quantile(errors, 0.98) < 0.005


@pytest.mark.parametrize("normalization", ["sct", "lognorm"])
def test_seurat_v5_places_and_imputes_cells_with_rna_by_their_type(normalization):
    data, truth = simulate_draw("multiome-guided", preset=DISTINCT_TYPES)
    result = seurat_v5.run(data, seed=0, normalization=normalization, n_comps=6)
    labels = truth["label"]
    is_multiome, is_scrna = (truth["data_type"] == name for name in ("multiome", "scRNA"))
    nearest = find_nearest(result.embedding[is_multiome], result.embedding[is_scrna], 1)[:, 0]
    assert np.mean(labels[is_scrna].to_numpy()[nearest] == labels[is_multiome]) > 0.8
    np.testing.assert_allclose(np.linalg.norm(result.embedding[is_multiome], axis=1), 1, rtol=1e-5)

    imputation = result.imputed_atac
    weights = imputation.weights.toarray()
    is_same_type = labels[imputation.cells].to_numpy()[:, None] == np.array(
        labels[data.atac.cells.index]
    )
    assert not weights[:, data.atac_is_paired].any()
    assert (weights * is_same_type).sum(1).mean() > 0.8


@pytest.mark.parametrize(
    ("cell_counts", "parameters", "message"),
    [
        ((0, 60, 60), {}, "requires both, but found 0 scRNA and 60 snATAC cells"),
        ((60, 0, 60), {}, "requires both, but found 60 scRNA and 0 snATAC cells"),
        ((60, 60, 20), {}, "more multiome cells than n_neighbors=20, but found 20"),
        ((4, 60, 60), {}, "SCTransform requires at least 10 genes"),
        ((60, 60, 60), {"n_eigenvectors": 1}, "at least 2 Laplacian eigenvectors"),
    ],
)
def test_seurat_v5_rejects_unsuitable_data(cell_counts, parameters, message):
    data, _ = simulate_draw("multiome-guided", *cell_counts)
    with pytest.raises(UnsuitableDataError, match=message):
        seurat_v5.run(data, seed=0, **parameters)


# Supervised LSI weights its components equally, so v4 and v5 get about one per simulated type.
@pytest.mark.parametrize(
    ("method", "mode", "n_comps"),
    [
        (seurat_v3, "multiome-split", 30),
        (seurat_v4, "multiome-guided", 6),
        (seurat_v4_integrate, "multiome-guided", 6),
        (seurat_v5, "multiome-guided", 6),
    ],
    ids=["seurat_v3", "seurat_v4", "seurat_v4_integrate", "seurat_v5"],
)
def test_snatac_cells_receive_the_position_and_expression_of_their_type(method, mode, n_comps):
    data, truth = simulate_draw(mode, preset=DISTINCT_TYPES)
    result = method.run(data, seed=0, n_comps=n_comps)
    labels = truth["label"].to_numpy()
    is_snatac, is_scrna = ((truth["data_type"] == name).to_numpy() for name in ("snATAC", "scRNA"))

    nearest = find_nearest(result.embedding[is_snatac], result.embedding[is_scrna], 1)[:, 0]
    position_accuracy = np.mean(labels[is_scrna][nearest] == labels[is_snatac])

    # Each imputed profile is assigned to the type whose true mean profile correlates best with it.
    rna = simulate_assays(DISTINCT_TYPES)["rna"]
    imputation = result.imputed_rna.with_basis(data.rna)
    expression = log_normalize(rna.counts.toarray())[
        :, rna.features.index.get_indexer(imputation.features)
    ]
    type_names = np.unique(labels)
    type_means = np.array([expression[rna.cells["label"] == name].mean(0) for name in type_names])
    rows = imputation.cells.get_indexer(data.cells.index[is_snatac])
    imputed = imputation.weights[rows] @ imputation.basis.toarray()
    distances = cdist(imputed - imputed.mean(0), type_means - expression.mean(0), "correlation")
    imputation_accuracy = np.mean(type_names[distances.argmin(1)] == labels[is_snatac])

    assert position_accuracy > 0.8
    assert imputation_accuracy > 0.8
    if result.clusters is not None:
        assert compare_labelings(labels, result.clusters)["ari"] > 0.8
