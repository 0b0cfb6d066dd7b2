"""Seurat's anchors between two sets of cells.

Reference: Stuart et al. 2019, doi:10.1016/j.cell.2019.05.031. Neighbours come from
`blocks.neighbors`, where Seurat uses Annoy.
"""

from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbor_indices, find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

# The coordinates of the reference cells and of the query cells, in that order.
type EmbeddingPair = tuple[Array, Array]

# The number of neighbours in each set whose overlap scores an anchor (Seurat's `k.score`).
K_SCORE = 30


class Anchors(NamedTuple):
    """Scored pairs of a reference cell and a query cell.

    Attributes
    ----------
    reference, query
        Row indices of the two cells, each of shape (n_anchors,).
    score
        Values from 0 to 1, shape (n_anchors,).
    """

    reference: Array
    query: Array
    score: Array


class AnchorFilter(NamedTuple):
    """The expression space in which anchors are validated (Seurat's `k.filter`).

    Attributes
    ----------
    reference, query
        Expression of the same genes, shapes (n_reference, n_genes) and (n_query, n_genes).
    k
        An anchor passes if its query cell is among the `k` query cells nearest to its reference
        cell. All anchors pass if either set has fewer than `k` cells.
    """

    reference: Sparse
    query: Sparse
    k: int


def find_anchors(
    reference: Array,
    query: Array,
    *,
    k_anchor: int = 5,
    k_score: int = K_SCORE,
    anchor_filter: AnchorFilter | None = None,
) -> Anchors:
    """Find mutual nearest neighbours in a shared space, and score their neighbourhood overlap.

    Parameters
    ----------
    reference, query
        Coordinates, shapes (n_reference, n_comps) and (n_query, n_comps). Rows are L2-normalised
        before the search.
    k_anchor
        Number of neighbours among which a pair must be mutual.
    k_score
        Number of neighbours in each set whose overlap gives the score.
    anchor_filter
        Filter that each anchor must pass, if any.

    Returns
    -------
    Anchors
        Sorted by reference row, then by query row. Where the overlaps are so uniform that Seurat
        would divide by zero, every score is 1.

    Raises
    ------
    UnsuitableDataError
        If no anchor is found, or none passes `anchor_filter`.
    """
    reference, query = space = l2_normalize(reference), l2_normalize(query)
    pairs = _find_mutual_pairs(space, space, k_anchor, k_score, anchor_filter)
    return _score_pairs(
        pairs,
        _find_neighbors_of_rows(reference, k_score, reference, pairs.reference),
        _find_neighbors_of_rows(query, k_score, query, pairs.query),
    )


def find_reciprocal_anchors(
    embeddings: EmbeddingPair,
    projections: EmbeddingPair,
    neighbors: tuple[Array, Array],
    *,
    k_anchor: int = 5,
) -> Anchors:
    """Find anchors between two samples that were reduced separately.

    Parameters
    ----------
    embeddings
        The reference and the query, each in its own reduction, shapes (n_reference, n_comps) and
        (n_query, n_comps).
    projections
        The reference projected into the query's reduction, and the query projected into the
        reference's, with the same shapes.
    neighbors
        For each of `embeddings`, the indices of every cell's `K_SCORE` nearest cells in it.
    k_anchor
        As in `find_anchors`.
    """

    def standardize_pair(reference: Array, query: Array) -> EmbeddingPair:
        inverse_sd = compute_reciprocal(np.vstack([reference, query]).std(0))
        return l2_normalize(reference * inverse_sd), l2_normalize(query * inverse_sd)

    reference_space = standardize_pair(embeddings[0], projections[1])
    query_space = standardize_pair(projections[0], embeddings[1])
    pairs = _find_mutual_pairs(reference_space, query_space, k_anchor, K_SCORE, None)
    return _score_pairs(pairs, neighbors[0][pairs.reference], neighbors[1][pairs.query])


def select_top_loading_genes(loadings: Array, *, limit: int = 200) -> Array:
    """Select equally many genes, at most 50, from the two extremes of every component.

    Parameters
    ----------
    loadings
        Shape (n_genes, n_comps).
    limit
        The selection is the largest with fewer than `limit` genes, but always includes the two
        extreme genes of each component.

    Returns
    -------
    Array
        Sorted row indices of `loadings`.
    """
    order = np.argsort(loadings, axis=0, kind="stable")
    limit = max(limit, 2 * loadings.shape[1])
    selected_genes = np.union1d(order[0], order[-1])
    for genes_per_extreme in range(2, 51):
        candidate_genes = np.union1d(order[:genes_per_extreme], order[-genes_per_extreme:])
        if len(candidate_genes) >= limit:
            break
        selected_genes = candidate_genes
    return selected_genes


