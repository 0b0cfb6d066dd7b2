"""Euclidean nearest neighbours: exact, or for many cells approximate with a calibrated recall."""

from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.neighbor_index import NeighborIndex
from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

# With more reference rows, a query probes only the nearest partitions of the index: as many as a
# sample of the queries needs to find `TARGET_RECALL` of its exact neighbours.
MAX_EXACT_REFERENCES = 20_000
TARGET_RECALL = 0.95
CALIBRATION_QUERY_COUNT = 512
MIN_PROBE_COUNT = 32


class Neighbors(NamedTuple):
    """Neighbour lists, in ascending order of distance.

    Attributes
    ----------
    indices
        Shape (n_queries, k): row indices into the reference.
    distances
        Shape (n_queries, k): Euclidean distances.
    """

    indices: Array
    distances: Array


def factor_squared_distances(query: Array, reference: Array, dtype: type) -> tuple[Array, Array]:
    """Return two factors whose product is the matrix of all squared Euclidean distances.

    In the product, values near 0 are inexact, and can be slightly negative.

    Parameters
    ----------
    query
        Shape (n_queries, n_dims).
    reference
        Shape (n_references, n_dims).
    dtype
        The precision of the factors.

    Returns
    -------
    Shapes (n_queries, n_dims + 2) and (n_dims + 2, n_references).
    """
    centre = reference.mean(0, dtype=np.float64)
    a, b = query - centre, reference - centre
    # With two extra columns, one product computes |a|² − 2a·b + |b|² for the centred points.
    left: Array = np.column_stack([-2 * a, (a**2).sum(1), np.ones(len(a))]).astype(dtype)
    right: Array = np.vstack([b.T, np.ones(len(b)), (b**2).sum(1)]).astype(dtype)
    return left, right


def compute_neighbor_distances(query: Array, reference: Array, indices: Array) -> Array:
    """Compute the exact distance from each query row to each of its neighbours.

    Parameters
    ----------
    query
        Shape (n_queries, n_dims).
    reference
        Shape (n_references, n_dims).
    indices
        Shape (n_queries, k): row indices into `reference`.

    Returns
    -------
    Shape (n_queries, k), float32.
    """
    query, reference = _as_float32(query), _as_float32(reference)
    indices = np.ascontiguousarray(indices, np.int32)
    distances = np.empty(indices.shape, np.float32)
    map_in_threads(
        lambda rows: _fill_distances(query[rows], reference, indices[rows], distances[rows]),
        iter_chunks(len(query), indices.shape[1], 1 << 16),
    )
    return distances


def find_neighbors(reference: Array, k: int, query: Array | None = None) -> Neighbors:
    """Find the `k` nearest reference rows of each query row.

    The search is in float32. It is approximate beyond `MAX_EXACT_REFERENCES` reference rows.

    Parameters
    ----------
    reference
        Shape (n_references, n_dims).
    k
        The number of neighbours. It is limited to n_references.
    query
        Shape (n_queries, n_dims). By default the query is `reference`, and the first neighbour of
        each row is the row itself, even among duplicates.

    Returns
    -------
    Indices and distances of shape (n_queries, k), in ascending order of distance.
    """
    points = reference if query is None else query
    indices = find_neighbor_indices(reference, k, query)
    distances = compute_neighbor_distances(points, reference, indices)

    def sort_rows(rows: slice) -> None:
        # The bits of non-negative floats sort as integers do. Ties are ordered by index.
        keys = distances[rows].view(np.int32).astype(np.int64) << 32 | indices[rows]
        if query is None:
            keys[indices[rows] == np.arange(rows.start, rows.stop)[:, None]] -= 1 << 32
        keys.sort(axis=1)
        indices[rows] = keys.astype(np.int32)
        distances[rows].view(np.int32)[:] = np.maximum(keys >> 32, 0)

    map_in_threads(sort_rows, iter_chunks(len(indices), indices.shape[1], 1 << 16))
    return Neighbors(indices, distances)


def find_neighbor_indices(reference: Array, k: int, query: Array | None = None) -> Array:
    """Find the same neighbours as `find_neighbors`, without computing distances or sorting.

    Parameters
    ----------
    reference
        Shape (n_references, n_dims).
    k
        The number of neighbours. It is limited to n_references.
    query
        Shape (n_queries, n_dims); by default `reference`.

    Returns
    -------
    Shape (n_queries, k), int32: row indices into `reference`, in arbitrary order.
    """
    reference = _as_float32(reference)
    points = reference if query is None else _as_float32(query)
    if points.shape[1] != reference.shape[1]:
        raise ValueError(
            f"query has {points.shape[1]} dimensions, but reference has {reference.shape[1]}"
        )
    k = min(k, len(reference))
    indices = np.empty((len(points), k), np.int32)
    if not indices.size:
        return indices
    index = NeighborIndex(reference)
    probe_count = None
    if len(reference) > MAX_EXACT_REFERENCES and len(points) > CALIBRATION_QUERY_COUNT:
        sample = np.random.default_rng(0).choice(points, CALIBRATION_QUERY_COUNT, replace=False)
        probe_count = max(index.estimate_probe_count(sample, k, TARGET_RECALL), MIN_PROBE_COUNT)

    def search_rows(rows: Array) -> None:
        neighbors = index.search(points[rows], k, probe_count)
        if query is None:
            # Duplicates can displace the row itself, which then replaces the farthest neighbour.
            lacks_self = (neighbors != rows[:, None]).all(1)
            neighbors[lacks_self, 0] = rows[lacks_self]
        indices[rows] = neighbors

    map_in_threads(search_rows, index.split_queries(points))
    return indices


def _as_float32(points: Array) -> Array:
    return np.ascontiguousarray(points, np.float32)


@compile_kernel
def _fill_distances(query: Array, reference: Array, indices: Array, distances: Array) -> None:
    for row in range(len(indices)):
        for rank in range(indices.shape[1]):
            neighbor = indices[row, rank]
            squared_distance = np.float32(0)
            for dim in range(query.shape[1]):
                difference = query[row, dim] - reference[neighbor, dim]
                squared_distance += difference * difference
            distances[row, rank] = np.sqrt(squared_distance)
