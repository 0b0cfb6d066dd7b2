import numpy as np
import pytest

from multiome_bench.blocks.silhouette import compute_silhouette_widths
from multiome_bench.metrics import silhouette


@pytest.mark.parametrize("seed", range(3))
def test_silhouette_matches_scikit_learn(build_random_cells, seed):
    from sklearn.metrics import silhouette_score

    cells = build_random_cells(seed)
    expected = silhouette_score(cells.embedding, cells.clusters)
    assert silhouette.compute(cells)["silhouette"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("jitter", [1, 1e-3])
def test_widths_of_groups_that_span_several_blocks_match_scikit_learn(jitter):
    from sklearn.metrics import silhouette_samples

    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(range(5), [700, 1, 300, 2, 40]))
    points = np.eye(5)[groups] + jitter * rng.standard_normal((len(groups), 5))
    expected = silhouette_samples(points, groups)
    np.testing.assert_allclose(compute_silhouette_widths(points, groups), expected, atol=1e-5)
