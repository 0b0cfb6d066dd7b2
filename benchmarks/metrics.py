"""CPU time of clustering and scoring one embedding, against scib and scib-metrics.

This project and scib-metrics both start from the embedding, search for neighbours, cluster, and
compute ARI, NMI, both ASWs, cLISI, kBET, BRAS and graph connectivity. scib-metrics runs Leiden at
one resolution, on approximate neighbours. This project searches for the resolution of Louvain that
gives k clusters, on exact neighbours, and also computes the per-type F1.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from benchmarks.measure import (
    COMPARISON_HEADER,
    TASK_PYTHON,
    Cost,
    format_comparison,
    measure_command,
    measure_median,
)

if TYPE_CHECKING:
    from anndata import AnnData

N_TYPES = 7


class Scorer(NamedTuple):
    """A package, and the cells of the untimed call that warms it up (None for no such call)."""

    module: str
    score: Callable[[AnnData], None]
    warm_up_cells: slice | None


def simulate_embedding(n_cells: int) -> AnnData:
    """Simulate 30 components of cells from `N_TYPES` types and three batches."""
    import pandas as pd
    from anndata import AnnData

    rng = np.random.default_rng(2027)
    abundance = np.geomspace(1, 8, N_TYPES)
    labels = rng.choice(N_TYPES, n_cells, p=abundance / abundance.sum())
    batches = rng.integers(3, size=n_cells)
    means = rng.normal(0, 0.7, (N_TYPES, 30))[labels] + rng.normal(0, 0.15, (3, 30))[batches]
    obs = pd.DataFrame({"cell_type": labels, "data_type": batches}).rename(index=str)
    embedding = (means + rng.standard_normal(means.shape)).astype(np.float32)
    return AnnData(obs=obs.astype(str).astype("category"), obsm={"X_integrated": embedding})


def score_with_multiome_bench(adata: AnnData) -> None:
    """Compute the default metrics."""
    import multiome_bench

    multiome_bench.score(adata)


def score_with_scib_metrics(adata: AnnData) -> None:
    """Compute the same metrics with scib-metrics. It cannot search for k, so it clusters once."""
    import scib_metrics as sm

    embedding = adata.obsm["X_integrated"]
    labels, batches = adata.obs["cell_type"].to_numpy(), adata.obs["data_type"].to_numpy()
    neighbors = sm.nearest_neighbors.pynndescent(embedding, 90)
    sm.nmi_ari_cluster_labels_leiden(
        neighbors.subset_neighbors(15), labels, optimize_resolution=False
    )
    sm.silhouette_label(embedding, labels)
    sm.silhouette_batch(embedding, labels, batches)
    sm.clisi_knn(neighbors, labels)
    sm.kbet_per_label(neighbors.subset_neighbors(50), batches, labels)
    sm.bras(embedding, labels, batches)
    sm.graph_connectivity(neighbors.subset_neighbors(15), labels)


def score_with_scib(adata: AnnData) -> None:
    """Run scib's resolution search and metrics. Its kBET requires R, and it has no BRAS."""
    import scanpy
    from scib import metrics

    from multiome_bench.metrics.scib import restore_value_counts

    adata = adata.copy()
    scanpy.pp.neighbors(adata, use_rep="X_integrated", transformer="sklearn")
    adata.obsp["connectivities"].sort_indices()
    metrics.cluster_optimal_resolution(adata, "cell_type", "cluster", verbose=False)
    metrics.ari(adata, "cluster", "cell_type")
    metrics.silhouette(adata, "cell_type", "X_integrated")
    metrics.silhouette_batch(adata, "data_type", "cell_type", "X_integrated", verbose=False)
    metrics.clisi_graph(adata, "cell_type", type_="knn")
    with restore_value_counts():
        metrics.graph_connectivity(adata, "cell_type")


# JAX compiles for each array shape and has no disk cache, so a user's first call includes that.
# This project's first call includes its lazy imports and the loading of its compiled kernels.
SCORERS = {
    "multiome-bench": Scorer("multiome_bench", score_with_multiome_bench, slice(None)),
    "multiome-bench-first-call": Scorer("multiome_bench", score_with_multiome_bench, None),
    "scib-metrics": Scorer("scib_metrics", score_with_scib_metrics, slice(None)),
    "scib-metrics-first-call": Scorer("scib_metrics", score_with_scib_metrics, None),
    "scib": Scorer("scib", score_with_scib, slice(1000)),
}
# The scorer of this project that is timed in the same way as each peer.
COUNTERPART_BY_PEER = {
    "scib-metrics": "multiome-bench",
    "scib-metrics-first-call": "multiome-bench-first-call",
    "scib": "multiome-bench",
}


def time_scorer(scorer: Scorer, adata: AnnData) -> None:
    """Print the CPU time of one call, without the import and the warm-up."""
    import_module(scorer.module)
    if scorer.warm_up_cells is not None:
        scorer.score(adata[scorer.warm_up_cells])
    # These times include child processes, in which scib runs LISI.
    start_time = sum(os.times()[:4])
    scorer.score(adata)
    print("cpu_seconds", sum(os.times()[:4]) - start_time)


def measure_scorer(name: str, n_cells: int) -> Cost:
    """Measure a scorer of `SCORERS` in new processes."""
    python = sys.executable if name in COUNTERPART_BY_PEER else TASK_PYTHON
    command = [python, "-m", "benchmarks.metrics", name, n_cells]
    return measure_median(partial(measure_command, command))


def main(names: list[str]) -> None:
    """Compare with the peers in `names`; by default, with all."""
    print(COMPARISON_HEADER)
    for n_cells in (2000, 10_000):
        for name in names or COUNTERPART_BY_PEER:
            cost = measure_scorer(COUNTERPART_BY_PEER[name], n_cells)
            row = format_comparison(f"{n_cells:,} cells", cost, name, measure_scorer(name, n_cells))
            print(row, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    time_scorer(SCORERS[sys.argv[1]], simulate_embedding(int(sys.argv[2])))
