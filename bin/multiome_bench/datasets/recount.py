"""Checking that a sample's fragments agree with its peak matrix."""

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.errors import InputError
from multiome_bench.utils.typing import Sparse

MAX_COMPARED_CELLS = 1000
MIN_COMPARED_ENTRIES = 100
# The fragments may be an excerpt that omits some peaks, but not most of the matrix.
MIN_CONFIRMED_FRACTION = 0.5
# In the other peaks, different filters of reads affect only a few percent of the entries.
MIN_CONFIRMED_FRACTION_IN_COVERED_PEAKS = 0.8
# A truncated file lacks whole cells, or all peaks after some position.
MAX_TRUNCATED_FRACTION = 0.05


def check_recount(atac: Assay, recount: Sparse, rows: range) -> str:
    """Check that the non-zero entries of `atac` are also non-zero in `recount`.

    That holds whether `atac` counts fragments, reads or insertions, or is binary or thinned.

    Parameters
    ----------
    atac
        The user's counts, with the peaks in genome order.
    recount
        The counts from fragments, of the same shape.
    rows
        The cells of one sample, of which at most `MAX_COMPARED_CELLS` are compared.

    Returns
    -------
    A clause that gives the fraction of the entries that are confirmed.

    Raises
    ------
    InputError
        If too few entries are confirmed, or if the fragments file appears truncated.
    """
    indices = np.asarray(rows[:: -(-len(rows) // MAX_COMPARED_CELLS)])
    matrix, recount = atac.counts[indices], recount[indices]
    is_counted, has_fragment = matrix > 0, recount > 0
    entry_count, confirmed_count = max(is_counted.nnz, 1), is_counted.multiply(has_fragment).nnz
    evidence = (
        f"{confirmed_count / entry_count:.1%} of the peak matrix's non-zero entries have a fragment"
    )
    if entry_count < MIN_COMPARED_ENTRIES:
        return evidence

    peak_entry_counts, is_covered = is_counted.sum(0), has_fragment.sum(0) > 0
    chroms = atac.features["chrom"].to_numpy()
    is_past_last = ~pd.Series(is_covered[::-1]).groupby(chroms[::-1]).cummax().to_numpy()[::-1]
    truncated_count = max(
        peak_entry_counts[is_past_last].sum(), is_counted.sum(1)[has_fragment.sum(1) == 0].sum()
    )
    if confirmed_count < max(
        MIN_CONFIRMED_FRACTION * entry_count,
        MIN_CONFIRMED_FRACTION_IN_COVERED_PEAKS * peak_entry_counts[is_covered].sum(),
    ):
        cause = f"Only {evidence}"
    elif truncated_count > MAX_TRUNCATED_FRACTION * entry_count:
        cause = (
            f"{truncated_count / entry_count:.1%} of the peak matrix's non-zero entries are in "
            "cells without a fragment, or past the last fragment of their chromosome"
        )
    else:
        return evidence
    raise InputError(
        f"the fragments disagree with the matrix. {cause}. The matrix has "
        f"{matrix.sum() / len(indices):,.0f} counts a cell, and the fragments give "
        f"{recount.sum() / len(indices):,.0f}. Check that the file is complete, and of the same "
        "sample and assembly as the matrix, or omit it to use the matrix."
    )
