"""The ATAC baseline against muon."""

import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.methods import atac_only


@pytest.mark.filterwarnings("ignore")
def test_the_default_is_the_tfidf_and_lsi_of_muon():
    import muon

    data, _ = simulate_draw("paired")
    counts = data.atac.counts
    adata = AnnData(csr_matrix(counts[:, (counts > 0).sum(0) >= 10], dtype=np.float64))
    muon.atac.pp.tfidf(adata)
    muon.atac.tl.lsi(adata, n_comps=11)

    def compute_min_correlation(**parameters):
        embedding = atac_only.run(data, seed=0, n_comps=10, **parameters).embedding
        return np.abs((embedding * adata.obsm["X_lsi"][:, 1:]).mean(0)).min()

    assert compute_min_correlation() > 0.99 > compute_min_correlation(tfidf="signac")
