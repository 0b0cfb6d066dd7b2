import random

import numpy as np
import pytest
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components

from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.modularity import (
    build_undirected_graph,
    compute_modularity,
    run_leiden,
    run_louvain,
)
from multiome_bench.blocks.neighbors import find_neighbors


@pytest.fixture(scope="module")
def graph():
    """The neighbour graph of points without clusters, whose modularity has many local maxima."""
    points = np.random.default_rng(0).standard_normal((600, 4), np.float32)
    return build_undirected_graph(compute_connectivities(find_neighbors(points, 10)))


@pytest.mark.parametrize("resolution", [0.3, 1, 3])
@pytest.mark.parametrize("optimize", [run_louvain, run_leiden])
def test_modularity_is_as_high_as_that_of_igraph(graph, optimize, resolution):
    igraph = pytest.importorskip("igraph")
    edges = triu(graph, format="coo")
    reference = igraph.Graph(graph.shape[0], np.column_stack(edges.coords).tolist())
    options = {"weights": edges.data.tolist(), "resolution": resolution}
    actual, expected = [], []
    for seed in range(10):
        clusters = optimize(graph, resolution, seed=seed)
        actual.append(compute_modularity(graph, clusters, resolution))
        assert actual[-1] == pytest.approx(reference.modularity(clusters.tolist(), **options))
        igraph.set_random_number_generator(random.Random(seed))
        if optimize is run_louvain:
            partition = reference.community_multilevel(**options)
        else:
            partition = reference.community_leiden("modularity", n_iterations=2, **options)
        expected.append(reference.modularity(partition, **options))
    assert np.mean(actual) > np.mean(expected) - 0.005


def test_refinement_and_further_iterations_increase_the_modularity(graph):
    for before, after in [
        (run_louvain(graph, 1, seed=0), run_louvain(graph, 1, seed=0, refine=True)),
        (
            run_leiden(graph, 1, seed=0, n_iterations=1),
            run_leiden(graph, 1, seed=0, n_iterations=-1),
        ),
    ]:
        assert compute_modularity(graph, after, 1) > compute_modularity(graph, before, 1)


def test_converged_leiden_clusters_are_connected_and_no_node_gains_from_a_move(graph):
    clusters = run_leiden(graph, 1, seed=0, n_iterations=-1)
    adjacency, membership = graph.toarray(), np.eye(clusters.max() + 1)[clusters]
    internal_edges = adjacency * (clusters[:, None] == clusters)
    assert connected_components(internal_edges)[0] == clusters.max() + 1
    degrees = adjacency.sum(1)
    excess_weights = adjacency - np.outer(degrees, degrees) / degrees.sum()
    np.fill_diagonal(excess_weights, 0)
    np.testing.assert_array_equal((excess_weights @ membership).argmax(1), clusters)


def test_undirected_graph_has_the_positive_entries_above_the_diagonal():
    adjacency = csr_array(np.array([[5, 2, -1], [7, 0, np.nan], [3, 3, 0]], np.float32))
    expected = [[0, 2, 0], [2, 0, 0], [0, 0, 0]]
    np.testing.assert_array_equal(build_undirected_graph(adjacency).toarray(), expected)


@pytest.mark.parametrize("optimize", [run_louvain, run_leiden])
def test_nodes_of_a_graph_without_edges_remain_singletons(optimize):
    assert optimize(build_undirected_graph(csr_array((3, 3))), 1, seed=0).tolist() == [0, 1, 2]
