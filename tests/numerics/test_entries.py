import numpy as np
from scipy.sparse import random_array

from multiome_bench.numerics.entries import compute_log1p_in_place, scale_entries
from multiome_bench.numerics.sparse import replace_values


def test_log1p_is_accurate_over_the_range_of_float32():
    positive = np.concatenate([np.geomspace(1e-30, 1e30, 10_000), np.linspace(0, 4, 10_000)])
    values = np.concatenate([positive, -np.geomspace(1e-9, 0.999, 1000)]).astype(np.float32)
    expected = np.log1p(values.astype(np.float64))
    compute_log1p_in_place(values)
    np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_entries_are_scaled_by_their_row_and_column():
    rng = np.random.default_rng(0)
    matrix = random_array((800, 1000), density=0.5, format="csr", dtype=np.float32, rng=rng)
    row_factors, column_factors = rng.random(800), rng.random(1000)
    expected = np.log1p(row_factors[:, None] * matrix.toarray() * column_factors)
    values = scale_entries(matrix, row_factors, column_factors, log1p=True, out=matrix.data)
    assert values is matrix.data
    np.testing.assert_allclose(replace_values(matrix, values).toarray(), expected, rtol=1e-6)
