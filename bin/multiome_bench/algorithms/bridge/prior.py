"""The prior of `bridge`: a peak is more accessible in the states that express nearby genes."""

from functools import reduce

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.genomics.activity import extend_to_promoters
from multiome_bench.genomics.intervals import find_overlaps
from multiome_bench.numerics.packed import Matrix
from multiome_bench.numerics.sparse import iter_chunks, sum_columns, sum_rows
from multiome_bench.numerics.sparse_products import multiply_to_dense
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

# A gene's weight for a peak falls by a factor of e over this many bases.
DECAY_LENGTH = 25_000
MAX_DISTANCE = 4 * DECAY_LENGTH
N_POOLED_CELLS = 15


def build_peak_gene_weights(peaks: pd.DataFrame, genes: pd.DataFrame) -> Sparse:
    """Weight the genes near each peak by the distance to their body and promoter.

    Returns
    -------
    Shape (n_peaks, n_genes). No row sums to more than 1. A gene without coordinates has no entry.
    """
    located_columns = np.flatnonzero(genes["start"] >= 0)
    spans = extend_to_promoters(genes.iloc[located_columns])
    starts, ends = spans["start"].to_numpy(), spans["end"].to_numpy()
    windows = spans.assign(start=np.maximum(starts - MAX_DISTANCE, 0), end=ends + MAX_DISTANCE)
    rows, columns = find_overlaps(peaks, windows).nonzero()
    gaps = np.maximum(
        starts[columns] - peaks["end"].to_numpy()[rows],
        peaks["start"].to_numpy()[rows] - ends[columns],
    )
    values = np.exp(-np.maximum(gaps, 0) / DECAY_LENGTH).astype(np.float32)
    weights = csr_array((values, (rows, located_columns[columns])), (len(peaks), len(genes)))
    return diags_array(1 / np.maximum(sum_rows(weights), 1)) @ weights


def fit_gene_loadings(counts: Matrix, genes: Array, states: Array, sampled_rows: Array) -> Array:
    """Regress each gene's log fold change on the states.

    A cell's fold change compares the pooled counts of its `N_POOLED_CELLS` nearest cells with
    those expected from all cells, with a pseudocount of 1.

    Parameters
    ----------
    counts, states
        Shapes (n_rna_cells, n_genes) and (n_rna_cells, n_comps).
    genes
        Column indices of the genes to fit. The others are ignored.
    sampled_rows
        Row indices of the cells on which the regression is fitted.

    Returns
    -------
    Shape (len(genes), n_comps).
    """
    sampled_states = states[sampled_rows]
    pools = find_neighbor_indices(states, N_POOLED_CELLS, sampled_states)
    solver = np.linalg.pinv(sampled_states - sampled_states.mean(0), rtol=1e-4)
    gene_totals = sum_columns(counts)[genes]
    gene_fractions = gene_totals / max(gene_totals.sum(), 1)

    def fit_rows(rows: slice) -> Array:
        cell_count = pools[rows].size
        pooling = build_adjacency(np.arange(cell_count).reshape(pools[rows].shape), cell_count)
        observed = multiply_to_dense(pooling, counts[pools[rows].ravel()]).take(genes, 1)
        expected = observed.sum(1, keepdims=True) * gene_fractions
        return solver[:, rows] @ np.log((observed + 1) / (expected + 1))

    chunks = iter_chunks(len(pools), counts.shape[1], 1 << 22)
    return reduce(np.add, map_in_threads(fit_rows, chunks)).T
