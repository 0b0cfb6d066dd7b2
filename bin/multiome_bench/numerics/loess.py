"""Quadratic loess in one dimension, evaluated as in R (Cleveland and Grosse 1991).

scikit-misc wraps the same algorithm, but raises an exception on the tied means of low-depth data,
which R accepts.
"""

import numpy as np
from numpy.polynomial.polynomial import polyfit

from multiome_bench.utils.typing import Array

# The maximum size of a leaf of the k-d tree, as a fraction of one neighbourhood (R's `cell`).
MAX_LEAF_FRACTION = 0.2


def fit_loess(x: Array, y: Array, span: float) -> Array:
    """Fit a loess curve of `y` on `x`.

    Local regressions are fitted at the vertices of a k-d tree, and interpolated by cubic Hermite
    polynomials.

    Parameters
    ----------
    x, y
        Shape (n,): the predictor and the response.
    span
        The fraction of the points that is in each neighbourhood.

    Returns
    -------
    Shape (n,): the fitted values.
    """
    if not np.ptp(x):
        return np.full(len(x), y.mean())
    margin = 0.005 * np.ptp(x)
    split_points = _find_split_points(np.sort(x), int(len(x) * span * MAX_LEAF_FRACTION))
    vertices = np.array([x.min() - margin, *split_points, x.max() + margin])
    n_neighbors = max(int(len(x) * span + 1e-5), 1)
    # Means of counts have few distinct values, so tied points are fitted as one weighted point.
    unique_x, codes, tie_counts = np.unique(x, return_inverse=True, return_counts=True)
    mean_y = np.bincount(codes, y) / tie_counts
    value, slope = np.transpose(
        [
            _fit_local_polynomial(unique_x - vertex, mean_y, tie_counts, n_neighbors)
            for vertex in vertices
        ]
    )

    left = np.searchsorted(vertices, x) - 1
    width = np.diff(vertices)[left]
    t = (x - vertices[left]) / width
    left_term = (1 - t) ** 2 * ((1 + 2 * t) * value[left] + t * width * slope[left])
    right_term = t**2 * ((3 - 2 * t) * value[left + 1] - (1 - t) * width * slope[left + 1])
    return left_term + right_term


def _find_split_points(sorted_x: Array, max_leaf_size: int) -> list[float]:
    """Split recursively between the two distinct values that are nearest to the median."""
    run_starts = np.flatnonzero(np.diff(sorted_x)) + 1
    if len(sorted_x) <= max_leaf_size or not len(run_starts):
        return []
    split_index = run_starts[np.abs(run_starts - (len(sorted_x) + 1) // 2 - 0.25).argmin()]
    return [
        *_find_split_points(sorted_x[:split_index], max_leaf_size),
        sorted_x[split_index - 1],
        *_find_split_points(sorted_x[split_index:], max_leaf_size),
    ]


def _fit_local_polynomial(offsets: Array, y: Array, tie_counts: Array, n_neighbors: int) -> Array:
    """Return the value and slope at offset 0, with tricube weights on the nearest points."""
    distances = np.abs(offsets)
    sqrt_weights = np.sqrt(tie_counts)
    order = np.argsort(distances, kind="stable")
    radius = distances[order[np.searchsorted(tie_counts[order].cumsum(), n_neighbors)]]
    is_neighbor = distances < radius
    if is_neighbor.sum() < 3:
        # A parabola is underdetermined, so fit a line to the three nearest values of x.
        degree = 1
        is_neighbor = distances <= np.unique(distances)[:3].max()
    else:
        degree = 2
        sqrt_weights[is_neighbor] *= (1 - (distances[is_neighbor] / radius) ** 3) ** 1.5
    coefficients = polyfit(
        offsets[is_neighbor], y[is_neighbor], degree, w=sqrt_weights[is_neighbor], full=True
    )[0]
    return coefficients[:2]
