"""scBFA: a factor analysis of which genes and peaks are detected, clustered by k-means."""

import numpy as np

from multiome_bench.algorithms.scbfa import (
    cluster_kmeans,
    extract_detection_pattern,
    fit_binary_factors,
)
from multiome_bench.blocks.features import select_top_indices
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.methods._agreement import OBJECTIVE_AGREEMENT
from multiome_bench.numerics.sparse import count_nonzero_per_column

METHOD = Method(
    title="scBFA",
    summary="Logistic factor analysis of the most detected genes and peaks; k-means.",
    layouts=("paired", "rna"),
    doi="10.1186/s13059-019-1806-0",
    port_of="scBFA 1.1.0",
    agreement=OBJECTIVE_AGREEMENT,
)


def run(
    data: Inputs, *, seed: int, n_features: int = 2000, n_factors: int = 6, max_steps: int = 300
) -> Result:
    """Embed the cells by logistic factor analysis, and cluster them by k-means.

    Parameters
    ----------
    data
        Paired cells, or cells with RNA alone. No clusters are returned if `data.n_clusters` is
        None.
    seed
        Seed of the initial factors and of k-means.
    n_features
        Number of features, with genes and peaks ranked together by the number of cells in which
        they are detected.
    n_factors
        Number of factors.
    max_steps
        Maximum number of L-BFGS iterations.
    """
    rng = np.random.default_rng(seed)
    matrices = data.rna.counts, data.atac_beside_rna
    detection_counts = np.concatenate([count_nonzero_per_column(counts) for counts in matrices])
    features = select_top_indices(detection_counts, n_features)
    is_detected = extract_detection_pattern(matrices, features)

    factors, objective = fit_binary_factors(is_detected, n_factors, max_steps=max_steps, rng=rng)
    clusters = None
    if data.n_clusters is not None:
        clusters = cluster_kmeans(factors, data.n_clusters, rng=rng)
    return Result(factors, clusters, details={"objective": objective})
