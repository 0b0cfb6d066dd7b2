"""An inverted-file index for Euclidean nearest neighbours.

k-means splits the reference into partitions. One matrix product compares a partition with all the
queries that probe it, and each query keeps its nearest rows in a max-heap. A heap entry is an int64
with the bits of the float32 squared distance above the row index, so it sorts by distance.
"""

import numpy as np

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import encode_one_hot, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

MEAN_PARTITION_SIZE = 256
MAX_PARTITION_SIZE = 512
KMEANS_ITERATIONS = 5
KMEANS_SAMPLES_PER_CENTROID = 64
QUERIES_PER_CHUNK = 1024
PARTITIONS_PER_REGION = 16
# Probing the nearest partitions first leaves fewer heap updates and more pruning for the others.
FIRST_PROBE_COUNT = 3
EMPTY_HEAP_ENTRY = int(np.float32(np.inf).view(np.int32)) << 32


class NeighborIndex:
    """The rows of `reference`, a C-contiguous float32 matrix, in partitions of nearby rows."""

    def __init__(self, reference: Array) -> None:
        labels = _assign_to_centroids(reference, _fit_centroids(reference))
        order = np.argsort(labels, kind="stable").astype(np.int32)
        self.partition_rows = [
            rows
            for cluster_rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
            for rows in np.array_split(cluster_rows, -(-len(cluster_rows) // MAX_PARTITION_SIZE))
        ]

        def encode_partition(rows: Array) -> tuple[Array, Array, float]:
            # Offsets from the partition's own centroid are small, so float32 does not cancel.
            points = reference[rows]
            centroid = points.mean(0)
            points -= centroid
            squared_norms = np.einsum("ij,ij->i", points, points)
            factor = np.vstack([-2 * points.T, squared_norms, np.ones_like(squared_norms)])
            return centroid, factor, float(np.sqrt(squared_norms.max()))

        centroids, self.factors, self.radii = zip(
            *map_in_threads(encode_partition, self.partition_rows), strict=True
        )
        self.centroids = np.array(centroids)

    def split_queries(self, query: Array) -> list[Array]:
        """Split the row indices of `query` into chunks that probe similar partitions."""
        labels = _assign_to_centroids(query, self.centroids)
        regions = _assign_to_centroids(self.centroids, self.centroids[::PARTITIONS_PER_REGION])
        order = np.lexsort((labels, regions[labels]))
        # Larger chunks make larger matrix products, and threads need enough chunks.
        chunk_size = int(np.clip(len(query) // 32, QUERIES_PER_CHUNK, 4 * QUERIES_PER_CHUNK))
        return [order[rows] for rows in iter_chunks(len(query), 1, chunk_size)]

    def search(self, query: Array, k: int, probe_count: int | None = None) -> Array:
        """Find the `k` nearest reference rows for one chunk of queries.

        Parameters
        ----------
        query
            Shape (n_queries, n_dims), C-contiguous float32.
        k
            The number of neighbours, at most the number of reference rows.
        probe_count
            The number of nearest partitions that a query probes, or more if they have fewer than
            `k` rows. By default the search is exact.

        Returns
        -------
        Shape (n_queries, k), int32. The farthest neighbour is first, and the rest are unordered.
        """
        scores = _score_centroids(query, self.centroids)
        probe_count = min(probe_count or len(self.centroids), len(self.centroids))
        nearest = np.sort(np.partition(scores, probe_count - 1, axis=1)[:, :probe_count], axis=1)
        is_first = scores <= nearest[:, min(FIRST_PROBE_COUNT, probe_count) - 1, None]
        is_probed = scores <= nearest[:, -1:]
        heaps = np.full((len(query), k), EMPTY_HEAP_ENTRY)
        self._probe_partitions(query, is_first, heaps)
        is_probed[heaps[:, 0] == EMPTY_HEAP_ENTRY] = True
        self._probe_partitions(query, is_probed & ~is_first, heaps)
        return heaps.astype(np.int32)

    def estimate_probe_count(self, query: Array, k: int, recall: float) -> int:
        """Return the `probe_count` at which `query` finds a fraction `recall` of its neighbours."""
        partition_by_row = np.empty(sum(map(len, self.partition_rows)), np.int32)
        for partition, rows in enumerate(self.partition_rows):
            partition_by_row[rows] = partition

        def rank_neighbor_partitions(rows: slice) -> Array:
            ranks = _score_centroids(query[rows], self.centroids).argsort(1).argsort(1)
            return np.take_along_axis(ranks, partition_by_row[self.search(query[rows], k)], 1)

        ranks = map_in_threads(rank_neighbor_partitions, iter_chunks(len(query), 1, 128))
        return int(np.quantile(np.vstack(ranks), recall, method="higher")) + 1

    def _probe_partitions(self, query: Array, is_probed: Array, heaps: Array) -> None:
        """Update `heaps` from the partitions in `is_probed`, of shape (n_queries, n_partitions)."""
        is_probed = np.ascontiguousarray(is_probed.T)
        query_rows = np.empty(len(query), np.int32)
        query_factor = np.ones((len(query), query.shape[1] + 2), np.float32)
        buffer = np.empty(len(query) * MAX_PARTITION_SIZE, np.float32)
        flags = np.empty(MAX_PARTITION_SIZE + 8, np.uint8)
        for partition in np.flatnonzero(is_probed.any(1)):
            rows, centroid = self.partition_rows[partition], self.centroids[partition]
            count = _gather_queries(
                query,
                is_probed[partition],
                heaps,
                centroid,
                self.radii[partition],
                query_rows,
                query_factor,
            )
            block = buffer[: count * len(rows)].reshape(count, len(rows))
            np.matmul(query_factor[:count], self.factors[partition], out=block)
            _update_heaps(
                block.view(np.int32), query_rows, rows, heaps, flags, flags.view(np.int64)
            )


def _score_centroids(points: Array, centroids: Array) -> Array:
    """Return the squared distances to the centroids, minus a constant for each point."""
    centre = centroids.mean(0)
    centroids = centroids - centre
    scores = (points - centre) @ (-2 * centroids.T)
    scores += np.einsum("ij,ij->i", centroids, centroids)
    return scores


def _assign_to_centroids(points: Array, centroids: Array) -> Array:
    return np.concatenate(
        map_in_threads(
            lambda rows: _score_centroids(points[rows], centroids).argmin(1),
            iter_chunks(len(points), 1, QUERIES_PER_CHUNK),
        )
    )


def _fit_centroids(points: Array) -> Array:
    """Run a few iterations of k-means on a sample of `points`."""
    n_centroids = -(-len(points) // MEAN_PARTITION_SIZE)
    order = np.random.default_rng(0).permutation(len(points))
    sample = points[order[: KMEANS_SAMPLES_PER_CENTROID * n_centroids]]
    centroids = sample[:n_centroids]
    for _ in range(KMEANS_ITERATIONS if n_centroids > 1 else 0):
        _, labels, sizes = np.unique(
            _assign_to_centroids(sample, centroids), return_inverse=True, return_counts=True
        )
        sums = encode_one_hot(labels, len(sizes)).T @ sample
        centroids = (sums / sizes[:, None]).astype(np.float32)
    return centroids


@compile_kernel
def _gather_queries(
    query: Array,
    is_probed: Array,
    heaps: Array,
    centroid: Array,
    radius: float,
    query_rows: Array,
    query_factor: Array,
) -> int:
    """List the queries that may have a neighbour within `radius` of `centroid`, and count them.

    Each gets a row (offset, 1, |offset|²) in `query_factor`, whose product with a partition's
    factor is the squared distances.
    """
    count = 0
    for row in range(len(query)):
        if not is_probed[row]:
            continue
        squared_norm = np.float32(0)
        for dim in range(len(centroid)):
            offset = query[row, dim] - centroid[dim]
            query_factor[count, dim] = offset
            squared_norm += offset * offset
        farthest = np.int32(heaps[row, 0] >> 32).view(np.float32)
        if np.sqrt(squared_norm) <= radius + np.sqrt(abs(farthest)):
            query_factor[count, len(centroid) + 1] = squared_norm
            query_rows[count] = row
            count += 1
    return count


@compile_kernel
def _update_heaps(
    block: Array,
    query_rows: Array,
    reference_rows: Array,
    heaps: Array,
    flags: Array,
    flag_words: Array,
) -> None:
    """Push the bits of the squared distances in `block` that are below their query's farthest.

    Few are, so vector instructions set one byte of `flags` for each column, and `flag_words`,
    a view of the same buffer, tests eight at once.
    """
    n_columns, k = block.shape[1], np.uint64(heaps.shape[1])
    one = np.uint64(1)
    for column in range(n_columns, n_columns + 8):
        flags[column] = 0
    for block_row in range(len(block)):
        row = query_rows[block_row]
        farthest = np.int32(heaps[row, 0] >> 32)
        for column in range(n_columns):
            flags[column] = block[block_row, column] < farthest
        for word_index in range((n_columns + 7) // 8):
            word = flag_words[word_index]
            while word:
                lowest_bit = word & -word
                word ^= lowest_bit
                # The product moves the index of that bit's byte to the top byte.
                column = 8 * word_index + (lowest_bit * 0x0001020304050607 >> 56)
                entry = np.int64(block[block_row, column]) << 32 | reference_rows[column]
                if entry >= heaps[row, 0]:
                    continue
                parent, child = np.uint64(0), one
                while child < k:
                    sibling = min(child + one, k - one)
                    child += np.uint64(heaps[row, sibling] > heaps[row, child])
                    if heaps[row, child] <= entry:
                        break
                    heaps[row, parent] = heaps[row, child]
                    parent, child = child, child + child + one
                heaps[row, parent] = entry
