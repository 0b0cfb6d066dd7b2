"""The comparison of imputed values with withheld counts."""

from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.normalize import compute_zscores, log_normalize
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.sparse import count_nonzero_per_column
from multiome_bench.utils.typing import Array, Sparse

N_FEATURES = 2000
# A feature is scored only if more cells than this have a nonzero count of it.
DETECTION_THRESHOLD = 10


class ScoredFeatures(NamedTuple):
    """The withheld and the imputed values of the features that are scored.

    Attributes
    ----------
    withheld
        Log-normalised counts, with shape (n_withheld_cells, n_features).
    imputed
        Shape (len(rows), n_features).
    rows
        The row of each imputed cell in `withheld`. A method may leave some cells out.
    """

    withheld: Array
    imputed: Array
    rows: Array


def select_scored_features(
    withheld: Sparse, imputed: FactoredMatrix, rows: Array
) -> ScoredFeatures:
    """Evaluate the `N_FEATURES` most variable features of `withheld`, which all methods share.

    Parameters
    ----------
    withheld
        Raw counts of shape (n_withheld_cells, n_features).
    imputed
        Imputed values of shape (n_imputed_cells, n_features).
    rows
        Shape (n_imputed_cells,): the row of each imputed cell in `withheld`, or −1 if it has none.
    """
    features = select_top_indices(
        compute_vst_variance(withheld) * (count_nonzero_per_column(withheld) > DETECTION_THRESHOLD),
        N_FEATURES,
    )
    if not len(features):
        raise UnsuitableDataError(
            f"no variable feature is detected in more than {DETECTION_THRESHOLD} of the "
            f"{withheld.shape[0]} cells with withheld counts; draw more cells"
        )
    has_row = rows >= 0
    return ScoredFeatures(
        log_normalize(withheld, columns=features).toarray(),
        imputed.take_features(features).to_dense(slice(None))[has_row],
        rows[has_row],
    )


def compute_mean_correlation(features: ScoredFeatures) -> float:
    """Return the mean over features of the Pearson correlation across cells.

    Values that were not imputed count as uncorrelated.
    """
    cell_count, feature_count = features.withheld.shape
    true_zscores = compute_zscores(features.withheld)[features.rows]
    imputed_zscores = compute_zscores(features.imputed.astype(np.float64))
    norm_product = np.sqrt(max(len(imputed_zscores) - 1, 1) * (cell_count - 1))
    return float(np.vdot(imputed_zscores, true_zscores) / (feature_count * norm_product))


def compute_mean_auprc(features: ScoredFeatures) -> float:
    """Return the mean over features of the average precision for the cells with a count.

    Cells that were not imputed are ranked last. Tied cells share one threshold.
    """
    scores = np.full(features.withheld.shape, -np.inf, np.float32)
    scores[features.rows] = features.imputed
    average_precisions = []
    for feature_scores, is_detected in zip(
        scores.T.copy(), (features.withheld > 0).T.copy(), strict=True
    ):
        thresholds = np.sort(feature_scores[is_detected])
        true_counts = len(thresholds) - np.searchsorted(thresholds, thresholds)
        called_counts = len(feature_scores) - np.searchsorted(np.sort(feature_scores), thresholds)
        average_precisions.append(np.mean(true_counts / called_counts))
    return float(np.mean(average_precisions))
