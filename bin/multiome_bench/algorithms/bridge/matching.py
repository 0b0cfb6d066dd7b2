"""Matching cells with peaks to RNA states.

A state is an RNA cell's embedding. A cell's evidence is a vector with the states' dimensions that
is computed from its peaks, and points towards the states that it resembles.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from multiome_bench.algorithms.bridge.spaces import N_NOISE_COMPONENTS, Components
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.numerics.sparse import build_csr_from_rows, compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

# The SD, over states, of a cell's logits in `match_by_direction`.
LOGIT_SD = 3
# A kernel's weight is the exponential of its concentration times the cosine.
DENSITY_CONCENTRATION = 5
DONOR_CONCENTRATION = 4
N_DENSITY_SAMPLES = 1000
WEIGHT_RANGE = 0.05, 5


def compute_peer_evidence(
    gram: Callable[[Array], Array], squared_norms: Array, targets: Array
) -> Array:
    """Sum the other cells' centred `targets`, weighted by their inner products with each cell.

    A cell's inner product with itself is replaced by its mean inner product with the others, so
    that its own target is no evidence for it.

    Parameters
    ----------
    gram, squared_norms
        The Gram operator of the cells' peaks, and its diagonal of shape (n_cells,).
    targets
        Shape (n_cells, n_comps), as is the result's.
    """
    centred = targets - targets.mean(0)
    # The extra column of ones gives each cell's total inner product with all cells.
    sums = gram(np.column_stack([centred, np.ones(len(centred))]).astype(np.float32))
    mean_products = (sums[:, -1] - squared_norms) / max(len(centred) - 1, 1)
    return sums[:, :-1] - (squared_norms - mean_products)[:, None] * centred


def flatten_spectrum(evidence: Array, lsi: Components) -> Array:
    """Shrink `evidence` along each component of `lsi` to the variance of the noise.

    Inner products are dominated by the few largest components, which hide similar cell types.
    """
    noise = np.median(lsi.variance[-N_NOISE_COMPONENTS:])
    shrinkage = np.maximum(lsi.variance - noise, 0) * compute_reciprocal(lsi.variance)
    return evidence - lsi.vectors @ (shrinkage[:, None] * (lsi.vectors.T @ evidence))


def match_by_direction(evidence: Array, states: Array, cell_weights: Array) -> Array:
    """Average the `states` for each cell, with weights that grow with their inner products.

    It needs no calibration, since the inner products are standardised for each state and then for
    each cell.

    Parameters
    ----------
    evidence, states
        Shapes (n_cells, n_comps) and (n_states, n_comps). The result has the shape of `evidence`.
    cell_weights
        The cells' weights in the standardisation, shape (n_cells,).
    """
    cell_weights = cell_weights / cell_weights.sum()
    centred = evidence - cell_weights @ evidence
    _, sds, axes = np.linalg.svd(centred * np.sqrt(cell_weights)[:, None], full_matrices=False)
    # Strong directions are partly equalised, without amplifying the weak ones.
    scales = np.sqrt(sds) * compute_reciprocal(np.hypot(sds, 2 * np.median(sds)))
    queries, keys = centred @ axes.T * scales, (states - states.mean(0)) @ axes.T
    keys *= compute_reciprocal(np.linalg.norm(keys * scales * sds, axis=1, keepdims=True))
    keys -= keys.mean(0)
    variances = ((queries @ (keys.T @ keys / len(keys))) * queries).sum(1, keepdims=True)
    queries *= LOGIT_SD * compute_reciprocal(np.sqrt(np.abs(variances)))
    return _average_by_softmax(queries, keys, states)


def compute_composition_weights(targets: Array, states: Array, rng: np.random.Generator) -> Array:
    """Weight cells so that their `targets` have the composition of the `states`.

    The weight is a ratio of kernel densities, of shape (n_cells,). Without it, a type that
    dominates the cells with peaks would define their mean, and its evidence would be near zero.
    """
    directions = l2_normalize(targets)
    size = min(len(states), len(targets), N_DENSITY_SAMPLES)
    keys = np.vstack([rng.choice(points, size, replace=False) for points in (states, directions)])
    is_state = np.repeat(np.array([1, 0], np.float32), size)[:, None]
    fractions = _average_by_softmax(DENSITY_CONCENTRATION * directions, keys, is_state)[:, 0]
    return np.clip(fractions / np.maximum(1 - fractions, 1e-6), *WEIGHT_RANGE)


def compute_posterior_means(evidence: Array, targets: Array, states: Array) -> Array:
    """Return each cell's posterior mean of the `states`, under a Gaussian model of its evidence.

    The model is a ridge regression of `evidence` on `targets`, whose penalty has the least
    leave-one-out error among 16 values. The leave-one-out residuals give the covariance.

    Parameters
    ----------
    evidence
        Shape (n_cells, n_predictors).
    targets, states
        Shapes (n_cells, n_comps) and (n_states, n_comps). The result has the shape of `targets`.
    """
    evidence = evidence - evidence.mean(0)
    left, singular_values, axes = np.linalg.svd(targets - targets.mean(0), full_matrices=False)
    variances, projected = singular_values**2, left.T @ evidence

    def compute_loo_residuals(penalty: float) -> Array:
        shrinkage = variances / (variances + penalty)
        leverage = np.square(left) @ shrinkage + 1 / len(targets)
        residuals = evidence - left @ (shrinkage[:, None] * projected)
        return residuals / np.maximum(1 - leverage, 1e-6)[:, None]

    penalties = (variances[0] + 1e-12) * np.geomspace(1e-4, 10, 16, dtype=np.float32)
    penalty = min(penalties, key=lambda value: np.square(compute_loo_residuals(value)).sum())
    slopes = axes.T @ ((singular_values / (variances + penalty))[:, None] * projected)
    residuals = compute_loo_residuals(penalty).astype(np.float64)
    noise, noise_axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    whitening = noise_axes * compute_reciprocal(np.sqrt(abs(noise) + 0.05 * abs(noise).mean()))
    expected = (states - targets.mean(0)) @ slopes @ whitening
    # The extra column adds the term of the log-likelihood that depends on the state alone.
    queries = np.column_stack([evidence @ whitening, np.ones(len(evidence))])
    keys = np.column_stack([expected, -np.square(expected).sum(1) / 2])
    return _average_by_softmax(queries, keys, states)


def build_donor_weights(
    positions: Array,
    donor_positions: Array,
    n_donors: int,
    concentration: float = DONOR_CONCENTRATION,
    prior_weights: Array | None = None,
) -> Sparse:
    """Weight each position's `n_donors` nearest donors by their inner products with it.

    An uncertain position is short, so its weights are more even.

    Parameters
    ----------
    positions, donor_positions
        Shapes (n_cells, n_comps) and (n_candidates, n_comps).
    concentration
        That of the kernel.
    prior_weights
        Shape (n_candidates,): a factor of each donor's weight.

    Returns
    -------
    Shape (n_cells, n_candidates). Its rows sum to 1.
    """
    indices, distances = find_neighbors(donor_positions, n_donors, positions)
    # Donors have unit length, so half the squared distance is a constant minus the inner product.
    logits = -concentration * np.square(distances) / 2
    if prior_weights is not None:
        logits += np.log(prior_weights)[indices]
    return build_csr_from_rows(indices, softmax(logits, axis=1), len(donor_positions))


def _average_by_softmax(queries: Array, keys: Array, values: Array) -> Array:
    """Return softmax(`queries` · `keys`ᵀ) · `values`, for a block of rows at a time."""
    queries, keys = queries.astype(np.float32), keys.astype(np.float32)

    def average_rows(rows: slice) -> Array:
        weights = queries[rows] @ keys.T
        weights -= weights.max(1, keepdims=True)
        # The floor avoids subnormal numbers, which are slow.
        np.exp(np.maximum(weights, -50, out=weights), out=weights)
        return weights @ values / weights.sum(1, keepdims=True)

    chunks = iter_chunks(len(queries), len(keys), 1 << 18)
    return np.concatenate(map_in_threads(average_rows, chunks), dtype=np.float32)
