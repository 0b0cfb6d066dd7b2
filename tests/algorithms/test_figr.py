import numpy as np
import pytest
from scipy import optimize
from scipy.sparse.csgraph import shortest_path

from multiome_bench.algorithms import figr
from multiome_bench.algorithms.figr import find_geodesic_candidates, pair_cells, solve_full_matching
from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbors


@pytest.mark.parametrize("seed", range(12))
def test_full_matching_cost_equals_linear_program_optimum(seed):
    rng = np.random.default_rng(seed)
    n_cells, max_matches = 25, rng.integers(2, 6)
    shape = n_cells, n_cells
    # About 10% of rows and columns have lower costs, so the max_matches constraint is active.
    cost = rng.random(shape) + np.outer(rng.random(n_cells) > 0.1, rng.random(n_cells) > 0.1)
    cost[(rng.random(shape) < 0.3) & ~np.eye(n_cells, dtype=bool)] = np.inf
    rows, columns = np.isfinite(cost).nonzero()
    indices = np.arange(n_cells)[:, None]
    incidence = np.vstack([rows == indices, columns == indices])
    optimum = optimize.milp(
        cost[rows, columns], constraints=(incidence, 1, max_matches), bounds=(0, 1)
    )

    pairs = solve_full_matching(cost, max_matches)
    assert cost[*pairs.T].sum() == pytest.approx(optimum.fun)
    for matched_indices in pairs.T:
        match_counts = np.bincount(matched_indices, minlength=n_cells)
        assert set(match_counts) <= set(range(1, max_matches + 1))


def test_chunked_pairing_pairs_nearby_cells_once_on_any_thread_count(monkeypatch):
    monkeypatch.setattr(figr, "MAX_UNCHUNKED_CELLS", 400)
    monkeypatch.setattr(figr, "CHUNK_SIZE", 200)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    rna, atac = np.random.default_rng(0).random((2, 500, 2))
    pairs = pair_cells(rna, atac, n_neighbors=30, search_range=0.2, rng=np.random.default_rng(1))
    assert len(set(pairs[:, 0])) == len(set(pairs[:, 1])) == len(pairs) > 350
    assert np.linalg.norm(rna[pairs[:, 0]] - atac[pairs[:, 1]], axis=1).mean() < 0.1

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    threaded_pairs = pair_cells(
        rna, atac, n_neighbors=30, search_range=0.2, rng=np.random.default_rng(1)
    )
    np.testing.assert_array_equal(threaded_pairs, pairs)


@pytest.mark.parametrize("rank", [1, 160, 400])
def test_geodesic_candidates_are_strictly_nearer_than_the_rank(rank):
    points = np.random.default_rng(0).random((700, 2))
    adjacency = build_adjacency(find_neighbors(points, 12).indices)
    graph = adjacency + adjacency.T
    row_nodes, column_nodes = np.arange(300), np.arange(300, 700)
    hop_counts = shortest_path(graph, unweighted=True, indices=row_nodes)[:, column_nodes]
    expected = hop_counts < np.sort(hop_counts)[:, [rank - 1]]
    candidates = find_geodesic_candidates(graph, row_nodes, column_nodes, rank)
    np.testing.assert_array_equal(candidates, expected)


def test_cells_are_paired_within_their_connected_component():
    rng = np.random.default_rng(0)
    # The last component has too few ATAC cells to be paired.
    rna_labels = rng.permutation(np.repeat([0, 1, 2], [90, 60, 80]))
    atac_labels = rng.permutation(np.repeat([0, 1, 2], [70, 100, 40]))
    rna, atac = (
        100 * np.eye(6)[labels] + rng.standard_normal((len(labels), 6))
        for labels in (rna_labels, atac_labels)
    )
    rows, columns = pair_cells(rna, atac, n_neighbors=30, search_range=0.2, rng=rng).T
    np.testing.assert_array_equal(rna_labels[rows], atac_labels[columns])
    assert set(rna_labels[rows]) == {0, 1}
