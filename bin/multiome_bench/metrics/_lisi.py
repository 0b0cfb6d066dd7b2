"""The local inverse Simpson index (Korsunsky et al. 2019), on exact neighbours."""

import numpy as np

from multiome_bench.numerics.sparse import build_csr_from_rows, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.scoring import ScoredCells
from multiome_bench.utils.typing import Array

N_NEIGHBORS = 90


def compute_median_lisi(cells: ScoredCells, codes: Array) -> float:
    """Return the median effective number of `codes`, of shape (n_cells,), in a neighbourhood."""
    indices, distances = cells.get_neighbors(N_NEIGHBORS)
    perplexity = max(indices.shape[1] // 3, 1)

    def compute_lisi(rows: slice) -> Array:
        weights = _compute_neighbor_weights(distances[rows, 1:], perplexity)
        fractions = build_csr_from_rows(codes[indices[rows, 1:]], weights, codes.max() + 1)
        return 1 / np.square(fractions.toarray()).sum(1)

    return np.median(np.concatenate(map_in_threads(compute_lisi, iter_chunks(len(codes), 1, 1024))))


def _compute_neighbor_weights(distances: Array, perplexity: int) -> Array:
    """Return weights ∝ exp(−β · distance), with each row's log₂ β bisected to `perplexity`."""
    relative_distances = distances - distances[:, :1]
    relative_distances /= np.maximum(relative_distances.mean(1, keepdims=True), 1e-30)
    # With one column for each cell, the sums are vectorised across cells.
    offsets = np.ascontiguousarray(-relative_distances.T)
    log2_beta = np.full(len(distances), 8, np.float32)
    for step in 8 / 2 ** np.arange(22, dtype=np.float32):
        exponent = np.maximum(offsets * np.exp2(log2_beta), -60)
        weights = np.exp(exponent)
        total = weights.sum(0)
        entropy = np.log(total) - np.einsum("ij,ij->j", exponent, weights) / total
        log2_beta += np.where(entropy > np.log(perplexity), step, -step)
    return (weights / total).T
