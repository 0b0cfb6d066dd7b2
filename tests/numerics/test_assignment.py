import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from multiome_bench.numerics.assignment import solve_assignment


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (150, 150), (70, 131), (131, 70)])
@pytest.mark.parametrize("kind", ["continuous", "tied", "constant", "rank one"])
def test_total_cost_equals_scipys(shape, kind):
    rng = np.random.default_rng(0)
    cost = {
        "continuous": rng.standard_normal(shape),
        "tied": rng.integers(-1, 2, shape) * 1e6,
        "constant": np.zeros(shape),
        "rank one": np.outer(rng.random(shape[0]), rng.random(shape[1])),
    }[kind]
    rows, columns = solve_assignment(cost).T
    assert len(set(rows)) == len(set(columns)) == min(shape)
    assert cost[rows, columns].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum())


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_non_finite_cost_is_rejected(value):
    with pytest.raises(ValueError, match="cost must be finite"):
        solve_assignment(np.array([[0, value]]))
