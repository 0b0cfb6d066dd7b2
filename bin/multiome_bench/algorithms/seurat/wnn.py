"""Weighted nearest neighbours (WNN) of cells that are measured in two modalities.

Reference: Hao et al. 2021, doi:10.1016/j.cell.2021.04.048. Neighbours come from
`find_neighbors`, where Seurat uses Annoy.
"""

from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import Neighbors, compute_neighbor_distances, find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array


class WeightedNeighbors(NamedTuple):
    """The result of `find_weighted_neighbors`.

    Attributes
    ----------
    neighbors
        Indices and distances, each of shape (n_cells, k). A cell is not its own neighbour.
    weights
        Modality weights, shape (n_cells, 2). Rows sum to 1.
    """

    neighbors: Neighbors
    weights: Array


class _Modality:
    """One modality's embedding, with the kernel that converts its distances to affinities."""

    def __init__(self, embedding: Array, k: int, n_candidates: int) -> None:
        self.points = np.ascontiguousarray(l2_normalize(embedding), np.float32)
        neighbors = find_neighbors(self.points, max(n_candidates, k + 1))
        self.candidate_indices = neighbors.indices[:, 1:]
        self.neighbor_indices = neighbors.indices[:, 1:k]
        self.nearest_distances = neighbors.distances[:, 1:2].copy()
        self.bandwidth = np.maximum(self._compute_bandwidth(neighbors.indices[:, :k]), 1e-12)

    def compute_neighbor_affinity(self, rows: slice, indices: Array) -> Array:
        """Return the affinity of each cell of `rows` to the cells in its row of `indices`."""
        distances = compute_neighbor_distances(self.points[rows], self.points, indices)
        return self._apply_kernel(distances, rows)

    def compute_prediction_affinity(self, indices: Array) -> Array:
        """Return each cell's affinity to the mean of the cells in its row of `indices`."""
        predicted = build_adjacency(indices) @ self.points / indices.shape[1]
        return self._apply_kernel(np.linalg.norm(self.points - predicted, axis=1, keepdims=True))

    def _apply_kernel(self, distances: Array, rows: slice = slice(None)) -> Array:
        excess = np.maximum(distances - self.nearest_distances[rows], 0)
        return np.exp(-excess / self.bandwidth[rows])

    def _compute_bandwidth(self, indices: Array) -> Array:
        """Average the distances to the k cells with the smallest non-zero neighbour overlap.

        Each distance is reduced by the distance to the nearest neighbour.
        """
        indices = np.ascontiguousarray(indices)
        reverse = build_adjacency(indices).tocsc()

        def compute_chunk(rows: slice) -> Array:
            squares = np.full(indices[rows].shape, -1, np.float32)
            _find_farthest_overlapping_cells(
                self.points[rows],
                indices[rows],
                self.points,
                reverse.indptr,
                reverse.indices,
                np.zeros(len(indices), np.int32),
                np.empty(len(indices) + 1, np.int32),
                np.empty(indices.shape[1] + 1, np.int32),
                squares,
            )
            excess = np.maximum(np.sqrt(np.maximum(squares, 0)) - self.nearest_distances[rows], 0)
            return excess.mean(1, keepdims=True, where=squares >= 0)

        return np.vstack(map_in_threads(compute_chunk, iter_chunks(len(indices), 1, 512)))


