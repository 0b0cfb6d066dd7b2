import numpy as np
import pytest

from multiome_bench.numerics.loess import fit_loess


@pytest.mark.parametrize("n_tied", [0, 400, 950])
def test_loess_recovers_a_parabola_with_tied_predictor_values(n_tied):
    rng = np.random.default_rng(0)
    x = np.concatenate([np.full(n_tied, -0.1), rng.random(1000 - n_tied)])
    expected = x + 0.3 * x**2
    y = expected + rng.normal(0, 0.01, 1000)
    np.testing.assert_allclose(fit_loess(x, y, 0.3), expected, atol=0.03)
