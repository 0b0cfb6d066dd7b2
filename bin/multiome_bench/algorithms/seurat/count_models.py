"""SCTransform's per-gene regressions of counts on depth, vectorised over genes.

The model is ln μ = intercept + slope · covariate, with variance μ + μ² / θ (Hafemeister and
Satija 2019).
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import digamma, zeta

from multiome_bench.numerics.interpolation import MIN_SD, build_cubic_interpolation
from multiome_bench.numerics.sparse import compute_reciprocal, replace_values
from multiome_bench.utils.typing import Array, Sparse


def fit_poisson_then_theta(counts: Sparse, covariate: Array) -> Array:
    """Fit a Poisson regression, and then θ at the fitted means: sctransform's default method.

    θ takes at most nine Newton steps from the moment estimate. The steps do not reach the maximum
    for near-Poisson genes, and the regularised θ depends on where they stop.

    Parameters
    ----------
    counts
        Shape (n_cells, n_genes). Every gene must have a non-zero count.
    covariate
        Shape (n_cells,). If it is constant, all slopes are 0.

    Returns
    -------
    Array
        Shape (3, n_genes). The rows are intercept, slope and θ.
    """
    model = _NegativeBinomialRegression(counts, covariate)
    return np.vstack([model.coefficients.T, model.estimate_theta_by_newton()])


def fit_negative_binomial(counts: Sparse, covariate: Array) -> Array:
    """Fit a negative binomial regression by maximum likelihood, where Seurat uses glmGamPoi.

    θ is estimated at the Poisson means, and the coefficients are then refitted at that θ.

    Parameters
    ----------
    counts, covariate
        As in `fit_poisson_then_theta`.

    Returns
    -------
    Array
        Shape (3, n_genes). The rows are intercept, slope and θ.
    """
    model = _NegativeBinomialRegression(counts, covariate)
    # sctransform's limit for glmGamPoi is 10⁴ times the gene's mean.
    theta = _find_theta_by_bisection(model.compute_score, 1e4 * model.gene_totals / model.n_cells)
    model.refit_coefficients(theta)
    return np.vstack([model.coefficients.T, theta])


def fit_offset_negative_binomial(counts: Sparse, log_depth: Array, max_theta: Array) -> Array:
    """Fit a negative binomial model whose mean is proportional to depth, as SCTransform v2 does.

    θ is estimated at the Poisson means, with Cox and Reid's adjustment as in glmGamPoi. The
    intercept is then refitted at that θ, where glmGamPoi takes θ's trend over the genes.

    Parameters
    ----------
    counts
        As in `fit_poisson_then_theta`.
    log_depth
        log10 of each cell's total count, shape (n_cells,).
    max_theta
        Shape (n_genes,). θ is infinite for a gene whose likelihood still increases at this value.

    Returns
    -------
    Array
        Shape (3, n_genes). The rows are intercept, slope and θ. Every slope is ln 10.
    """
    model = _NegativeBinomialRegression(counts, log_depth, slope=np.log(10))
    theta = _find_theta_by_bisection(model.compute_adjusted_score, max_theta)
    theta[model.compute_adjusted_score(max_theta) > 0] = np.inf
    model.refit_intercept(theta)
    return np.vstack([model.coefficients.T, theta])


class _NegativeBinomialRegression:
    """The regressions of all genes, initialised by Poisson maximum likelihood.

    Apart from the gamma functions, each term of the likelihood is a smooth function of the
    covariate, times a power of the count. These functions are interpolated, so sums run over about
    100 nodes rather than over the cells. `coefficients` has shape (n_genes, 2), and `slope` fixes
    its second column.
    """

    def __init__(self, counts: Sparse, covariate: Array, slope: float | None = None) -> None:
        self.counts = counts
        self.n_cells, self.n_genes = counts.shape
        nodes, self.interpolation = build_cubic_interpolation(covariate)
        self.design = np.vstack([np.ones(len(nodes)), nodes])
        self.node_weights = self.interpolation.sum(0)
        self.node_counts = self._sum_by_node(counts)
        self.gene_totals = self.node_counts.sum(1)
        slopes = self._fit_slopes(covariate) if slope is None else np.full(self.n_genes, slope)
        rates = np.exp(np.outer(slopes, nodes - covariate.mean()))
        factors = self.gene_totals / (rates @ self.node_weights)
        self.means = factors[:, None] * rates
        self.coefficients = np.column_stack([np.log(factors) - slopes * covariate.mean(), slopes])
        # Gamma functions are slow, so they are evaluated once per unique (count, gene) pair.
        keys = counts.data.astype(np.int64) * self.n_genes + counts.indices
        keys, self.pair_frequencies = np.unique(keys, return_counts=True)
        self.pair_counts, self.pair_genes = np.divmod(keys, self.n_genes)

    def estimate_theta_by_newton(self) -> Array:
        """Take at most nine Newton steps from the moment estimate."""
        squares = self._sum_by_node(replace_values(self.counts, np.square(self.counts.data)))
        # This is Σ (count / μ − 1)².
        squared_error = self.n_cells + np.sum(
            (squares / self.means - 2 * self.node_counts) / self.means, axis=1
        )
        theta = self.n_cells / np.maximum(squared_error, 1e-12)
        is_active = np.ones(self.n_genes, bool)
        for _ in range(9):
            iterate = np.where(is_active, np.abs(theta), 1)
            score = self.compute_score(iterate)
            step = score * compute_reciprocal(self._compute_information(iterate))
            theta = np.where(is_active, iterate + step, theta)
            is_active &= np.abs(step) > np.finfo(float).eps ** 0.25
        return np.maximum(theta, 1e-7)

    def refit_coefficients(self, theta: Array) -> None:
        """Update `coefficients` in place by five steps of Fisher scoring."""
        design_products = (self.design[:, None] * self.design).reshape(4, -1).T
        for _ in range(5):
            means = np.exp(self.coefficients @ self.design)
            weights = 1 / (1 + means / theta[:, None])
            expected = means * self.node_weights
            gradient = ((self.node_counts - expected) * weights) @ self.design.T
            information = ((expected * weights) @ design_products).reshape(-1, 2, 2)
            step = np.linalg.solve(information + 1e-8 * np.eye(2), gradient[..., None])[..., 0]
            self.coefficients += step / np.maximum(np.abs(step[:, 1:]), 1)

    def refit_intercept(self, theta: Array) -> None:
        """Update the intercepts in `coefficients` in place by three fixed-point iterations."""
        factors = np.ones(self.n_genes)
        for _ in range(3):
            weights = 1 / (1 + self.means * (factors / theta)[:, None])
            expected = (self.means * weights) @ self.node_weights
            factors = np.vecdot(self.node_counts, weights) / expected
        self.coefficients[:, 0] += np.log(factors)

    def compute_score(self, theta: Array) -> Array:
        """Return the derivative of each gene's log-likelihood with respect to θ."""
        denominator = self.means + theta[:, None]
        return (
            self._sum_gamma_differences(digamma, theta)
            + self.n_cells * (np.log(theta) + 1)
            - (np.log(denominator) + theta[:, None] / denominator) @ self.node_weights
            - np.sum(self.node_counts / denominator, axis=1)
        )

    def compute_adjusted_score(self, theta: Array) -> Array:
        """Return the score of the Cox-Reid likelihood, for a model that only fits an intercept.

        It subtracts half the logarithm of the intercept's information, Σ μθ / (μ + θ). Without
        that, θ is overestimated for genes with few counts.
        """
        fractions = self.means / (self.means + theta[:, None])
        information = theta * (fractions @ self.node_weights)
        return self.compute_score(theta) - 0.5 * (fractions**2 @ self.node_weights) / information

    def _fit_slopes(self, covariate: Array) -> Array:
        """Return each gene's slope in a Poisson regression.

        At the optimal slope, the μ-weighted mean of the covariate equals its count-weighted mean.
        The former is the same increasing function of the slope for all genes, so it is tabulated
        once and inverted by interpolation.
        """
        if covariate.std() < MIN_SD:
            return np.zeros(self.n_genes)
        nodes = self.design[1] - covariate.mean()
        slope_grid = np.sinh(np.linspace(-3, 3, 2001)) / covariate.std()
        rates = np.exp(np.outer(slope_grid, nodes)) * self.node_weights
        observed_means = self.node_counts @ nodes / self.gene_totals
        return np.interp(observed_means, rates @ nodes / rates.sum(1), slope_grid)

    def _compute_information(self, theta: Array) -> Array:
        """Return the negative derivative of the score with respect to θ."""
        inverse = 1 / (self.means + theta[:, None])
        return (
            (inverse * (2 - theta[:, None] * inverse)) @ self.node_weights
            # ζ(2, x) is the trigamma function.
            - self._sum_gamma_differences(partial(zeta, 2), theta)
            - self.n_cells / theta
            - np.vecdot(self.node_counts, inverse**2)
        )

    def _sum_gamma_differences(self, function: Callable[[Array], Array], theta: Array) -> Array:
        """Sum function(θ + count) − function(θ) over the cells, for each gene."""
        differences = (
            function(theta[self.pair_genes] + self.pair_counts) - function(theta)[self.pair_genes]
        )
        return np.bincount(self.pair_genes, self.pair_frequencies * differences, self.n_genes)

    def _sum_by_node(self, values: Sparse) -> Array:
        """Sum `values`, of shape (n_cells, n_genes), into shape (n_genes, n_nodes)."""
        return (self.interpolation.T.tocsr() @ values).T.toarray(order="C")


def _find_theta_by_bisection(compute_score: Callable[[Array], Array], max_theta: Array) -> Array:
    """Find each gene's root of `compute_score`, up to six orders of magnitude below `max_theta`."""
    high = np.log(max_theta)
    low = high - 14
    for _ in range(10):
        midpoint = (low + high) / 2
        is_increasing = compute_score(np.exp(midpoint)) > 0
        low = np.where(is_increasing, midpoint, low)
        high = np.where(is_increasing, high, midpoint)
    return np.exp((low + high) / 2)
