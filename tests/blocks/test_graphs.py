import numpy as np
import pytest

from multiome_bench.blocks.graphs import (
    build_adjacency,
    build_snn_graph,
    compute_membership_strengths,
)
from multiome_bench.blocks.neighbors import find_neighbor_indices


@pytest.mark.parametrize("prune", [0, 1 / 15])
def test_snn_weights_are_the_jaccard_indices(prune):
    indices = find_neighbor_indices(np.random.default_rng(0).standard_normal((1200, 8)), 30)
    adjacency = build_adjacency(indices).toarray()
    shared_counts = adjacency @ adjacency.T
    expected = shared_counts / (60 - shared_counts)
    expected[expected < prune] = 0
    graph = build_snn_graph(indices, prune=prune)
    np.testing.assert_allclose(graph.toarray(), expected, rtol=1e-6)
    assert graph.nnz == np.count_nonzero(expected)


def test_membership_strengths_have_the_target_sum_at_any_scale():
    rng = np.random.default_rng(0)
    distances = rng.lognormal(0, 3, (5000, 30)) * np.geomspace(1e-6, 1e6, 5000)[:, None]
    strengths = compute_membership_strengths(distances.astype(np.float32), 4.5, 0)
    np.testing.assert_allclose(strengths.sum(1), 4.5, rtol=1e-4)


def test_bandwidth_is_at_its_minimum_if_ties_exceed_the_target_sum():
    distances = np.array([[0, 0, 0, 1, 2], [0, 0, 0, 0, 0]], np.float32)
    strengths = compute_membership_strengths(distances, 2, np.array([[0.5], [0]]))
    np.testing.assert_allclose(strengths, np.exp(-distances / 0.5), rtol=1e-6)
