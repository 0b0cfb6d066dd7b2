"""Euclidean silhouette widths."""

from itertools import batched, pairwise

import numpy as np

from multiome_bench.blocks.neighbors import factor_squared_distances
from multiome_bench.numerics.sparse import compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

# A block of distances of this shape fits in the CPU cache.
ROWS_PER_BLOCK, COLUMNS_PER_BLOCK = 256, 512


def compute_silhouette_widths(embedding: Array, groups: Array) -> Array:
    """Compute the silhouette width (b − a) / max(a, b) of each cell.

    a is the cell's mean distance to the other cells of its group, and b is its smallest mean
    distance to the cells of another group.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    groups
        Shape (n_cells,): the group label of each cell. There must be at least 2 groups.

    Returns
    -------
    Shape (n_cells,). The width of the only cell in a group is 0.
    """
    _, codes, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    distance_sums = np.empty((len(codes), len(group_sizes)))
    distance_sums[order] = _sum_distances_by_group(embedding[order], codes[order])
    same_group = np.arange(len(codes)), codes
    a = distance_sums[same_group] * compute_reciprocal(group_sizes - 1.0)[codes]
    distance_sums[same_group] = np.inf
    b = (distance_sums / group_sizes).min(1)
    return (b - a) * compute_reciprocal(np.maximum(a, b)) * (group_sizes[codes] > 1)


def _sum_distances_by_group(points: Array, codes: Array) -> Array:
    """Return each point's sum of distances to each group. `codes` must be sorted."""
    left, right = factor_squared_distances(points, points, np.float64)
    group_bounds = np.append(0, np.bincount(codes).cumsum())

    def sum_chunk(rows: slice) -> tuple[Array, Array]:
        """Compare `rows`, of one group, with themselves and all later points."""
        row_sums = np.zeros((rows.stop - rows.start, len(group_bounds) - 1))
        column_sums = np.empty(len(points) - rows.start, np.float32)
        ones = np.ones(len(row_sums), np.float32)
        for chunk in iter_chunks(len(column_sums), 1, COLUMNS_PER_BLOCK):
            columns = slice(rows.start + chunk.start, rows.start + chunk.stop)
            # In a float32 product, distances within compact, distant groups lose all their digits.
            block = (left[rows] @ right[:, columns]).astype(np.float32)
            if chunk.start == 0:
                np.fill_diagonal(block, 0)
            np.sqrt(np.abs(block, out=block), out=block)
            column_sums[chunk] = ones @ block
            groups = np.arange(codes[columns][0], codes[columns][-1] + 1)
            row_sums[:, groups] += block @ (codes[columns, None] == groups).astype(np.float32)
        return row_sums, column_sums[len(row_sums) :]

    chunks = [
        slice(start, min(start + ROWS_PER_BLOCK, group_end))
        for group_start, group_end in pairwise(group_bounds)
        for start in range(group_start, group_end, ROWS_PER_BLOCK)
    ]
    sums = np.zeros((len(group_bounds) - 1, len(points)))
    # Batches limit the memory of the column sums.
    for batch in batched(chunks, 64, strict=False):
        for rows, (row_sums, column_sums) in zip(
            batch, map_in_threads(sum_chunk, batch), strict=True
        ):
            sums[:, rows] += row_sums.T
            sums[codes[rows.start], rows.stop :] += column_sums
    return sums.T
