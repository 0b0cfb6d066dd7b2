"""scran's feature selection: the variance of log counts in excess of its trend on the mean.

Reference: Lun, McCarthy and Marioni 2016, doi:10.12688/f1000research.9501.2.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, ndtr

from multiome_bench.errors import UnsuitableDataError
from multiome_bench.utils.typing import Array

# Features with a lower mean are excluded from the fit, and get the extrapolated trend.
MIN_FITTED_MEAN = 0.1
MIN_FITTED_FEATURES = 4
# Converts the median absolute deviation of a normal distribution to its SD.
MAD_TO_SD = 1.4826


class ExcessVariance(NamedTuple):
    """The result of `compute_excess_variance`. Both arrays have shape (n_features,).

    Attributes
    ----------
    excess
        The variance minus the trend.
    p
        The one-sided p-value of `excess` relative to the trend. It is 1 for a feature of zeros.
    """

    excess: Array
    p: Array


def compute_excess_variance(mean: Array, variance: Array) -> ExcessVariance:
    """Fit a trend of `variance` on `mean`, and test whether each feature exceeds it.

    The trend is a rational curve times a lowess of its log residuals. Features are weighted by the
    inverse density of their means, so that the few abundant ones also determine it.

    Parameters
    ----------
    mean, variance
        Shape (n_features,): the moments of the values of `compute_log_counts`.

    Raises
    ------
    UnsuitableDataError
        If fewer than `MIN_FITTED_FEATURES` varying features have a mean of `MIN_FITTED_MEAN`.
    """
    is_fitted = (mean >= MIN_FITTED_MEAN) & (variance > 1e-8)
    if is_fitted.sum() < MIN_FITTED_FEATURES:
        raise UnsuitableDataError(
            f"The mean-variance trend requires at least {MIN_FITTED_FEATURES} varying features "
            f"with a mean log count of {MIN_FITTED_MEAN} or more, but found {is_fitted.sum()}"
        )
    x, y = mean[is_fitted], variance[is_fitted]
    weights = 1 / _estimate_density(x)
    trend = _evaluate_curve(_fit_curve(x, y, weights), mean)
    trend *= np.exp(np.interp(mean, *_fit_lowess(x, np.log(y / trend[is_fitted]), weights)))
    trend *= _compute_weighted_median(y / trend[is_fitted], weights)

    ratio = np.divide(variance, trend, out=np.full_like(trend, -np.inf), where=trend > 0)
    sd = MAD_TO_SD * _compute_weighted_median(np.abs(ratio[is_fitted] - 1), weights)
    return ExcessVariance(variance - trend, ndtr((1 - ratio) / max(sd, 1e-8)))


def _estimate_density(x: Array) -> Array:
    """Return an unnormalised Gaussian kernel density at each `x`, with Silverman's bandwidth."""
    if not np.ptp(x):
        return np.ones_like(x)
    spread = min(x.std(ddof=1), np.ptp(np.quantile(x, [0.25, 0.75])) / 1.34) or x.std(ddof=1)
    bandwidth = 0.9 * spread * len(x) ** -0.2
    counts, edges = np.histogram(x, 1024)
    centres = (edges[:-1] + edges[1:]) / 2
    kernel = np.exp(-0.5 * ((centres[:, None] - centres) / bandwidth) ** 2)
    return np.interp(x, centres, kernel @ counts)


def _evaluate_curve(parameters: Array, x: Array) -> Array:
    """Return a·x / (xᵇ + c), for the unconstrained parameters ln(a / c), ln(b − 1) and ln c."""
    log_slope, log_exponent, log_offset = parameters
    log_power = (1 + np.exp(log_exponent)) * np.log(np.maximum(x, 1e-30))
    return np.exp(log_slope) * x * expit(log_offset - log_power)


def _fit_curve(x: Array, y: Array, weights: Array) -> Array:
    """Return the parameters of `_evaluate_curve` that minimise the weighted squared error."""
    sqrt_weights = np.sqrt(weights / weights.mean())
    return least_squares(
        lambda parameters: sqrt_weights * (_evaluate_curve(parameters, x) - y),
        [np.clip(np.log(np.median(y / x)), -10, 10), -1, 0],
        # The bounds keep the curve positive and finite if the data have no such shape.
        bounds=([-20, -20, -20], [20, 3, 20]),
    ).x


def _fit_lowess(
    x: Array, y: Array, weights: Array, span: float = 0.3, n_iterations: int = 4
) -> tuple[Array, Array]:
    """Return at most 200 knots, and the robust local linear fit at each of them.

    Each window contains the fraction `span` of the total weight.
    """
    order = np.argsort(x)
    x, y, weights = x[order], y[order], weights[order]
    knots = np.unique(x[np.searchsorted(x, np.linspace(x[0], x[-1], 200)).clip(max=len(x) - 1)])
    windows = []
    for knot in knots:
        distances = np.abs(x - knot)
        # Timsort merges the two sorted runs in linear time.
        nearest = np.argsort(distances, kind="stable")
        size = np.searchsorted(weights[nearest].cumsum(), span * weights.sum()) + 1
        radius = max(distances[nearest[size - 1]], 1e-12)
        window = slice(*np.searchsorted(x, [knot - radius, knot + radius]))
        closeness = 1 - np.minimum(distances[window] / radius, 1) ** 3
        windows.append((window, weights[window] * closeness**3))

    robustness = np.ones_like(x)
    values = np.empty_like(knots)
    for _ in range(n_iterations):
        for index, (window, kernel) in enumerate(windows):
            local_weights = kernel * robustness[window]
            values[index] = _fit_intercept(
                x[window] - knots[index],
                y[window],
                local_weights if local_weights.any() else kernel,
            )
        residuals = np.abs(y - np.interp(x, knots, values))
        cutoff = max(6 * _compute_weighted_median(residuals, weights), 1e-8)
        robustness = (1 - np.minimum(residuals / cutoff, 1) ** 2) ** 2
    return knots, values


def _fit_intercept(x: Array, y: Array, weights: Array) -> float:
    """Return the weighted least-squares line at 0, or the mean of `y` if `x` is constant."""
    weights = weights / weights.sum()
    mean_x = weights @ x
    weighted_offsets = weights * (x - mean_x)
    variance = weighted_offsets @ x
    slope = weighted_offsets @ y / variance if variance > 1e-14 else 0
    return float(weights @ y - slope * mean_x)


def _compute_weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
