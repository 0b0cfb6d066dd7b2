"""Agreement of ports with originals that run here, on the cortex and at full size.

The arguments select keys of `COMPARISONS` and data sets. The original of a method is the script
originals/<method>.R. It runs in the R that $RSCRIPT_<METHOD> names, by default `Rscript`. Its
results are cached in work/originals, so delete them after changing the script or the draw.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from benchmarks import peers, reference
from benchmarks.agreement import format_table_rows
from benchmarks.inputs import PreparedDraw, list_datasets, prepare_draw
from benchmarks.measure import WORK_DIRECTORY, measure_function
from benchmarks.methods import DATASET_TITLES, PORTS
from multiome_bench.benchmark.design import Mode
from multiome_bench.io.artifacts.store import write_inputs
from multiome_bench.io.artifacts.truth import read_truth, write_truth


class Comparison(NamedTuple):
    """How a port and its original are run.

    Attributes
    ----------
    title
        The first cell of its rows in the tables.
    port_seed_count, original_seed_count
        The numbers of runs on each data set. At full size, an original runs at most twice.
    parameters
        Keyword arguments of the port's `run`.
    """

    title: str
    port_seed_count: int = 3
    original_seed_count: int = 1
    parameters: Mapping[str, object] = {}


# A key is a method id, optionally followed by a dot and the `variant` that the R script receives.
COMPARISONS = {
    "seurat_v5": Comparison("Seurat v5", 5, 5),
    "seurat_v5.lognorm": Comparison("Seurat v5, LogNorm", parameters={"normalization": "lognorm"}),
    "seurat_v5.exact": Comparison("… exact neighbours", parameters={"normalization": "lognorm"}),
    "stabmap": Comparison("StabMap"),
    "uinmf": Comparison("UINMF"),
    "mojitoo": Comparison("MOJITOO"),
}
AGREEMENT_HEADER = (
    "| Method | Data | ARI | Original's | NMI | Original's | Type ASW | Original's "
    "| Neighbours | Second seed's |\n" + "|---" * 10 + "|"
)


def prepare_compared_draw(dataset: str, mode: Mode) -> tuple[PreparedDraw, pd.DataFrame]:
    """Return the inputs and the truth of the full-size draw, or of the cortex's reference draw."""
    if dataset == "tenx":
        draw = prepare_draw(dataset, mode)
        return draw, read_truth(WORK_DIRECTORY / dataset / f"truth/draw.{mode}.csv")
    directory = WORK_DIRECTORY / "reference" / mode
    if not (directory / "truth.csv").exists():
        inputs = reference.build_reference_draw(mode)
        write_inputs(directory, inputs.selections, reference.N_TYPES)
        write_truth(directory / "truth.csv", inputs.truth[["label", "data_type", "scored"]])
    return PreparedDraw(directory, reference.N_TYPES), read_truth(directory / "truth.csv")


def get_original_directory(name: str, dataset: str, seed: int = 1) -> Path:
    """Return the directory that caches the tables that the original's script writes."""
    return WORK_DIRECTORY / "originals" / f"{name}.{dataset}.seed{seed}"


def run_original(name: str, dataset: str, seed: int) -> pd.DataFrame | None:
    """Return the original's result, which is cached, or None if the original is not installed."""
    method, _, variant = name.partition(".")
    directory = get_original_directory(name, dataset, seed)
    path = directory / "embedding.csv"
    if not path.exists():
        if not (rscript := peers.find_rscript(method, PORTS[method].package)):
            return None
        directory.mkdir(parents=True, exist_ok=True)
        draw, _ = prepare_compared_draw(dataset, PORTS[method].mode)
        peers.measure_original(method, *draw, directory, seed, variant, rscript=rscript)
    return pd.read_csv(path, index_col=0)


def run_port(name: str, dataset: str, seed: int) -> pd.DataFrame:
    """Return the port's result, from a new process on one thread."""
    method = name.partition(".")[0]
    draw, _ = prepare_compared_draw(dataset, PORTS[method].mode)
    parameters = json.dumps({**COMPARISONS[name].parameters, "seed": seed})
    with TemporaryDirectory() as directory:
        path = Path(directory, "embedding.csv")
        measure_function("methods", "run_port", method, *draw, parameters, path)
        return pd.read_csv(path, index_col=0)


def score_run(
    run: pd.DataFrame, first_original: pd.DataFrame, truth: pd.DataFrame, n_types: int
) -> dict[str, float]:
    """Score the cells of `first_original`. Keys ending in `_own` score the method's clusters."""
    cells = truth.index[truth.index.isin(first_original.index)]
    table = run.loc[cells]
    labels, is_scored = (truth.loc[cells, column].to_numpy() for column in ("label", "scored"))
    embedding = reference.get_embedding(table)
    scores = reference.score_labeled_embedding(embedding, labels, is_scored, n_types)
    if "cluster" in table:
        own_scores = reference.compare_labelings(labels[is_scored], table["cluster"][is_scored])
        scores |= {f"{metric}_own": value for metric, value in own_scores.items()}
    if run is not first_original:
        original_embedding = reference.get_embedding(first_original.loc[cells])
        scores["neighbors"] = reference.compute_neighbor_overlap(embedding, original_embedding)
    return scores


def compare_with_original(name: str, dataset: str) -> list[str]:
    """Return the rows of the table of agreement; none if the original is not installed."""
    comparison = COMPARISONS[name]
    original_seeds = range(1, comparison.original_seed_count + 1)
    if dataset == "tenx":
        original_seeds = original_seeds[:2]
    results = (run_original(name, dataset, seed) for seed in original_seeds)
    originals = [result for result in results if result is not None]
    if not originals:
        return []
    ports = [run_port(name, dataset, seed) for seed in range(comparison.port_seed_count)]
    draw, truth = prepare_compared_draw(dataset, PORTS[name.partition(".")[0]].mode)
    scores = [
        pd.DataFrame(score_run(run, originals[0], truth, draw.n_types) for run in runs)
        for runs in (ports, originals)
    ]
    summary = pd.concat(scores, keys=["port", "original"]).round(3).to_string(na_rep="")
    print(f"\n{name} on {dataset}", summary, sep="\n", flush=True)
    return format_table_rows(comparison.title, *scores, DATASET_TITLES[dataset])


def main(names: list[str]) -> None:
    """Compare the ports in `names` on the data sets in `names`; by default, all on both."""
    datasets = [name for name in names if name in DATASET_TITLES] or sorted(list_datasets())
    rows = [AGREEMENT_HEADER]
    for name in [name for name in names if name not in DATASET_TITLES] or COMPARISONS:
        for dataset in datasets:
            rows += compare_with_original(name, dataset)
    print("", *rows, sep="\n")
