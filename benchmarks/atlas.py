"""The command line's whole analysis with `bridge`, on an atlas of 10x depth, from users' files.

`atlas 300000` measures that many cells, and `atlas generate 300000` only writes their files.
`atlas sampling 15000` shows what the held-out test loses by taking a sample of the cells.
"""

import shutil
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from benchmarks.measure import (
    ROOT,
    TASK_PYTHON,
    WORK_DIRECTORY,
    Cost,
    measure_command,
    measure_function,
    measure_median,
)
from multiome_bench.assay import Assay
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.io.block_writer import write_csr_blocks
from multiome_bench.numerics.packed import pack_blocks
from multiome_bench.numerics.sparse import iter_chunks, sum_rows
from multiome_bench.utils.typing import Array

DEFAULT_CELL_COUNT = 300_000
THREAD_COUNT = 2
GENES_PATH = WORK_DIRECTORY / "tenx/genes.bed"
COSTS_PATH = WORK_DIRECTORY / "atlas.csv"
# Each sample's fraction of the cells, and its modalities.
SAMPLES = {"rna": (0.2, ["rna"]), "atac": (0.2, ["atac"]), "multiome": (0.6, ["rna", "atac"])}
SEGMENT_COUNT = 16
MAX_RANK_DISTANCE = 25


def select_donors(template: Assay, cell_count: int, rng: np.random.Generator) -> Array:
    """Return `SEGMENT_COUNT` rows of one type, batch and similar depth for each new cell.

    A new cell takes each segment of its features from another row. Plain copies would be each
    other's nearest neighbours, which is unlike a real atlas.
    """
    groups = template.cells.groupby(["label", "batch"], observed=True).ngroup().to_numpy()
    order = np.lexsort((sum_rows(template.counts), groups))
    groups = groups[order]
    ranks = rng.integers(len(order), size=(cell_count, 1))
    offsets = rng.integers(-MAX_RANK_DISTANCE, MAX_RANK_DISTANCE + 1, (cell_count, SEGMENT_COUNT))
    starts, stops = (np.searchsorted(groups, groups[ranks], side) for side in ("left", "right"))
    return order[starts + (ranks + offsets - starts) % (stops - starts)]


def write_modality(path: Path, template: Assay, donors: Array, obs: pd.DataFrame) -> None:
    """Write an h5ad file of the cells that `donors` describes."""
    from anndata import AnnData

    bounds = np.linspace(0, len(template.features), SEGMENT_COUNT + 1).astype(int)
    segments = [template.counts[:, start:stop] for start, stop in pairwise(bounds)]
    counts = pack_blocks(
        lambda rows: hstack(
            [segment[donors[rows, index]] for index, segment in enumerate(segments)], "csr"
        ),
        list(iter_chunks(len(donors), 1, 256)),
    )
    AnnData(csr_array(counts.shape, dtype=np.float32), obs, template.features[[]]).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        write_csr_blocks(file["X"], counts)


def write_samples(output_directory: str, cell_count: str) -> None:
    """Write a directory for each of `SAMPLES`. The snATAC cells' types are in `true_type`."""
    templates = {name: read_assay(WORK_DIRECTORY / "tenx/source", name) for name in ("rna", "atac")}
    rng = np.random.default_rng(0)
    for name, (fraction, modalities) in SAMPLES.items():
        template = templates[modalities[-1]]
        donors = select_donors(template, round(fraction * int(cell_count)), rng)
        obs = template.cells[["label", "batch"]].iloc[donors[:, 0]].astype(str)
        obs = obs.rename(columns={"label": "true_type" if name == "atac" else "cell_type"})
        obs.index = "cell_" + pd.RangeIndex(len(obs)).astype(str) + "_" + name
        Path(output_directory, name).mkdir(parents=True)
        for modality in modalities:
            path = Path(output_directory, name, f"{modality}.h5ad")
            write_modality(path, templates[modality], donors, obs)


def prepare_samples(cell_count: int) -> Path:
    """Return the directory of the samples with `cell_count` cells in all, writing it if absent."""
    from benchmarks.inputs import prepare_dataset

    directory = WORK_DIRECTORY / "atlas" / str(cell_count)
    if not directory.exists():
        prepare_dataset("tenx")
        partial_directory = directory.with_suffix(".partial")
        shutil.rmtree(partial_directory, ignore_errors=True)
        measure_function(
            "atlas", "write_samples", partial_directory, cell_count, thread_count=THREAD_COUNT
        )
        partial_directory.rename(directory)
    return directory


