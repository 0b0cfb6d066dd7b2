"""StabMap's feature selection, and its regression of reference scores on shared features.

Reference: Ghazanfar, Guibentif and Marioni 2024, doi:10.1038/s41587-023-01766-z.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import qr, qr_delete, solve_triangular

from multiome_bench.assay import SCRNA, SNATAC
from multiome_bench.blocks.excess_variance import compute_excess_variance
from multiome_bench.blocks.features import select_top_indices
from multiome_bench.blocks.normalize import compute_log_counts, compute_zscores
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.contract import Inputs
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import compute_column_moments, select_columns
from multiome_bench.utils.typing import Array, Sparse

MAX_P = 0.05
# With fewer selected features, the next bound of `min_means` applies.
MIN_SELECTED_FEATURES = 50
# A column is linearly dependent if this fraction of its norm, or less, is outside earlier columns.
RANK_TOLERANCE = 1e-7


def select_features(
    counts: Sparse, max_count: int, min_means: Sequence[float], feature_kind: str
) -> tuple[Array, Sparse]:
    """Select the features whose variance significantly exceeds the trend.

    Parameters
    ----------
    counts
        Shape (n_cells, n_features).
    max_count
        The maximum number of features. Those with the largest excess variance are retained.
    min_means
        Lower bounds on the mean log count. The first that `MIN_SELECTED_FEATURES` features exceed
        applies, or else the last.
    feature_kind
        "genes" or "peaks", for error messages.

    Returns
    -------
    columns
        Shape (n_selected,): their indices, in ascending order.
    values
        Shape (n_cells, n_selected): their log counts.
    """
    values = compute_log_counts(counts)
    mean, variance = compute_column_moments(values)
    try:
        excess, p = compute_excess_variance(mean, variance)
    except UnsuitableDataError as error:
        raise UnsuitableDataError(f"StabMap cannot select {feature_kind}. {error}") from None
    for min_mean in min_means:
        is_eligible = (mean > min_mean) & (p <= MAX_P)
        if is_eligible.sum() >= MIN_SELECTED_FEATURES:
            break
    if not is_eligible.any():
        raise UnsuitableDataError(
            f"StabMap requires {feature_kind} with significant excess variance (p ≤ {MAX_P}), but "
            f"found none among {counts.shape[1]} {feature_kind} in {counts.shape[0]} cells"
        )
    columns = np.sort(select_top_indices(excess * is_eligible, max_count))
    return columns, select_columns(values, columns)


def embed_cells(
    data: Inputs,
    genes: Sparse,
    peaks: Sparse,
    n_comps: int,
    *,
    penalty: float,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Compute a PCA of the paired cells, and predict its scores for the other cells.

    Parameters
    ----------
    data
        Identifies the paired cells.
    genes, peaks
        The log counts of the selected features, of shapes (len(rna), n) and (len(atac), m).
    n_comps
        The maximum number of components.
    penalty
        As for `predict_scores`.
    rng
        Initialises the eigensolver.

    Returns
    -------
    The scores of the paired, of the RNA-only and of the ATAC-only cells, with n_comps columns.
    """
    paired_genes, query_genes = _scale_by_data_type(genes, data.rna_is_paired)
    paired_peaks, query_peaks = _scale_by_data_type(peaks, data.atac_is_paired)
    scores = compute_pca(
        np.hstack([paired_genes, paired_peaks], dtype=np.float32), n_comps, rng=rng
    )
    return (
        scores,
        predict_scores(paired_genes, scores, query_genes, penalty=penalty, data_type=SCRNA),
        predict_scores(paired_peaks, scores, query_peaks, penalty=penalty, data_type=SNATAC),
    )


def predict_scores(
    reference: Array, scores: Array, query: Array, *, penalty: float, data_type: str
) -> Array:
    """Regress `scores` on the features that vary in both data sets, and predict them for `query`.

    Parameters
    ----------
    reference, query
        Shapes (n_reference, n_features) and (n_query, n_features): each data set's own z-scores,
        which are 0 for a constant feature. Detecting linear dependence requires float64.
    scores
        Shape (n_reference, n_comps).
    penalty
        The ridge penalty on the squared coefficients, which excludes the intercept.
    data_type
        The data type of the query cells, for error messages.

    Returns
    -------
    Shape (n_query, n_comps).
    """
    if not len(query):
        return scores[:0]
    is_shared = reference.any(0) & query.any(0)
    if not is_shared.any():
        raise UnsuitableDataError(
            f"StabMap requires a selected feature that varies in both the {len(reference)} "
            f"multiome cells and the {len(query)} {data_type} cells, but found none"
        )
    design = np.column_stack([np.ones(len(reference)), reference[:, is_shared]])
    if penalty:
        design = np.vstack([design, np.sqrt(penalty) * np.eye(design.shape[1])[1:]])
        scores = np.pad(scores, ((0, len(design) - len(scores)), (0, 0)))
    coefficients = solve_ordered_least_squares(design, scores)
    return coefficients[0] + query[:, is_shared] @ coefficients[1:]


def solve_ordered_least_squares(design: Array, targets: Array) -> Array:
    """Solve least squares as R's `lm.fit` does, which is not the minimum-norm solution.

    A column that depends linearly on the columns before it gets the coefficient 0.

    Parameters
    ----------
    design
        Shape (n_rows, n_columns), float64, without a column of zeros.
    targets
        Shape (n_rows, n_targets).

    Returns
    -------
    Shape (n_columns, n_targets).
    """
    min_pivots = RANK_TOLERANCE * np.linalg.norm(design, axis=0)
    columns = np.arange(design.shape[1])
    # The columns that follow the design's triangular factor are Qᵀ·targets.
    r = qr(np.hstack([design, targets]), mode="r", check_finite=False)[0][: len(columns)]
    while True:
        rank = min(len(r), len(columns))
        is_dependent = np.abs(r.diagonal()[:rank]) <= min_pivots[columns[:rank]]
        if not is_dependent.any():
            break
        index = int(is_dependent.argmax())
        r = qr_delete(np.eye(len(r)), r, index, which="col", check_finite=False)[1]
        columns = np.delete(columns, index)
    coefficients = np.zeros((design.shape[1], targets.shape[1]))
    coefficients[columns[:rank]] = solve_triangular(r[:rank, :rank], r[:rank, len(columns) :])
    return coefficients


def _scale_by_data_type(values: Sparse, is_paired: Array) -> list[Array]:
    """Return the separate float64 z-scores of the paired and of the unpaired cells."""
    blocks = (values[mask].astype(np.float64).toarray() for mask in (is_paired, ~is_paired))
    return [compute_zscores(block) if len(block) else block for block in blocks]
