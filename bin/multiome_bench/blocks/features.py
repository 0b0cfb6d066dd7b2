"""Feature selection for genes and peaks."""

from functools import reduce
from statistics import NormalDist

import numpy as np
import pandas as pd

from multiome_bench.blocks.normalize import log_normalize, normalize_total, tfidf
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.entries import scale_entries
from multiome_bench.numerics.loess import fit_loess
from multiome_bench.numerics.sparse import (
    ENTRIES_PER_BLOCK,
    compute_column_moments,
    compute_reciprocal,
    count_nonzero_per_column,
    map_row_blocks,
    replace_values,
    replace_values_and_prune,
    sum_columns,
    sum_row_blocks,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse


def select_top_indices(scores: Array, max_count: int) -> Array:
    """Return the indices of at most `max_count` positive `scores`, in descending order of score.

    `scores` has shape (n_features,). Ties keep ascending index order.
    """
    order = np.argsort(-scores, kind="stable")[:max_count]
    return order[scores[order] > 0]


def compute_vst_variance(counts: Sparse, *, span: float = 0.3) -> Array:
    """Compute the standardised variance by which Seurat's "vst" method ranks genes.

    Centred counts are divided by the SD that a loess of variance on mean predicts, and clipped
    above at √n_cells (Stuart et al. 2019).

    Parameters
    ----------
    counts
        Shape (n_cells, n_genes).
    span
        The span of the loess.

    Returns
    -------
    Shape (n_genes,), float32. The value of a constant gene is 0.

    Raises
    ------
    UnsuitableDataError
        If fewer than 2 genes have non-zero variance.
    """
    n_cells = counts.shape[0]
    mean, variance = compute_column_moments(counts)
    is_variable = variance > 0
    if is_variable.sum() < 2:
        raise UnsuitableDataError(
            "Selecting variable genes requires at least 2 genes with non-zero variance, "
            f"but found {is_variable.sum()} in {n_cells} cells"
        )
    trend = fit_loess(np.log10(mean[is_variable]), np.log10(variance[is_variable]), span)
    inverse_sd = np.zeros_like(mean)
    inverse_sd[is_variable] = 10 ** (-trend / 2)

    upper_limits = mean + np.sqrt(n_cells) * compute_reciprocal(inverse_sd)

    def sum_excess_squares(_: slice, block: Sparse) -> Array:
        """Sum what each stored entry adds to the squared deviation of a zero, which is mean²."""
        clipped = np.minimum(block.data, upper_limits.take(block.indices))
        terms = clipped * (clipped - 2 * mean.take(block.indices))
        return sum_columns(replace_values(block, terms))

    squares = sum_row_blocks(counts, sum_excess_squares, ENTRIES_PER_BLOCK) + n_cells * mean**2
    # Genes with the same counts in different cells then tie, whatever the order of their sums.
    return (squares * inverse_sd**2 / (n_cells - 1)).astype(np.float32)


def drop_rare_peaks(counts: Sparse, groups: Array | None = None, *, min_cells: int = 10) -> Sparse:
    """Set rarely detected peaks to 0, separately in each group of cells.

    Lee et al. filter snATAC and multiome cells separately, and merge them with zero padding.

    Parameters
    ----------
    counts
        Shape (n_cells, n_peaks), without stored zeros.
    groups
        Shape (n_cells,): the group label of each cell. By default all cells form one group.
    min_cells
        The minimum number of a group's cells in which a peak must be detected.

    Returns
    -------
    Shape (n_cells, n_peaks). It shares the index arrays of `counts`, so it may store zeros.

    Raises
    ------
    UnsuitableDataError
        If no peak is retained in any group.
    """
    if groups is None:
        groups = np.zeros(counts.shape[0])
    if not len(groups):
        return counts
    group_names, codes = np.unique(groups, return_inverse=True)

    def count_detections(rows: slice, block: Sparse) -> Array:
        detection_counts = np.zeros((len(group_names), block.shape[1]), np.float32)
        is_detected = replace_values(block, np.ones_like(block.data))
        for code in np.unique(codes[rows]):
            detection_counts[code] = (codes[rows] == code).astype(np.float32) @ is_detected
        return detection_counts

    is_common = sum_row_blocks(counts, count_detections) >= min_cells
    if not is_common.any():
        raise UnsuitableDataError(
            f"Peak filtering requires a peak that is detected in at least {min_cells} cells, "
            f"but found none among {counts.shape[1]} peaks"
        )

    def mask_rare_entries(rows: slice, block: Sparse) -> Array:
        block_codes = np.unique(codes[rows])
        return reduce(
            np.add,
            (scale_entries(block, codes[rows] == code, is_common[code]) for code in block_codes),
        )

    return replace_values(counts, map_row_blocks(counts, mask_rare_entries))


def compute_common_peak_tfidf(counts: Sparse, groups: Array | None = None) -> Sparse:
    """Compute Signac's TF-IDF of the peaks that `drop_rare_peaks` retains.

    Parameters
    ----------
    counts
        Shape (n_cells, n_peaks).
    groups
        Shape (n_cells,): the groups in which peaks are filtered separately.

    Returns
    -------
    Shape (n_cells, n_peaks).
    """
    return tfidf(drop_rare_peaks(counts, groups), overwrite=True)


def mask_columns(matrix: Sparse, mask: Array) -> Sparse:
    """Set the columns where `mask` is False to 0, which preserves the column indices.

    Parameters
    ----------
    matrix
        Shape (n_cells, n_features).
    mask
        Shape (n_features,), boolean.

    Returns
    -------
    Shape (n_cells, n_features), without stored zeros.
    """
    return replace_values_and_prune(matrix, scale_entries(matrix, column_factors=mask))


def select_liger_genes(counts: Sparse) -> Array:
    """Select genes whose count fractions vary more than sampling explains (Welch et al. 2019).

    Parameters
    ----------
    counts
        Shape (n_cells, n_genes).

    Returns
    -------
    Shape (n_genes,): a boolean mask.
    """
    totals = sum_rows(counts)
    is_expressed = count_nonzero_per_column(counts) > 0
    mean, variance = compute_column_moments(normalize_total(counts))
    noise_factor = np.mean(1 / totals[totals > 0])
    quantile = NormalDist().inv_cdf(1 - 0.99 / (2 * is_expressed.sum()))
    upper_bound = mean + quantile * np.sqrt(mean * noise_factor / len(totals))
    return (variance / noise_factor > upper_bound) & (variance > mean * noise_factor * 10**0.1)


def select_cobolt_features(counts: Sparse, quantiles: tuple[float, float]) -> Array:
    """Select features as Cobolt does: detected in over 5 cells, with a total count over 10.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).
    quantiles
        A feature's total count must also lie between these quantiles of all totals, inclusive.

    Returns
    -------
    Shape (n_features,): a boolean mask.
    """
    totals = sum_columns(counts)
    lower_bound, upper_bound = np.quantile(totals, quantiles)
    is_detected = (count_nonzero_per_column(counts) > 5) & (totals > 10)
    return is_detected & (lower_bound <= totals) & (totals <= upper_bound)


def select_genes_by_dispersion(counts: Sparse, n_genes: int) -> Array:
    """Select scanpy's default variable genes: log dispersion, z-scored in 20 bins of log mean.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).
    n_genes
        The maximum number of genes. Constant genes are never selected.

    Returns
    -------
    Shape (n_selected,): column indices, in descending order of z-score.
    """
    mean, variance = compute_column_moments(normalize_total(counts, 1e4))
    candidates = np.flatnonzero(variance > 0)
    if not len(candidates):
        return candidates
    dispersion = pd.Series(np.log(variance[candidates] / mean[candidates]))
    bins = dispersion.groupby(pd.cut(np.log1p(mean), 20, labels=False)[candidates])
    # The z-score of the only gene in a bin is defined as 1.
    zscores = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1)
    return candidates[np.argsort(-zscores.to_numpy(), kind="stable")[:n_genes]]


def extract_variable_features(counts: Sparse, n_features: int) -> Array:
    """Return the log-normalised values of the features that `select_genes_by_dispersion` selects.

    Parameters
    ----------
    counts
        Shape (n_cells, n_input_features).
    n_features
        The maximum number of features to select.

    Returns
    -------
    Shape (n_cells, n_selected), dense.

    Raises
    ------
    UnsuitableDataError
        If fewer than 2 features are selected.
    """
    columns = select_genes_by_dispersion(counts, n_features)
    if len(columns) < 2:
        raise UnsuitableDataError(
            f"At least 2 variable features are required (n_features={n_features}), "
            f"but found {len(columns)} in {counts.shape[0]} cells"
        )
    return log_normalize(counts, columns=columns).toarray()
