"""MOJITOO's canonical correlation analysis of two reductions of the same cells.

Reference: Cheng, Li and Costa 2022, doi:10.1093/bioinformatics/btac220.
"""

import numpy as np
from scipy.linalg import orth
from scipy.special import betainc

from multiome_bench.blocks.markers import adjust_row_p_values
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.utils.typing import Array

MIN_PAIR_COUNT = 4


def compute_canonical_variates(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Compute the classical CCA over cells, which is not Seurat's CCA over genes.

    Parameters
    ----------
    first, second
        Shapes (n_cells, n_first) and (n_cells, n_second). Linearly dependent columns are allowed.

    Returns
    -------
    first_variates, second_variates
        Shape (n_cells, n_pairs), with mean 0 and variance 1. n_pairs is the lower of the two ranks.
    correlations
        Shape (n_pairs,), non-negative and in descending order.
    """
    first_basis, second_basis = (
        orth(values - values.mean(0, dtype=np.float64), rcond=1e-6) for values in (first, second)
    )
    left, correlations, right = np.linalg.svd(first_basis.T @ second_basis, full_matrices=False)
    scale = np.sqrt(len(first) - 1)
    return scale * first_basis @ left, scale * second_basis @ right.T, correlations.clip(max=1)


def sum_correlated_variates(first: Array, second: Array, *, max_fdr: float) -> Array:
    """Sum the two canonical variates of each pair whose correlation is significant.

    Parameters
    ----------
    first, second
        Shapes (n_cells, n_first) and (n_cells, n_second).
    max_fdr
        The exclusive upper bound on a pair's adjusted p-value, after rounding to 3 decimals.

    Returns
    -------
    Shape (n_cells, n_significant), float32.

    Raises
    ------
    UnsuitableDataError
        If fewer than `MIN_PAIR_COUNT` pairs are significant.
    """
    first_variates, second_variates, correlations = compute_canonical_variates(first, second)
    # The two-sided t-test of Pearson's r, in a form that is finite at r = 1.
    p = betainc((len(first) - 2) / 2, 0.5, 1 - correlations**2)
    is_significant = adjust_row_p_values(p[None])[0].round(3) < max_fdr
    if is_significant.sum() < MIN_PAIR_COUNT:
        raise UnsuitableDataError(
            f"MOJITOO requires at least {MIN_PAIR_COUNT} significant canonical correlations of "
            f"RNA and ATAC (max_fdr={max_fdr}), but found {is_significant.sum()} of {len(p)} in "
            f"{len(first)} cells"
        )
    return (first_variates + second_variates)[:, is_significant].astype(np.float32)
