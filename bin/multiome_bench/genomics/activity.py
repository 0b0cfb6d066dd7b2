"""Counting over genomic regions: gene activity from peaks, and both from fragments.

Tables of peaks have the columns `chrom`, `start` and `end`. Tables of genes also have `strand`
and `coding`.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.genomics.intervals import find_overlaps
from multiome_bench.numerics.packed import transform_rows
from multiome_bench.numerics.sparse_products import multiply_sparse
from multiome_bench.utils.typing import Sparse

PROMOTER_LENGTH = 2000
MAX_GENE_LENGTH = 500_000


def extend_to_promoters(genes: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `genes` with each interval extended by `PROMOTER_LENGTH` bases upstream."""
    is_minus_strand = genes["strand"] == "-"
    return genes.assign(
        start=genes["start"] - PROMOTER_LENGTH * ~is_minus_strand,
        end=genes["end"] + PROMOTER_LENGTH * is_minus_strand,
    )


def find_peak_gene_overlaps(peaks: pd.DataFrame, genes: pd.DataFrame) -> Sparse:
    """Find the peaks that overlap the body or the promoter of each gene.

    Returns
    -------
    Shape (n_peaks, n_genes), with 1 for each overlap.
    """
    return find_overlaps(peaks, extend_to_promoters(genes))


def compute_gene_activity(atac: Assay, genes: pd.DataFrame) -> Assay:
    """Sum the counts of the intervals that overlap the body or the promoter of each gene.

    Parameters
    ----------
    atac
        Shape (n_cells, n_intervals). Its features are peaks or fragments.
    genes
        Genes without coordinates, whose `start` is negative, are omitted.

    Returns
    -------
    Shape (n_cells, n_located_genes).
    """
    located_genes = genes[genes["start"] >= 0]
    return _sum_over_regions(atac, extend_to_promoters(located_genes), located_genes)


def build_counting_regions(peaks: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Return a table of all peak and gene intervals in which `count_fragments` counts."""
    return pd.concat(
        [_convert_to_signac_intervals(peaks), extend_to_promoters(_select_activity_genes(genes))]
    )


def count_fragments(
    fragments: Assay, peaks: pd.DataFrame, genes: pd.DataFrame
) -> tuple[Assay, Assay]:
    """Count fragments as Signac's FeatureMatrix and GeneActivity do.

    A fragment adds 1 to each region that it overlaps.

    Parameters
    ----------
    fragments
        Shape (n_cells, n_intervals). Its features are the intervals of the fragments.
    peaks, genes
        The regions in which to count.

    Returns
    -------
    peak_counts
        Shape (n_cells, n_peaks).
    gene_activity
        Shape (n_cells, n_selected_genes), for the coding genes shorter than `MAX_GENE_LENGTH`.
    """
    peak_counts = _sum_over_regions(fragments, _convert_to_signac_intervals(peaks), peaks)
    return peak_counts, compute_gene_activity(fragments, _select_activity_genes(genes))


def _convert_to_signac_intervals(peaks: pd.DataFrame) -> pd.DataFrame:
    """Interpret the coordinates in peak names as 1-based and closed, as Signac does."""
    return peaks.assign(start=peaks["start"] - 1)


def _select_activity_genes(genes: pd.DataFrame) -> pd.DataFrame:
    return genes[genes["coding"] & (genes["end"] - genes["start"] < MAX_GENE_LENGTH)]


def _sum_over_regions(assay: Assay, regions: pd.DataFrame, features: pd.DataFrame) -> Assay:
    """Sum the counts that overlap each region. `features` has one row for each region."""
    overlaps = find_overlaps(assay.features, regions)
    if overlaps.nnz:
        counts = transform_rows(assay.counts, lambda _, block: multiply_sparse(block, overlaps))
    else:
        counts = csr_array((len(assay), len(regions)), dtype=np.float32)
    return Assay(counts, assay.cells, features)
