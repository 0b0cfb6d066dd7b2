import numpy as np
import pytest
from scipy.sparse import csr_array

from multiome_bench.blocks.weighted_counts import WeightedCounts
from multiome_bench.numerics.packed import pack_matrix


@pytest.mark.parametrize("is_packed", [False, True])
def test_damped_tfidf_matches_its_definition(is_packed):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.exponential(1, 50), (30, 50)).astype(np.float32)
    counts[3] = counts[:, 7] = 0
    depths = counts.sum(1, keepdims=True)
    expected = np.log1p(counts * np.median(depths[depths > 0]) / np.maximum(depths, 1))
    variances = expected.var(0, ddof=1)
    expected /= np.sqrt(variances + np.median(variances[variances > 0]))

    matrix = csr_array(counts)
    values = WeightedCounts(pack_matrix(matrix) if is_packed else matrix).apply_damped_idf()
    for actual, reference in (
        (values @ np.eye(50, dtype=np.float32), expected),
        (values.multiply_gram(np.eye(30, dtype=np.float32)), expected @ expected.T),
        (values.compute_squared_row_norms(), np.square(expected).sum(1)),
        (values.means, expected.mean(0)),
        (values.variances, expected.var(0, ddof=1)),
        (matrix.toarray(), counts),
    ):
        np.testing.assert_allclose(actual, reference, 1e-4)
