"""The BC paper's concatenated TF-IDF and LSI, against muon, scanpy and Signac's formula."""

import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csr_array, csr_matrix, hstack

from multiome_bench.algorithms.bc import ConcatenatedTfidf
from multiome_bench.blocks.normalize import binarize_counts, tfidf


@pytest.fixture(scope="module")
def matrices(tiny):
    """Binarised RNA and peak counts, without the features that no cell has."""
    rna, atac = (counts[:, counts.sum(0) > 0] for counts in (tiny.rna.counts, tiny.atac.counts))
    return [binarize_counts(rna), atac]


@pytest.mark.filterwarnings("ignore")
def test_tfidf_residual_variances_and_lsi_match_muon_and_scanpy(matrices):
    import muon
    import scanpy

    adata = AnnData(csr_matrix(hstack(matrices), dtype=np.float64))
    muon.atac.pp.tfidf(adata)
    concatenated = ConcatenatedTfidf(*matrices, "muon")
    weighted = [concatenated.compute_tfidf(0), concatenated.compute_tfidf(1)]
    np.testing.assert_allclose(hstack(weighted).toarray(), adata.X.toarray(), rtol=1e-5)

    adata.X = csr_matrix(adata.X)
    scanpy.experimental.pp.highly_variable_genes(adata, flavor="pearson_residuals", n_top_genes=500)
    np.testing.assert_allclose(
        np.concatenate(concatenated.compute_residual_variances()),
        adata.var["residual_variances"],
        rtol=2e-3,
    )

    muon.atac.tl.lsi(adata, n_comps=16)
    embedding, details = concatenated.compute_lsi(weighted, 15, np.random.default_rng(0))
    assert (np.abs((embedding * adata.obsm["X_lsi"][:, 1:]).mean(0)) > 0.99).all()
    assert abs(details["depth_correlation"][0]) > 0.8


def test_signac_formula_equals_tfidf_of_the_concatenated_matrix(matrices):
    concatenated = ConcatenatedTfidf(*matrices, "signac")
    actual = hstack([concatenated.compute_tfidf(0), concatenated.compute_tfidf(1)])
    expected = tfidf(hstack(matrices, "csr"))
    np.testing.assert_allclose(actual.toarray(), expected.toarray(), rtol=1e-5)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("zero", [0, 0, 1, 1, 1]), ("mean", [0, 0, 0, 0, 1]), ("three_states", [0, 0, 1, 1, 2])],
)
def test_each_binarization_rule_applies_its_thresholds(rule, expected):
    counts = csr_array(np.array([[0, 0, 1, 2, 9]], np.float32).T)
    assert binarize_counts(counts, rule).toarray().ravel().tolist() == expected
