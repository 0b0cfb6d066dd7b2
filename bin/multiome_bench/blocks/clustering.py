"""Louvain and Leiden clustering, at a fixed resolution or at one that produces k clusters."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from multiome_bench.blocks.graphs import build_adjacency, compute_connectivities
from multiome_bench.blocks.modularity import (
    build_undirected_graph,
    compute_modularity,
    run_leiden,
    run_louvain,
)
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.numerics.threads import get_thread_count, map_in_threads
from multiome_bench.utils.typing import Array, Sparse

N_NEIGHBORS = 15

# Maps a resolution to the cluster index of each cell, with shape (n_cells,).
type Partitioner = Callable[[float], Array]
# Each further speculative step of a bisection is half as likely to be needed.
MAX_CONCURRENT_RESOLUTIONS = 4


class Clustering(NamedTuple):
    """A partition of the cells.

    Attributes
    ----------
    clusters
        Shape (n_cells,): cluster indices, numbered from 0 in descending order of cluster size.
    resolution
        The resolution that produced the partition.
    """

    clusters: Array
    resolution: float

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.clusters.max()) + 1


def compute_common_clusterings(
    embedding: Array,
    k: int | None,
    *,
    seed: int,
    graph: Sparse | None = None,
    algorithms: Sequence[str] = ("louvain",),
    resolutions: Sequence[str | float] = ("k",),
) -> Iterator[tuple[str, Clustering]]:
    """Compute the clusterings that are applied identically to the result of every method.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims). Its graph of 15 nearest neighbours is clustered: unweighted by
        Louvain, and with UMAP's weights by Leiden.
    k
        The target number of clusters, or None.
    seed
        The seed of each algorithm.
    graph
        Shape (n_cells, n_cells), symmetric. If it is not None, it replaces the neighbour graph.
    algorithms
        Any of "louvain" and "leiden".
    resolutions
        Numbers, or "k" for a resolution that produces `k` clusters. If `k` is None, "k" means 1.

    Yields
    ------
    name
        The algorithm, with the suffix `_fixed` for a fixed resolution.
    clustering
        The result for each distinct pair of algorithm and resolution.
    """
    neighbors = find_neighbors(embedding, N_NEIGHBORS) if graph is None else None
    if k is None:
        resolutions = [1.0 if resolution == "k" else resolution for resolution in resolutions]
    for algorithm in dict.fromkeys(algorithms):
        if neighbors is not None:
            if algorithm == "louvain":
                adjacency = build_adjacency(neighbors.indices)
                graph = adjacency.maximum(adjacency.T)
            else:
                graph = compute_connectivities(neighbors)
        undirected = build_undirected_graph(graph)
        optimize = run_louvain if algorithm == "louvain" else run_leiden
        partitioner = _build_partitioner(partial(optimize, seed=seed), undirected)
        for resolution in dict.fromkeys(resolutions):
            if resolution == "k" and k is not None:
                yield algorithm, search_resolution(k, partitioner, undirected)
            else:
                clusters = partitioner(float(resolution))
                yield f"{algorithm}_fixed", Clustering(clusters, float(resolution))


def cluster_embedding(embedding: Array, k: int | None, *, seed: int) -> Clustering:
    """Compute the default common clustering: Louvain on the graph of 15 nearest neighbours.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    k
        The target number of clusters, or None for resolution 1.
    seed
        The seed of the Louvain algorithm.
    """
    return next(compute_common_clusterings(embedding, k, seed=seed))[1]


def cluster_by_merging(
    embedding: Array, k: int, *, seed: int, overclustering_factor: int = 3
) -> Array:
    """Overcluster, and merge clusters by average linkage of their unit centroids until `k` remain.

    With a direct target of `k`, Louvain splits large cell types before it separates small ones.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    k
        The target number of clusters.
    seed
        The seed of the Louvain algorithm.
    overclustering_factor
        The initial clustering has a target of `overclustering_factor * k` clusters.

    Returns
    -------
    Shape (n_cells,): cluster indices, in descending order of cluster size.
    """
    from scipy.cluster.hierarchy import cut_tree, linkage

    initial = cluster_embedding(embedding, overclustering_factor * k, seed=seed)
    if initial.n_clusters <= k:
        return initial.clusters
    tree = linkage(l2_normalize(encode_one_hot(initial.clusters).T @ embedding), "average")
    return _relabel_by_size(cut_tree(tree, k)[initial.clusters, 0])


def cluster_leiden(graph: Sparse, k: int | None, *, seed: int, resolution: float = 1) -> Array:
    """Cluster a weighted graph with the Leiden algorithm.

    Parameters
    ----------
    graph
        Shape (n_cells, n_cells), symmetric.
    k
        The target number of clusters, or None.
    seed
        The seed of the Leiden algorithm.
    resolution
        Used only if `k` is None.

    Returns
    -------
    Shape (n_cells,): cluster indices, in descending order of cluster size.
    """
    partitioner = build_leiden_partitioner(graph, seed=seed)
    if k is None:
        return partitioner(resolution)
    return search_resolution(k, partitioner, graph).clusters


def cluster_snn(
    snn: Sparse,
    k: int | None,
    *,
    seed: int,
    resolution: float = 0.8,
    n_starts: int = 10,
    algorithm: Literal["louvain", "leiden"] = "louvain",
) -> Clustering:
    """Cluster as Seurat's FindClusters does: Louvain with random starts, without singletons.

    Parameters
    ----------
    snn
        Shape (n_cells, n_cells): a symmetric, weighted graph of shared nearest neighbours.
    k
        The target number of clusters, or None. The first start searches for the resolution, and
        the other starts reuse it.
    seed
        Start i uses the seed `seed + i`.
    resolution
        Used only if `k` is None.
    n_starts
        The number of random starts.
    algorithm
        "leiden" replaces Louvain with 5 iterations of Leiden, as in rliger 2.

    Returns
    -------
    The clustering with the highest modularity, among those whose `n_clusters` is nearest to `k`.
    """
    graph = build_undirected_graph(snn)

    def partition_graph(start_index: int, resolution: float) -> Array:
        if algorithm == "leiden":
            clusters = run_leiden(graph, resolution, seed=seed + start_index, n_iterations=5)
        else:
            clusters = run_louvain(graph, resolution, seed=seed + start_index, refine=True)
        return _relabel_by_size(_merge_singletons(_assign_isolated_nodes(clusters, graph), graph))

    def compute_selection_key(clusters: Array) -> tuple[int, float]:
        count_error = 0 if k is None else abs(clusters.max() + 1 - k)
        return -count_error, compute_modularity(graph, clusters, resolution)

    candidates = []
    if k is not None:
        clusters, resolution = search_resolution(
            k, partial(partition_graph, 0), graph, initial_resolution=50 / 2**6
        )
        candidates.append(clusters)
    candidates += map_in_threads(
        partial(partition_graph, resolution=resolution), range(len(candidates), n_starts)
    )
    keys = map_in_threads(compute_selection_key, candidates)
    return Clustering(candidates[keys.index(max(keys))], resolution)


def build_leiden_partitioner(adjacency: Sparse, *, seed: int, n_iterations: int = 2) -> Partitioner:
    """Build a function that maps a resolution to the Leiden clusters of a graph.

    Parameters
    ----------
    adjacency
        Shape (n_cells, n_cells), symmetric and weighted.
    seed, n_iterations
        As for `run_leiden`.
    """
    optimize = partial(run_leiden, seed=seed, n_iterations=n_iterations)
    return _build_partitioner(optimize, build_undirected_graph(adjacency))


def _build_partitioner(optimize: Callable[[Sparse, float], Array], graph: Sparse) -> Partitioner:
    return lambda resolution: _assign_isolated_nodes(optimize(graph, resolution), graph)


def search_resolution(
    k: int,
    partitioner: Partitioner,
    graph: Sparse,
    *,
    initial_resolution: float = 1000 / 2**10,
) -> Clustering:
    """Search for a resolution that produces `k` clusters, by the bisection of Lee et al.

    Parameters
    ----------
    k
        The target number of clusters.
    partitioner
        Clusters `graph` at a resolution. It must be deterministic and thread-safe.
    graph
        Shape (n_cells, n_cells), symmetric. Its components bound the cluster count from below.
    initial_resolution
        The default, near 1, skips the first ten bisection steps of Lee et al.

    Returns
    -------
    The evaluated clustering whose `n_clusters` is nearest to `k`. It need not be the last, because
    the cluster count is not monotonic in the resolution.
    """
    # The strong components of a symmetric graph are the same, and need no transposition.
    component_sizes = np.bincount(connected_components(graph, connection="strong")[1])
    min_cluster_count = np.sum(component_sizes > 1)
    state = _Bisection(initial_resolution)
    is_too_low = True
    clusters_by_resolution: dict[float, Array] = {}
    candidates = []
    for _ in range(50):
        resolution = state.resolution
        if resolution not in clusters_by_resolution:
            # Other threads evaluate the steps that follow if the search keeps its direction.
            states = [state]
            while len(states) < min(get_thread_count(), MAX_CONCURRENT_RESOLUTIONS):
                states.append(states[-1].advance(is_too_low=is_too_low))
            resolutions = [next_state.resolution for next_state in states]
            partitions = map_in_threads(partitioner, resolutions)
            clusters_by_resolution = dict(zip(resolutions, partitions, strict=True))
        candidates.append(Clustering(clusters_by_resolution[resolution], resolution))
        n_clusters = candidates[-1].n_clusters
        is_at_minimum = k < n_clusters <= min_cluster_count
        if n_clusters == k or is_at_minimum or state.upper - state.lower < 1e-4 * resolution:
            break
        is_too_low = n_clusters < k
        state = state.advance(is_too_low=is_too_low)
    return min(candidates, key=lambda clustering: abs(clustering.n_clusters - k))


class _Bisection(NamedTuple):
    """The next resolution of `search_resolution`, and the bounds that earlier steps gave."""

    resolution: float
    lower: float = 0
    upper: float = np.inf

    def advance(self, *, is_too_low: bool) -> _Bisection:
        lower = self.resolution if is_too_low else self.lower
        upper = self.upper if is_too_low else self.resolution
        return _Bisection(min(2 * self.resolution, (lower + upper) / 2), lower, upper)


def _merge_singletons(clusters: Array, snn: Sparse) -> Array:
    """Move each singleton, in place, to the cluster to which its mean edge weight is highest."""
    sizes = np.bincount(clusters)
    is_singleton = sizes[clusters] == 1
    targets = np.flatnonzero(sizes > 1)
    if is_singleton.any() and len(targets):
        weight_sums = (snn[is_singleton] @ encode_one_hot(clusters)[:, targets]).toarray()
        clusters[is_singleton] = targets[(weight_sums / sizes[targets]).argmax(1)]
    return clusters


def _assign_isolated_nodes(clusters: Array, graph: Sparse) -> Array:
    """Move nodes without edges to the largest cluster, so that they do not count towards k."""
    has_edge = np.diff(graph.indptr) > 0
    clusters[~has_edge] = np.bincount(clusters[has_edge], minlength=1).argmax()
    return _relabel_by_size(clusters)


def _relabel_by_size(clusters: Array) -> Array:
    """Renumber the clusters from 0, in descending order of size."""
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes]
