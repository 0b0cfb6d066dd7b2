import numpy as np
import pytest
from scipy.sparse import csr_array

from multiome_bench.algorithms.bridge import matching
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.numerics.products import TiledMatrix


def test_peer_evidence_replaces_a_cells_own_product_by_its_mean_product():
    rng = np.random.default_rng(0)
    peaks = rng.poisson(0.3, (30, 200)).astype(np.float32)
    targets = rng.standard_normal((30, 4), np.float32)
    products = peaks @ peaks.T
    squared_norms = products.diagonal().copy()
    np.fill_diagonal(products, (products.sum(1) - squared_norms) / 29)
    actual = matching.compute_peer_evidence(
        TiledMatrix(csr_array(peaks)).multiply_gram, squared_norms, targets
    )
    assert actual == pytest.approx(products @ (targets - targets.mean(0)), abs=1e-3)


def test_composition_weights_give_the_cells_the_composition_of_the_states():
    axes = np.eye(3, dtype=np.float32)
    cell_types = np.repeat([0, 1, 2], [700, 200, 100])
    states = axes[np.arange(1000) % 3]
    weights = matching.compute_composition_weights(
        axes[cell_types], states, np.random.default_rng(0)
    )
    assert np.bincount(cell_types, weights) / weights.sum() == pytest.approx([1 / 3] * 3, abs=0.02)


def test_matching_by_direction_ignores_the_scale_and_offset_of_the_evidence():
    rng = np.random.default_rng(0)
    states = np.eye(6, dtype=np.float32)[np.arange(300) % 6]
    evidence = states + 0.1 * rng.standard_normal(states.shape, np.float32)
    targets = matching.match_by_direction(evidence, states, np.ones(300))
    assert (targets.argmax(1) == states.argmax(1)).all()
    shifted = matching.match_by_direction(50 * evidence + np.arange(6), states, np.ones(300))
    assert shifted == pytest.approx(targets, abs=1e-3)


@pytest.mark.parametrize(("signal", "min_fraction", "max_fraction"), [(0, 0, 0.1), (20, 0.9, 1)])
def test_likelihood_does_not_overfit_few_cells(signal, min_fraction, max_fraction):
    """With 50 cells and 40 components, an in-sample fit would recover states from pure noise."""
    rng = np.random.default_rng(0)
    states = l2_normalize(rng.standard_normal((500, 40), np.float32))
    evidence = signal * states[:50] + rng.standard_normal((50, 40), np.float32)
    means = l2_normalize(matching.compute_posterior_means(evidence, states[:50], states))
    assert min_fraction <= ((means * states[:50]).sum(1) > 0.9).mean() <= max_fraction


def test_donor_weights_sum_to_one_and_are_more_even_for_an_uncertain_position():
    donors = np.eye(2, dtype=np.float32)[[0, 0, 1, 1]]
    weights = matching.build_donor_weights(np.float32([[1, 0], [0.2, 0]]), donors, 150).toarray()
    assert weights.sum(1) == pytest.approx([1, 1])
    assert weights[0, 0] > weights[1, 0] > weights[1, 2]
