"""BC-Signac: Signac's TF-IDF, LSI and Louvain on binarised RNA concatenated with peak counts."""

import numpy as np

from multiome_bench.algorithms.bc import ConcatenatedTfidf
from multiome_bench.blocks.clustering import cluster_snn
from multiome_bench.blocks.features import select_top_indices
from multiome_bench.blocks.graphs import build_bbknn_graph, build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import Binarization, binarize_counts
from multiome_bench.contract import Inputs, Method, Result, Share
from multiome_bench.numerics.sparse import compute_column_moments, sum_columns

METHOD = Method(
    title="BC-Signac",
    summary="Binarised RNA joined to the peaks; Signac's TF-IDF, LSI, SNN and Louvain.",
    layouts=("paired", "rna"),
    doi="10.1038/s41467-025-60899-8",
    port_of="the BC paper's recipe for Signac",
    agreement="Its TF-IDF and LSI give Signac's subspace.",
)


def run(
    data: Inputs,
    *,
    seed: int,
    binarization: Binarization = "zero",
    n_genes: int | None = None,
    gene_share: Share = 1,
    peak_share: Share = 1,
    n_comps: int = 19,
    bbknn: bool = False,
    resolution: float = 0.2,
) -> Result:
    """Embed the cells by LSI of their genes and peaks, and cluster them by Louvain.

    Parameters
    ----------
    data
        Paired cells, or cells with RNA alone.
    seed
        Seed of the SVD solver and of Louvain.
    binarization
        How RNA counts are discretised. "zero" gives 1 to every nonzero count, and "mean" to counts
        above the gene's mean. "three_states" gives 1 to nonzero counts, and 2 to those above the
        gene's mean nonzero count.
    n_genes
        Number of genes, ranked by the variance of their binarised values. None selects all.
    gene_share
        Fraction of those genes to retain, in order of rank.
    peak_share
        Fraction of the peaks to retain, in descending order of total count.
    n_comps
        Number of LSI components in the embedding, not counting the first, which is dropped.
    bbknn
        Whether to use a batch-balanced neighbour graph. The graph is then part of the result, and
        the common clusterings use it too. It has no effect on a single batch.
    resolution
        Louvain resolution. It is used only if `data.n_clusters` is None.
    """
    gene_counts, peak_counts = data.rna.counts, data.atac_beside_rna
    if n_genes or gene_share < 1:
        _, variances = compute_column_moments(binarize_counts(gene_counts, binarization))
        genes = select_top_indices(variances, int(gene_share * (n_genes or gene_counts.shape[1])))
        gene_counts = gene_counts[:, np.sort(genes)]
    if peak_share < 1:
        peaks = select_top_indices(sum_columns(peak_counts), int(peak_share * peak_counts.shape[1]))
        peak_counts = peak_counts[:, np.sort(peaks)]
    matrix = ConcatenatedTfidf(gene_counts, peak_counts, "signac", binarization)
    tfidf_parts = [matrix.compute_tfidf(0), matrix.compute_tfidf(1)]
    embedding, details = matrix.compute_lsi(tfidf_parts, n_comps, np.random.default_rng(seed))

    # In a single batch, BBKNN would leave each cell with only 2 neighbours.
    bbknn = bbknn and data.cells["batch"].nunique() > 1
    if bbknn:
        graph = build_bbknn_graph(embedding, data.cells["batch"].to_numpy())
    else:
        graph = build_snn_graph(find_neighbors(embedding, 20).indices)
    clusters = cluster_snn(graph, data.n_clusters, seed=seed, resolution=resolution).clusters
    return Result(embedding, clusters, graph=graph if bbknn else None, details=details)
