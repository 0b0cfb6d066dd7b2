"""FigR's pairing of RNA and ATAC cells under a geodesic distance constraint.

Reference: Kartha et al. 2022, doi:10.1016/j.xgen.2022.100166.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import (
    Neighbors,
    factor_squared_distances,
    find_neighbor_indices,
    find_neighbors,
)
from multiome_bench.blocks.umap import compute_umap
from multiome_bench.numerics.assignment import solve_assignment
from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

MIN_COMPONENT_CELLS = 50
MAX_MATCHES_PER_CELL = 5
# The matching stores the cost of every pair, so larger inputs are paired in random chunks.
MAX_UNCHUNKED_CELLS = 10_000
CHUNK_SIZE = 5000


def pair_cells(
    rna: Array, atac: Array, *, n_neighbors: int, search_range: float, rng: np.random.Generator
) -> Array:
    """Pair RNA and ATAC cells within each connected component of a UMAP's neighbour graph.

    Components with fewer than `MIN_COMPONENT_CELLS` cells of either modality are skipped. Unlike
    in the original, inputs with over `MAX_UNCHUNKED_CELLS` cells of each modality are paired in
    random chunks of at most `CHUNK_SIZE` cells per modality.

    Parameters
    ----------
    rna, atac
        Coordinates in a shared space, shapes (n_rna_cells, n_comps) and (n_atac_cells, n_comps).
    n_neighbors
        Number of neighbours for the UMAP and for its graph.
    search_range
        A cell's candidates are the geodesically nearest cells of the other modality, up to this
        fraction of the component's cells after the modalities are subsampled to equal size.
    rng
        Seeds the UMAP, and samples the chunks and the cells of the larger modality.

    Returns
    -------
    Array
        Row indices into `rna` and `atac`, shape (n_pairs, 2). No cell occurs twice.
    """
    if min(len(rna), len(atac)) <= MAX_UNCHUNKED_CELLS:
        return _pair_chunk(rna, atac, n_neighbors, search_range, rng)
    # An even number of chunks leaves fewer threads idle at the end.
    n_chunks = 2 * -(-max(len(rna), len(atac)) // (2 * CHUNK_SIZE))
    rna_chunks = np.array_split(rng.permutation(len(rna)), n_chunks)
    atac_chunks = np.array_split(rng.permutation(len(atac)), n_chunks)

    def pair_rows(chunk: tuple[Array, Array, np.random.Generator]) -> Array:
        rna_rows, atac_rows, chunk_rng = chunk
        rows, columns = _pair_chunk(
            rna[rna_rows], atac[atac_rows], n_neighbors, search_range, chunk_rng
        ).T
        return np.column_stack([rna_rows[rows], atac_rows[columns]])

    chunks = zip(rna_chunks, atac_chunks, rng.spawn(n_chunks), strict=True)
    return np.vstack(map_in_threads(pair_rows, chunks))


def find_geodesic_candidates(
    graph: Sparse, row_nodes: Array, column_nodes: Array, rank: int
) -> Array:
    """Mark each row node's column nodes that are strictly fewer hops away than its `rank`-th.

    One breadth-first search runs from all column nodes at once, with a bit for each at every node.

    Parameters
    ----------
    graph
        Symmetric adjacency matrix, shape (n_nodes, n_nodes).
    row_nodes, column_nodes
        Node indices. All must be in one connected component, or the search does not terminate.
    rank
        From 1 to `len(column_nodes)`.

    Returns
    -------
    Array
        Shape (len(row_nodes), len(column_nodes)), boolean.
    """
    columns = np.arange(len(column_nodes), dtype=np.uint64)
    reached = np.zeros((graph.shape[0], -(-len(columns) // 64)), np.uint64)
    reached[column_nodes, columns // 64] = 1 << columns % 64
    candidates = np.zeros_like(reached[row_nodes])
    indptr, indices = graph.indptr.astype(np.uint64), graph.indices.astype(np.uint32)
    while (is_below_rank := np.bitwise_count(reached[row_nodes]).sum(1) < rank).any():
        candidates[is_below_rank] = reached[row_nodes[is_below_rank]]
        _merge_neighbor_bitsets(indptr, indices, reached.copy(), reached)
    bits = np.unpackbits(candidates.view(np.uint8), axis=1, count=len(columns), bitorder="little")
    return bits.view(bool)


def solve_full_matching(cost: Array, max_matches: int) -> Array:
    """Find the minimum-cost pairs in which every row and column occurs 1 to `max_matches` times.

    A min-cost flow solver is slow on this problem, so it is reduced to an assignment problem with
    the same optimum. An unassigned row or column falls back to its cheapest pair, and an
    assignment costs its pair's cost minus the two fallback costs. A row or column that then
    exceeds `max_matches` is excluded as a fallback and gets `max_matches` assignment slots, and
    the problem is solved again.

    Parameters
    ----------
    cost
        Shape (n_rows, n_columns). An infinite cost forbids a pair, and a row or column without a
        feasible pair is omitted.
    max_matches
        Maximum number of pairs per row and per column.

    Returns
    -------
    Array
        Sorted (row, column) indices, shape (n_pairs, 2).
    """
    unmatched_cost = 1e3 * (1 + cost.max(where=np.isfinite(cost), initial=0))
    # Each list has an item for the rows (axis 0) and an item for the columns (axis 1).
    is_replicated = [np.zeros(size, bool) for size in cost.shape]
    while True:
        eligible_costs, fallback_costs, assignment_slots = [], [], []
        for axis, axis_cost in enumerate((cost, cost.T)):
            is_excluded = is_replicated[1 - axis]
            eligible = np.where(is_excluded, np.inf, axis_cost) if is_excluded.any() else axis_cost
            eligible_costs.append(eligible)
            extra_slots = np.repeat(np.flatnonzero(is_replicated[axis]), max_matches - 1)
            min_costs = np.minimum(eligible.min(1), unmatched_cost)
            fallback_costs.append(np.pad(min_costs, (0, len(extra_slots))))
            assignment_slots.append(np.append(np.arange(len(axis_cost)), extra_slots))
        row_slots, column_slots = assignment_slots
        reduced_cost = np.empty((len(row_slots), len(column_slots)), cost.dtype)
        for rows in iter_chunks(len(row_slots), len(column_slots), 1 << 16):
            block = cost[row_slots[rows]].take(column_slots, axis=1) - fallback_costs[1]
            np.minimum(block - fallback_costs[0][rows, None], 0, out=reduced_cost[rows])
        assigned = solve_assignment(reduced_cost)
        assigned = assigned[reduced_cost[*assigned.T] < 0]

        pair_blocks = [np.column_stack([row_slots[assigned[:, 0]], column_slots[assigned[:, 1]]])]
        for axis, eligible in enumerate(eligible_costs):
            feasible = np.flatnonzero(fallback_costs[axis][: len(eligible)] < unmatched_cost)
            unassigned = np.setdiff1d(feasible, assigned[:, axis])
            fallbacks = np.column_stack([unassigned, eligible[unassigned].argmin(1)])
            pair_blocks.append(fallbacks[:, ::-1] if axis else fallbacks)
        pairs = np.unique(np.vstack(pair_blocks), axis=0)
        exceeds_limit = [
            np.bincount(pairs[:, axis], minlength=size) > max_matches
            for axis, size in enumerate(cost.shape)
        ]
        if not any(mask.any() for mask in exceeds_limit):
            return pairs
        for axis, mask in enumerate(exceeds_limit):
            is_replicated[axis] |= mask


def _pair_chunk(
    rna: Array, atac: Array, n_neighbors: int, search_range: float, rng: np.random.Generator
) -> Array:
    """Pair cells as `pair_cells` does, without chunking."""
    pairs = [np.empty((0, 2), int)]
    if min(len(rna), len(atac)) < MIN_COMPONENT_CELLS:
        return pairs[0]
    points = np.vstack([rna, atac])
    indices, distances = find_neighbors(points, n_neighbors)
    neighbors = Neighbors(indices[:, 1:], distances[:, 1:])
    umap = compute_umap(neighbors, n_comps=5, min_dist=0.01, rng=rng)
    adjacency = build_adjacency(find_neighbor_indices(umap, n_neighbors + 1))
    graph = adjacency + adjacency.T
    n_components, component_labels = connected_components(graph, directed=False)

    for component in range(n_components):
        nodes = np.flatnonzero(component_labels == component)
        rna_nodes, atac_nodes = nodes[nodes < len(rna)], nodes[nodes >= len(rna)]
        sample_size = min(len(rna_nodes), len(atac_nodes))
        if sample_size < MIN_COMPONENT_CELLS:
            continue
        rna_nodes = np.sort(rng.permutation(rna_nodes)[:sample_size])
        atac_nodes = np.sort(rng.permutation(atac_nodes)[:sample_size])
        rank = min(int(np.ceil(2 * search_range * sample_size)), sample_size)
        subgraph = graph[nodes][:, nodes]
        rna_indices, atac_indices = np.searchsorted(nodes, [rna_nodes, atac_nodes])
        is_candidate = find_geodesic_candidates(subgraph, rna_indices, atac_indices, rank)
        is_candidate |= find_geodesic_candidates(subgraph, atac_indices, rna_indices, rank).T
        cost = _compute_pair_costs(points[rna_nodes], points[atac_nodes], is_candidate)
        rows, columns = _drop_repeated_cells(solve_full_matching(cost, MAX_MATCHES_PER_CELL)).T
        pairs.append(np.column_stack([rna_nodes[rows], atac_nodes[columns] - len(rna)]))
    return np.vstack(pairs)


@compile_kernel
def _merge_neighbor_bitsets(indptr: Array, indices: Array, bitsets: Array, merged: Array) -> None:
    """Set each node's bits in `merged` that any of its neighbours has in `bitsets`."""
    for node in range(len(bitsets)):
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            for word in range(bitsets.shape[1]):
                merged[node, word] |= bitsets[neighbor, word]


def _compute_pair_costs(rna: Array, atac: Array, is_candidate: Array) -> Array:
    """Return the Euclidean distance of each candidate pair, and infinity for other pairs."""
    left, right = factor_squared_distances(rna, atac, np.float32)
    cost = np.empty(is_candidate.shape, np.float32)
    for rows in iter_chunks(len(rna), len(atac), 1 << 18):
        cost[rows] = np.where(is_candidate[rows], np.sqrt(np.abs(left[rows] @ right)), np.inf)
    return cost


def _drop_repeated_cells(pairs: Array) -> Array:
    """Keep the first pair of each row index, and of those the first pair of each column index."""
    for axis in (0, 1):
        _, first_occurrences = np.unique(pairs[:, axis], return_index=True)
        pairs = pairs[np.sort(first_occurrences)]
    return pairs