class _MutualPairs(NamedTuple):
    """The rows of the anchors' cells, and those cells' `k_score` neighbours in the other set."""

    reference: Array
    query: Array
    reference_to_query: Array
    query_to_reference: Array


def _find_mutual_pairs(
    reference_space: EmbeddingPair,
    query_space: EmbeddingPair,
    k_anchor: int,
    k_score: int,
    anchor_filter: AnchorFilter | None,
) -> _MutualPairs:
    """Find the mutual nearest neighbours that pass `anchor_filter`.

    Reference neighbours of query cells are searched in `reference_space`, and query neighbours of
    reference cells in `query_space`.
    """
    k = max(k_anchor, k_score)
    n_reference, n_query = map(len, reference_space)
    reference_to_query = find_neighbors(query_space[1], k, query_space[0]).indices
    query_to_reference = find_neighbors(reference_space[0], k, reference_space[1]).indices

    forward = build_adjacency(reference_to_query[:, :k_anchor], n_query)
    backward = build_adjacency(query_to_reference[:, :k_anchor], n_reference)
    reference_rows, query_rows = forward.multiply(backward.T).tocsr().sorted_indices().nonzero()
    if anchor_filter is not None:
        is_valid = _compute_filter_mask(reference_rows, query_rows, anchor_filter)
        reference_rows, query_rows = reference_rows[is_valid], query_rows[is_valid]
    if not len(reference_rows):
        k_filter = "" if anchor_filter is None else f" and k_filter={anchor_filter.k}"
        raise UnsuitableDataError(
            f"Seurat found no anchors between {n_reference} reference cells and {n_query} query "
            f"cells with k_anchor={k_anchor}{k_filter}. Search among more neighbours, or check "
            "that the two sets have cell types in common."
        )
    return _MutualPairs(
        reference_rows,
        query_rows,
        reference_to_query[reference_rows, :k_score],
        query_to_reference[query_rows, :k_score],
    )


def _find_neighbors_of_rows(reference: Array, k: int, query: Array, rows: Array) -> Array:
    """Return the unordered neighbours of `query[rows]`, with one search for each distinct row."""
    distinct_rows, inverse = np.unique(rows, return_inverse=True)
    return find_neighbor_indices(reference, k, query[distinct_rows])[inverse]


def _score_pairs(
    pairs: _MutualPairs, reference_to_reference: Array, query_to_query: Array
) -> Anchors:
    """Score `pairs`, given the neighbours of each pair's two cells within their own sets."""

    def count_shared_neighbors(first: Array, second: Array) -> Array:
        def count_chunk(rows: slice) -> Array:
            merged = np.sort(np.hstack([first[rows], second[rows]]), axis=1)
            return np.count_nonzero(merged[:, 1:] == merged[:, :-1], axis=1)

        return np.concatenate(
            map_in_threads(count_chunk, iter_chunks(len(first), first.shape[1], 1 << 17))
        )

    overlap = count_shared_neighbors(reference_to_reference, pairs.query_to_reference)
    overlap += count_shared_neighbors(query_to_query, pairs.reference_to_query)
    low, high = np.quantile(overlap, [0.01, 0.9])
    # Seurat divides by zero if the quantiles are equal.
    score = np.clip((overlap - low) / (high - low), 0, 1) if high > low else np.ones(len(overlap))
    return Anchors(pairs.reference, pairs.query, score.astype(np.float32))


def _compute_filter_mask(
    reference_rows: Array, query_rows: Array, anchor_filter: AnchorFilter
) -> Array:
    """Return the mask of the anchors that pass `anchor_filter`."""
    reference, query, k = anchor_filter
    if min(reference.shape[0], query.shape[0]) < k:
        return np.ones(len(reference_rows), bool)
    neighbors = _find_neighbors_of_rows(
        l2_normalize(query.toarray()), k, l2_normalize(reference.toarray()), reference_rows
    )
    return (neighbors == query_rows[:, None]).any(1)
