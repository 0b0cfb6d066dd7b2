"""The steps of the Seurat ports against Seurat and Signac, on the reference draw."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import agreement
from benchmarks.reference import compute_subspace_overlap, get_embedding, read_result
from multiome_bench.methods._agreement import MIN_WNN_WEIGHT_CORRELATION


@pytest.fixture(scope="module")
def steps(shared):
    return agreement.run_seurat_steps()


def test_vst_variances_and_ranking_match_seurat(steps):
    expected = read_result("multiome.vst")["variance_standardized"]
    # The reference has four significant digits.
    np.testing.assert_allclose(steps.vst[expected.index], expected, rtol=6e-4)
    # Genes with equal counts tie, in any order.
    assert expected[steps.vst.nlargest(500).index].is_monotonic_decreasing


def test_sctransform_model_matches_seurat(steps):
    expected = read_result("multiome.sct")
    assert set(steps.sct.index) == set(expected.index)
    assert (steps.sct / expected - 1).abs().mean().max() < 0.005
    assert steps.sct.corrwith(expected, method="spearman")["residual_variance"] > 0.999


def test_pca_and_lsi_span_the_same_subspaces_as_seurat(steps):
    for embedding, name in ((steps.pca, "multiome.sct_pca"), (steps.lsi, "multiome.lsi")):
        expected = get_embedding(read_result(name).loc[steps.cell_index])
        assert compute_subspace_overlap(embedding[:, :30], expected) > 0.9999
        np.testing.assert_allclose(embedding[:, :30].std(0), expected.std(0), rtol=0.005)


def test_wnn_weights_correlate_with_seurat_as_its_second_seed_does(steps):
    first_seed = read_result("seurat_v4.wnn")["rna_weight"]
    second_seed = read_result("seurat_v4.seed2.wnn")["rna_weight"]
    correlation = round(pd.Series(steps.rna_weight, steps.cell_index).corr(first_seed), 2)
    assert correlation >= MIN_WNN_WEIGHT_CORRELATION
    assert correlation >= round(first_seed.corr(second_seed), 2)
