import logging

import numpy as np
import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.methods.multivi import select_common_features


def test_fast_model_matches_scvi_losses_and_latents(caplog):
    from multiome_bench.algorithms.deep import multivi
    from multiome_bench.algorithms.deep.training import configure_training

    data, _ = simulate_draw("multiome-guided")
    _, rna = select_common_features(data.rna, data.cells, 0.01)
    _, atac = select_common_features(data.atac, data.cells, 0.01)

    def train_and_encode_cells(model_class):
        caplog.clear()
        with configure_training("MultiVI", 0), caplog.at_level(logging.INFO, "multiome_bench"):
            model = multivi.build_model(rna, atac, data.cells, 40, model_class)
            multivi.train_model(model, max_epochs=3, learning_rate=1e-3, batch_size=128, seed=0)
            latent = model.get_latent_representation()
        losses = [record.args[-1] for record in caplog.records if "epoch %d" in str(record.msg)]
        return losses, latent

    scvi_losses, scvi_latent = train_and_encode_cells(multivi.MULTIVI)
    fast_losses, fast_latent = train_and_encode_cells(multivi.FastMULTIVI)
    assert len(scvi_losses) == 3
    assert scvi_losses[-1] < scvi_losses[0]
    assert fast_losses == pytest.approx(scvi_losses, rel=1e-5)
    np.testing.assert_allclose(scvi_latent, fast_latent, atol=1e-4)
