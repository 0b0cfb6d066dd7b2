"""UINMF: LIGER in which the ATAC cells also contribute regions that lie outside genes."""

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from multiome_bench.algorithms.liger import quantile_normalize, scale_shared_genes
from multiome_bench.algorithms.uinmf import count_unshared_features, fit_uinmf
from multiome_bench.blocks.clustering import cluster_snn
from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.graphs import build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import normalize_total, scale_without_centering
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.sparse import select_columns

METHOD = Method(
    title="UINMF",
    summary="LIGER's factorisation of RNA and gene activity, with ATAC features outside genes.",
    layouts=("unpaired",),
    doi="10.1038/s41467-022-28104-4",
    port_of="rliger 2.2.1",
    agreement=SCORE_AGREEMENT,
    needs_activity=True,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_factors: int = 30,
    penalty: float = 5,
    n_unshared: int = 2000,
    n_rounds: int = 30,
    n_neighbors: int = 30,
) -> Result:
    """Embed the cells by quantile-normalised UINMF loadings, and cluster them by Leiden.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, with gene activity.
    seed
        Seed of all random steps.
    n_factors
        Number of factors.
    penalty
        Weight of the penalty on the modality-specific and unshared factors (rliger's `lambda`).
    n_unshared
        Number of unshared features, ranked by Seurat's vst. They are intergenic bins of 100 kb, or
        peaks if there are fewer bins than this.
    n_rounds
        Number of iterations of alternating least squares.
    n_neighbors
        Number of neighbours in the SNN graph.
    """
    assert data.activity is not None
    if min(len(data.rna), len(data.atac)) < n_factors:
        raise UnsuitableDataError(
            f"UINMF requires at least one cell per factor (n_factors={n_factors}) in each "
            f"modality, but found {len(data.rna)} with RNA and {len(data.atac)} with ATAC"
        )
    rng = np.random.default_rng(seed)
    rna, activity = scale_shared_genes(data)
    # Gene activity from fragments omits non-coding and very long genes.
    genes = pd.concat([data.rna.features, data.activity.features])
    unshared = normalize_total(count_unshared_features(data.atac, genes, n_unshared))
    columns = select_top_indices(compute_vst_variance(unshared), n_unshared)
    unshared = scale_without_centering(select_columns(unshared, columns))

    # RNA is first, which makes it the reference if both modalities have equally many cells.
    datasets = [rna, hstack([activity, unshared], format="csr")]
    fit = fit_uinmf(datasets, rna.shape[1], n_factors, penalty=penalty, n_rounds=n_rounds, rng=rng)
    loadings = quantile_normalize(fit.loadings, n_neighbors=20, rng=rng)

    embedding = np.vstack(loadings, dtype=np.float32)
    graph = build_snn_graph(find_neighbors(embedding, n_neighbors).indices)
    clustering = cluster_snn(graph, data.n_clusters, seed=seed, algorithm="leiden")
    return Result(embedding, clustering.clusters, details={"objective": fit.objective})
