"""scBFA's factor analysis of detection patterns.

Reference: Li and Quon 2019, doi:10.1186/s13059-019-1806-0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import hstack

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import get_row_block, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

# The fit stops when an iteration reduces the objective by less than this fraction.
TOLERANCE = 1e-7
# The likelihoods of this many cells are multiplied before their logarithm is taken. With the odds
# clipped to this range, the product does not underflow in float64.
CELLS_PER_LOGARITHM = 16
MIN_ODDS, MAX_ODDS = np.float32(1e-19), np.float32(1e19)


class BinaryFactorFit(NamedTuple):
    """The result of `fit_binary_factors`.

    Attributes
    ----------
    factors
        Orthogonal cell factors, shape (n_cells, n_factors).
    objective
        The penalised negative log-likelihood.
    """

    factors: Array
    objective: float


def extract_detection_pattern(matrices: Sequence[Sparse], columns: Array) -> Array:
    """Return which entries are non-zero in `columns` of the horizontally concatenated `matrices`.

    The result is dense and boolean, of shape (n_cells, len(columns)).
    """
    is_detected = np.empty((matrices[0].shape[0], len(columns)), bool)

    def store_chunk(rows: slice) -> None:
        block = hstack([get_row_block(matrix, rows) for matrix in matrices], "csr")
        is_detected[rows] = block[:, columns].toarray()

    map_in_threads(store_chunk, iter_chunks(*is_detected.shape, 1 << 19))
    return is_detected


def fit_binary_factors(
    detected: Array, n_factors: int, *, max_steps: int, rng: np.random.Generator
) -> BinaryFactorFit:
    """Fit P(detected) = sigmoid(Z·Aᵀ + u + v), and orthogonalise the cell factors Z.

    Z and the feature loadings A have a ridge penalty. The cell intercepts u and the feature
    intercepts v have none.

    Parameters
    ----------
    detected
        Boolean, shape (n_cells, n_features).
    n_factors
        Number of columns of Z and A.
    max_steps
        Maximum number of L-BFGS iterations.
    rng
        Initialises Z and A.
    """
    # The parameter matrix has a row per cell, then a row per feature: an intercept and the factors.
    n_cells, n_features = detected.shape
    n_rows = n_cells + n_features
    row_counts = np.repeat(detected.shape, detected.shape)[:, None]
    penalties = max(n_cells, n_features) / row_counts * (np.arange(n_factors + 1) > 0)
    # A row's curvature is proportional to its number of logits. In these units it is equal for
    # cells and features, so the number of iterations does not grow with n_cells.
    units = 1 / np.sqrt(n_rows - row_counts)

    def compute_objective(scaled_parameters: Array) -> tuple[float, Array]:
        parameters = scaled_parameters.reshape(n_rows, -1) * units
        loss, gradient = _compute_loss_and_gradient(detected, parameters)
        penalty_gradient = penalties * parameters
        penalty = np.einsum("ij,ij", penalty_gradient, parameters) / 2
        return loss + penalty, ((gradient + penalty_gradient) * units).ravel()

    initial = np.column_stack([np.ones(n_rows), rng.standard_normal((n_rows, n_factors))])
    solution = minimize(
        compute_objective,
        (initial / units).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_steps, "maxcor": 5, "ftol": TOLERANCE},
    )
    factors = (solution.x.reshape(n_rows, -1) * units)[:, 1:]
    left_vectors, singular_values, _ = np.linalg.svd(
        factors[:n_cells] @ np.linalg.qr(factors[n_cells:], "r").T, full_matrices=False
    )
    return BinaryFactorFit(left_vectors * np.sqrt(singular_values), float(solution.fun))


def cluster_kmeans(points: Array, k: int, *, rng: np.random.Generator, n_starts: int = 10) -> Array:
    """Partition `points` into at most `k` clusters by the best of `n_starts` runs of k-means.

    `points` has shape (n_cells, n_comps), and the returned labels have shape (n_cells,).
    """
    from scipy.cluster.vq import kmeans, vq

    centroids, _ = kmeans(points, min(k, len(points)), n_starts, rng=rng)
    return vq(points, centroids)[0]


def _compute_loss_and_gradient(detected: Array, parameters: Array) -> tuple[float, Array]:
    """Return the negative log-likelihood, and its gradient in the shape of `parameters`."""
    n_cells, n_features = detected.shape
    cells, features = parameters[:n_cells], parameters[n_cells:]
    # The columns [u, Z, 1] and [1, A, v] give all logits in one product.
    cell_terms = np.hstack([cells, np.ones((n_cells, 1))], dtype=np.float32)
    feature_terms = np.hstack(
        [np.ones((n_features, 1)), features[:, 1:], features[:, :1]], dtype=np.float32
    )

    def evaluate_chunk(rows: slice) -> tuple[float, Array, Array]:
        values = cell_terms[rows] @ feature_terms.T
        with np.errstate(over="ignore"):
            np.exp(values, out=values)
        loss = _convert_odds_to_residuals(values, detected[rows], np.empty(n_features))
        return loss, values @ feature_terms, cell_terms[rows].T @ values

    chunks = map_in_threads(evaluate_chunk, iter_chunks(n_cells, n_features, 1 << 18))
    losses, cell_gradients, feature_gradients = zip(*chunks, strict=True)
    feature_gradient = np.sum(feature_gradients, 0).T[:, np.r_[-1, 1 : parameters.shape[1]]]
    return sum(losses), np.vstack([np.vstack(cell_gradients)[:, :-1], feature_gradient])


@compile_kernel
def _convert_odds_to_residuals(values: Array, detected: Array, likelihoods: Array) -> float:
    """Replace the odds in `values` by P(detected) − `detected`, and return the loss.

    `likelihoods` is workspace of shape (n_features,).
    """
    n_cells, n_features = values.shape
    loss = 0.0
    for start in range(0, n_cells, CELLS_PER_LOGARITHM):
        for feature in range(n_features):
            likelihoods[feature] = 1
        for cell in range(start, min(start + CELLS_PER_LOGARITHM, n_cells)):
            row, is_detected = values[cell], detected[cell]
            for feature in range(n_features):
                odds = min(max(row[feature], MIN_ODDS), MAX_ODDS)
                complement = np.float32(1) / (np.float32(1) + odds)
                probability = odds * complement
                row[feature] = -complement if is_detected[feature] else probability
                likelihoods[feature] *= probability if is_detected[feature] else complement
        for feature in range(n_features):
            loss -= np.log(likelihoods[feature])
    return loss