def measure_analysis(directory: Path) -> Cost:
    """Measure the analysis of the samples in `directory`, and leave its result there."""
    command = [TASK_PYTHON, ROOT / "bin/multiome-bench", "integrate", "bridge"]
    for name in SAMPLES:
        command += [f"--{name}", directory / name]
    command += ["--genes", GENES_PATH, "--out", directory / "result.h5mu"]
    (directory / "result.h5mu").unlink(missing_ok=True)
    return measure_command(command, thread_count=THREAD_COUNT)


def score_transfer(directory: Path) -> float:
    """Return the fraction of the snATAC cells whose transferred label is their true type."""
    from anndata.io import read_elem

    with h5py.File(directory / "result.h5mu") as file:
        obs = read_elem(file["obs"]).query("data_type == 'snATAC'")
    return float(np.mean(obs["transferred_label"].astype(str) == obs["true_type"].astype(str)))


def print_sampling_effect(directory: Path) -> None:
    """Label the snATAC cells after a held-out test on all cells, and on smaller samples."""
    from multiome_bench.blocks.calibration import compute_calibration_error
    from multiome_bench.datasets.options import LoadOptions
    from multiome_bench.integration import holdout
    from multiome_bench.integration.analysis import analyze_samples
    from multiome_bench.integration.inputs import build_samples

    samples = build_samples(**{name: directory / name for name in SAMPLES}, genes=GENES_PATH)
    analysis = analyze_samples("bridge", samples, LoadOptions(), {}, None, 0)
    cells = analysis.cells.query("data_type == 'snATAC'")
    true_types = analysis.dataset.user_obs["true_type"].to_numpy()[cells["row"]]
    multiome_count = int((analysis.cells["data_type"] == "multiome").sum())
    print("| Cells of a group | Accuracy | Reported | Calibration error | Unknown |")
    for max_count in (multiome_count, multiome_count // 3, multiome_count // 9):
        with patch.object(holdout, "MAX_GROUP_CELLS", max_count):
            # The copies have no cached results.
            test = replace(analysis.transfer_test)
            transfer = replace(analysis, transfer_test=test).label_transfer
        obs = transfer.obs.loc[cells.index]
        is_correct = obs["transfer_best_guess"].to_numpy() == true_types
        is_known = obs["transfer_confidence"].notna().to_numpy()
        confidence = obs["transfer_confidence"].to_numpy()[is_known]
        error = compute_calibration_error(confidence, is_correct[is_known])
        reported = transfer.record["accuracy"]["accuracy"]
        print(
            f"| {max_count:,} | {is_correct.mean():.3f} | {reported:.3f} | {error:.3f} "
            f"| {1 - is_known.mean():.1%} |",
            flush=True,
        )


def record_cost(directory: Path, cost: Cost) -> None:
    """Add the run in `directory` to the table from which `estimates` fits its model."""
    with h5py.File(directory / "result.h5mu") as file:
        matrices = [file[f"mod/{name}/X"] for name in ("rna", "atac")]
        row = {
            "cell_count": sum(matrix.attrs["shape"][0] for matrix in matrices),
            "entry_count": sum(len(matrix["data"]) for matrix in matrices),
            "cpu_seconds": cost.cpu_seconds,
            "peak_mb": cost.peak_mb,
        }
    tables = [pd.read_csv(COSTS_PATH)] if COSTS_PATH.exists() else []
    table = pd.concat([*tables, pd.DataFrame([row])]).drop_duplicates("cell_count", keep="last")
    table.to_csv(COSTS_PATH, index=False)


def main(names: list[str]) -> None:
    """Measure each cell count in `names`, unless they have `generate` or `sampling`."""
    cell_counts = [int(name) for name in names if name.isdecimal()] or [DEFAULT_CELL_COUNT]
    directories = list(map(prepare_samples, cell_counts))
    if "sampling" in names:
        print_sampling_effect(directories[0])
    if {"generate", "sampling"} & set(names):
        return
    print("| Cells | Wall s | CPU s | Peak GiB | Result GB | snATAC cells labelled correctly |")
    for cell_count, directory in zip(cell_counts, directories, strict=True):
        cost = measure_median(partial(measure_analysis, directory))
        record_cost(directory, cost)
        result_gb = (directory / "result.h5mu").stat().st_size / 1e9
        print(
            f"| {cell_count:,} | {cost.wall_seconds:.0f} | {cost.cpu_seconds:.0f} "
            f"| {cost.peak_mb / 1024:.1f} | {result_gb:.1f} | {score_transfer(directory):.1%} |",
            flush=True,
        )
