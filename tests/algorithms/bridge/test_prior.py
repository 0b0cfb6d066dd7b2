import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from multiome_bench.algorithms.bridge import prior


def test_peak_gene_weights_decay_with_distance_and_sum_to_at_most_one():
    genes = pd.DataFrame(
        [("", -1, -1, ""), ("chr1", 502_000, 510_000, "+"), *[("chr2", 100, 900, "-")] * 2],
        columns=["chrom", "start", "end", "strand"],
    )
    peaks = pd.DataFrame(
        [
            ("chr1", 500_500, 500_600),
            ("chr1", 535_000, 535_100),
            ("chr1", 449_900, 450_000),
            ("chr1", 611_000, 611_100),
            ("chr2", 200, 300),
            ("chr3", 505_000, 505_100),
        ],
        columns=["chrom", "start", "end"],
    )
    expected = np.zeros((6, 4))
    expected[:3, 1] = np.exp([0, -1, -2])
    expected[4, 2:] = 0.5
    assert prior.build_peak_gene_weights(peaks, genes).toarray() == pytest.approx(expected)


def test_gene_loadings_are_log_fold_changes_between_states():
    rng = np.random.default_rng(0)
    cell_types = np.repeat([0, 1], 200)
    rates = np.array([[40, 10, 50], [10, 40, 50]])[cell_types]
    states = np.eye(2, dtype=np.float32)[cell_types]
    counts = csr_array(rng.poisson(rates).astype(np.float32))
    loadings = prior.fit_gene_loadings(counts, np.arange(3), states, np.arange(400))
    assert loadings @ [1, -1] == pytest.approx([np.log(4), -np.log(4), 0], abs=0.2)
