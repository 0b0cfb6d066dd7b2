"""What the values of matrices reveal about their origin.

The arguments are samples of the same cells and features, with shape (n_cells, n_features).
"""

from collections.abc import Mapping

import numpy as np

from multiome_bench.numerics.sparse import (
    compute_column_moments,
    compute_reciprocal,
    count_nonzero_per_column,
    replace_values,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse

# The fraction of non-zero entries in which a matrix may differ from its source's sparsity pattern.
MAX_PATTERN_MISMATCH = 0.01
# Regression and batch correction leave most of each feature's variance.
MIN_CORRELATION = 0.5
# A feature's correlation is meaningless if fewer cells have a count.
MIN_DETECTED_CELL_COUNT = 5
# Allows for the rounding errors of float16.
TOLERANCE = 2e-3


def is_clipped_copy(derived: Array, source: Array) -> bool:
    """Return whether `derived` is `source` binarised, or capped at another value."""
    limit = derived.max()
    return bool(limit < source.max()) and np.array_equal(derived, np.minimum(source, limit))


def is_monotonic_transform(derived: Array, source: Array) -> bool:
    """Return whether, in each cell, `derived` is a non-decreasing function of `source`."""
    if derived[source == 0].any():
        return False
    rows, columns = np.nonzero(source)
    order = np.lexsort((source[rows, columns], rows))
    rows, columns = rows[order], columns[order]
    values = derived[rows, columns]
    steps, tolerance = np.diff(values), TOLERANCE * np.abs(values[1:])
    is_tied = np.diff(source[rows, columns]) == 0
    is_consistent = np.where(is_tied, np.abs(steps) <= tolerance, steps >= -tolerance)
    return bool(is_consistent[np.diff(rows) == 0].all())


def find_exact_sources(derived: Array, candidates: Mapping[str, Array]) -> list[str]:
    """Return the `candidates` of which `derived` can be a normalised or scaled version."""
    if _has_sparsity_pattern(derived):
        columns, is_detected = np.ones(derived.shape[1], bool), derived > 0
    else:
        # Centring maps all zeros of a feature to its minimum.
        is_detected = derived > derived.min(0)
        columns = (~is_detected).sum(0) > 1
        if columns.mean() < 0.5:
            return []
    names = []
    for name, counts in candidates.items():
        mismatch_count = (is_detected != (counts > 0))[:, columns].sum()
        if mismatch_count < MAX_PATTERN_MISMATCH * is_detected[:, columns].sum():
            names.append(name)
    return [name for name in names if is_monotonic_transform(derived, candidates[name])] or names


def find_correlated_source(derived: Array, candidates: Mapping[str, Array]) -> str | None:
    """Return the candidate that explains a corrected matrix clearly better than the others."""
    correlations = compute_correlations(derived, candidates)
    best, *others = sorted(correlations, key=correlations.__getitem__, reverse=True)
    if _has_sparsity_pattern(derived):
        # A correction that keeps the sparsity can remove counts, but does not add any.
        added_count = np.count_nonzero(derived[candidates[best] == 0])
        if added_count > MAX_PATTERN_MISMATCH * np.count_nonzero(derived):
            return None
    is_clear = all(1 - correlations[name] > 2 * (1 - correlations[best]) for name in others)
    return best if is_clear and correlations[best] >= MIN_CORRELATION else None


def compute_correlations(derived: Array, candidates: Mapping[str, Array]) -> dict[str, float]:
    """Return the mean over features of each log-normalised candidate's Pearson correlation."""

    def standardize_columns(values: Array) -> Array:
        centered = np.nan_to_num(
            values[:, columns] - values[:, columns].mean(0), posinf=0, neginf=0
        )
        return centered * compute_reciprocal(np.linalg.norm(centered, axis=0))

    def normalize_counts(counts: Array) -> Array:
        totals = counts.sum(1, keepdims=True)
        return np.log1p(counts * compute_reciprocal(totals) * totals.mean())

    detected_counts = [np.count_nonzero(counts, 0) for counts in candidates.values()]
    columns = np.max(detected_counts, 0) >= MIN_DETECTED_CELL_COUNT
    standardized = standardize_columns(derived)
    return {
        name: float(np.sum(standardized * standardize_columns(normalize_counts(counts))))
        / max(1, int(columns.sum()))
        for name, counts in candidates.items()
    }


def describe_normalization(sample: Sparse) -> str | None:
    """Return how non-negative fractional values were normalised, or None if they can be counts.

    Ambient-RNA correction subtracts a little from each count. It keeps the zeros, the cells'
    different depths, the linear scale and the sampling noise, and a single count stays at most 1.
    `sample` must have all features.
    """
    sample = sample[np.diff(sample.indptr) > 0]
    cell_count, feature_count = sample.shape
    if cell_count < 2:
        return None
    if sample.nnz > 0.99 * cell_count * feature_count:
        return "imputed (there are no zeros)"
    totals = sum_rows(sample)
    if np.ptp(totals) < TOLERANCE * totals.mean():
        return "normalised (all cells have the same total)"
    if _is_logarithmic(sample):
        return "log-normalised"
    rows = np.split(sample.data, sample.indptr[1:-1])
    if np.mean([np.quantile(row, 0.1, method="lower") > 1 + TOLERANCE for row in rows]) > 0.1:
        return "normalised (a single count has become more than 1)"
    detected_counts = count_nonzero_per_column(sample)[sample.indices]
    is_rare = detected_counts < np.median(detected_counts)
    if is_rare.any() and sample.data[is_rare].mean() > 1.1 * sample.data[~is_rare].mean():
        return "scaled or TF-IDF-weighted (rare features have the largest values)"
    means, variances = compute_column_moments(sample)
    most_abundant = np.argsort(means)[-10:]
    if variances[most_abundant].sum() < 0.5 * means[most_abundant].sum():
        return "normalised (they vary less than counts can)"
    return None


def _is_logarithmic(sample: Sparse) -> bool:
    """Return whether the inverse of log1p equalises the totals, or 2 counts are under twice 1."""
    totals = sum_rows(replace_values(sample, np.expm1(sample.data.clip(max=50), dtype=float)))
    if np.ptp(totals) < TOLERANCE * totals.mean() and sample.data.max() < 50:
        return True
    is_concave = []
    for row in np.split(sample.data, sample.indptr[1:-1]):
        levels, frequencies = np.unique(row, return_counts=True)
        if len(levels) > 1:
            is_single_count = frequencies[0] > max(1, 0.1 * len(row))
            is_concave.append(is_single_count and levels[1] < 1.98 * levels[0])
    return 2 * sum(is_concave) > len(is_concave)


def _has_sparsity_pattern(values: Array) -> bool:
    return bool(values.min() == 0)
