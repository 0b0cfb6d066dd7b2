"""Scores of bridge and of the other methods on its test set, and of bridge without each step.

The arguments name sources and methods, or `ablation`. Each run's scores are kept in
benchmarks/work/bridge, so delete that directory after changing a method.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.bridge_cases import CASES, Case, draw_case, get_target_type, is_available
from benchmarks.measure import WORK_DIRECTORY
from benchmarks.reference import compare_labelings
from multiome_bench.algorithms.bridge import matching, prior, private, spaces
from multiome_bench.assay import SCRNA
from multiome_bench.benchmark.design import Mode
from multiome_bench.blocks.clustering import compute_common_clusterings
from multiome_bench.contract import Inputs, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.registry import load_method
from multiome_bench.execution.runner import run_method
from multiome_bench.io.files import read_json, write_json
from multiome_bench.metrics import bras, transfer
from multiome_bench.scoring import ScoredCells
from multiome_bench.utils.typing import Array

CORE_METHODS = (
    *("bridge", "seurat_v3", "liger", "uinmf", "figr", "bindsc"),
    *("seurat_v4", "seurat_v4_integrate", "seurat_v5", "stabmap"),
)
CLUSTERING_SEED_COUNT = 3
fit_gene_loadings = prior.fit_gene_loadings
# Each replaces one step by a function that does nothing.
ABLATIONS: dict[str, tuple[Any, str, Callable[..., Array]]] = {
    "gene weights": (spaces, "compute_gene_weights", lambda values, _: np.sign(values.means)),
    "smoothing": (spaces, "smooth_over_neighbors", lambda points, _: points),
    "prior": (prior, "fit_gene_loadings", lambda *arguments: 0 * fit_gene_loadings(*arguments)),
    "peers": (matching, "compute_peer_evidence", lambda _, __, targets: 0 * targets),
    "flattening": (matching, "flatten_spectrum", lambda evidence, _: evidence),
    "composition": (matching, "compute_composition_weights", lambda rows, *_: np.ones(len(rows))),
    "likelihood": (matching, "compute_posterior_means", lambda _, targets, __: targets),
    "private dimensions": (private, "_split_at_gap", lambda _: None),
}


def select_mode(method_id: str, case: Case) -> Mode | None:
    """Return the mode that gives a method the most information, or None if it cannot run."""
    layouts = load_method(method_id).method.layouts
    if case.multiome_count:
        return "multiome-guided" if "mosaic" in layouts else "multiome-split"
    return "unpaired" if "unpaired" in layouts else None


def score_result(
    result: Result, data: Inputs, truth: pd.DataFrame, target: str
) -> dict[str, float]:
    """Score the scRNA and snATAC cells. `ari` is of the method's own clusters if it has some."""
    is_scored = truth["scored"].to_numpy()
    embedding, labels = np.asarray(result.embedding, np.float32), truth["label"].to_numpy()
    codes, type_names = pd.factorize(labels[is_scored])
    data_types = truth["data_type"].to_numpy()[is_scored]
    cells = ScoredCells(
        embedding[is_scored],
        codes,
        batches=pd.factorize(data_types)[0],
        data_types=data_types,
        type_names=type_names,
    )
    common = [
        next(compute_common_clusterings(embedding, data.n_clusters, seed=seed, graph=result.graph))[
            1
        ].clusters
        for seed in range(CLUSTERING_SEED_COUNT)
    ]
    used = common if result.clusters is None else [result.clusters]

    def compute_mean_ari(clusterings: list[Array]) -> float:
        return np.mean([compare_labelings(codes, row[is_scored])["ari"] for row in clusterings])

    scores = transfer.compute(cells) | bras.compute(cells)
    return {name: float(scores[name]) for name in ("transfer_accuracy", "transfer_f1", "bras")} | {
        "ari": compute_mean_ari(used),
        "common_ari": compute_mean_ari(common),
        "target_f1": np.mean([compute_target_f1(row, truth, target) for row in used]),
    }


def compute_target_f1(clusters: Array, truth: pd.DataFrame, target: str) -> float:
    """Return the F1 of the cluster that best matches the `target` type.

    The target's scRNA cells are left out, since RNA alone cannot show a difference in peaks.
    """
    is_target = (truth["label"] == target).to_numpy()
    is_kept = ~(is_target & (truth["data_type"] == SCRNA).to_numpy())
    codes, is_target = pd.factorize(np.asarray(clusters))[0][is_kept], is_target[is_kept]
    return (2 * np.bincount(codes, is_target) / (np.bincount(codes) + is_target.sum())).max()


def measure_run(case: Case, replicate: int, entry: str) -> dict[str, Any]:
    """Return the scores of `entry`, a method's id or "bridge without" a key of `ABLATIONS`."""
    path = WORK_DIRECTORY / "bridge" / f"{case.name}.{replicate}.{entry}.json"
    method_id, _, step = entry.partition(" without ")
    mode = "paired" if method_id == "wnn" else select_mode(method_id, case)
    if mode is None or (step == "prior" and mode == "unpaired"):
        return {}
    if not path.exists():
        data, truth = draw_case(case, replicate, mode)
        script, target = load_method(method_id), get_target_type(case.source)
        if not script.method.reads_activity:
            data = replace(data, activity=None)
        context: AbstractContextManager[Any] = (
            patch.object(*ABLATIONS[step]) if step else nullcontext()
        )
        try:
            with context:
                result = run_method(script, data, seed=replicate, parameters={})
            scores = (
                {"target_f1": compute_target_f1(result.clusters, truth, target)}
                if mode == "paired"
                else score_result(result, data, truth, target)
            )
        except UnsuitableDataError as error:
            print(f"{case.name}, {entry}: {error}")
            scores = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, scores)
    return read_json(path)


def main(names: list[str]) -> None:
    """Print the mean scores of the named methods, by default the core's, on the named sources."""
    sources = {case.source for case in CASES}
    entries = [name for name in names if name not in {*sources, "ablation"}] or [*CORE_METHODS]
    if "ablation" in names:
        entries = ["bridge", *(f"bridge without {step}" for step in ABLATIONS)]
    for case in CASES:
        if case.source in (sources & set(names) or sources) and is_available(case.source):
            references = ["wnn"] if case.variant == "peaks only" else []
            rows = [
                {"method": entry} | measure_run(case, replicate, entry)
                for entry in entries + references
                for replicate in range(case.replicate_count)
            ]
            table = pd.DataFrame(rows).groupby("method", sort=False).mean().dropna(how="all")
            print(case.name, table.round(3).to_string(), "", sep="\n", flush=True)
