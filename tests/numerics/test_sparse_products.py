import numpy as np
import pytest
from scipy.sparse import random_array

from multiome_bench.numerics.sparse_products import multiply_sparse


@pytest.mark.parametrize("density", [0, 0.02, 1])
@pytest.mark.parametrize("column_count", [1, 16, 75])
def test_product_matches_scipy_and_is_canonical(density, column_count):
    rng = np.random.default_rng(0)
    left, right = (
        random_array(shape, density=density, format="csr", dtype=np.float32, rng=rng)
        for shape in ((40, 90), (90, column_count))
    )
    product = multiply_sparse(left, right)
    np.testing.assert_allclose(product.toarray(), (left @ right).toarray(), 1e-5)
    assert product.has_canonical_format
    assert product.data.all()
