import numpy as np
import pytest

from benchmarks.reference import compare_labelings
from multiome_bench.algorithms.bridge import private


@pytest.mark.parametrize("cell_count", [20, 200, 20_000])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential", "lognormal"])
def test_continuous_variation_is_rarely_split(distribution, cell_count):
    sample = getattr(np.random.default_rng(0), distribution)
    split_count = sum(
        private.find_groups(sample(size=(cell_count, 5)) * [5, 3, 1, 1, 1]).size > 0
        for _ in range(20)
    )
    assert split_count <= 1


def test_separated_types_of_unequal_size_are_the_groups():
    cell_types = np.repeat(np.arange(4), [400, 150, 60, 30])
    points = 10 * np.eye(10)[cell_types] + np.random.default_rng(0).standard_normal((640, 10))
    memberships = private.find_groups(points)
    assert (memberships.sum(1) == 1).all()
    assert compare_labelings(cell_types, memberships.argmax(1))["ari"] > 0.99


def test_state_of_a_rare_type_takes_its_own_group():
    axes = np.eye(2, dtype=np.float32)
    targets = axes[np.repeat([0, 1], [100, 3])]
    memberships = private.estimate_memberships(targets, targets, np.zeros(103, bool), axes)
    assert memberships == pytest.approx(axes, abs=0.01)


def test_paired_cells_outweigh_unpaired_ones_in_the_membership_of_a_state():
    is_paired = np.arange(30) < 15
    memberships = np.float32(~is_paired[:, None])
    states = np.ones((30, 2), np.float32)
    assert private.estimate_memberships(memberships, states, is_paired, states[:1]) < 0.05
