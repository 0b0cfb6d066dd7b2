"""BC-Scanpy: TF-IDF, LSI and Leiden on binarised RNA concatenated with the peak counts."""

import numpy as np

from multiome_bench.algorithms.bc import ConcatenatedTfidf
from multiome_bench.blocks.clustering import cluster_leiden
from multiome_bench.blocks.features import select_top_indices
from multiome_bench.blocks.graphs import build_bbknn_graph, compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import Binarization
from multiome_bench.contract import Inputs, Method, Result, Share
from multiome_bench.utils.typing import Array

METHOD = Method(
    title="BC-Scanpy",
    summary="Binarised RNA joined to the peaks; muon's TF-IDF, variable features, LSI and Leiden.",
    layouts=("paired", "rna"),
    doi="10.1038/s41467-025-60899-8",
    port_of="the BC paper's recipe for muon and scanpy",
    agreement="Its TF-IDF, feature ranking and LSI equal theirs to rounding.",
)


def run(
    data: Inputs,
    *,
    seed: int,
    binarization: Binarization = "zero",
    n_features: int | None = 25_000,
    gene_share: Share = 1,
    peak_share: Share = 1,
    n_comps: int = 15,
    bbknn: bool = False,
    resolution: float = 1,
) -> Result:
    """Embed the cells by LSI of the variable genes and peaks, and cluster them by Leiden.

    Parameters
    ----------
    data
        Paired cells, or cells with RNA alone.
    seed
        Seed of the SVD solver and of Leiden.
    binarization
        How RNA counts are discretised. "zero" gives 1 to every nonzero count, and "mean" to counts
        above the gene's mean. "three_states" gives 1 to nonzero counts, and 2 to those above the
        gene's mean nonzero count.
    n_features
        Number of variable features, with genes and peaks ranked together by the variance of their
        Pearson residuals. None selects all features that vary.
    gene_share, peak_share
        Fraction of the selected genes, and of the selected peaks, to retain in order of rank.
    n_comps
        Number of LSI components in the embedding, not counting the first, which is dropped.
    bbknn
        Whether to use a batch-balanced neighbour graph. The graph is then part of the result, and
        the common clusterings use it too. It has no effect on a single batch.
    resolution
        Leiden resolution. It is used only if `data.n_clusters` is None.
    """
    matrix = ConcatenatedTfidf(data.rna.counts, data.atac_beside_rna, "muon", binarization)
    variances = np.concatenate(matrix.compute_residual_variances())
    features = select_top_indices(variances, n_features or len(variances))
    n_genes = len(data.rna.features)
    genes = _select_top_fraction(features[features < n_genes], gene_share)
    peaks = _select_top_fraction(features[features >= n_genes] - n_genes, peak_share)
    tfidf_parts = [matrix.compute_tfidf(0, genes), matrix.compute_tfidf(1, peaks)]
    embedding, details = matrix.compute_lsi(tfidf_parts, n_comps, np.random.default_rng(seed))

    # In a single batch, BBKNN would leave each cell with only 2 neighbours.
    bbknn = bbknn and data.cells["batch"].nunique() > 1
    if bbknn:
        graph = build_bbknn_graph(embedding, data.cells["batch"].to_numpy())
    else:
        graph = compute_connectivities(find_neighbors(embedding, 15))
    clusters = cluster_leiden(graph, data.n_clusters, seed=seed, resolution=resolution)
    return Result(embedding, clusters, graph=graph if bbknn else None, details=details)


def _select_top_fraction(ranked_indices: Array, fraction: float) -> Array:
    """Return the first `fraction` of `ranked_indices`, in ascending order."""
    # The offset keeps a product such as 0.29 · 100 from being truncated to 28.
    return np.sort(ranked_indices[: int(fraction * len(ranked_indices) + 1e-6)])
