import numpy as np
import pytest
from scipy.sparse import random_array

from multiome_bench.blocks.normalize import compute_zscores
from multiome_bench.blocks.reduce import compute_cca, compute_pca, fit_supervised_lsi, lsi
from multiome_bench.errors import UnsuitableDataError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_cca_matches_the_svd_of_the_cross_product(rng):
    first, second = rng.standard_normal((2, 450, 80), np.float32)
    second = second[:420]
    left, right = compute_cca(first, second, 10, rng=rng)
    u, _, vt = np.linalg.svd(compute_zscores(first, 1) @ compute_zscores(second, 1).T)
    left_cosines = (left * u[:, :10]).sum(0)
    right_cosines = (right * vt[:10].T).sum(0)
    assert np.abs(left_cosines).min() > 0.999
    np.testing.assert_allclose(left_cosines, right_cosines, atol=1e-3)


def test_supervised_lsi_with_the_identity_graph_matches_lsi(rng):
    weighted = random_array((200, 500), density=0.1, dtype=np.float32, format="csr", rng=rng)
    projection = fit_supervised_lsi(weighted, np.eye(200, dtype=np.float32), 10, rng=rng)
    np.testing.assert_allclose(
        compute_zscores(weighted @ projection), lsi(weighted, 10, rng=rng), atol=0.01
    )


def test_pca_rejects_identical_cells(rng):
    with pytest.raises(UnsuitableDataError, match=r"PCA requires at least 2 components.*found 0"):
        compute_pca(np.ones((30, 8), np.float32), 5, rng=rng)
