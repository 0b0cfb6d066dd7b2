"""bindSC's bi-order canonical correlation analysis (BiCCA).

Reference: Dou et al. 2022, doi:10.1186/s13059-022-02679-x. The original's clusterings are
omitted, since they do not affect the result.
"""

import numpy as np

from multiome_bench.numerics.sparse import compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array


def fit_bicca(
    rna: Array,
    activity: Array,
    peaks: Array,
    n_comps: int,
    *,
    alpha: float,
    balance: float,
    max_rounds: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Refine the ATAC cells' gene-space matrix Z to fit both the RNA cells and the peaks.

    Parameters
    ----------
    rna
        Orthonormal columns, shape (n_rna_cells, n_gene_comps).
    activity
        The initial Z, with orthonormal columns, shape (n_atac_cells, n_gene_comps).
    peaks
        Shape (n_atac_cells, n_peak_comps).
    n_comps
        Number of canonical vectors, capped at `n_gene_comps` and `n_peak_comps`.
    alpha
        Weight of the initial Z in each update, from 0 to 1.
    balance
        Weight of the estimate from `rna` against the estimate from `peaks`, from 0 to 1.
    max_rounds
        Maximum number of iterations. The fit stops earlier if Z changes by less than 1%.
    rng
        Samples the subspace of the first iteration.

    Returns
    -------
    rna_vectors, atac_vectors
        The left and right singular vectors of rna · Zᵀ, shapes (n_rna_cells, n_comps) and
        (n_atac_cells, n_comps).
    """
    n_comps = min(n_comps, rna.shape[1], peaks.shape[1])
    rna, peaks = rna.astype(np.float64), peaks.astype(np.float64)
    initial_z = z = _normalize_frobenius(activity.astype(np.float64))
    # The singular values of the initial Z are equal, so any subspace is a leading one.
    directions = np.linalg.qr(rng.standard_normal((rna.shape[1], n_comps)))[0]
    for iteration in range(max_rounds):
        if iteration > 0:
            directions = np.linalg.svd(z, full_matrices=False)[2][:n_comps].T
        rna_vectors, atac_vectors = rna @ directions, z @ directions
        atac_vectors *= compute_reciprocal(np.linalg.norm(atac_vectors, axis=0))
        gene_axes, _, peak_axes = np.linalg.svd(z.T @ peaks, full_matrices=False)
        rna_estimate = _normalize_frobenius(atac_vectors @ directions.T)
        peak_estimate = _normalize_frobenius(
            peaks @ peak_axes[:n_comps].T @ gene_axes[:, :n_comps].T
        )

        previous_z = z
        estimate = balance * rna_estimate + (1 - balance) * peak_estimate
        z = (1 - alpha) * estimate + alpha * initial_z
        if np.linalg.norm(z - previous_z) < 0.01 * np.linalg.norm(previous_z):
            break
    return rna_vectors, atac_vectors


def scale_factors_min_max(weights: Array, basis: Array) -> tuple[Array, Array]:
    """Scale `weights @ basis` to a global range of 0 to 1, without storing the product.

    Parameters
    ----------
    weights, basis
        Shapes (n_cells, rank) and (rank, n_features).

    Returns
    -------
    weights, basis
        Factors of the scaled product, shapes (n_cells, rank + 1) and (rank + 1, n_features).
    """
    weights, basis = weights.astype(np.float32), basis.astype(np.float32)

    def find_extremes(rows: slice) -> tuple[float, float]:
        block = weights[rows] @ basis
        return block.min(), block.max()

    extremes = np.array(map_in_threads(find_extremes, iter_chunks(len(weights), basis.shape[1])))
    minimum = extremes.min()
    value_range = np.float32(np.ptp(extremes) or 1)
    return (
        np.column_stack([weights, np.ones(len(weights))]).astype(np.float32),
        np.vstack([basis, np.full(basis.shape[1], -minimum)], dtype=np.float32) / value_range,
    )


def _normalize_frobenius(matrix: Array) -> Array:
    return matrix / np.linalg.norm(matrix)
