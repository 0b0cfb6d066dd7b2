import numpy as np
import pytest

from benchmarks.reference import compute_subspace_overlap
from multiome_bench.numerics.eigen import compute_top_eigenpairs


@pytest.mark.parametrize(
    ("size", "rank", "k"), [(50, 50, 10), (700, 900, 50), (500, 7, 20), (410, 600, 300)]
)
def test_eigenpairs_match_lapack_on_random_and_low_rank_matrices(size, rank, k):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((size, rank), np.float32)
    values, vectors = compute_top_eigenpairs(lambda x: factor @ (factor.T @ x), size, k, rng=rng)
    left_vectors, singular_values, _ = np.linalg.svd(factor.astype(float), full_matrices=False)
    expected_count = min(k, rank)
    np.testing.assert_allclose(values, singular_values[:expected_count] ** 2, rtol=1e-4)
    assert compute_subspace_overlap(vectors, left_vectors[:, :expected_count]) > 0.9999
