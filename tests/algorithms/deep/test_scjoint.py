from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from multiome_bench.algorithms.deep.scjoint import Model, Settings
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.label_transfer import compute_vote_fractions
from multiome_bench.contract import encode_scrna_labels
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import scjoint


@pytest.fixture(scope="module")
def labelled_draw():
    data, truth = simulate_draw("multiome-split", 300, 300, 100)
    return replace(data, labels=encode_scrna_labels(truth, data.rna.cells.index)), truth


@pytest.mark.parametrize("stage", [1, 3])
def test_loss_matches_its_definition(stage):
    rng = np.random.default_rng(0)
    model = Model(10, 3, Settings(4, 1, 0.01, 20, 0.8, 5, 30)).double()
    rna, atac = rng.standard_normal((2, 20, 4))
    rna_labels, atac_labels = rng.integers(3, size=(2, 20))
    weights = {name: value.numpy() for name, value in model.state_dict().items()}
    centers = weights.pop("centers")

    expected = 0.1 * sum(np.abs(value).mean() for value in weights.values())
    for latents in (rna, atac):
        expected += np.abs(np.triu(np.cov(latents.T), 1)).mean() + np.abs(latents).mean()
        expected += 1 / np.abs(latents - latents.mean(0)).mean()
    expected -= np.sort(1 - cdist(atac, rna, "cosine").min(1))[-16:].mean()
    for latents, labels in [(rna, rna_labels), (atac, atac_labels)][:stage]:
        logits = latents @ weights["classifier.weight"].T + weights["classifier.bias"]
        expected -= log_softmax(logits, 1)[np.arange(20), labels].mean()
        if stage == 3:
            expected += 5 * (cdist(latents, centers) * np.eye(3)[labels]).mean()

    actual = model.compute_loss(
        [(torch.tensor(rna), torch.tensor(rna_labels))],
        [(torch.tensor(atac), torch.tensor(atac_labels) if stage == 3 else None)],
    )
    assert actual.item() == pytest.approx(expected, abs=1e-9)


def test_each_data_type_is_labelled_as_accurately_as_by_the_original(labelled_draw):
    data, truth = labelled_draw
    # With the default batch_size, these few cells would allow only one step per epoch.
    embedding = scjoint.run(data, seed=0, batch_size=64, use_samples=False).embedding
    labels = truth["label"].where(truth["data_type"] == "scRNA", "").to_numpy()
    names, fractions = compute_vote_fractions(embedding, labels, np.arange(len(labels)))
    accuracy = (truth["label"] == names[fractions.argmax(1)]).groupby(truth["data_type"]).mean()
    # The original's means over 6 seeds, whose ranges span up to 0.05. The largest type has 0.39.
    expected = {"scRNA": 0.95, "snATAC": 0.72, "multiome_rna": 0.75, "multiome_atac": 0.66}
    assert accuracy.to_dict() == pytest.approx(expected, abs=0.05)


def test_divergence_is_reported_with_its_remedy(labelled_draw):
    with pytest.raises(UnsuitableDataError, match="lower learning_rate"):
        scjoint.run(labelled_draw[0], seed=0, learning_rate=1e7, use_samples=False)
