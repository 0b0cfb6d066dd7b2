import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array

from benchmarks.reference import compare_labelings
from multiome_bench.blocks.clustering import (
    cluster_by_merging,
    cluster_embedding,
    cluster_snn,
    compute_common_clusterings,
    search_resolution,
)
from multiome_bench.blocks.graphs import build_snn_graph, compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors


def cluster_points_by_snn(points, k, seed):
    return cluster_snn(build_snn_graph(find_neighbors(points, 20).indices), k, seed=seed)


CLUSTERING_FUNCTIONS = [cluster_embedding, cluster_points_by_snn]


@pytest.mark.parametrize("cluster_points", CLUSTERING_FUNCTIONS)
@pytest.mark.parametrize("k", [3, 6, 11])
def test_resolution_search_produces_k_clusters_reproducibly(simulate_blobs, cluster_points, k):
    points, labels = simulate_blobs(6, separation=4)
    clustering = cluster_points(points, k, seed=0)
    assert clustering.n_clusters == k
    if k == 6:
        assert compare_labelings(labels, clustering.clusters)["ari"] > 0.9
    assert np.array_equal(cluster_points(points, k, seed=0).clusters, clustering.clusters)


@pytest.mark.parametrize("cluster_points", CLUSTERING_FUNCTIONS)
def test_clusters_are_the_connected_components_if_there_are_more_than_k(
    simulate_blobs, cluster_points
):
    points, labels = simulate_blobs(6, separation=100)
    assert compare_labelings(labels, cluster_points(points, 3, seed=0).clusters)["ari"] == 1


@pytest.mark.parametrize("algorithm", ["louvain", "leiden"])
def test_isolated_nodes_do_not_count_as_clusters(simulate_blobs, algorithm):
    points, labels = simulate_blobs(6, separation=4)
    graph = block_diag(
        [compute_connectivities(find_neighbors(points, 15)), csr_array((8, 8))], "csr"
    )
    ((_, clustering),) = compute_common_clusterings(
        points, 6, seed=0, graph=graph, algorithms=[algorithm]
    )
    assert compare_labelings(labels, clustering.clusters[:-8])["ari"] > 0.9


def test_cluster_count_is_limited_to_the_cell_count(simulate_blobs):
    points, _ = simulate_blobs(2, separation=1, blob_size=3)
    assert cluster_embedding(points, 10, seed=0).n_clusters == 6


def test_cluster_merging_recovers_cell_types_of_unequal_size():
    rng = np.random.default_rng(0)
    cell_types = np.repeat(np.arange(5), [1500, 300, 40, 30, 30])
    points = 5 * np.eye(10)[cell_types] + rng.standard_normal((len(cell_types), 10)) * 0.7
    clusters = cluster_by_merging(points.astype(np.float32), 5, seed=0)
    assert compare_labelings(cell_types, clusters)["ari"] > 0.98


@pytest.mark.parametrize("algorithm", ["louvain", "leiden"])
def test_random_starts_do_not_depend_on_the_thread_count(simulate_blobs, monkeypatch, algorithm):
    snn = build_snn_graph(find_neighbors(simulate_blobs(6, separation=1)[0], 20).indices)
    results = []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        results.append(cluster_snn(snn, 9, seed=0, algorithm=algorithm).clusters)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("k", [2, 9, 40, 43])
def test_resolution_search_is_independent_of_the_thread_count(monkeypatch, k):
    graph = csr_array(np.ones((100, 100)))
    resolutions = []

    def partition_nodes(resolution):
        # The count skips 43, so that search ends at its tolerance.
        resolutions.append(resolution)
        count = int(1 + 6 * resolution)
        return np.arange(100) % (count + (count >= 43))

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    expected = search_resolution(k, partition_nodes, graph)
    serial_resolutions = set(resolutions)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    actual = search_resolution(k, partition_nodes, graph)
    assert abs(expected.n_clusters - k) == (k == 43)
    assert actual.resolution == expected.resolution
    np.testing.assert_array_equal(actual.clusters, expected.clusters)
    assert set(resolutions) > serial_resolutions
