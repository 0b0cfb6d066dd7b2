import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from multiome_bench.algorithms.seurat.anchors import AnchorFilter, Anchors, find_anchors
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights


def test_anchor_weights_match_loop_implementation():
    rng = np.random.default_rng(0)
    query = rng.standard_normal((80, 12), np.float32)
    anchors = find_anchors(rng.standard_normal((70, 12), np.float32), query)
    expected = np.zeros((80, 70))
    for cell, point in enumerate(query):
        distances = np.linalg.norm(query - point, axis=1)
        neighbors = sorted(set(anchors.query), key=distances.__getitem__)[:10]
        nearest_anchors = np.concatenate(
            [np.flatnonzero(anchors.query == neighbor) for neighbor in neighbors]
        )
        for anchor in nearest_anchors[:10]:
            proximity = 1 - distances[anchors.query[anchor]] / distances[neighbors[-1]]
            weight = 1 - np.exp(-proximity * anchors.score[anchor] / 4)
            expected[cell, anchors.reference[anchor]] += weight
    actual = compute_anchor_weights(anchors, query, 70, k=10).reference_weights.toarray()
    np.testing.assert_allclose(actual, expected / expected.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("score", [0.0, 1.0])
def test_weights_sum_to_one_with_fewer_than_k_anchors_or_zero_scores(score):
    anchors = Anchors(np.array([0, 1]), np.array([2, 4]), np.full(2, score, np.float32))
    query = np.arange(12, dtype=np.float32).reshape(6, 2)
    np.testing.assert_allclose(
        compute_anchor_weights(anchors, query, 3).reference_weights.sum(1), 1
    )


def test_filter_keeps_anchors_among_the_nearest_cells_by_expression():
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((2, 120, 8), np.float32)
    reference, query = rng.exponential(1, (2, 120, 15)).astype(np.float32)
    unfiltered = find_anchors(*embeddings)
    anchor_filter = AnchorFilter(csr_array(reference), csr_array(query), 40)
    filtered = find_anchors(*embeddings, anchor_filter=anchor_filter)

    ranks = cdist(reference, query, "cosine").argsort(1).argsort(1)
    is_valid = ranks[unfiltered.reference, unfiltered.query] < 40
    assert 0.2 < is_valid.mean() < 0.5
    np.testing.assert_array_equal(filtered.reference, unfiltered.reference[is_valid])
    np.testing.assert_array_equal(filtered.query, unfiltered.query[is_valid])


def test_query_correction_removes_constant_offset():
    reference = np.random.default_rng(0).standard_normal((4000, 10), np.float32)
    query = reference + 5
    anchors = Anchors(np.arange(4000), np.arange(4000), np.ones(4000, np.float32))
    weights = compute_anchor_weights(anchors, query, 4000, k=20)
    np.testing.assert_allclose(weights.correct_query(query, reference), reference, atol=1e-4)
