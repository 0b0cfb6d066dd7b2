"""scJoint against the original's code, on the reference draw and on a simulation.

$SCJOINT_SOURCE names a checkout of SydneyBioX/scJoint. Both sides get the same genes and batches.
"""

import contextlib
import io
import os
import random
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_matrix, save_npz

from benchmarks import reference
from multiome_bench.algorithms.deep import scjoint as algorithm
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.clustering import cluster_embedding
from multiome_bench.contract import Inputs, encode_scrna_labels
from multiome_bench.methods import scjoint
from multiome_bench.metrics import asw_label, contingency, transfer
from multiome_bench.scoring import ScoredCells
from multiome_bench.simulation.presets import PRESETS
from multiome_bench.utils.typing import Array, Sparse

SEED_COUNT = 5
CLUSTERING_SEED_COUNT = 3
CASES = ("loss", "cortex", "simulated")


def import_original(name: str) -> Any:
    """Import a module of the original's package `util`."""
    if os.environ["SCJOINT_SOURCE"] not in sys.path:
        sys.path.append(os.environ["SCJOINT_SOURCE"])
    return import_module(f"util.{name}")


def fit_original(
    counts: Sparse,
    labels: Array,
    references: Sequence[Array],
    queries: Sequence[Array],
    settings: algorithm.Settings,
    seed: int,
) -> Array:
    """Run the original's three stages in place of `fit_scjoint`."""
    batches = {f"rna{index}": rows for index, rows in enumerate(references)}
    batches |= {f"query{index}": rows for index, rows in enumerate(queries)}
    config = SimpleNamespace(
        use_cuda=False,
        threads=1,
        device="cpu",
        number_of_class=labels.max() + 1,
        input_size=counts.shape[1],
        rna_paths=[f"rna{index}.npz" for index in range(len(references))],
        rna_labels=[f"rna{index}.txt" for index in range(len(references))],
        atac_paths=[f"query{index}.npz" for index in range(len(queries))],
        atac_labels=[],
        rna_protein_paths=[],
        atac_protein_paths=[],
        batch_size=settings.batch_size,
        lr_stage1=settings.learning_rate,
        lr_stage3=settings.learning_rate,
        lr_decay_epoch=algorithm.DECAY_EPOCHS,
        p=settings.matched_fraction,
        momentum=algorithm.MOMENTUM,
        center_weight=settings.center_weight,
        with_crossentorpy=True,
    )
    embedding = np.zeros((len(labels), settings.n_latent), np.float32)
    with (
        TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        # The original uses an alias that NumPy has removed.
        patch.object(np, "float", float, create=True),
    ):
        for name, rows in batches.items():
            save_npz(f"{name}.npz", csr_matrix(counts[rows]), compressed=False)
            np.savetxt(f"{name}.txt", labels[rows])
        modules = {stage: import_original(f"trainingprocess_stage{stage}") for stage in (1, 3)}
        random.seed(seed)
        torch.manual_seed(seed)
        for stage, module in modules.items():
            # Its progress bar starts `stty` at every step, and fails without a terminal.
            module.progress_bar = lambda *_: None
            process = getattr(module, f"TrainingProcessStage{stage}")(config)
            for epoch in range(settings.n_epochs):
                process.train(epoch)
            process.write_embeddings()
            if stage == 1:
                import_original("knn").KNN(config, settings.n_neighbors, 20_000)
        for name, rows in batches.items():
            embedding[rows] = np.loadtxt(f"output/{name}_embeddings.txt")
    return embedding


def compare_losses() -> None:
    """Print the largest relative differences of both stages' losses and gradients."""
    losses = import_original("closs")
    torch.manual_seed(0)
    model = algorithm.Model(300, 7, algorithm.Settings(64, 1, 0.01, 256, 0.8, 3, 30))
    center_loss = losses.CenterLoss(7, use_gpu=False)
    center_loss.centers.data = model.centers
    latents = [model.encoder(torch.rand(256, 300).round()) for _ in range(5)]
    labels = list(torch.randint(7, (5, 256)))
    pairs = list(zip(latents, labels, strict=True))
    for stage, groups in ((1, [slice(2)]), (3, [slice(2), slice(2, 5)])):
        expected = losses.EncodingLoss(use_gpu=False)(latents[2:], latents[:2])
        expected = expected + losses.L1regularization()(model)
        for group in groups:
            cell_losses = [losses.CellLoss()(model.classifier(x), y) for x, y in pairs[group]]
            expected = expected + torch.stack(cell_losses).mean()
            if stage == 3:
                expected = expected + 3 * center_loss(latents[group], labels[group])
        actual = model.compute_loss(
            pairs[:2], [(x, y if stage == 3 else None) for x, y in pairs[2:]]
        )
        actual_gradient, expected_gradient = (
            torch.nn.utils.parameters_to_vector(
                torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
            )
            for loss in (actual, expected)
        )
        gradient_error = (actual_gradient - expected_gradient).norm() / expected_gradient.norm()
        print(
            f"Stage {stage}: loss {abs(actual / expected - 1):.1e}, gradient {gradient_error:.1e}"
        )


def load_draw(name: str) -> tuple[Inputs, pd.DataFrame]:
    """Return labelled inputs, and the `data_type` and `label` of each row of a result."""
    if name == "simulated":
        data, truth = simulate_draw("unpaired", 1000, 1000, 0, preset=PRESETS["demo"])
    else:
        data, index = reference.load_reference_draw("unpaired")
        truth = (
            index.to_frame().set_axis(data.cells.index).assign(label=reference.get_labels(index))
        )
    return replace(data, labels=encode_scrna_labels(truth, data.rna.cells.index)), truth


def score_embedding(embedding: Array, truth: pd.DataFrame, n_clusters: int | None) -> pd.Series:
    """Return the scores of the scRNA and snATAC cells, averaged over clustering seeds."""
    is_scored = truth["data_type"].isin(["scRNA", "snATAC"]).to_numpy()
    codes, names = pd.factorize(truth["label"][is_scored])
    data_types = truth["data_type"].to_numpy()[is_scored]
    cells = ScoredCells(embedding[is_scored], codes, data_types=data_types, type_names=list(names))
    scores = {**transfer.compute(cells), **asw_label.compute(cells)}
    rows = []
    for seed in range(CLUSTERING_SEED_COUNT):
        clusters = cluster_embedding(embedding, n_clusters, seed=seed).clusters[is_scored]
        rows.append(scores | dict(contingency.compute(replace(cells, clusters=clusters))))
    return pd.DataFrame(rows)[["transfer_accuracy", "ari", "nmi", "ari_snatac", "asw_label"]].mean()


def main(names: Sequence[str]) -> None:
    """Print the mean and range over seeds of each side's scores and CPU seconds."""
    torch.set_num_threads(1)
    for name in names or CASES:
        if name == "loss":
            compare_losses()
            continue
        data, truth = load_draw(name)
        for side, fit in (("port", algorithm.fit_scjoint), ("original", fit_original)):
            rows = []
            for seed in range(SEED_COUNT):
                start_time = time.process_time()
                with patch.object(algorithm, "fit_scjoint", fit):
                    embedding = scjoint.run(data, seed=seed).embedding
                seconds = time.process_time() - start_time
                rows.append(
                    {**score_embedding(embedding, truth, data.n_clusters), "seconds": seconds}
                )
            summary = pd.DataFrame(rows).agg(["mean", "min", "max"]).round(3)
            print(f"{name}, {side}\n{summary.to_string()}", flush=True)
