"""How the time and memory of each core method grow with the cells and with the threads.

The arguments select methods, and cases such as `40000x2`, which is 40,000 cells on two threads.
The costs accumulate in work/scale.csv, and the table shows the medians of all that are there.
"""

import json
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.measure import WORK_DIRECTORY, exclude_loading_time, measure_function
from multiome_bench.assay import Assay
from multiome_bench.contract import Inputs
from multiome_bench.execution.registry import load_method
from multiome_bench.io.artifacts import store
from multiome_bench.utils.discovery import list_script_names

DATASET_DIRECTORY = WORK_DIRECTORY / "scale"
RESULTS_PATH = WORK_DIRECTORY / "scale.csv"
MAX_CELL_COUNT = 100_000
# The code was developed on other seeds.
SEED = 2028
CASES = "4000x1", "40000x1", "40000x2", "10000x1", "100000x1"
# A method is measured in the first of these layouts that it supports.
LAYOUTS = "mosaic", "unpaired", "paired", "rna"


def write_dataset() -> None:
    """Simulate `MAX_CELL_COUNT` distinct cells of 10x depth. Repeated cells would be easier."""
    from multiome_bench.genomics.activity import compute_gene_activity
    from multiome_bench.simulation.counts import simulate_sample
    from multiome_bench.simulation.presets import PRESETS

    rna, atac, _ = simulate_sample(replace(PRESETS["tenx"], n_cells=MAX_CELL_COUNT), SEED)
    DATASET_DIRECTORY.mkdir(parents=True, exist_ok=True)
    store.write_packed_assays(DATASET_DIRECTORY, {"rna": rna, "atac": atac})
    genes = rna.features
    del rna
    store.write_packed_assays(DATASET_DIRECTORY, {"activity": compute_gene_activity(atac, genes)})


def read_inputs(method_id: str, cell_count: int) -> Inputs:
    """Read `cell_count` cells. Unless all are paired, 20% are scRNA and 20% are snATAC cells."""
    method = load_method(method_id).method
    layout = next(layout for layout in LAYOUTS if layout in method.layouts)
    rows = np.arange(cell_count)
    single_count = cell_count // 5 if layout in ("mosaic", "unpaired") else 0
    scrna_rows, snatac_rows, multiome_rows = np.split(rows, [single_count, 2 * single_count])

    def read_assay(name: str) -> Assay:
        data_type, single_rows = ("scRNA", scrna_rows) if name == "rna" else ("snATAC", snatac_rows)
        selected_rows = np.concatenate([single_rows, multiome_rows])
        if layout == "rna" and name != "rna":
            selected_rows = selected_rows[:0]
        assay = store.read_assay(DATASET_DIRECTORY, name, selected_rows)
        is_single = np.isin(selected_rows, single_rows)
        cells = assay.cells[["batch"]].assign(data_type=np.where(is_single, data_type, "multiome"))
        if layout == "unpaired":
            # As in the mode multiome-split, the two modalities of a cell get different ids.
            cells = cells.rename(f"{data_type}_{{}}".format)
        return replace(assay, cells=cells)

    activity = read_assay("activity") if method.reads_activity else None
    return Inputs(read_assay("rna"), read_assay("atac"), activity, 12)


def run_method(method_id: str, cell_count: str) -> None:
    """Run a method, and print its times and the sizes of its inputs."""
    script = load_method(method_id)
    with exclude_loading_time(lambda: read_inputs(method_id, int(cell_count))) as data:
        sizes = {"rna_cell_count": len(data.rna), "atac_cell_count": len(data.atac)}
        for name in ("rna", "atac", "activity"):
            assay = getattr(data, name)
            sizes[f"{name}_entry_count"] = 0 if assay is None else assay.counts.nnz
        print(json.dumps(sizes))
        script.run(data, seed=0)


def record_cost(method_id: str, case: str) -> None:
    """Measure one run, and append it to `RESULTS_PATH`."""
    cell_count, thread_count = map(int, case.split("x"))
    cost = measure_function("scale", "run_method", method_id, cell_count, thread_count=thread_count)
    row = {"method": method_id, "cell_count": cell_count, "thread_count": thread_count}
    row |= {name: getattr(cost, name) for name in ("cpu_seconds", "wall_seconds", "peak_mb")}
    row |= json.loads(cost.output.splitlines()[0])
    header = not RESULTS_PATH.exists()
    pd.DataFrame([row]).to_csv(RESULTS_PATH, mode="a", header=header, index=False)


def format_table() -> str:
    """Format the median costs of `RESULTS_PATH`. The threads are compared by wall time."""
    runs = pd.read_csv(RESULTS_PATH)
    cases = runs["cell_count"].astype(str) + "x" + runs["thread_count"].astype(str)
    cpu, wall, peak = (
        runs.pivot_table(column, "method", cases, "median").reindex(columns=CASES)
        for column in ("cpu_seconds", "wall_seconds", "peak_mb")
    )
    columns = {
        "4,000 cells": cpu["4000x1"],
        "40,000": cpu["40000x1"],
        "Ratio": cpu["40000x1"] / cpu["4000x1"],
        "Two threads": wall["40000x1"] / wall["40000x2"],
        "10,000": cpu["10000x1"],
        "100,000": cpu["100000x1"],
        "Ratio ": cpu["100000x1"] / cpu["10000x1"],
        "Peak GiB": peak["100000x1"] / 1024,
    }
    return pd.DataFrame(columns).round(2).to_csv(sep="|")


def main(names: list[str]) -> None:
    """Measure the methods and cases in `names`. By default, measure all, three times."""
    if not store.has_assay(DATASET_DIRECTORY, "activity"):
        measure_function("scale", "write_dataset")
    cases = [name for name in names if re.fullmatch(r"\d+x\d+", name)]
    method_ids = [name for name in names if name not in cases] or [
        name
        for name in list_script_names("methods")
        if (method := load_method(name).method).environment == "core" and not method.control
    ]
    for case, method_id in product(cases or 3 * CASES, method_ids):
        record_cost(method_id, case)
    print(format_table())
