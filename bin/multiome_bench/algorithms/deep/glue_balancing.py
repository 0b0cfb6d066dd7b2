"""GLUE's cell weights, which prevent over-alignment of modalities with unequal type proportions.

Reference: Cao and Gao 2022, doi:10.1038/s41587-022-01284-4.
"""

import numpy as np

from multiome_bench.blocks.clustering import build_leiden_partitioner
from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.utils.typing import Array


def compute_balancing_weights(
    first_latent: Array, second_latent: Array, *, seed: int
) -> list[Array]:
    """Weight each cell by its cluster's similarity to the other modality, over the cluster's size.

    The similarity of two clusters is the fourth power of their centroids' cosine, or 0 if the
    cosine is below 0.5.

    Parameters
    ----------
    first_latent, second_latent
        The two modalities in the shared space, shapes (n_first, n_latent) and (n_second, n_latent).
    seed
        Seeds the Leiden clustering of each modality.

    Returns
    -------
    list of Array
        Weights with mean 1, shapes (n_first,) and (n_second,). If all similarities are 0, where
        scglue divides by zero, all weights are 1.
    """
    latents = first_latent, second_latent
    clusterings = [_cluster_latent(latent, seed) for latent in latents]
    first_centroids, second_centroids = (
        l2_normalize(encode_one_hot(clusters).T @ latent)
        for clusters, latent in zip(clusterings, latents, strict=True)
    )
    cosine = first_centroids @ second_centroids.T
    similarity = np.where(cosine < 0.5, 0, cosine**4)
    if not similarity.any():
        return [np.ones(len(clusters)) for clusters in clusterings]
    weights = []
    for axis, clusters in enumerate(clusterings):
        cell_weights = (similarity.sum(1 - axis) / np.bincount(clusters))[clusters]
        weights.append(cell_weights / cell_weights.mean())
    return weights


def _cluster_latent(latent: Array, seed: int) -> Array:
    """Run Leiden to convergence at resolution 1, on 15 neighbours by cosine distance."""
    neighbors = find_neighbors(l2_normalize(latent), 15)
    graph = compute_connectivities(Neighbors(neighbors.indices, neighbors.distances**2 / 2))
    partitioner = build_leiden_partitioner(graph, seed=seed, n_iterations=-1)
    return partitioner(1)
