import numpy as np
import pytest

from multiome_bench.numerics.interpolation import build_cubic_interpolation


@pytest.mark.parametrize("x", [np.full(5, 2.5), np.array([1.0]), np.linspace(-1, 3, 5000) ** 3])
def test_cubic_polynomials_are_exact(x):
    polynomial = np.polynomial.Polynomial([2, -1, 0.5, 3])
    nodes, weights = build_cubic_interpolation(x)
    np.testing.assert_allclose(weights @ polynomial(nodes), polynomial(x), atol=1e-9)


def test_an_outlier_adds_few_nodes_and_no_error():
    x = np.append(np.random.default_rng(0).normal(8, 0.5, 20_000), 0)
    nodes, weights = build_cubic_interpolation(x)
    assert len(nodes) < 150
    np.testing.assert_allclose(weights @ np.exp(nodes), np.exp(x), rtol=1e-7)
