"""Gaussian kernel estimates in one dimension, with the bandwidth rules of R."""

import numpy as np

from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array


def estimate_density(x: Array) -> Array:
    """Estimate the density at each observation, on 512 bins with Scott's bandwidth.

    Parameters
    ----------
    x
        Shape (n,): the observations.

    Returns
    -------
    Shape (n,): the density, up to a constant factor.
    """
    bandwidth = 1.06 * _estimate_scale(x, 1.34) * len(x) ** -0.2
    bin_counts, bin_edges = np.histogram(x, 512)
    centres = (bin_edges[:-1] + bin_edges[1:]) / 2
    kernel = np.exp(-0.5 * ((centres[:, None] - centres) / bandwidth) ** 2)
    return np.interp(x, centres, kernel @ bin_counts)


def select_sheather_jones_bandwidth(x: Array) -> float:
    """Return the solve-the-equation bandwidth of Sheather and Jones (1991), on 1,000 bins.

    Parameters
    ----------
    x
        Shape (n,): the observations.
    """
    n = len(x)
    bin_counts, bin_edges = np.histogram(x, 1000)
    pair_counts = np.correlate(bin_counts.astype(float), bin_counts, "full")
    lags = np.arange(1 - len(bin_counts), len(bin_counts)) * (bin_edges[1] - bin_edges[0])

    def estimate_roughness(order: int, bandwidth: float) -> float:
        """Estimate the integral of the square of the density's derivative of order `order`."""
        z = lags / bandwidth
        hermite = np.polynomial.HermiteE.basis(2 * order)(z)
        total = pair_counts @ (hermite * np.exp(-(z**2) / 2)) / np.sqrt(2 * np.pi)
        return float((-1) ** order * total / (n * (n - 1) * bandwidth ** (2 * order + 1)))

    scale = _estimate_scale(x, 1.349)
    second_order_roughness = estimate_roughness(2, 1.24 * scale * n ** (-1 / 7))
    third_order_roughness = estimate_roughness(3, 1.23 * scale * n ** (-1 / 9))
    pilot_factor = 1.357 * (second_order_roughness / third_order_roughness) ** (1 / 7)
    # The fixed-point map is increasing, so from the oversmoothed bandwidth it converges to the
    # nearest solution.
    bandwidth = 1.144 * scale * n**-0.2
    for _ in range(60):
        roughness = estimate_roughness(2, pilot_factor * bandwidth ** (5 / 7))
        previous_bandwidth, bandwidth = bandwidth, (2 * np.sqrt(np.pi) * n * roughness) ** -0.2
        if abs(bandwidth / previous_bandwidth - 1) < 1e-9:
            break
    return float(bandwidth)


def fit_kernel_regression(x: Array, y: Array, query: Array, bandwidth: float) -> Array:
    """Compute the Nadaraya-Watson regression of each column of `y` on `x`.

    A query point that is far from all observations gets the value of the nearest observation.

    Parameters
    ----------
    x
        Shape (n,): the predictor.
    y
        Shape (n, n_responses).
    query
        Shape (n_queries,): the values of the predictor at which to evaluate the regression.
    bandwidth
        The standard deviation of the Gaussian kernel.

    Returns
    -------
    Shape (n_queries, n_responses).
    """
    points, inverse = np.unique(query, return_inverse=True)
    points, x = ((values / (bandwidth * np.sqrt(2))).astype(np.float32) for values in (points, x))
    # The weighted sum of the first column is the denominator.
    responses = np.column_stack([np.ones(len(y)), y]).astype(np.float32)
    sums = np.empty((len(points), responses.shape[1]))
    for rows in iter_chunks(len(points), len(x), 1 << 16):
        exponent = np.square(points[rows, None] - x)
        kernel = np.exp(np.maximum(exponent.min(1, keepdims=True) - exponent, -50))
        sums[rows] = kernel @ responses
    return (sums[:, 1:] / sums[:, :1])[inverse]


def _estimate_scale(x: Array, normal_iqr: float) -> float:
    """Return the minimum of the SD and IQR / `normal_iqr`, or the SD if the IQR is 0."""
    lower_quartile, upper_quartile = np.quantile(x, [0.25, 0.75])
    sd = x.std(ddof=1)
    return float(min(sd, (upper_quartile - lower_quartile) / normal_iqr) or sd)
