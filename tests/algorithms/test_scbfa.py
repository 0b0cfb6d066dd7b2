"""scBFA's optimiser, against the original's objective and against the model's definition."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks import agreement
from benchmarks.reference import compute_subspace_overlap
from multiome_bench.algorithms.scbfa import (
    _compute_loss_and_gradient,
    extract_detection_pattern,
    fit_binary_factors,
)
from multiome_bench.methods._agreement import OBJECTIVE_TOLERANCE

N_CELLS, N_FEATURES, N_FACTORS = 150, 400, 3


def minimize_objective(detected, rng):
    """Minimise the penalised negative log-likelihood of Li and Quon (2019), in float64."""
    epsilon = max(N_CELLS, N_FEATURES)
    boundaries = np.cumsum([N_CELLS * N_FACTORS, N_FEATURES * N_FACTORS, N_CELLS, N_FEATURES])

    def compute_objective(parameters):
        z, a, u, v = np.split(parameters, boundaries[:-1])
        z, a = z.reshape(N_CELLS, N_FACTORS), a.reshape(N_FEATURES, N_FACTORS)
        logits = z @ a.T + u[:, None] + v
        value = (np.logaddexp(0, logits) - detected * logits).sum()
        value += epsilon / (2 * N_CELLS) * (z**2).sum() + epsilon / (2 * N_FEATURES) * (a**2).sum()
        errors = expit(logits) - detected
        z_gradient = errors @ a + epsilon / N_CELLS * z
        a_gradient = errors.T @ z + epsilon / N_FEATURES * a
        gradients = [z_gradient.ravel(), a_gradient.ravel(), errors.sum(1), errors.sum(0)]
        return value, np.concatenate(gradients)

    start = rng.normal(0, 0.1, boundaries[-1])
    return minimize(compute_objective, start, jac=True, method="L-BFGS-B").fun


def test_fit_reaches_the_minimum_and_recovers_planted_factors():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((N_CELLS, N_FACTORS))
    logits = factors @ rng.normal(0, 0.7, (N_FACTORS, N_FEATURES))
    logits += rng.normal(0, 0.5, (N_CELLS, 1)) + rng.normal(-0.5, 0.5, N_FEATURES)
    detected = (rng.random(logits.shape) < expit(logits)).astype(np.float32)

    fit = fit_binary_factors(detected == 1, N_FACTORS, max_steps=300, rng=rng)
    assert fit.objective == pytest.approx(minimize_objective(detected, rng), rel=1e-4)
    # The feature intercepts absorb the factors' means.
    assert (
        compute_subspace_overlap(fit.factors - fit.factors.mean(0), factors - factors.mean(0))
        > 0.95
    )


def test_loss_and_gradient_match_their_definition_over_several_chunks():
    rng = np.random.default_rng(0)
    detected = rng.random((300, 2001)) < 0.3
    parameters = rng.standard_normal((2301, 4))
    cells, features = parameters[:300], parameters[300:]
    logits = cells[:, 1:] @ features[:, 1:].T + cells[:, :1] + features[:, 0]
    errors = expit(logits) - detected
    expected = np.block(
        [
            [errors.sum(1)[:, None], errors @ features[:, 1:]],
            [errors.sum(0)[:, None], errors.T @ cells[:, 1:]],
        ]
    )
    loss, gradient = _compute_loss_and_gradient(detected, parameters)
    assert loss == pytest.approx((np.logaddexp(0, logits) - detected * logits).sum(), rel=1e-6)
    np.testing.assert_allclose(gradient, expected, atol=1e-2)


@pytest.mark.parametrize("logit", [-500, 500])
def test_extreme_logits_give_a_finite_loss_and_exact_gradient(logit):
    parameters = np.tile([logit / 2, 0], (43, 1))
    loss, gradient = _compute_loss_and_gradient(np.full((40, 3), logit < 0), parameters)
    assert 0 < loss < np.inf
    np.testing.assert_allclose(gradient[:, 0], np.sign(logit) * np.repeat([3, 40], [40, 3]), 1e-6)


def test_detection_pattern_keeps_the_order_of_columns():
    counts = np.random.default_rng(0).poisson(0.5, (600, 1500)).astype(np.float32)
    columns = np.random.default_rng(1).permutation(1500)[:1000]
    matrices = csr_array(counts[:, :700]), csr_array(counts[:, 700:])
    actual = extract_detection_pattern(matrices, columns)
    np.testing.assert_array_equal(actual, counts[:, columns] > 0)


def test_objective_matches_the_original(shared):
    assert agreement.compute_scbfa_objective() == pytest.approx(
        agreement.ORIGINAL_SCBFA_OBJECTIVE, rel=OBJECTIVE_TOLERANCE
    )
