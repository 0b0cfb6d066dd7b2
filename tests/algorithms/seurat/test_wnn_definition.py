"""WNN against a dense, cell-by-cell implementation of Hao et al. (2021), as Seurat 4 runs it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from multiome_bench.algorithms.seurat.wnn import find_weighted_neighbors

# The cells are in more than one chunk.
N_CELLS, K = 600, 20
TYPES = np.repeat(range(6), N_CELLS // 6)


@pytest.fixture(scope="module")
def embeddings():
    """Only the first modality separates types 0 to 2, and only the second types 3 to 5."""
    rng = np.random.default_rng(0)
    centers = 4 * np.eye(4, 12)
    return [
        (centers[center_by_type][TYPES] + rng.standard_normal((N_CELLS, 12))).astype(np.float32)
        for center_by_type in ([0, 1, 2, 3, 3, 3], [3, 3, 3, 0, 1, 2])
    ]


class DenseModality:
    def __init__(self, embedding):
        self.points = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
        self.distances = cdist(self.points, self.points)
        self.order = self.distances.argsort(1)
        self.nearest_distances = np.sort(self.distances)[:, 1:2]
        neighbor_sets = [set(row) for row in self.order[:, :K]]
        self.bandwidths = np.empty((N_CELLS, 1))
        for cell, distances in enumerate(self.distances):
            overlaps = np.array([len(neighbor_sets[cell] & other) for other in neighbor_sets])
            # Of the cells with the K smallest non-zero overlaps and ties, take the K farthest.
            cutoff = np.sort(overlaps[overlaps > 0])[K - 1]
            farthest = np.sort(distances[(overlaps > 0) & (overlaps <= cutoff)])[-K:]
            excess = np.maximum(farthest - self.nearest_distances[cell], 0)
            self.bandwidths[cell] = excess.mean()

    def apply_kernel(self, distances):
        return np.exp(-np.maximum(distances - self.nearest_distances, 0) / self.bandwidths)

    def score_prediction(self, predictor):
        predictions = self.points[predictor.order[:, 1:K]].mean(1)
        return self.apply_kernel(np.linalg.norm(self.points - predictions, axis=1, keepdims=True))


def test_weights_and_neighbors_equal_the_definition(embeddings):
    first, second = map(DenseModality, embeddings)
    scores = [
        modality.score_prediction(modality) / (modality.score_prediction(other) + 1e-4)
        for modality, other in ((first, second), (second, first))
    ]
    weights = softmax(np.hstack(scores).clip(0, 200), axis=1)
    affinities = weights[:, :1] * first.apply_kernel(first.distances)
    affinities += weights[:, 1:] * second.apply_kernel(second.distances)
    np.fill_diagonal(affinities, -1)
    top_affinities = -np.sort(-affinities)[:, :K]

    result = find_weighted_neighbors(*embeddings, k=K, n_candidates=N_CELLS)
    np.testing.assert_allclose(result.weights, weights, atol=1e-4)
    neighbor_affinities = np.take_along_axis(affinities, result.neighbors.indices, 1)
    np.testing.assert_allclose(neighbor_affinities, top_affinities, atol=1e-4)
    np.testing.assert_allclose(result.neighbors.distances**2, (1 - top_affinities) / 2, atol=1e-4)


def test_the_informative_modality_has_the_larger_weight(embeddings):
    first_weights = find_weighted_neighbors(*embeddings).weights[:, 0]
    assert first_weights[TYPES < 3].mean() > 0.6
    assert first_weights[TYPES >= 3].mean() < 0.4
