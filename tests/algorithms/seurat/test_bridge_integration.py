"""The steps of Seurat v5's bridge integration, against dense linear algebra."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from benchmarks.reference import compute_subspace_overlap
from multiome_bench.algorithms.seurat.bridge_integration import (
    compute_laplacian_eigenvectors,
    project_onto_eigenvectors,
    scale_rna,
)
from multiome_bench.blocks.graphs import build_adjacency, build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.blocks.reduce import fit_supervised_lsi


@pytest.mark.parametrize("n_components", [1, 3, 24, 40])
def test_eigenvectors_have_the_smallest_eigenvalues_and_exclude_root_degree(n_components):
    rng = np.random.default_rng(0)
    n_cells, n_vectors = 800, 30
    points = rng.standard_normal((n_cells, 5)) + 30 * (np.arange(n_cells)[:, None] % n_components)
    graph = build_snn_graph(find_neighbor_indices(points, 12), prune=0)
    vectors = compute_laplacian_eigenvectors(graph, n_vectors, rng=rng)

    degree_roots = np.sqrt(graph.toarray().sum(1, dtype=float))
    laplacian = np.eye(n_cells) - graph.toarray() / np.outer(degree_roots, degree_roots)
    eigenvalues = np.linalg.eigvalsh(laplacian)
    assert (eigenvalues < 1e-9).sum() == n_components
    expected = vectors * eigenvalues[1 : n_vectors + 1]
    np.testing.assert_allclose(laplacian @ vectors, expected, atol=1e-4)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(n_vectors), atol=1e-3)
    np.testing.assert_allclose(degree_roots @ vectors / np.linalg.norm(degree_roots), 0, atol=1e-3)


def test_supervised_lsi_sums_the_cells_that_list_each_cell():
    rng = np.random.default_rng(0)
    weighted = csr_array(rng.poisson(0.5, (120, 200)).astype(np.float32))
    adjacency = build_adjacency(find_neighbor_indices(rng.standard_normal((120, 20)), 10))
    projection = fit_supervised_lsi(weighted, adjacency, 10, rng=rng, is_directed=True)

    _, singular_values, right = np.linalg.svd((adjacency.T @ weighted).toarray())
    expected = right[:10].T / singular_values[:10]
    np.testing.assert_allclose(np.abs(projection), np.abs(expected), atol=1e-5)
    transposed_right = np.linalg.svd((adjacency @ weighted).toarray()).Vh
    assert compute_subspace_overlap(projection, transposed_right[:10].T) < 0.9


def test_projection_has_no_intercept_and_ignores_rounding_error():
    rng = np.random.default_rng(0)
    # The bridge has rank 4 in 6 columns, and a mean far from 0.
    bridge = rng.normal(3, 1, (80, 4)) @ rng.standard_normal((4, 6))
    cells, eigenvectors = rng.standard_normal((30, 6)), rng.standard_normal((80, 5))
    expected = cells @ np.linalg.pinv(bridge, rtol=1.5e-8) @ eigenvectors
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    actual = project_onto_eigenvectors(cells, bridge.astype(np.float32), eigenvectors)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("normalization", ["sct", "lognorm"])
def test_scaling_depends_only_on_the_reference(tiny, normalization):
    counts = tiny.rna.counts
    first, second = (
        scale_rna(counts[:300], counts[300:stop], normalization, 100, rng=np.random.default_rng(0))
        for stop in (500, 700)
    )
    assert first.bridge.shape == (200, 100)
    np.testing.assert_array_equal(first.reference, second.reference)
    np.testing.assert_allclose(first.bridge, second.bridge[:200], atol=1e-6)
