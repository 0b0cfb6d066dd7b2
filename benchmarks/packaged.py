"""Scores and CPU time of Harmony, MaxFuse, MIDAS and guided GLUE on one draw of two data sets."""

import os

import numpy as np
import pandas as pd

from benchmarks import reference
from multiome_bench.benchmark.design import Mode
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.clustering import cluster_embedding
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.contract import Inputs
from multiome_bench.execution.registry import load_method
from multiome_bench.utils.typing import Array

# Each method's mode and parameters. The deep models' defaults train for hours on a CPU.
CASES: dict[str, tuple[Mode, dict[str, float]]] = {
    "harmony": ("unpaired", {}),
    "maxfuse": ("unpaired", {}),
    "glue": ("multiome-guided", {"max_epochs": 5, "n_genes": 300}),
    "midas": (
        "multiome-guided",
        {"max_epochs": 10, "batch_size": 128, "learning_rate": 1e-3, "use_samples": False},
    ),
}
DATASETS = "simulated", "cortex"


def compute_transfer_accuracy(embedding: Array, truth: pd.DataFrame) -> float:
    """Return the mean fraction of a snATAC cell's 5 nearest scRNA cells that have its type."""
    labels = truth["label"].to_numpy()
    is_rna, is_atac = ((truth["data_type"] == name).to_numpy() for name in ("scRNA", "snATAC"))
    embedding = embedding.astype(np.float32)
    indices = find_neighbors(embedding[is_rna], 5, embedding[is_atac]).indices
    return (labels[is_rna][indices] == labels[is_atac, None]).mean()


def load_draw(dataset: str, mode: Mode) -> tuple[Inputs, pd.DataFrame]:
    """Return the inputs, and each cell's `label` and `data_type`."""
    if dataset == "simulated":
        return simulate_draw(mode)
    data, index = reference.load_reference_draw(mode)
    return data, index.to_frame(index=False).assign(label=reference.get_labels(index))


def main(names: list[str]) -> None:
    """Print a row for each method and data set in `names`, by default for all."""
    print("| Method | Data | ARI | NMI | Same type | By chance | CPU seconds |")
    for method_id in [name for name in names if name in CASES] or CASES:
        mode, parameters = CASES[method_id]
        for dataset in [name for name in names if name in DATASETS] or DATASETS:
            data, truth = load_draw(dataset, mode)
            start_time = sum(os.times()[:4])
            embedding = load_method(method_id).run(data, seed=0, **parameters).embedding
            cpu_seconds = sum(os.times()[:4]) - start_time
            clustering = cluster_embedding(embedding.astype(np.float32), data.n_clusters, seed=0)
            is_scored = (truth["data_type"] != "multiome").to_numpy()
            labels = truth["label"][is_scored]
            scores = reference.compare_labelings(labels, clustering.clusters[is_scored])
            chance = (labels.value_counts(normalize=True) ** 2).sum()
            print(
                f"| `{method_id}` | {dataset} | {scores['ari']:.2f} | {scores['nmi']:.2f} | "
                f"{compute_transfer_accuracy(embedding, truth):.2f} | {chance:.2f} | "
                f"{cpu_seconds:.1f} |",
                flush=True,
            )
