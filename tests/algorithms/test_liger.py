import numpy as np
from scipy.sparse import csr_array

from multiome_bench.algorithms.liger import fit_inmf


def test_inmf_objective_decreases_towards_zero_on_low_rank_data():
    rng = np.random.default_rng(0)
    gene_factors = rng.random((3, 50))
    datasets = [
        csr_array(rng.random((n_cells, 3)) @ gene_factors, dtype=np.float32) for n_cells in (40, 60)
    ]
    fits = [
        fit_inmf(datasets, 3, penalty=5, max_rounds=max_rounds, rng=np.random.default_rng(1))
        for max_rounds in (1, 3, 60)
    ]
    objectives = [fit.objective for fit in fits]
    assert objectives == sorted(objectives, reverse=True)
    assert objectives[-1] < 1e-3 * sum((dataset.data**2).sum() for dataset in datasets)
