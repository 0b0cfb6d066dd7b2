"""Each modality's own space, which is learnt from all cells that have the modality."""

from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.blocks.weighted_counts import WeightedCounts
from multiome_bench.numerics.sparse import compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

# The mean variance of this many trailing components estimates the noise variance.
N_NOISE_COMPONENTS = 5
# A gene keeps half of its variance if the components explain this many times more than chance.
HALF_WEIGHT_EXCESS = 4


class Components(NamedTuple):
    """The result of `compute_components`.

    Attributes
    ----------
    vectors
        Orthonormal columns, shape (n_cells, n_comps).
    variance
        Squared singular values, shape (n_comps,).
    signal
        The part of `variance` that exceeds the noise variance, shape (n_comps,).
    """

    vectors: Array
    variance: Array
    signal: Array

    @property
    def signal_fractions(self) -> Array:
        """The fraction of each component's variance that is signal, shape (n_comps,)."""
        return self.signal * compute_reciprocal(self.variance)

    @property
    def whitened(self) -> Array:
        """`vectors` scaled by the fourth root of their signal fraction.

        Weak components get nearly the weight of strong ones, and pure noise gets weight 0.
        """
        return self.vectors * self.signal_fractions**0.25


def compute_components(scores: Array) -> Components:
    """Orthogonalise `scores`, and split each component's variance into signal and noise.

    `scores` has shape (n_cells, n_comps + 1), with depth regressed out. The noise variance is 0
    unless `n_comps` exceeds twice `N_NOISE_COMPONENTS`.
    """
    vectors, singular_values, _ = np.linalg.svd(scores, full_matrices=False)
    # Regressing out depth removes the variance of the last component.
    vectors, variance = vectors[:, :-1], singular_values[:-1] ** 2
    noise = variance[-N_NOISE_COMPONENTS:].mean() * (len(variance) > 2 * N_NOISE_COMPONENTS)
    return Components(vectors, variance, np.maximum(variance - noise, 0))


def compute_gene_weights(values: WeightedCounts, components: Components) -> Array:
    """Weight each gene by how much more of its variance `components` explain than chance would.

    `values` has shape (n_cells, n_genes). The result has shape (n_genes,) and values in [0, 1).
    """
    signal_fractions = components.signal_fractions
    explained = np.square(values.multiply_transposed(components.vectors)) @ signal_fractions
    expected = values.variances * signal_fractions.sum()
    excess = np.maximum(explained * compute_reciprocal(expected) - 1, 0)
    return np.sqrt(excess / (excess + HALF_WEIGHT_EXCESS)).astype(np.float32)


def smooth_over_neighbors(points: Array, n_neighbors: int) -> Array:
    """Return the L2-normalised mean of each point's neighbours, of shape (n_cells, n_comps).

    A neighbour's weight is the squared number of neighbours that it shares with the point, so a
    type with fewer than `n_neighbors` cells is not averaged into a larger one.
    """
    adjacency = build_adjacency(find_neighbor_indices(points, n_neighbors))
    transposed = adjacency.T.tocsr()

    def sum_neighbors(rows: slice) -> Array:
        return (adjacency[rows] @ transposed).multiply(adjacency[rows]).power(2) @ points

    chunks = iter_chunks(len(points), n_neighbors, 1 << 15)
    return l2_normalize(np.concatenate(map_in_threads(sum_neighbors, chunks)))