def find_weighted_neighbors(
    first_embedding: Array, second_embedding: Array, *, k: int = 20, n_candidates: int = 200
) -> WeightedNeighbors:
    """Weight each cell's two modalities, and rank its neighbours by their weighted affinity.

    A modality's weight grows with how much better its own neighbours predict the cell than the
    other modality's neighbours do.

    Parameters
    ----------
    first_embedding, second_embedding
        The same cells in each modality, shape (n_cells, n_comps). `n_comps` may differ.
    k
        Number of neighbours.
    n_candidates
        Number of nearest cells in each modality from which the neighbours are selected.

    Raises
    ------
    UnsuitableDataError
        If there are no more than `k` cells.
    """
    if len(first_embedding) <= k:
        raise UnsuitableDataError(
            f"WNN requires more than n_neighbors={k} multiome cells, and has {len(first_embedding)}"
        )
    first = _Modality(first_embedding, k, n_candidates)
    second = _Modality(second_embedding, k, n_candidates)
    scores = np.hstack(
        [_compute_modality_score(first, second), _compute_modality_score(second, first)]
    ).clip(0, 200)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)

    def select_neighbors(rows: slice) -> tuple[Array, Array]:
        candidates = np.hstack([first.candidate_indices[rows], second.candidate_indices[rows]])
        candidates.sort(axis=1)
        affinity = weights[rows, :1] * first.compute_neighbor_affinity(rows, candidates)
        affinity += weights[rows, 1:] * second.compute_neighbor_affinity(rows, candidates)
        # A candidate of both modalities occurs twice; its second occurrence ranks last.
        affinity[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -1
        # The bits of non-negative floats sort as integers do. Ties are ordered by index.
        keys = -affinity.view(np.int32).astype(np.int64) << 32 | np.arange(affinity.shape[1])
        columns = np.sort(keys, axis=1)[:, :k].astype(np.int32)
        distances = np.sqrt(np.clip((1 - np.take_along_axis(affinity, columns, 1)) / 2, 0, 1))
        return np.take_along_axis(candidates, columns, 1), distances

    chunks = map_in_threads(select_neighbors, iter_chunks(len(weights), 1, 512))
    return WeightedNeighbors(Neighbors(*map(np.vstack, zip(*chunks, strict=True))), weights)


def _compute_modality_score(modality: _Modality, other_modality: _Modality) -> Array:
    """Return the ratio of within- to cross-modality prediction affinity, shape (n_cells, 1)."""
    within_affinity = modality.compute_prediction_affinity(modality.neighbor_indices)
    cross_affinity = modality.compute_prediction_affinity(other_modality.neighbor_indices)
    return within_affinity / (cross_affinity + 1e-4)


@compile_kernel
def _find_farthest_overlapping_cells(
    query: Array,
    neighbors: Array,
    points: Array,
    reverse_indptr: Array,
    reverse_indices: Array,
    overlaps: Array,
    candidates: Array,
    histogram: Array,
    squares: Array,
) -> None:
    """Find each query's k cells with the smallest non-zero overlap, and of ties the k farthest.

    Their squared distances replace the last values of the query's row of `squares`, which are
    negative, in ascending order. `neighbors` has shape (n_queries, k), and the reverse arrays list
    the `points` that have each cell as a neighbour. `overlaps` (zeros), `candidates` and
    `histogram` are buffers.
    """
    k = neighbors.shape[1]
    for row in range(len(query)):
        n_candidates = 0
        for neighbor in neighbors[row]:
            for cell in reverse_indices[reverse_indptr[neighbor] : reverse_indptr[neighbor + 1]]:
                candidates[n_candidates] = cell
                n_candidates += overlaps[cell] == 0
                overlaps[cell] += 1
        histogram.fill(0)
        for cell in candidates[:n_candidates]:
            histogram[overlaps[cell]] += 1
        max_overlap = n_selected = 0
        while n_selected < k and max_overlap < k:
            max_overlap += 1
            n_selected += histogram[max_overlap]

        farthest = squares[row]
        for cell in candidates[:n_candidates]:
            is_selected = overlaps[cell] <= max_overlap
            overlaps[cell] = 0
            if not is_selected:
                continue
            square = np.float32(0)
            for dim in range(query.shape[1]):
                difference = query[row, dim] - points[cell, dim]
                square += difference * difference
            rank = 0
            while rank < k and farthest[rank] < square:
                if rank:
                    farthest[rank - 1] = farthest[rank]
                rank += 1
            if rank:
                farthest[rank - 1] = square
