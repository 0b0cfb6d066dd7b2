"""LIGER: integrative NMF of RNA and gene activity, quantile-normalised, with its own clusters."""

import numpy as np

from multiome_bench.algorithms.liger import fit_inmf, quantile_normalize, scale_shared_genes
from multiome_bench.blocks.clustering import cluster_snn
from multiome_bench.blocks.graphs import build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.methods._agreement import SCORE_AGREEMENT

METHOD = Method(
    title="LIGER",
    summary="Integrative NMF of RNA and gene activity, with quantile normalisation.",
    layouts=("unpaired",),
    doi="10.1016/j.cell.2019.05.006",
    port_of="rliger 1.0.0",
    agreement=SCORE_AGREEMENT,
    needs_activity=True,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_factors: int = 20,
    penalty: float = 5,
    max_rounds: int = 30,
    n_neighbors: int = 20,
) -> Result:
    """Embed the cells by quantile-normalised iNMF loadings, and cluster them by Louvain.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, with gene activity.
    seed
        Seed of all random steps.
    n_factors
        Number of iNMF factors.
    penalty
        Weight of the penalty on the modality-specific factors (rliger's `lambda`).
    max_rounds
        Maximum number of iterations of alternating least squares.
    n_neighbors
        Number of neighbours in quantile normalisation and in the SNN graph.
    """
    rng = np.random.default_rng(seed)
    rna, activity = scale_shared_genes(data)
    # ATAC is first, which makes it the reference if both modalities have equally many cells.
    fit = fit_inmf([activity, rna], n_factors, penalty=penalty, max_rounds=max_rounds, rng=rng)
    atac_loadings, rna_loadings = quantile_normalize(fit.loadings, n_neighbors=n_neighbors, rng=rng)

    embedding = np.vstack([rna_loadings, atac_loadings], dtype=np.float32)
    graph = build_snn_graph(find_neighbors(embedding, n_neighbors).indices)
    return Result(embedding, cluster_snn(graph, data.n_clusters, seed=seed, resolution=1).clusters)
