import anndata
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from multiome_bench.blocks import neighbors
from multiome_bench.blocks.neighbor_index import NeighborIndex
from multiome_bench.blocks.neighbors import find_neighbor_indices, find_neighbors
from multiome_bench.blocks.normalize import log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_pca


def measure_approximate_recall(monkeypatch, points, query=None):
    expected = find_neighbor_indices(points, 15, query)
    monkeypatch.setattr(neighbors, "MAX_EXACT_REFERENCES", 0)
    monkeypatch.setattr(neighbors, "MIN_PROBE_COUNT", 1)
    indices = find_neighbor_indices(points, 15, query)
    return (indices[:, :, None] == expected[:, None]).any(2).mean()


@pytest.mark.parametrize("k", [1, 2, 15, 200])
@pytest.mark.parametrize("n_dims", [2, 30, 100])
def test_distances_are_exact_far_from_the_origin(n_dims, k):
    points = (np.random.default_rng(0).standard_normal((1500, n_dims)) + 100).astype(np.float32)
    for query in (None, points[:40] + 0.1):
        expected = np.sort(cdist(points if query is None else query, points), axis=1)[:, :k]
        np.testing.assert_allclose(find_neighbors(points, k, query).distances, expected, atol=1e-4)


def test_neighbors_are_exact_in_tight_clusters_that_are_far_apart():
    rng = np.random.default_rng(0)
    points = np.repeat(1000 * np.eye(12)[:3], 900, axis=0) + 0.1 * rng.standard_normal((2700, 12))
    points = points.astype(np.float32)
    expected = np.sort(cdist(points, points), axis=1)[:, :10]
    np.testing.assert_allclose(find_neighbors(points, 10).distances, expected, atol=1e-4)


@pytest.mark.parametrize("n_cells", [40, 1300])
def test_first_neighbor_is_the_cell_itself_among_duplicates(n_cells):
    indices, distances = find_neighbors(np.zeros((n_cells, 12), np.float32), 5)
    assert indices[:, 0].tolist() == list(range(n_cells))
    assert np.diff(np.sort(indices), axis=1).all()
    assert not distances.any()


def test_empty_query_has_no_neighbors():
    assert find_neighbors(np.eye(3), 2, np.empty((0, 3))).distances.shape == (0, 2)


def test_neighbor_count_is_limited_to_the_reference_size():
    assert find_neighbors(np.eye(3), 10).indices.shape == (3, 3)


@pytest.mark.parametrize("n_dims", [10, 50])
@pytest.mark.parametrize("has_query", [False, True])
def test_approximate_search_reaches_the_target_recall(monkeypatch, has_query, n_dims):
    points = np.random.default_rng(0).standard_normal((8000, n_dims), np.float32)
    query = points[:2000] + 0.5 if has_query else None
    recall = measure_approximate_recall(monkeypatch, points, query)
    # The calibration sample leaves a standard error of about 0.003.
    assert neighbors.TARGET_RECALL - 0.01 < recall < 0.99


def test_search_probes_more_partitions_if_the_nearest_have_fewer_than_k_rows():
    points = np.random.default_rng(0).standard_normal((3000, 5), np.float32)
    indices = NeighborIndex(points).search(points[:20], 2000, probe_count=1)
    assert np.diff(np.sort(indices), axis=1).all()


def test_neighbors_do_not_depend_on_the_thread_count(monkeypatch):
    points = np.random.default_rng(0).integers(3, size=(5000, 8))
    monkeypatch.setattr(neighbors, "MAX_EXACT_REFERENCES", 0)
    monkeypatch.setattr(neighbors, "MIN_PROBE_COUNT", 1)
    results = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        results.append(find_neighbors(points, 15))
    np.testing.assert_array_equal(*results)


def test_approximate_search_reaches_the_target_recall_on_the_cortex(monkeypatch, shared):
    counts = anndata.read_h5ad(shared / "data/snare_cortex/rna.h5ad").X
    values = scale_features(log_normalize(csr_array(counts, dtype=np.float32)))
    points = compute_pca(values, 30, rng=np.random.default_rng(0))
    assert neighbors.TARGET_RECALL - 0.01 < measure_approximate_recall(monkeypatch, points) < 1


def test_query_with_other_dimensions_is_rejected():
    with pytest.raises(ValueError, match="query has 1 dimensions, but reference has 3"):
        find_neighbors(np.eye(3), 2, np.ones((4, 1)))
