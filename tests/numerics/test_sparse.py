import numpy as np
import pytest
from scipy.sparse import random_array

from multiome_bench.numerics import sparse


@pytest.fixture(scope="module")
def matrix():
    return random_array((3000, 2000), density=0.4, format="csr", dtype=np.float32, rng=0)


def test_parallel_selections_equal_scipys(matrix, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    indices = np.random.default_rng(0).integers(0, 2000, 1500)
    for rows in indices, indices[:0], np.arange(3000) % 3 == 0:
        assert (sparse.select_rows(matrix, rows) != matrix[rows]).nnz == 0
    assert (sparse.select_columns(matrix, indices) != matrix[:, indices]).nnz == 0


def test_sums_are_correct_and_independent_of_the_thread_count(matrix, monkeypatch):
    moments = []
    for thread_count in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        moments.append(sparse.compute_column_moments(matrix))
    np.testing.assert_array_equal(*moments)
    dense = matrix.toarray().astype(np.float64)
    np.testing.assert_allclose(moments[0], [dense.mean(0), dense.var(0, ddof=1)])
    np.testing.assert_array_equal(sparse.sum_columns(matrix[:0]), np.zeros(2000))
    assert sparse.sum_rows(matrix[:0]).shape == (0,)


def test_a_block_of_unsorted_rows_is_not_marked_as_sorted():
    unsorted = sparse.build_csr_from_rows(np.array([[1, 0]]), np.ones((1, 2)), 2)
    assert not sparse.get_row_block(unsorted, slice(0, 1)).has_sorted_indices
