import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from multiome_bench.blocks import umap
from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.blocks.umap import compute_umap, compute_umap_2d, project_onto_umap


def test_projected_cells_are_nearest_to_reference_cells_with_the_same_label(simulate_blobs):
    points, labels = simulate_blobs(4, separation=6, blob_size=100)
    reference, reference_labels = points[::2], labels[::2]
    query, query_labels = points[1::2], labels[1::2]
    rng = np.random.default_rng(0)
    indices, distances = find_neighbors(reference, 16)
    layout = compute_umap(Neighbors(indices[:, 1:], distances[:, 1:]), rng=rng)
    projected = project_onto_umap(layout, find_neighbors(reference, 15, query), rng=rng)
    nearest_indices = find_neighbors(layout, 1, projected).indices[:, 0]
    assert (reference_labels[nearest_indices] == query_labels).mean() > 0.98


def test_layout_of_a_curve_keeps_its_order():
    # A random initialisation would tear the curve into segments.
    rng = np.random.default_rng(0)
    parameters = np.sort(rng.random(600))
    points = 10 * parameters[:, None] + rng.standard_normal((600, 10))
    layout = compute_umap_2d(points, rng)
    assert abs(np.corrcoef(layout[:, 0], parameters)[0, 1]) > 0.9


@pytest.mark.parametrize("n_blobs", [3, 12])
def test_disconnected_components_stay_apart(simulate_blobs, n_blobs):
    points, labels = simulate_blobs(n_blobs, separation=50)
    layout = compute_umap_2d(points, np.random.default_rng(0))
    assert (labels[find_neighbors(layout, 10).indices] == labels[:, None]).mean() > 0.99


@pytest.mark.parametrize("n_cells", [20, 300])
def test_layout_of_identical_cells_is_finite(n_cells):
    assert np.isfinite(compute_umap_2d(np.ones((n_cells, 5)), np.random.default_rng(0))).all()


def test_initial_layout_does_not_depend_on_the_blas_thread_count(monkeypatch):
    monkeypatch.setattr(umap, "optimize_layout", lambda _graph, initial, **_: initial)
    indices, distances = find_neighbors(np.random.default_rng(0).standard_normal((25_003, 4)), 6)
    neighbors = Neighbors(indices[:, 1:], distances[:, 1:])
    layouts = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            layouts.append(compute_umap(neighbors, rng=np.random.default_rng(0)))
    np.testing.assert_array_equal(*layouts)
