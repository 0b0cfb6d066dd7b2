import numpy as np

from multiome_bench.algorithms.deep.glue_balancing import compute_balancing_weights


def test_cell_type_has_the_same_total_weight_in_both_modalities():
    rng = np.random.default_rng(0)
    rna_types = np.repeat([0, 1, 2], [14, 42, 20])
    atac_types = np.repeat([0, 1], [42, 14])
    rna_latent = np.eye(8)[rna_types] + rng.normal(0, 0.01, (len(rna_types), 8))
    atac_latent = np.eye(8)[atac_types] + rng.normal(0, 0.01, (len(atac_types), 8))
    rna_weights, atac_weights = compute_balancing_weights(rna_latent, atac_latent, seed=0)
    rna_type_weights = np.bincount(rna_types, rna_weights, 3) / len(rna_types)
    atac_type_weights = np.bincount(atac_types, atac_weights, 3) / len(atac_types)
    np.testing.assert_allclose(rna_type_weights, atac_type_weights, atol=1e-6)
    # Type 2 is absent from the ATAC cells.
    assert rna_type_weights[2] == 0 < rna_type_weights[:2].min()
