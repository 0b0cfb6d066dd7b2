import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from multiome_bench.numerics import block_products, packed
from multiome_bench.numerics.sparse import compute_column_moments, sum_rows


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(packed, "ENTRIES_PER_BLOCK", 100)
    monkeypatch.setattr(block_products, "ENTRIES_PER_BLOCK", 100)


@pytest.fixture
def dense():
    """Counts with empty rows, and with distances and values on both sides of the fields' limits."""
    rng = np.random.default_rng(0)
    values = np.ceil(6 * random_array((60, 700), density=0.03, rng=rng).toarray())
    values[[0, 30, 59]] = 0
    return values.astype(np.float32)


def pack(dense):
    return packed.pack_matrix(csr_array(dense))


def test_any_float32_values_are_restored_exactly(dense):
    dense[1, :6] = 0.5, -1, np.nan, np.inf, 2.0**40, 2.0000002
    np.testing.assert_array_equal(packed.unpack_matrix(pack(dense)).toarray(), dense)


@pytest.mark.parametrize(
    "rows", [slice(0, 0), slice(25, 99), np.array([59, 3, 3, 0]), np.arange(60) % 2 == 0]
)
def test_rows_are_selected_as_in_an_array(dense, rows):
    np.testing.assert_array_equal(pack(dense)[rows].toarray(), dense[rows])


def test_rows_are_stacked_spread_and_replaced(dense):
    matrix, mask = pack(dense), np.arange(120) % 2 == 1
    stacked = packed.stack_rows([matrix.take_rows(np.array([5, 2])), csr_array(dense)])
    np.testing.assert_array_equal(stacked[:].toarray(), dense[[5, 2, *range(60)]])
    spread = packed.spread_rows(matrix, mask)
    np.testing.assert_array_equal(spread[mask].toarray(), dense)
    assert spread.nnz == matrix.nnz
    replaced = packed.replace_rows(matrix, np.array([0, 7]), csr_array(dense[[1, 0]]))
    np.testing.assert_array_equal(replaced[:8].toarray(), dense[[1, 1, 2, 3, 4, 5, 6, 0]])
    np.testing.assert_array_equal(matrix[:].toarray(), dense)


def test_remapping_sums_and_drops_columns_and_frees_the_source(dense):
    matrix, target_columns = pack(dense), np.arange(700)[::-1] % 5 - 1
    remapped = packed.remap_matrix_columns(matrix, target_columns, 4)
    expected = dense @ (target_columns[:, None] == np.arange(4))
    np.testing.assert_array_equal(remapped[:].toarray(), expected)
    assert not any(matrix.records.ravel())


def test_statistics_of_a_lazy_transform(dense):
    factors = np.arange(60, dtype=np.float32)[:, None]
    matrix = packed.transform_rows(
        pack(dense), lambda rows, block: csr_array(block[:, :300] * factors[rows])
    )
    expected = (dense[:, :300] * factors).astype(float)
    assert matrix.shape == expected.shape
    assert sum_rows(matrix) == pytest.approx(expected.sum(1))
    assert compute_column_moments(matrix)[1] == pytest.approx(expected.var(0, ddof=1))


@pytest.mark.parametrize("column_count", [1, 16, 41])
def test_products_match_dense_ones_on_any_thread_count(dense, column_count, monkeypatch):
    rng = np.random.default_rng(0)
    right, left = (rng.random((size, column_count), np.float32) for size in (700, 60))
    products, results = block_products.prepare_products(pack(dense)), []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        results.append(np.vstack([products @ right, products.multiply_transposed(left)]))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], np.vstack([dense @ right, dense.T @ left]), 1e-5)
