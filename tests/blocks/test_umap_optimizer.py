import numpy as np
import pytest
from numba import njit
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from multiome_bench.blocks import umap_optimizer
from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.umap_optimizer import optimize_layout

# UMAP's published a and b, by min_dist.
CURVES = {0.01: (1.8956, 0.8006), 0.3: (0.9922, 1.1123)}


@njit
def run_sequential_umap(positions, heads, tails, rates, a, b, n_epochs):
    """UMAP's optimisation as published, one edge at a time."""
    np.random.seed(0)  # noqa: NPY002
    for epoch in range(n_epochs):
        learning_rate = 1 - epoch / n_epochs
        for edge in range(len(rates)):
            if int((epoch + 1) * rates[edge]) == int(epoch * rates[edge]):
                continue
            for step in range(6):
                head = heads[edge]
                tail = np.random.randint(len(positions)) if step else tails[edge]  # noqa: NPY002
                squared = 1e-12
                for dim in range(positions.shape[1]):
                    squared += (positions[head, dim] - positions[tail, dim]) ** 2
                power = a * squared**b
                scale = 2 * b / (1 + power) * (1 / (1e-3 + squared) if step else -power / squared)
                for dim in range(positions.shape[1]):
                    gradient = scale * (positions[head, dim] - positions[tail, dim])
                    shift = learning_rate * min(max(gradient, -4.0), 4.0)
                    positions[head, dim] += shift
                    if not step:
                        positions[tail, dim] -= shift


def measure_layout(layout, edges):
    """Return the mean length of an edge, and the mean distance between cells."""
    lengths = np.linalg.norm(layout[edges.row] - layout[edges.col], axis=1)
    return np.average(lengths, weights=edges.data), pdist(layout).mean()


def measure_mean_over_seeds(graph, initial, min_dist):
    options = {"min_dist": min_dist, "n_epochs": 300, "learning_rate": 1}
    generators = np.random.default_rng(0).spawn(5)
    layouts = [optimize_layout(graph, initial, rng=rng, **options) for rng in generators]
    return np.mean([measure_layout(layout, graph.tocoo()) for layout in layouts], axis=0)


@pytest.mark.parametrize(("n_comps", "min_dist"), [(2, 0.3), (5, 0.01)])
def test_layout_matches_sequential_umap(simulate_blobs, n_comps, min_dist):
    points, _ = simulate_blobs(8, separation=3, blob_size=75)
    graph, initial = compute_connectivities(find_neighbors(points, 15)), points[:, :n_comps]
    measurements = []
    for rng in np.random.default_rng(0).spawn(4):
        order = rng.permutation(len(points))
        edges, layout = graph[order][:, order].sorted_indices().tocoo(), initial[order]
        run_sequential_umap(layout, edges.row, edges.col, edges.data, *CURVES[min_dist], 300)
        measurements.append(measure_layout(layout, edges))
    expected_edge_length, expected_distance = np.mean(measurements, axis=0)
    edge_length, distance = measure_mean_over_seeds(graph, initial, min_dist)
    assert edge_length == pytest.approx(expected_edge_length, rel=0.05)
    # The gaps between clusters are the least reproducible part of a UMAP.
    assert distance == pytest.approx(expected_distance, rel=0.1)


@pytest.mark.parametrize("min_dist", CURVES)
def test_projection_follows_the_gradient(min_dist):
    # Every neighbour and every negative sample is at the origin.
    distances, weights = np.geomspace(0.5, 4, 300), np.linspace(0.1, 1, 300)
    layout = optimize_layout(
        csr_array(weights[:, None]),
        distances[:, None],
        min_dist=min_dist,
        n_epochs=1000,
        learning_rate=1e-3,
        rng=np.random.default_rng(0),
        reference=np.zeros((1, 1)),
    )
    a, b = CURVES[min_dist]
    expected = distances.copy()
    for epoch in range(1000):
        power = a * expected ** (2 * b)
        repulsion = np.minimum(2 * b * expected / ((1e-3 + expected**2) * (1 + power)), 4)
        attraction = 2 * b * power / (expected * (1 + power))
        expected += 1e-3 * (1 - epoch / 1000) * weights * (5 * repulsion - attraction)
    np.testing.assert_allclose(layout[:, 0], expected, atol=0.01)


def test_layout_does_not_depend_on_the_thread_count(monkeypatch, simulate_blobs):
    monkeypatch.setattr(umap_optimizer, "CELLS_PER_TASK", 100)
    points, _ = simulate_blobs(5, separation=3, blob_size=90)
    graph = compute_connectivities(find_neighbors(points, 15))
    layouts = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        rng = np.random.default_rng(0)
        layouts.append(
            optimize_layout(graph, points, min_dist=0.3, n_epochs=20, learning_rate=1, rng=rng)
        )
    np.testing.assert_array_equal(*layouts)


def test_non_finite_weight_is_rejected():
    graph, rng = csr_array([[0, np.nan], [1, 0]]), np.random.default_rng(0)
    with pytest.raises(ValueError, match="finite edge weights"):
        optimize_layout(graph, np.eye(2), min_dist=0.3, n_epochs=1, learning_rate=1, rng=rng)


def test_layout_does_not_depend_on_the_order_of_a_cells_edges(simulate_blobs):
    points, _ = simulate_blobs(8, separation=3, blob_size=75)
    graph = compute_connectivities(find_neighbors(points, 15)).tocoo()
    indptr, measurements = graph.tocsr().indptr, []
    for sign in (1, -1):
        order = np.lexsort((sign * graph.data, graph.row))
        reordered = csr_array((graph.data[order], graph.col[order], indptr))
        measurements.append(measure_mean_over_seeds(reordered, points[:, :2], 0.3))
    np.testing.assert_allclose(*measurements, rtol=0.05)
