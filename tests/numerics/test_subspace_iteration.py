import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array

from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.numerics.subspace_iteration import compute_dominant_eigenpairs


def build_normalized_graph(node_count, dimension_count):
    points = np.random.default_rng(0).standard_normal((node_count, dimension_count))
    graph = compute_connectivities(find_neighbors(points, 15)).toarray().astype(np.float64)
    return csr_array(graph / np.sqrt(np.outer(graph.sum(1), graph.sum(1))))


@pytest.mark.parametrize(
    "build_matrix",
    [
        pytest.param(lambda: build_normalized_graph(100, 5), id="dense"),
        pytest.param(lambda: build_normalized_graph(600, 2), id="eigenvalues near 1"),
        pytest.param(lambda: build_normalized_graph(600, 30), id="eigenvalues of a bulk"),
        pytest.param(
            lambda: block_diag([build_normalized_graph(200, 5)] * 3, "csr"), id="multiplicity 3"
        ),
        pytest.param(
            lambda: block_diag(
                [build_normalized_graph(300, 5), -build_normalized_graph(300, 9)], "csr"
            ),
            id="both signs",
        ),
    ],
)
def test_eigenpairs_match_lapack(build_matrix):
    matrix = build_matrix()
    values, vectors = compute_dominant_eigenpairs(matrix, 30)
    all_values = np.linalg.eigvalsh(matrix.toarray())
    expected = all_values[np.argsort(-abs(all_values))[:30]]
    np.testing.assert_allclose(np.sort(values), np.sort(expected), atol=1e-4)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(30), atol=1e-4)
    assert np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() < 5e-3
