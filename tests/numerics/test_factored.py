import numpy as np
import pytest
from scipy.sparse import csr_array

from multiome_bench.numerics.factored import FactoredMatrix, RowReader


def build_reader(values):
    return RowReader(values.shape, lambda rows: csr_array(values[rows]))


@pytest.mark.parametrize("convert_basis", [csr_array, np.asarray, build_reader])
@pytest.mark.parametrize("convert_weights", [csr_array, np.asarray, lambda _: None])
def test_feature_selection_matches_the_dense_product(convert_basis, convert_weights):
    basis, weights = np.random.default_rng(0).poisson(1, (2, 6, 6)).astype(np.float32)
    dense = basis if convert_weights(weights) is None else weights @ basis
    matrix = FactoredMatrix(convert_basis(basis), convert_weights(weights))
    subset = matrix.take_features(np.array([4, -1, 0, 2])).take_features(np.array([2, 1, 0, -1]))
    expected = dense[1:4, [0, 0, 4, 0]] * [1, 0, 1, 0]
    np.testing.assert_array_equal(subset.to_dense(slice(1, 4)), expected)


def test_only_rows_with_a_weight_are_read_and_in_blocks(monkeypatch):
    monkeypatch.setattr("multiome_bench.numerics.factored.ROWS_PER_BLOCK", 2)
    basis, requests = np.arange(24, dtype=np.float32).reshape(8, 3), []

    def read_rows(rows):
        requests.append(rows.tolist())
        return csr_array(basis[rows])

    weights = csr_array(
        np.eye(8, dtype=np.float32)[[6, 1, 4]] - np.eye(8, dtype=np.float32)[[1, 6, 0]]
    )
    subset = FactoredMatrix(RowReader(basis.shape, read_rows), weights).take_features(np.array([2]))
    np.testing.assert_array_equal(subset.to_dense(slice(None)), weights @ basis[:, [2]])
    assert sorted(requests) == [[0, 1], [4, 6]]
