"""UINMF: LIGER's factorisation, with features that only one data set has.

Reference: Kriebel and Welch 2022, doi:10.1038/s41467-022-28104-4.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from multiome_bench.algorithms.liger import InmfFit, optimize_inmf
from multiome_bench.assay import Assay
from multiome_bench.genomics.activity import find_peak_gene_overlaps
from multiome_bench.genomics.intervals import find_overlaps
from multiome_bench.numerics.sparse import stack_row_blocks
from multiome_bench.utils.typing import Sparse

BIN_LENGTH = 100_000


def count_unshared_features(atac: Assay, genes: pd.DataFrame, min_bin_count: int) -> Sparse:
    """Sum the peaks in genomic bins that overlap no gene or promoter.

    Parameters
    ----------
    atac
        The peak counts. A peak belongs to the bin of its midpoint.
    genes
        A table of genes, in which a negative `start` denotes a gene without coordinates.
    min_bin_count
        If fewer such bins contain a peak, the result is the peak counts.

    Returns
    -------
    Shape (n_cells, n_bins), or (n_cells, n_peaks).
    """
    peaks = atac.features
    midpoints = (peaks["start"] + peaks["end"]) // 2
    bins = peaks[["chrom"]].assign(start=midpoints // BIN_LENGTH * BIN_LENGTH).drop_duplicates()
    bins["end"] = bins["start"] + BIN_LENGTH
    bins = bins[find_peak_gene_overlaps(bins, genes[genes["start"] >= 0]).sum(1) == 0]
    if len(bins) < min_bin_count:
        return atac.counts
    membership = find_overlaps(peaks.assign(start=midpoints, end=midpoints + 1), bins)
    return stack_row_blocks(atac.counts, lambda _, block: block @ membership)


def fit_uinmf(
    datasets: Sequence[Sparse],
    shared_count: int,
    n_factors: int,
    *,
    penalty: float,
    n_rounds: int,
    rng: np.random.Generator,
) -> InmfFit:
    """Minimise Σ ‖E − H(W + V)‖² + ‖F − H·U‖² + penalty · (‖H·V‖² + ‖H·U‖²) over the data sets.

    Parameters
    ----------
    datasets
        Each of shape (n_cells, n_features), with at least `n_factors` cells: the shared features E,
        and then any unshared features F.
    shared_count
        The number of shared features.
    n_factors
        Rank of the factorisation.
    penalty
        LIGER's λ.
    n_rounds
        Number of iterations. There is no test of convergence.
    rng
        Initialises W, and selects the cells whose values initialise V and U.
    """
    w = rng.uniform(0, 2, (shared_count, n_factors))
    specific_factors = [
        dataset[rng.choice(dataset.shape[0], n_factors, replace=False)].toarray().T.astype(float)
        for dataset in datasets
    ]
    return optimize_inmf(
        datasets, w, specific_factors, penalty=penalty, max_rounds=n_rounds, tolerance=-np.inf
    )
