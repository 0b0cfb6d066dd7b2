import numpy as np
import pytest
from scipy.optimize import nnls

from multiome_bench.numerics.nnls import solve_nnls


@pytest.mark.parametrize("seed", range(5))
def test_solution_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    design = rng.random((40, 12))
    targets = rng.standard_normal((30, 40)) + 0.3
    initial_solution = rng.standard_normal((30, 12))
    actual = solve_nnls(design.T @ design, targets @ design, initial_solution)
    expected = [nnls(design, target)[0] for target in targets]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_ill_conditioned_problems_are_solved_in_every_chunk():
    # Full exchanges alone cycle on some of these rows.
    rng = np.random.default_rng(0)
    design = rng.standard_normal((12, 12)) * np.logspace(0, -2, 12)[:, None]
    targets = rng.standard_normal((3000, 12))
    actual = solve_nnls(design.T @ design, targets @ design, np.zeros((3000, 12)))
    residuals = np.linalg.norm(actual @ design.T - targets, axis=1)
    assert actual.min() == 0
    np.testing.assert_allclose(residuals, [nnls(design, row)[1] for row in targets], atol=1e-3)


def test_singular_gram_gives_the_minimal_residual():
    rng = np.random.default_rng(0)
    design = rng.random((20, 3))[:, [0, 0, 1, 2, 2]] * [1, 1, 1, 1, 0]
    targets = rng.random((10, 20))
    actual = solve_nnls(design.T @ design, targets @ design, np.ones((10, 5)))
    residuals = np.linalg.norm(actual @ design.T - targets, axis=1)
    np.testing.assert_allclose(residuals, [nnls(design, row)[1] for row in targets], atol=1e-6)
