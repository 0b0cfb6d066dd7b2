import logging

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

from benchmarks.epochs import use_stock_model
from multiome_bench.algorithms.deep import glue

CELL_COUNT = 100
GENE_COUNT = 20
PEAK_COUNT = 60


def build_inputs(paired_count):
    """Return two modalities in three batches, each with an empty cell, and a guidance graph."""
    rng = np.random.default_rng(0)
    modalities = []
    for feature_count, first_cell in ((GENE_COUNT, 0), (PEAK_COUNT, CELL_COUNT - paired_count)):
        counts = rng.negative_binomial(0.3, 0.2, (CELL_COUNT, feature_count)).astype(np.float32)
        counts[5] = 0
        reduction = rng.normal(size=(CELL_COUNT, 8))
        cell_ids = pd.RangeIndex(first_cell, first_cell + CELL_COUNT).astype(str)
        batches = rng.integers(3, size=CELL_COUNT)
        modalities.append(glue.Modality(csr_array(counts), reduction, batches, cell_ids))
    return *modalities, csr_array(rng.random((PEAK_COUNT, GENE_COUNT)) < 0.1)


@pytest.mark.parametrize("paired_count", [0, 40])
def test_losses_and_gradients_of_a_training_step_match_scglue(paired_count, monkeypatch):
    original_fit = glue.scglue.models.SCGLUEModel.fit
    steps = []

    def fit_one_step(model, *args, **kwargs):
        # scglue's initial graph embedding and decoders are all zero, which would hide errors.
        for parameter in model.net.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
        train_step = model.trainer.train_step

        def record_step(*step_args):
            losses = train_step(*step_args)
            gradients = {name: value.grad for name, value in model.net.named_parameters()}
            steps.append((type(model).__name__, losses, gradients))
            raise InterruptedError

        model.trainer.train_step = record_step
        original_fit(model, *args, **kwargs)

    monkeypatch.setattr(glue.scglue.models.SCGLUEModel, "fit", fit_one_step)
    # With this learning rate, the discriminator's step does not amplify rounding errors.
    options = {"n_latent": 8, "max_epochs": 1, "seed": 1, "lr": 1e-12}
    with pytest.raises(InterruptedError):
        glue.fit_glue(*build_inputs(paired_count), **options)
    with use_stock_model("glue"), pytest.raises(InterruptedError):
        glue.fit_glue(*build_inputs(paired_count), **options)

    (name, losses, gradients), (stock_name, expected_losses, expected_gradients) = steps
    assert name == f"Fast{stock_name}"
    torch.testing.assert_close(losses, expected_losses, rtol=1e-5, atol=0)
    assert gradients.keys() == expected_gradients.keys()
    for name, expected in expected_gradients.items():
        assert (gradients[name] - expected).norm() < 1e-4 * expected.norm(), name


@pytest.mark.parametrize("paired_count", [0, 40])
def test_validation_losses_of_both_phases_match_scglue(paired_count, caplog):
    def train_model():
        caplog.clear()
        with caplog.at_level(logging.INFO, "multiome_bench"):
            glue.fit_glue(*build_inputs(paired_count), n_latent=8, max_epochs=3, seed=1)
        return [record.args[-1] for record in caplog.records if "epoch %d" in str(record.msg)]

    with use_stock_model("glue"):
        expected_losses = train_model()
    assert len(expected_losses) == 6
    assert train_model() == pytest.approx(expected_losses, rel=1e-3)
