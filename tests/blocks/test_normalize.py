import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import zscore

from multiome_bench.blocks.features import drop_rare_peaks
from multiome_bench.blocks.normalize import (
    compute_glue_tfidf,
    compute_zscores,
    log_normalize,
    normalize_total,
    scale_features,
    tfidf,
)
from multiome_bench.numerics.products import TiledMatrix


@pytest.mark.filterwarnings("ignore")
def test_glue_tfidf_matches_scglue(tiny):
    import scglue.num

    counts = tiny.atac.counts[:, tiny.atac.counts.sum(0) > 0]
    scglue_tfidf = scglue.num.tfidf(counts.toarray())
    expected = np.log1p(1e4 * scglue_tfidf / scglue_tfidf.sum(1, keepdims=True))
    np.testing.assert_allclose(compute_glue_tfidf(counts).toarray(), expected, rtol=1e-4)


def test_overwriting_the_filtered_peaks_leaves_the_counts_intact(tiny):
    counts = tiny.atac.counts.copy()
    filtered = drop_rare_peaks(counts, np.arange(len(tiny.atac)) % 2)
    expected = tfidf(filtered).toarray()
    weighted = tfidf(filtered, overwrite=True)
    np.testing.assert_array_equal(weighted.toarray(), expected)
    TiledMatrix(weighted, overwrite=True)
    np.testing.assert_array_equal(counts.toarray(), tiny.atac.counts.toarray())


@pytest.mark.parametrize("axis", [0, 1])
def test_zscores_of_many_chunks_match_scipy(axis):
    values = np.random.default_rng(0).gamma(2, size=(700, 900)).astype(np.float32)
    expected = zscore(values.astype(np.float64), axis, ddof=1)
    np.testing.assert_allclose(compute_zscores(values, axis), expected, atol=1e-5)


def test_scaled_features_are_clipped_zscores_and_constant_ones_are_zero(tiny):
    values = log_normalize(tiny.rna.counts).toarray()
    values[:, 0] = 0.1
    expected = np.minimum(compute_zscores(values), 10)
    assert expected.max() == 10
    actual = scale_features(csr_array(values))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert not actual[:, 0].any()


def test_selected_columns_are_divided_by_the_total_of_all_columns():
    counts = csr_array(np.array([[1, 3, 4], [0, 0, 0], [2, 0, 0]], np.float32))
    actual = normalize_total(counts, 8, columns=np.array([2, 0])).toarray()
    np.testing.assert_allclose(actual, [[4, 1], [0, 0], [0, 8]])
