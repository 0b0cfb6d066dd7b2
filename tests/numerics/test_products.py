import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from multiome_bench.numerics import products
from multiome_bench.numerics.products import TiledMatrix, multiply


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr(products, "ENTRIES_PER_TILE", 500)


def build_matrix(shape, density=0.02):
    return random_array(shape, density=density, format="csr", dtype=np.float32, rng=0)


def build_dense(n_rows, n_columns):
    return np.random.default_rng(1).standard_normal((n_rows, n_columns))


def assert_close(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max(initial=0))


@pytest.mark.parametrize("shape", [(70, 9000), (900, 50), (1, 4096), (0, 5), (5, 0)])
@pytest.mark.parametrize("n_vectors", [1, 16, 35])
def test_products_equal_scipys(shape, n_vectors):
    matrix = build_matrix(shape)
    right, left = build_dense(shape[1], n_vectors), build_dense(shape[0], n_vectors)
    tiled = TiledMatrix(matrix)
    assert_close(tiled @ right, matrix @ right)
    assert_close(tiled.multiply_transposed(left), matrix.T @ left)
    assert_close(tiled.multiply_gram(left), matrix @ (matrix.T @ left))
    assert_close(multiply(matrix, right), matrix @ right)
    assert_close(multiply(matrix.T, left), matrix.T @ left)


def test_unsorted_duplicate_and_zero_entries_are_summed():
    indices, values = [5000, 3, 3, 4096, 0, 3], [1, 2, 3, 0, 4, 5]
    matrix = csr_array((np.float32(values), indices, [0, 5, 5, 6]), (3, 5001))
    block = build_dense(3, 2)
    dense = matrix.toarray()
    assert_close(TiledMatrix(matrix).multiply_gram(block), dense @ (dense.T @ block))


def test_only_overwrite_modifies_the_matrix():
    matrix, block = build_matrix((70, 9000)), build_dense(70, 3)
    original_data = matrix.data.copy()
    expected = TiledMatrix(matrix).multiply_gram(block)
    np.testing.assert_array_equal(matrix.data, original_data)
    np.testing.assert_array_equal(
        TiledMatrix(matrix, overwrite=True).multiply_gram(block), expected
    )
    assert not np.array_equal(matrix.data, original_data)


def test_product_is_independent_of_the_thread_count(monkeypatch):
    matrix, block = build_matrix((300, 5000)), build_dense(300, 20)
    results = []
    for thread_count in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        results.append(TiledMatrix(matrix).multiply_gram(block))
    np.testing.assert_array_equal(*results)


def test_mismatched_shapes_are_rejected():
    matrix = build_matrix((10, 20), 0.5)
    with pytest.raises(ValueError, match=r"\(10, 20\) and \(10, 2\)"):
        TiledMatrix(matrix) @ build_dense(10, 2)
    with pytest.raises(ValueError, match=r"\(20, 10\) and \(20, 2\)"):
        multiply(matrix.T, build_dense(20, 2))
