import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from multiome_bench.blocks.features import compute_vst_variance, select_genes_by_dispersion


@pytest.mark.filterwarnings("ignore")
def test_genes_selected_by_dispersion_match_scanpy(tiny):
    import scanpy

    adata = AnnData(csr_matrix(tiny.rna.counts, copy=True))
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    statistics = scanpy.pp.highly_variable_genes(adata, n_top_genes=150, inplace=False)
    expected = set(np.flatnonzero(statistics["highly_variable"]))
    assert set(select_genes_by_dispersion(tiny.rna.counts, 150)) == expected


def test_variable_genes_do_not_depend_on_the_order_of_the_cells(tiny):
    counts = tiny.rna.counts[:100]
    reordered = counts[np.random.default_rng(0).permutation(100)]
    np.testing.assert_array_equal(compute_vst_variance(reordered), compute_vst_variance(counts))
