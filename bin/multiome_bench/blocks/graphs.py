"""Graphs that are built from neighbour lists."""

import numpy as np
from scipy.sparse import vstack

from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.numerics.sparse import (
    build_csr_from_rows,
    iter_chunks,
    repeat_row_values,
    replace_values_and_prune,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

MAX_BANDWIDTH_ITERATIONS = 64
BANDWIDTH_TOLERANCE = 1e-5


def build_adjacency(indices: Array, n_columns: int | None = None) -> Sparse:
    """Build the directed adjacency matrix of neighbour lists.

    Parameters
    ----------
    indices
        Shape (n_cells, k): the neighbours of each cell.
    n_columns
        The number of reference cells; by default n_cells.

    Returns
    -------
    Shape (n_cells, n_columns), float32, with 1 for each neighbour.
    """
    return build_csr_from_rows(
        indices, np.ones(indices.shape, np.float32), n_columns or len(indices)
    )


def build_snn_graph(indices: Array, *, prune: float = 1 / 15) -> Sparse:
    """Build the graph of shared nearest neighbours, weighted by the Jaccard index.

    Parameters
    ----------
    indices
        Shape (n_cells, k): the neighbours of each cell.
    prune
        Edges with a smaller weight are removed.

    Returns
    -------
    Shape (n_cells, n_cells), symmetric.
    """
    adjacency = build_adjacency(indices)
    transposed = adjacency.T.tocsr()
    n_cells, k = indices.shape

    def build_rows(rows: slice) -> Sparse:
        graph = adjacency[rows] @ transposed
        graph.data /= 2 * k - graph.data
        graph.data *= graph.data >= np.float32(prune)
        graph.eliminate_zeros()
        return graph

    return vstack(map_in_threads(build_rows, iter_chunks(n_cells, k, 1 << 15)), "csr")


def compute_membership_strengths(
    distances: Array, target_sum: float, min_bandwidth: Array | float
) -> Array:
    """Compute UMAP's membership strengths exp(−distances / σ), with one bandwidth σ for each row.

    Parameters
    ----------
    distances
        Shape (n_cells, k), non-negative. Any offset by the nearest neighbour is already subtracted.
    target_sum
        σ is found by Newton's method, such that the row's strengths have this sum.
    min_bandwidth
        A scalar, or shape (n_cells, 1): the lower bound on σ.

    Returns
    -------
    Shape (n_cells, k).
    """
    max_rates = 1 / np.maximum(np.broadcast_to(min_bandwidth, (len(distances), 1)), 1e-20)

    def solve_rows(rows: slice) -> Array:
        # The logarithm of a row's sum is convex in the rate 1 / σ, so no step from 0 overshoots.
        chunk, limits = distances[rows], max_rates[rows, 0]
        strengths, rates = np.ones_like(chunk), np.zeros(len(chunk), chunk.dtype)
        active = np.arange(len(chunk))
        for _ in range(MAX_BANDWIDTH_ITERATIONS):
            sums = np.einsum("ij->i", strengths[active])
            is_active = (sums > target_sum * (1 + BANDWIDTH_TOLERANCE)) & (rates < limits)[active]
            active, sums = active[is_active], sums[is_active]
            if not len(active):
                break
            slopes = np.maximum(np.einsum("ij,ij->i", strengths[active], chunk[active]), 1e-30)
            steps = np.log(sums / target_sum) * sums / slopes
            rates[active] = np.minimum(rates[active] + steps, limits[active])
            strengths[active] = np.exp(chunk[active] * -rates[active, None])
        return strengths

    chunks = iter_chunks(len(distances), distances.shape[1], 1 << 17)
    return np.vstack(map_in_threads(solve_rows, chunks))


def compute_connectivities(neighbors: Neighbors) -> Sparse:
    """Compute UMAP's fuzzy neighbour graph.

    Parameters
    ----------
    neighbors
        Shape (n_cells, k). The first neighbour of each cell is the cell itself.

    Returns
    -------
    Shape (n_cells, n_cells), symmetric.
    """
    n_cells, k = neighbors.indices.shape
    distances = neighbors.distances[:, 1:]
    nearest_distance = np.where(distances > 0, distances, np.inf).min(1, keepdims=True)
    min_bandwidth = 1e-3 * neighbors.distances.mean(1, keepdims=True)
    strengths = compute_membership_strengths(
        np.maximum(distances - nearest_distance, 0), np.log2(k), min_bandwidth
    )
    directed = build_csr_from_rows(neighbors.indices[:, 1:], strengths, n_cells)
    graph = directed + directed.T - directed.multiply(directed.T)
    graph.eliminate_zeros()
    return graph


def build_bbknn_graph(embedding: Array, batches: Array, *, neighbors_per_batch: int = 3) -> Sparse:
    """Build the BBKNN graph (Polański et al. 2020): UMAP's graph of neighbours from every batch.

    With k neighbours in total, an edge is retained only if it is among the 10·k edges of highest
    weight at both of its cells.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    batches
        Shape (n_cells,): the batch label of each cell.
    neighbors_per_batch
        The number of neighbours of each cell in each batch.

    Returns
    -------
    Shape (n_cells, n_cells), symmetric.
    """
    index_blocks, distance_blocks = [], []
    for batch in dict.fromkeys(batches):
        rows = np.flatnonzero(batches == batch)
        neighbors = find_neighbors(embedding[rows], neighbors_per_batch, embedding)
        index_blocks.append(rows[neighbors.indices])
        distance_blocks.append(neighbors.distances)
    indices, distances = np.hstack(index_blocks), np.hstack(distance_blocks)
    order = np.argsort(distances, axis=1, kind="stable")
    graph = compute_connectivities(
        Neighbors(np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1))
    )

    max_degree = 10 * indices.shape[1]
    min_weights = np.zeros(len(embedding), np.float32)
    for cell in np.flatnonzero(np.diff(graph.indptr) > max_degree):
        weights = graph.data[graph.indptr[cell] : graph.indptr[cell + 1]]
        min_weights[cell] = np.sort(weights)[-max_degree]
    is_retained = graph.data >= np.maximum(
        repeat_row_values(graph, min_weights), min_weights[graph.indices]
    )
    return replace_values_and_prune(graph, graph.data * is_retained)
