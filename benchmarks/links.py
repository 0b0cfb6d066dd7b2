"""Cost of calling links for all genes on cells of 10x Multiome size, with start-up.

The link tests run on 1,000 cells. The case `joint` is the score task of the joint link metrics on
a draw of 20,000 + 20,000 + 60,000 cells.
"""

from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import (
    COMPARISON_HEADER,
    WORK_DIRECTORY,
    Cost,
    format_comparison,
    format_cost,
    measure_function,
    measure_median,
)

JOINT_CELL_COUNTS = {"scRNA": 20_000, "snATAC": 20_000, "multiome": 60_000}
# As many as the method `bridge` uses.
DONOR_COUNT = 150
# Extrapolated from 150 genes, on other simulated data of the same size.
RECORDED_SIGNAC_COST = Cost(5000, 1444)


def run_link_test(dataset_directory: str, test_name: str) -> None:
    """Load the first 1,000 cells of a prepared data set, and call their links."""
    from multiome_bench.genomics.links import PairedMatrices, build_link_test, call_links
    from multiome_bench.io.artifacts.store import read_assay

    rna = read_assay(Path(dataset_directory), "rna", np.arange(1000))
    atac = read_assay(Path(dataset_directory), "atac", np.arange(1000))
    matrices = PairedMatrices.from_counts(rna.counts, atac.counts)
    call_links([matrices], rna.features, atac.features, build_link_test(test_name), 0)


def write_score_inputs(dataset_directory: str, task_directory: str, *cell_counts: str) -> None:
    """Write the files of a score task, for `cell_counts` of the types of `JOINT_CELL_COUNTS`.

    The cells repeat those of the data set. Each is imputed from `DONOR_COUNT` random cells of its
    type, so nearly every measured cell is a donor.
    """
    import pandas as pd

    from multiome_bench.assay import DATA_TYPE_WITHOUT, AssaySelection
    from multiome_bench.contract import Imputation, Result
    from multiome_bench.io.artifacts import store
    from multiome_bench.io.artifacts.truth import write_truth
    from multiome_bench.io.files import write_json
    from multiome_bench.numerics.sparse import build_csr_from_rows
    from multiome_bench.stages import links

    rng = np.random.default_rng(0)
    source_cells = store.read_cells(Path(dataset_directory))
    data_types = np.repeat(list(JOINT_CELL_COUNTS), list(map(int, cell_counts)))
    rows = np.resize(rng.permutation(len(source_cells)), len(data_types))
    truth = pd.DataFrame(
        {"label": source_cells["label"].to_numpy()[rows], "row": rows, "data_type": data_types}
    ).assign(origin=data_types, scored=True, has_rna=True, has_atac=True)
    truth = truth.rename(index=str)
    with chdir(task_directory):
        Path("source").symlink_to(dataset_directory)
        Path("draw").mkdir()
        links.main("true", source_cells["unit"].unique().tolist(), {}, 0)
        write_truth(Path("draw.csv"), truth)
        store.write_result(Path("run.result.h5ad"), Result(rows[:, None], rows), truth[[]])
        write_json(Path("run.clusters.json"), {"clusterings": []})
        for modality, data_type in DATA_TYPE_WITHOUT.items():
            assay = store.read_assay(Path("source"), modality)
            measured, imputed = truth[data_types != data_type], truth[data_types == data_type]
            selection = AssaySelection(assay, measured["row"].to_numpy(), measured[["data_type"]])
            writer = store.PackedAssayWriter()
            writer.write_assay(Path("draw"), modality, selection, np.arange(len(assay)))
            candidates = measured.groupby("label").indices
            donors = np.array(
                [rng.choice(candidates[label], DONOR_COUNT) for label in imputed["label"]]
            )
            values = np.full(donors.shape, 1 / DONOR_COUNT, np.float32)
            weights = build_csr_from_rows(donors, values, len(measured))
            imputation = Imputation(imputed.index, assay.features.index, weights)
            path = Path(f"run.imputed_{modality}.h5ad")
            store.write_imputation(path, imputation, imputation.features)


def run_joint_score_task(task_directory: str) -> None:
    """Run the score stage on the files of `write_score_inputs`."""
    from multiome_bench.io.files import read_json
    from multiome_bench.stages import score

    with chdir(task_directory):
        runs = {"run": score.ScoredRun(inputs_name="draw", publish=True)}
        score.main("task", {"joint_links": ["joint_link_f1"]}, runs, ["label"], [])
        (row,) = read_json(Path("task.joint_links.scores.json"))
    if row["status"] != "ok":
        raise RuntimeError(f"The joint link metrics have the status {row['status']!r}")


def measure_joint_links(dataset_directory: Path) -> Cost:
    """Measure the score task of the joint link metrics, on `JOINT_CELL_COUNTS` cells."""
    with TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        cell_counts = JOINT_CELL_COUNTS.values()
        measure_function("links", "write_score_inputs", dataset_directory, directory, *cell_counts)
        return measure_median(partial(measure_function, "links", "run_joint_score_task", directory))


def main(names: list[str]) -> None:
    """Measure the link tests in `names`, or `joint`; by default, all."""
    from benchmarks.inputs import prepare_dataset

    dataset_directory = prepare_dataset("tenx")
    print(COMPARISON_HEADER)
    for name in names or ["paper", "signac", "joint"]:
        if name == "joint":
            print(f"| {name} | {format_cost(measure_joint_links(dataset_directory))} |", flush=True)
            continue
        cost = measure_median(
            partial(measure_function, "links", "run_link_test", dataset_directory, name)
        )
        print(format_comparison(name, cost, "Signac (recorded)", RECORDED_SIGNAC_COST), flush=True)
