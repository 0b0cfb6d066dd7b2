import numpy as np
from scipy import stats
from scipy.sparse import csr_array

from multiome_bench.blocks.markers import find_markers


def test_marker_statistics_match_scipy_welch_test():
    rng = np.random.default_rng(0)
    clusters = rng.integers(3, size=300)
    counts = rng.poisson(0.3 + (clusters[:, None] == np.arange(40) % 10) * 0.5).astype(np.float32)
    markers = find_markers([csr_array(counts)], clusters).query("cluster == 1")
    markers = markers.sort_values("feature")
    expected = stats.ttest_ind(counts[clusters == 1], counts[clusters != 1], equal_var=False)
    expected_p_values = stats.false_discovery_control(expected.pvalue)

    assert set(markers["feature"]) == {1, 11, 21, 31}
    np.testing.assert_allclose(markers["t"], expected.statistic[markers["feature"]], rtol=1e-4)
    np.testing.assert_allclose(markers["p"], expected_p_values[markers["feature"]], rtol=1e-2)
