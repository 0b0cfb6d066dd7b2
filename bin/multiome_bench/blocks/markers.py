"""The marker features of each cluster, by Welch's t-test against all other cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from multiome_bench.numerics.sparse import (
    compute_reciprocal,
    encode_one_hot,
    replace_values,
    sum_row_blocks,
)
from multiome_bench.numerics.sparse_products import multiply_to_dense
from multiome_bench.utils.typing import Array, Sparse


def compute_group_means(matrices: Sequence[Sparse], codes: Array, power: int = 1) -> Array:
    """Compute the mean of each feature in each group of cells.

    Parameters
    ----------
    matrices
        Each of shape (n_cells, n_features_i). They are treated as concatenated horizontally.
    codes
        Shape (n_cells,): the group index of each cell. No group may be empty.
    power
        The values are raised to this power before they are averaged.

    Returns
    -------
    Shape (n_groups, n_features), float64.
    """
    membership = encode_one_hot(codes)

    def sum_block(rows: slice, block: Sparse) -> Array:
        values = replace_values(block, block.data**power)
        return multiply_to_dense(membership[rows].T, values).astype(np.float64)

    sums = [sum_row_blocks(matrix, sum_block, 1 << 22) for matrix in matrices]
    return np.hstack(sums) / np.bincount(codes)[:, None]


def find_markers(
    matrices: Sequence[Sparse], codes: Array, *, max_p: float = 0.05, min_log2_fold: float = 0.5
) -> pd.DataFrame:
    """Find the features whose mean is higher in a cluster than in the rest of the cells.

    Parameters
    ----------
    matrices
        Each of shape (n_cells, n_features_i). They are treated as concatenated horizontally.
    codes
        Shape (n_cells,): the cluster index of each cell.
    max_p
        The exclusive upper bound on the adjusted p-value.
    min_log2_fold
        The exclusive lower bound on the log2 fold change.

    Returns
    -------
    One row for each marker, sorted by `cluster` and descending `t`. The columns are `cluster`,
    `feature` (a column index), `t`, `log2_fold` and `p`, which is two-sided and adjusted by
    Benjamini-Hochberg within each cluster.
    """
    cluster_sizes = np.bincount(codes)[:, None].astype(float)
    rest_sizes = len(codes) - cluster_sizes

    def compute_rest_means(cluster_means: Array) -> Array:
        sums = cluster_means * cluster_sizes
        return (sums.sum(0) - sums) * compute_reciprocal(rest_sizes)

    mean = compute_group_means(matrices, codes)
    mean_square = compute_group_means(matrices, codes, 2)
    rest_mean = compute_rest_means(mean)
    rest_mean_square = compute_rest_means(mean_square)

    # The squared standard errors of `mean` and `rest_mean`.
    squared_se = np.maximum(mean_square - mean**2, 0) * compute_reciprocal(cluster_sizes - 1)
    rest_squared_se = np.maximum(rest_mean_square - rest_mean**2, 0) * compute_reciprocal(
        rest_sizes - 1
    )
    t = (mean - rest_mean) * compute_reciprocal(np.sqrt(squared_se + rest_squared_se))
    degrees_of_freedom = (squared_se + rest_squared_se) ** 2 * compute_reciprocal(
        squared_se**2 * compute_reciprocal(cluster_sizes - 1)
        + rest_squared_se**2 * compute_reciprocal(rest_sizes - 1)
    )
    # The other p-values exceed `max_p`, so they cannot change an adjusted p-value below it.
    is_candidate = abs(t) > -ndtri(min(max_p, 1) / 2)
    p = np.ones(t.shape)
    p[is_candidate] = 2 * stdtr(
        np.maximum(degrees_of_freedom[is_candidate], 1), -abs(t[is_candidate])
    )
    p = adjust_row_p_values(p)
    log2_fold = np.log2((mean + 1e-9) / (np.maximum(rest_mean, 0) + 1e-9))

    is_marker = (p < max_p) & (log2_fold > min_log2_fold)
    clusters, features = is_marker.nonzero()
    markers = pd.DataFrame(
        {
            "cluster": clusters,
            "feature": features,
            "t": t[is_marker],
            "log2_fold": log2_fold[is_marker],
            "p": p[is_marker],
        }
    )
    return markers.sort_values(["cluster", "t"], ascending=[True, False], ignore_index=True)


def adjust_row_p_values(p: Array) -> Array:
    """Apply the Benjamini-Hochberg adjustment to each row, in place."""
    order = np.argsort(-p, axis=1)
    scaled = np.take_along_axis(p, order, 1) * p.shape[1] / np.arange(p.shape[1], 0, -1)
    np.put_along_axis(p, order, np.minimum.accumulate(scaled, axis=1), 1)
    return p
