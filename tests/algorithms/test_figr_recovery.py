"""FigR's pairing of simulated cells whose true partners are known."""

import numpy as np

from multiome_bench.algorithms.figr import pair_cells


def test_pairing_recovers_planted_partners():
    rng = np.random.default_rng(0)
    rna = rng.normal(0, 3, (3, 10))[np.repeat(range(3), 100)] + rng.standard_normal((300, 10))
    partners = rng.permutation(300)
    atac = rna[partners] + rng.normal(0, 0.4, rna.shape)
    rna, atac = rna.astype(np.float32), atac.astype(np.float32)

    rna_indices, atac_indices = pair_cells(rna, atac, n_neighbors=30, search_range=0.2, rng=rng).T
    assert len(set(rna_indices)) == len(set(atac_indices)) == len(rna_indices)
    assert (partners[atac_indices] == rna_indices).sum() > 0.9 * len(partners)
