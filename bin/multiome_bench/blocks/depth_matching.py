"""Thinning one group of cells to the depth distribution of another."""

import numpy as np

from multiome_bench.numerics.packed import (
    BlockMatrix,
    Matrix,
    list_blocks,
    pack_matrix,
    stack_rows,
)
from multiome_bench.numerics.sparse import get_row_block, replace_values_and_prune
from multiome_bench.utils.typing import Array

# Two samples of one depth distribution differ by about this factor, which needs no thinning.
MAX_RETAINED_FRACTION = 0.9


def compute_retained_fractions(depths: Array, target_depths: Array) -> Array:
    """Return the fraction of each cell's counts that maps `depths` to `target_depths` by quantile.

    The result has the shape of `depths`, (n_cells,). It is 1 for a cell that is not deeper than
    its quantile of `target_depths`, and for all cells if `target_depths` is empty.
    """
    if not len(target_depths):
        return np.ones(len(depths))
    quantiles = (np.argsort(np.argsort(depths, kind="stable")) + 0.5) / len(depths)
    fractions = np.quantile(target_depths, quantiles) / np.maximum(depths, 1)
    return np.where(fractions < MAX_RETAINED_FRACTION, fractions, 1)


def thin_counts(counts: Matrix, fractions: Array, rng: np.random.Generator) -> Matrix:
    """Retain each molecule with the probability that `fractions` gives for its cell.

    `counts` has shape (n_cells, n_features) and is not modified. `fractions` has shape (n_cells,).
    """
    if (fractions == 1).all():
        return counts

    def thin_block(rows: slice) -> Matrix:
        block = get_row_block(counts, rows)
        probabilities = np.repeat(fractions[rows], np.diff(block.indptr))
        values = block.data.copy()
        is_thinned = probabilities < 1
        values[is_thinned] = rng.binomial(values[is_thinned].astype(int), probabilities[is_thinned])
        thinned = replace_values_and_prune(block, values)
        return pack_matrix(thinned) if isinstance(counts, BlockMatrix) else thinned

    # The blocks share `rng`, so they are thinned in order.
    return stack_rows([thin_block(rows) for rows in list_blocks(counts)])
