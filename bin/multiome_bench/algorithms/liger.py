"""LIGER's integrative non-negative matrix factorisation (iNMF) and quantile normalisation.

Reference: Welch et al. 2019, doi:10.1016/j.cell.2019.05.006.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.features import select_liger_genes
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import normalize_total, scale_without_centering
from multiome_bench.contract import Inputs
from multiome_bench.numerics.nnls import solve_nnls
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import compute_reciprocal
from multiome_bench.utils.typing import Array, Sparse


class InmfFit(NamedTuple):
    """The result of `fit_inmf`.

    Attributes
    ----------
    loadings
        Each data set's H, shape (n_cells, n_factors).
    objective
        The objective after the last iteration.
    """

    loadings: list[Array]
    objective: float


def scale_shared_genes(data: Inputs) -> tuple[Sparse, Sparse]:
    """Select the variable genes that have gene activity, and scale them without centring.

    Returns
    -------
    The values of RNA and of gene activity, of shapes (len(rna), n_genes) and (len(atac), n_genes).
    """
    assert data.activity is not None
    genes = np.flatnonzero(select_liger_genes(data.rna.counts))
    has_activity, activity_columns = data.activity_columns(genes)
    rna = normalize_total(data.rna.counts, columns=genes[has_activity])
    activity = normalize_total(data.activity.counts, columns=activity_columns)
    return scale_without_centering(rna), scale_without_centering(activity)


def fit_inmf(
    datasets: Sequence[Sparse],
    n_factors: int,
    *,
    penalty: float,
    max_rounds: int,
    rng: np.random.Generator,
) -> InmfFit:
    """Minimise Σ ‖E − H(W + V)‖² + penalty · ‖H·V‖² by exact alternating least squares.

    The sum runs over the data sets E. W is shared, and each data set has its own H and V. All
    three are non-negative.

    Parameters
    ----------
    datasets
        Scaled, uncentred values of the same genes, each of shape (n_cells, n_genes).
    n_factors
        Rank of the factorisation.
    penalty
        LIGER's λ. Larger values shrink the data-set-specific factors V.
    max_rounds
        Maximum number of iterations. The fit stops earlier if the objective's relative change is
        at most 1e-6.
    rng
        Initialises W and V.
    """
    shape = datasets[0].shape[1], n_factors
    w = rng.uniform(0, 2, shape)
    specific_factors = [rng.uniform(0, 2, shape) for _ in datasets]
    return optimize_inmf(
        datasets, w, specific_factors, penalty=penalty, max_rounds=max_rounds, tolerance=1e-6
    )


def optimize_inmf(
    datasets: Sequence[Sparse],
    w: Array,
    initial_specific_factors: Sequence[Array],
    *,
    penalty: float,
    max_rounds: int,
    tolerance: float,
) -> InmfFit:
    """Minimise the objective of `fit_inmf` from given factors. Each round solves H, V and then W.

    Parameters
    ----------
    datasets
        Each of shape (n_cells, n_features). The first n_shared features are common to all. W is 0
        in any others, so that their part of V is UINMF's U.
    w
        Shape (n_shared, n_factors): the initial Wᵀ.
    initial_specific_factors
        Each data set's initial Vᵀ, of shape (n_features, n_factors).
    penalty, max_rounds
        As for `fit_inmf`.
    tolerance
        The fit stops early if the objective's relative change is at most this.
    """
    shared_count, n_factors = w.shape
    specific_factors = list(initial_specific_factors)
    loadings = [np.ones((dataset.shape[0], n_factors)) for dataset in datasets]
    squared_norm = sum(np.square(dataset.data, dtype=np.float64).sum() for dataset in datasets)
    matrices = [TiledMatrix(dataset) for dataset in datasets]
    objective = np.inf
    for _ in range(max_rounds):
        # Each data set's V, Hᵀ·H and Eᵀ·H, which determine W and the objective.
        statistics = []
        for index, matrix in enumerate(matrices):
            v = specific_factors[index]
            padded_w = _pad_rows(w, len(v))
            gene_factors = padded_w + v
            gene_gram = gene_factors.T @ gene_factors + penalty * v.T @ v
            h = solve_nnls(gene_gram, matrix @ gene_factors, loadings[index])
            loadings[index] = h
            gram = h.T @ h
            product = matrix.multiply_transposed(h)
            specific_factors[index] = solve_nnls((1 + penalty) * gram, product - padded_w @ gram, v)
            statistics.append((specific_factors[index], gram, product))
        total_gram = np.sum([gram for _, gram, _ in statistics], 0)
        targets = [(product - v @ gram)[:shared_count] for v, gram, product in statistics]
        w = solve_nnls(total_gram, np.sum(targets, 0), w)

        previous_objective = objective
        objective = squared_norm + sum(
            np.vdot((total := _pad_rows(w, len(v)) + v) @ gram - 2 * product, total)
            + penalty * np.vdot(v @ gram, v)
            for v, gram, product in statistics
        )
        if abs(previous_objective - objective) <= tolerance * objective:
            break
    return InmfFit(loadings, float(objective))


def quantile_normalize(
    loadings: Sequence[Array], *, n_neighbors: int, rng: np.random.Generator, min_cells: int = 20
) -> list[Array]:
    """Match each data set's quantiles to those of the reference, within each factor's cells.

    The reference is the data set with the most cells, or the first of several such. Each cell
    belongs to its dominant factor.

    Parameters
    ----------
    loadings
        Each data set's H, shape (n_cells, n_factors).
    n_neighbors
        Number of neighbours in the majority vote that refines the dominant factors.
    rng
        Samples at most 1,000 values per column, from which the quantiles are estimated.
    min_cells
        A factor's cells are unchanged if the data set or the reference has fewer of them.

    Returns
    -------
    list of Array
        Normalised copies of `loadings`.
    """
    dominant_factors = [_assign_dominant_factors(h, n_neighbors) for h in loadings]
    reference_index = int(np.argmax([len(h) for h in loadings]))
    probabilities = np.linspace(0, 1, 51)

    def estimate_quantiles(values: Array) -> Array:
        return np.quantile(rng.permuted(values, axis=0)[:1000], probabilities, axis=0).T

    normalized = [h.copy() for h in loadings]
    for h, cell_factors in zip(normalized, dominant_factors, strict=True):
        for factor in range(h.shape[1]):
            is_member = cell_factors == factor
            reference = loadings[reference_index][dominant_factors[reference_index] == factor]
            if min(is_member.sum(), len(reference)) >= min_cells:
                source_quantiles = estimate_quantiles(h[is_member])
                target_quantiles = estimate_quantiles(reference)
                columns = zip(h[is_member].T, source_quantiles, target_quantiles, strict=True)
                h[is_member] = np.column_stack([_map_quantiles(*column) for column in columns])
    return normalized


def _pad_rows(matrix: Array, row_count: int) -> Array:
    """Append rows of zeros, up to a total of `row_count`."""
    return np.pad(matrix, ((0, row_count - len(matrix)), (0, 0)))


def _assign_dominant_factors(loadings: Array, n_neighbors: int) -> Array:
    """Return each cell's largest scaled factor, refined by one pass of majority votes.

    A cell whose loadings are all 0 starts with the label `n_factors`, which denotes no factor.
    """
    scaled = loadings * compute_reciprocal(np.linalg.norm(loadings, axis=0))
    labels = np.where(scaled.any(1), scaled.argmax(1), loadings.shape[1])
    for cell, neighbors in enumerate(find_neighbors(loadings, n_neighbors).indices):
        labels[cell] = np.bincount(labels[neighbors]).argmax()
    return labels


def _map_quantiles(values: Array, source_quantiles: Array, target_quantiles: Array) -> Array:
    """Interpolate between the quantiles, averaging the targets of tied source quantiles."""
    if not np.ptp(source_quantiles) or not np.ptp(target_quantiles):
        return np.zeros_like(values)
    knots, knot_indices = np.unique(source_quantiles, return_inverse=True)
    knot_targets = np.bincount(knot_indices, target_quantiles) / np.bincount(knot_indices)
    return np.interp(values, knots, knot_targets)
