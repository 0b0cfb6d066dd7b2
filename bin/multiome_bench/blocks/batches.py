"""Grouping cells by batch, for methods that process each batch separately."""

import numpy as np
import pandas as pd

from multiome_bench.utils.typing import Array

# Seurat fails on a batch that is no larger than the neighbourhood of an anchor.
MIN_BATCH_SIZE = 31


def split_by_batch(batches: Array) -> list[Array]:
    """Return the row indices of each batch, in descending order of batch size.

    Batches with fewer than `MIN_BATCH_SIZE` cells are merged into the largest batch.

    Parameters
    ----------
    batches
        Shape (n_cells,): the batch label of each cell.
    """
    codes = pd.factorize(batches)[0]
    batch_sizes = np.bincount(codes, minlength=1)
    codes = np.where(batch_sizes[codes] < MIN_BATCH_SIZE, batch_sizes.argmax(), codes)
    rows_by_batch = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    return sorted(rows_by_batch, key=len, reverse=True)
