from dataclasses import replace

import numpy as np
import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.contract import Truth
from multiome_bench.methods import type_mean


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_imputation_is_the_mean_of_the_measured_cells_of_the_type(modality):
    data, truth = simulate_draw("multiome-guided", 40, 40, 60)
    measured, labels = getattr(data, modality), truth["label"].copy()
    imputed_cells = labels.index.difference(measured.cells.index)
    labels[imputed_cells[0]] = "never measured"
    result = type_mean.run(replace(data, truth=Truth(labels.to_numpy(), {})), seed=0)

    imputation = result.imputed[modality]
    assert set(imputation.cells) == set(imputed_cells)
    values = log_normalize(measured.counts).toarray()
    for cell, actual in zip(imputation.cells, imputation.weights @ imputation.basis, strict=True):
        is_donor = (labels[measured.cells.index] == labels[cell]).to_numpy()
        expected = values[is_donor].mean(0) if is_donor.any() else values.mean(0)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
