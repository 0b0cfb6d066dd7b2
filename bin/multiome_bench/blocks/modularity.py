"""Maximisation of a graph's modularity by the Louvain and the Leiden algorithm.

References: Blondel et al. 2008 (Louvain), Rotta and Noack 2011 (multilevel refinement) and Traag
et al. 2019 (Leiden). Both algorithms move nodes with the queue of Traag et al., so that after the
first visit they return only to nodes whose neighbours have moved.
"""

import numpy as np
from scipy.sparse import csr_array

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import (
    encode_one_hot,
    repeat_row_values,
    replace_values_and_prune,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse

# A move must gain this fraction of the node's degree, so that rounding cannot cause a cycle.
MIN_RELATIVE_GAIN = 1e-10
# The θ of Traag et al.: Leiden's refinement chooses a merge with probability ∝ exp(gain / θ).
REFINEMENT_TEMPERATURE = 0.01


def build_undirected_graph(adjacency: Sparse) -> Sparse:
    """Mirror the positive entries above the diagonal of `adjacency`, in float64."""
    adjacency = csr_array(adjacency)
    rows = repeat_row_values(adjacency, np.arange(adjacency.shape[0], dtype=np.int32))
    is_edge = (adjacency.indices > rows) & (adjacency.data > 0)
    upper = replace_values_and_prune(adjacency, np.where(is_edge, adjacency.data, np.float64(0)))
    # Each transposition sorts the indices, so the result is independent of their order.
    lower = upper.T.tocsr()
    return lower + lower.T


def compute_modularity(graph: Sparse, clusters: Array, resolution: float) -> float:
    """Return the modularity of `clusters`, which has shape (n_nodes,) and is numbered from 0."""
    weights = _aggregate_nodes(graph, clusters)
    total_weight = weights.sum() or 1
    expected_fraction = np.square(sum_rows(weights) / total_weight).sum()
    return float(weights.trace() / total_weight - resolution * expected_fraction)


def run_louvain(graph: Sparse, resolution: float, *, seed: int, refine: bool = False) -> Array:
    """Cluster the nodes with the Louvain algorithm.

    Parameters
    ----------
    graph
        The result of `build_undirected_graph`.
    resolution
        The weight of the expected edges in the modularity.
    seed
        Determines the order in which nodes are visited.
    refine
        Whether nodes are moved again after each uncoarsening step.

    Returns
    -------
    Shape (n_nodes,): cluster indices, numbered from 0.
    """
    rng = np.random.default_rng(seed)

    def cluster_level(graph: Sparse) -> Array:
        clusters = _move_nodes(graph, np.arange(graph.shape[0]), resolution, rng)
        if clusters.max() + 1 == len(clusters):
            return clusters
        clusters = cluster_level(_aggregate_nodes(graph, clusters))[clusters]
        return _move_nodes(graph, clusters, resolution, rng) if refine else clusters

    return cluster_level(graph)


def run_leiden(graph: Sparse, resolution: float, *, seed: int, n_iterations: int = 2) -> Array:
    """Cluster the nodes with the Leiden algorithm.

    Parameters
    ----------
    graph, resolution, seed
        As for `run_louvain`.
    n_iterations
        Each iteration starts from the clusters of the last. The default is scanpy's choice for
        igraph. With −1, Leiden iterates until the modularity stops increasing.

    Returns
    -------
    Shape (n_nodes,): cluster indices, numbered from 0.
    """
    rng = np.random.default_rng(seed)

    def cluster_level(graph: Sparse, clusters: Array) -> Array:
        clusters = _move_nodes(graph, clusters, resolution, rng)
        if clusters.max() + 1 == len(clusters):
            return clusters
        subclusters = _split_clusters(graph, clusters, resolution, rng)
        if subclusters.max() + 1 == len(clusters):
            subclusters = clusters
        parents = np.empty(subclusters.max() + 1, int)
        parents[subclusters] = clusters
        return cluster_level(_aggregate_nodes(graph, subclusters), parents)[subclusters]

    clusters = np.arange(graph.shape[0])
    for _ in range(n_iterations):
        clusters = cluster_level(graph, clusters)
    previous_modularity = -np.inf
    while n_iterations < 0:
        clusters = cluster_level(graph, clusters)
        modularity = compute_modularity(graph, clusters, resolution)
        if not modularity > previous_modularity:
            break
        previous_modularity = modularity
    return clusters


def _aggregate_nodes(graph: Sparse, clusters: Array) -> Sparse:
    """Return the graph of the clusters, in which their internal edges are self-loops."""
    membership = encode_one_hot(clusters).T.tocsr()
    columns = clusters.astype(graph.indices.dtype).take(graph.indices)
    return membership @ csr_array((graph.data, columns, graph.indptr), membership.shape[::-1])


def _renumber_clusters(clusters: Array) -> Array:
    """Remove the unused indices from `clusters`."""
    return (np.cumsum(np.bincount(clusters) > 0) - 1)[clusters]


def _build_kernel_arguments(
    graph: Sparse, resolution: float, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array, float, Array]:
    """Return the CSR arrays, the degrees, `resolution` over their sum, and an order of nodes."""
    degrees = sum_rows(graph)
    return (
        graph.indptr.astype(np.uint64),
        graph.indices.astype(np.int32, copy=False).view(np.uint32),
        graph.data,
        degrees,
        resolution / float(degrees.sum() or 1),
        rng.permutation(len(degrees)).astype(np.uint32),
    )


def _move_nodes(
    graph: Sparse, clusters: Array, resolution: float, rng: np.random.Generator
) -> Array:
    """Return `clusters` after moving single nodes for as long as that increases the modularity."""
    moved = clusters.astype(np.uint32)
    _run_node_queue(*_build_kernel_arguments(graph, resolution, rng), moved)
    return _renumber_clusters(moved)


def _split_clusters(
    graph: Sparse, clusters: Array, resolution: float, rng: np.random.Generator
) -> Array:
    """Return Leiden's refinement of `clusters`: connected subclusters, merged from singletons."""
    subclusters = np.arange(len(clusters), dtype=np.uint32)
    arguments = _build_kernel_arguments(graph, resolution, rng)
    _merge_within_clusters(
        *arguments, clusters.astype(np.uint32), rng.random(len(clusters)), subclusters
    )
    return _renumber_clusters(subclusters)


@compile_kernel
def _run_node_queue(
    indptr: Array,
    indices: Array,
    weights: Array,
    degrees: Array,
    scale: float,
    queue: Array,
    clusters: Array,
) -> None:
    """Move each node of the circular `queue` to its best cluster, and enqueue its neighbours."""
    node_count = len(queue)
    volumes, cluster_weights = np.zeros(node_count), np.zeros(node_count)
    sizes, is_dequeued = np.zeros(node_count, np.uint32), np.zeros(node_count, np.uint32)
    candidates, empty_clusters = (
        np.zeros(len(indices) + 1, np.uint32),
        np.zeros(node_count, np.uint32),
    )
    for node in range(node_count):
        volumes[clusters[node]] += degrees[node]
        sizes[clusters[node]] += 1
    empty_count = 0
    for cluster in range(node_count):
        if sizes[cluster] == 0:
            empty_clusters[empty_count] = cluster
            empty_count += 1

    head, tail = 0, node_count
    while head < tail:
        node = queue[head % node_count]
        head += 1
        is_dequeued[node] = 1
        source, degree = clusters[node], degrees[node]
        volumes[source] -= degree
        sizes[source] -= 1
        candidate_count = 0
        for edge in range(indptr[node], indptr[node + 1]):
            if indices[edge] != node:
                # A branch on whether the cluster is new would be mispredicted.
                cluster = clusters[indices[edge]]
                candidates[candidate_count] = cluster
                candidate_count += cluster_weights[cluster] == 0
                cluster_weights[cluster] += weights[edge]

        target = source
        best_gain = cluster_weights[source] - degree * (scale * volumes[source] - MIN_RELATIVE_GAIN)
        for index in range(candidate_count):
            cluster = candidates[index]
            gain = cluster_weights[cluster] - degree * scale * volumes[cluster]
            cluster_weights[cluster] = 0
            if gain > best_gain:
                target, best_gain = cluster, gain
        if best_gain < 0 and sizes[source] > 0:
            empty_count -= 1
            target = empty_clusters[empty_count]
        clusters[node] = target
        volumes[target] += degree
        sizes[target] += 1
        if target == source:
            continue

        if sizes[source] == 0:
            empty_clusters[empty_count] = source
            empty_count += 1
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            if is_dequeued[neighbor] and clusters[neighbor] != target:
                is_dequeued[neighbor] = 0
                queue[tail % node_count] = neighbor
                tail += 1


@compile_kernel
def _merge_within_clusters(
    indptr: Array,
    indices: Array,
    weights: Array,
    degrees: Array,
    scale: float,
    order: Array,
    clusters: Array,
    uniforms: Array,
    subclusters: Array,
) -> None:
    """Merge each singleton of `subclusters` into a well-connected subcluster of its cluster."""
    node_count = len(order)
    cluster_volumes, volumes = np.zeros(node_count), np.zeros(node_count)
    # A cut is the weight between a subcluster and the rest of its cluster.
    cuts, subcluster_weights = np.zeros(node_count), np.zeros(node_count)
    candidates, has_grown = np.zeros(len(indices) + 1, np.uint32), np.zeros(node_count, np.uint32)
    odds = np.zeros(len(indices) + 1)
    for node in range(node_count):
        cluster_volumes[clusters[node]] += degrees[node]
        volumes[node] = degrees[node]
        cut = 0.0
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            cut += weights[edge] * ((clusters[neighbor] == clusters[node]) & (neighbor != node))
        cuts[node] = cut

    for node in order:
        degree, cluster_volume = degrees[node], cluster_volumes[clusters[node]]
        if has_grown[node] or cuts[node] < scale * degree * (cluster_volume - degree):
            continue
        # The first candidate is to remain a singleton, with a gain of 0.
        candidates[0], candidate_count = node, 1
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            if clusters[neighbor] == clusters[node] and neighbor != node:
                subcluster = subclusters[neighbor]
                candidates[candidate_count] = subcluster
                candidate_count += subcluster_weights[subcluster] == 0
                subcluster_weights[subcluster] += weights[edge]

        best_gain = odds[0] = 0.0
        for index in range(1, candidate_count):
            subcluster = candidates[index]
            volume = volumes[subcluster]
            gain = subcluster_weights[subcluster] - degree * scale * volume
            is_allowed = gain >= 0 and cuts[subcluster] >= scale * volume * (
                cluster_volume - volume
            )
            odds[index] = gain if is_allowed else -np.inf
            best_gain = max(best_gain, odds[index])
        total = 0.0
        for index in range(candidate_count):
            exponent = (odds[index] - best_gain) / REFINEMENT_TEMPERATURE
            total += np.exp(exponent) if exponent > -20 else 0.0
            odds[index] = total
        choice = 0
        while odds[choice] <= uniforms[node] * total and choice < candidate_count - 1:
            choice += 1

        target = candidates[choice]
        if target != node:
            subclusters[node], has_grown[target] = target, 1
            volumes[target] += degree
            cuts[target] += cuts[node] - 2 * subcluster_weights[target]
        for index in range(candidate_count):
            subcluster_weights[candidates[index]] = 0
