"""Normalisation and scaling, as each method defines them."""

from typing import Literal

import numpy as np

from multiome_bench.numerics.entries import LN_2, scale_entries
from multiome_bench.numerics.sparse import (
    compute_column_moments,
    compute_reciprocal,
    count_nonzero_per_column,
    get_row_block,
    iter_chunks,
    map_row_blocks,
    replace_values,
    replace_values_and_prune,
    select_columns,
    sum_column_squares,
    sum_columns,
    sum_rows,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

type Binarization = Literal["zero", "mean", "three_states"]


def normalize_total(
    counts: Sparse, target_sum: float = 1.0, columns: Array | None = None
) -> Sparse:
    """Scale the counts of each cell to the same sum.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).
    target_sum
        The sum of each non-empty cell after scaling.
    columns
        The features to return, by default all. The cell totals are over all features.

    Returns
    -------
    Shape (n_cells, n_columns). Without `columns`, it shares the index arrays of `counts`.
    """
    return _scale_to_total(counts, target_sum, columns, log1p=False)


def log_normalize(counts: Sparse, target_sum: float = 1e4, columns: Array | None = None) -> Sparse:
    """Compute ln(1 + `target_sum` · count / cell total).

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).
    target_sum
        The sum of each non-empty cell before the logarithm.
    columns
        The features to return, by default all. The cell totals are over all features.

    Returns
    -------
    Shape (n_cells, n_columns). Without `columns`, it shares the index arrays of `counts`.
    """
    return _scale_to_total(counts, target_sum, columns, log1p=True)


def compute_log_counts(counts: Sparse) -> Sparse:
    """Compute scran's log counts: log₂(1 + count / s), with s = cell total / mean cell total.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).

    Returns
    -------
    Shape (n_cells, n_features). It shares the index arrays of `counts`.
    """
    values = log_normalize(counts, float(sum_rows(counts).mean()))
    map_row_blocks(values, lambda _, block: block.data / LN_2, values.data)
    return values


def tfidf(counts: Sparse, kept: Array | None = None, *, overwrite: bool = False) -> Sparse:
    """Compute Signac's TF-IDF: ln(1 + 10⁴ · (count / cell total) · (n_cells / feature total)).

    Parameters
    ----------
    counts
        Shape (n_cells, n_features), floating-point.
    kept
        Shape (n_features,): a boolean mask. Features where it is False contribute to the cell
        totals, and are 0 in the result.
    overwrite
        Whether to write the result into `counts.data`, which saves memory and invalidates `counts`.

    Returns
    -------
    Shape (n_cells, n_features). It shares the index arrays of `counts`, so it may store zeros.
    """
    cell_factors = 1e4 * compute_reciprocal(sum_rows(counts))
    idf = counts.shape[0] * compute_reciprocal(sum_columns(counts))
    if kept is not None:
        idf *= kept
    out = counts.data if overwrite else None
    return replace_values(counts, scale_entries(counts, cell_factors, idf, log1p=True, out=out))


def compute_glue_tfidf(counts: Sparse) -> Sparse:
    """Compute scglue's TF-IDF: divide counts by their feature's total, and then log-normalise.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).

    Returns
    -------
    Shape (n_cells, n_features). It shares the index arrays of `counts`.
    """
    idf = compute_reciprocal(sum_columns(counts))
    return log_normalize(replace_values(counts, scale_entries(counts, column_factors=idf)))


def quantile_normalize_genes(counts: Array) -> Array:
    """Quantile-normalise as scMoMaT does: map each gene, by rank, to the genes' mean quantiles.

    Parameters
    ----------
    counts
        Shape (n_cells, n_genes), dense.

    Returns
    -------
    Shape (n_cells, n_genes), scaled to a maximum of 1.
    """
    from scipy.stats import rankdata

    mean_quantiles = np.sort(counts, axis=0).mean(1)
    values = mean_quantiles[rankdata(counts, axis=0).astype(int) - 1]
    return values / (values.max() or 1)


def compute_zscores(values: Array, axis: int = 0) -> Array:
    """Standardise to mean 0 and SD 1, with the denominator n − 1.

    Parameters
    ----------
    values
        A dense floating-point vector or matrix, usually of shape (n_cells, n_features).
    axis
        The axis along which the mean and the SD are computed.

    Returns
    -------
    A new array with the shape and dtype of `values`. It is 0 where the SD is 0.
    """
    if values.ndim == 1:
        return compute_zscores(values[:, None])[:, 0]
    zscores = np.empty(values.shape, values.dtype)

    def standardize_chunk(chunk: slice) -> None:
        index = (slice(None), chunk) if axis == 0 else (chunk, slice(None))
        mean = values[index].mean(axis, keepdims=True, dtype=np.float64)
        centred = values[index] - mean.astype(values.dtype)
        sums_of_squares = np.square(centred).sum(axis, keepdims=True, dtype=np.float64)
        sd = np.sqrt(sums_of_squares / max(values.shape[axis] - 1, 1))
        np.multiply(centred, compute_reciprocal(sd).astype(values.dtype), out=zscores[index])

    # A chunk has at least 64 columns, because narrower ones would waste most of each cache line.
    chunks = iter_chunks(values.shape[1 - axis], min(values.shape[axis], 1 << 12), 1 << 18)
    map_in_threads(standardize_chunk, chunks)
    return zscores


def scale_features(values: Sparse) -> Array:
    """Scale as Seurat's ScaleData does: z-score each feature, and clip above at 10.

    Parameters
    ----------
    values
        Shape (n_cells, n_features).

    Returns
    -------
    Shape (n_cells, n_features), dense.
    """
    mean, variance = compute_column_moments(values)
    # Rounding leaves a constant feature with a tiny variance.
    inverse_sd = compute_reciprocal(np.sqrt(variance * (variance > 1e-12 * mean**2)))
    scaled = np.empty(values.shape, values.dtype)

    def scale_rows(rows: slice) -> None:
        block = get_row_block(values, rows).toarray(out=scaled[rows])
        block -= mean.astype(block.dtype)
        block *= inverse_sd.astype(block.dtype)
        np.minimum(block, 10, out=block)

    map_in_threads(scale_rows, iter_chunks(*values.shape))
    return scaled


def scale_without_centering(values: Sparse) -> Sparse:
    """Scale as LIGER does: divide each feature by √(sum of squares / (n_cells − 1)).

    Parameters
    ----------
    values
        Shape (n_cells, n_features).

    Returns
    -------
    Shape (n_cells, n_features). It shares the index arrays of `values`.
    """
    sums_of_squares = sum_column_squares(values)
    factors = compute_reciprocal(np.sqrt(sums_of_squares / max(values.shape[0] - 1, 1)))
    return replace_values(values, scale_entries(values, column_factors=factors))


def l2_normalize(values: Array) -> Array:
    """Scale each row to unit Euclidean norm.

    Parameters
    ----------
    values
        Shape (n_cells, n_dims), dense.

    Returns
    -------
    A new array of shape (n_cells, n_dims). Rows of zeros remain zero.
    """
    return values * compute_reciprocal(np.linalg.norm(values, axis=1, keepdims=True))


def binarize_counts(counts: Sparse, rule: Binarization = "zero") -> Sparse:
    """Discretise counts into two or three states.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features), without stored zeros.
    rule
        "zero" maps non-zero counts to 1. "mean" maps counts above the feature's mean to 1, and
        the others to 0. "three_states" maps counts above the mean of the feature's non-zero counts
        to 2, and the other non-zero counts to 1.

    Returns
    -------
    Shape (n_cells, n_features).
    """
    if rule == "zero":
        return replace_values(counts, np.ones_like(counts.data))
    n_cells = counts.shape[0] if rule == "mean" else np.maximum(count_nonzero_per_column(counts), 1)
    is_above_mean = counts.data > (sum_columns(counts) / n_cells)[counts.indices]
    return replace_values_and_prune(counts, is_above_mean + np.float32(rule == "three_states"))


def _scale_to_total(
    counts: Sparse, target_sum: float, columns: Array | None, *, log1p: bool
) -> Sparse:
    cell_factors = target_sum * compute_reciprocal(sum_rows(counts))
    if columns is not None:
        counts = select_columns(counts, columns)
    return replace_values(counts, scale_entries(counts, cell_factors, log1p=log1p))
