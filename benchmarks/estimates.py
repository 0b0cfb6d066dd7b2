"""Fitting the coefficients of the cost model, and checking its predictions on other data."""

import json
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from benchmarks.inputs import SEED, get_input_paths, list_datasets, prepare_dataset
from benchmarks.measure import WORK_DIRECTORY, measure_function
from benchmarks.profiling import PREDICTION_HEADER, format_prediction, profile_workflow
from multiome_bench.benchmark.costs import COEFFICIENTS_PATH, Workload
from multiome_bench.benchmark.runs import LAYOUT_BY_MODE
from multiome_bench.benchmark.sampling import ASSAY_NAMES, DrawSpec, DrawSpecRecord
from multiome_bench.benchmark.workloads import (
    estimate_embedding_workload,
    estimate_input_workload,
    estimate_paired_workload,
    estimate_scoring_workload,
)
from multiome_bench.execution.child_process import run_in_child
from multiome_bench.execution.registry import load_method, load_metric_script
from multiome_bench.io.artifacts.packed_counts import load_unpacking_kernel
from multiome_bench.io.artifacts.store import read_assay, write_assays
from multiome_bench.io.files import read_json, write_json
from multiome_bench.stages import (
    cluster,
    draw,
    integrate,
    links,
    prepare,
    score,
    summarize_embedding,
)
from multiome_bench.utils.discovery import list_script_names

MEASUREMENTS_PATH = WORK_DIRECTORY / "estimates.csv"
# The benchmark `scale` writes the methods' costs on large inputs here.
SCALE_PATH = WORK_DIRECTORY / "scale.csv"
# The benchmark `atlas` writes the costs of whole analyses here, with the fields of `Measurement`.
ATLAS_PATH = WORK_DIRECTORY / "atlas.csv"
# A method is measured in the first of these modes that it supports.
MODES = "multiome-guided", "multiome-split", "paired"
# Its result is clustered, scored and analysed. It is quick, and imputes both modalities.
SCORED_METHOD, SCORED_MODE = "stabmap", "multiome-guided"
CHECK_DESIGN = """
replicates: 2
scRNA: {cells: 500}
snATAC: {cells: 500}
multiome: {cells: [400, 1400], depth: 50%}
"""


class Case(NamedTuple):
    """`cell_count` cells of a simulated dataset, of which 60% are drawn as multiome cells."""

    dataset: str
    cell_count: int
    has_all_methods: bool = True


# The shallow and the deep sample separate the cost of a cell from that of an entry.
CASES = (
    Case("five_groups", 600),
    Case("five_groups", 3000),
    Case("tenx", 2500),
    Case("five_groups", 10_000, has_all_methods=False),
)


class Measurement(NamedTuple):
    """The cost of an operation, without the start-up of its task."""

    operation: str
    cell_count: float
    entry_count: float
    cpu_seconds: float
    peak_mb: float


def write_sample(dataset: str, directory: Path, rows: range, *modalities: str) -> None:
    """Write the cells at `rows` of a prepared dataset as a user's .h5ad files, in two batches."""
    for name in modalities:
        assay = read_assay(prepare_dataset(dataset), name, np.array(rows))
        cells = pd.DataFrame({"cell_type": assay.cells["label"], "batch": np.array(rows) % 2})
        cells.index = assay.cells["barcode"].astype(str)
        write_assays(directory, {name: replace(assay, cells=cells, features=assay.features[[]])})


def write_mosaic_samples(dataset: str, cell_count: int) -> Path:
    """Write an scRNA, an snATAC and a multiome sample, and return their samplesheet."""
    size = cell_count // 5
    write_sample(dataset, Path("a"), range(size), "rna")
    write_sample(dataset, Path("b"), range(size, 2 * size), "atac")
    write_sample(dataset, Path("c"), range(2 * size, 5 * size), "rna", "atac")
    path = Path("samples.csv").resolve()
    path.write_text("dataset,sample,rna,atac\nd,a,a/rna.h5ad,\nd,b,,b/atac.h5ad\nd,c,c,c\n")
    return path


def _measure_operation(
    operation: str, workload: Workload, function: Callable[[], object], *, warm_up: bool = False
) -> Measurement:
    """Call `function` in a child process. With `warm_up`, only a second call is timed."""

    def call_function() -> None:
        with redirect_stdout(StringIO()):
            if warm_up:
                function()
            start_seconds = _get_cpu_seconds()
            function()
        write_json(Path("seconds.json"), _get_cpu_seconds() - start_seconds)

    child = run_in_child(call_function)
    if child.code:
        raise RuntimeError(f"{operation} ended with the exit code {child.code}.")
    return Measurement(operation, *workload, read_json(Path("seconds.json")), child.peak_mb)


def _get_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + usage.ru_utime + usage.ru_stime


def _run_method(method_id: str, mode: str) -> None:
    run = {"id": method_id, "inputs_name": f"d.{mode}", "parameters": {}, "n_clusters": 8}
    integrate.main(method_id, [{**run, "seed": 0}], 3600)
    if reason := read_json(Path(f"{method_id}.run.json")).get("reason"):
        raise RuntimeError(f"{method_id} failed: {reason}")


def _run_analysis(genes_path: str) -> None:
    from multiome_bench.stages import analyze

    paths = ["a/rna.h5ad", "b/atac.h5ad", "c/rna.h5ad", "c/atac.h5ad", genes_path]
    files = {"a": {"rna": 0}, "b": {"atac": 1}, "c": {"rna": 2, "atac": 3}}
    samples = [
        {"name": name, "files": indices | {"genes": 4}, "attributes": {}}
        for name, indices in files.items()
    ]
    analyze.main("d", samples, paths, SCORED_METHOD, {}, {})


def _iter_measurements(case: Case) -> Iterator[Measurement]:
    """Measure each operation on `case`, in the working directory."""
    genes_path = str(get_input_paths(case.dataset)[1])
    # The children inherit this process's memory, so it never holds counts.
    rows = range(case.cell_count)
    run_in_child(partial(write_sample, case.dataset, Path(), rows, "rna", "atac"))
    run_in_child(partial(write_mosaic_samples, case.dataset, case.cell_count))
    sample = {"name": "d", "files": {"rna": 0, "atac": 1, "genes": 2}, "attributes": {}}
    run_prepare = partial(prepare.main, "d", [sample], ["rna.h5ad", "atac.h5ad", genes_path], {})
    preparation = _measure_operation("stage prepare", Workload(0), run_prepare)
    summary = read_json(Path("summary.json"))
    workload = estimate_paired_workload(case.cell_count, summary)
    yield preparation._replace(**workload._asdict())

    units, size = list(range(len(summary["units"]))), summary["n_cells"] // 5
    cell_counts = {"scRNA": size, "snATAC": size, "multiome": 3 * size}
    record: DrawSpecRecord = {
        "sampling": {name: {"cells": count, "units": units} for name, count in cell_counts.items()},
        "modes": list(MODES),
        "score_all_cells": False,
        "groups": {},
        "seed": SEED,
        "held_out": 0.2,
    }
    spec = DrawSpec.from_json(record)
    yield _measure_operation(
        "stage draw", workload, partial(draw.main, "d", 8, record), warm_up=True
    )
    workload = estimate_paired_workload(case.cell_count, summary, ("rna", "atac"))
    yield _measure_operation("stage links", workload, partial(links.main, "d", units, {}, 0))

    # The links by which the workflow stages files.
    inputs_name = f"d.{SCORED_MODE}"
    Path("staged").symlink_to("truth")
    Path("truth/source").symlink_to("../source")
    Path(inputs_name).symlink_to(f"inputs/{inputs_name}")
    Path(f"{inputs_name}.csv").symlink_to(f"truth/{inputs_name}.csv")
    method_seconds = {}
    for method_id in list_script_names("methods") if case.has_all_methods else [SCORED_METHOD]:
        method = load_method(method_id).method
        if method.environment != "core" or method.needs_labels:
            continue
        # A method for RNA alone ignores the peaks of paired cells.
        mode = next((mode for mode in MODES if LAYOUT_BY_MODE[mode] in method.layouts), "paired")
        workload = estimate_input_workload(spec, mode, summary, with_activity=method.reads_activity)
        run_method = partial(_run_method, method_id, mode)
        measurement = _measure_operation(f"method {method_id}", workload, run_method)
        method_seconds[method_id] = measurement.cpu_seconds
        yield measurement

    workload = estimate_embedding_workload(spec, SCORED_MODE)
    run_cluster = partial(cluster.main, [{"id": SCORED_METHOD, "n_clusters": 8, "seed": 0}])
    yield _measure_operation("stage cluster", workload, run_cluster, warm_up=True)
    run_summary = partial(summarize_embedding.main, SCORED_METHOD, inputs_name)
    yield _measure_operation("stage summarize_embedding", workload, run_summary)
    runs = {SCORED_METHOD: score.ScoredRun(inputs_name=inputs_name, publish=False)}
    for name in list_script_names("metrics"):
        script = load_metric_script(name).SCRIPT
        if script.environment == "core":
            workload = estimate_scoring_workload(script, spec, SCORED_MODE, summary)
            arguments = {name: list(script.metrics)}, runs, ["cell_type"], ["data_type", "batch"]
            run_score = partial(score.main, "d", *arguments)
            yield _measure_operation(f"metric {name}", workload, run_score, warm_up=True)

    workload = estimate_input_workload(spec, SCORED_MODE, summary, with_activity=True)
    analysis = _measure_operation("stage analyze", workload, partial(_run_analysis, genes_path))
    # The model adds the method's run on all cells, and its run in the held-out test.
    yield analysis._replace(cpu_seconds=analysis.cpu_seconds - 2 * method_seconds[SCORED_METHOD])


def measure_cases() -> None:
    """Write the measurements of all `CASES` to `MEASUREMENTS_PATH`."""
    load_unpacking_kernel()
    measurements = {}
    # The first case runs twice, because its first run may compile kernels.
    for case in CASES[0], *CASES:
        with TemporaryDirectory(dir=WORK_DIRECTORY) as directory, chdir(directory):
            measurements[case] = list(_iter_measurements(case))
    pd.DataFrame(chain.from_iterable(measurements.values())).to_csv(MEASUREMENTS_PATH, index=False)


def _read_scale_measurements() -> pd.DataFrame:
    table = pd.read_csv(SCALE_PATH).query("thread_count == 1")
    return pd.DataFrame(
        {
            "operation": "method " + table["method"],
            "cell_count": table["rna_cell_count"] + table["atac_cell_count"],
            "entry_count": table[[f"{name}_entry_count" for name in ASSAY_NAMES]].sum(axis=1),
            **table[["cpu_seconds", "peak_mb"]],
        }
    )


def fit_coefficients() -> None:
    """Write costs.json, and print each operation's worst ratio of fitted to measured cost."""
    table = pd.read_csv(MEASUREMENTS_PATH)
    if SCALE_PATH.exists():
        large_runs = _read_scale_measurements()
        table = pd.concat([table, large_runs[large_runs["operation"].isin(table["operation"])]])
    if ATLAS_PATH.exists():
        # The smallest analysis determines the constants.
        smallest = table.query("operation == 'stage analyze'").nsmallest(1, "entry_count")
        analyses = pd.concat([smallest, pd.read_csv(ATLAS_PATH)])
        table = pd.concat([table, analyses.assign(operation="stage analyze_packed")])
    # An operation without measurements keeps its coefficients.
    coefficients_by_operation = read_json(COEFFICIENTS_PATH)
    print("| Operation | Runs | Worst ratio of CPU time | Of peak memory |")
    for operation, runs in table.groupby("operation"):
        sizes = np.column_stack([np.ones(len(runs)), runs["cell_count"], runs["entry_count"]])
        coefficients, worst_ratios = {}, []
        for column in ("cpu_seconds", "peak_mb"):
            # Dividing by the measured costs minimises the relative errors.
            relative_sizes = sizes / runs[[column]].to_numpy()
            scales = np.maximum(relative_sizes.max(0), 1e-9)
            solution = nnls(relative_sizes / scales, np.ones(len(runs)))[0] / scales
            coefficients[column] = [float(f"{value:.3g}") for value in solution]
            worst_ratios.append(np.exp(np.abs(np.log(relative_sizes @ solution)).max()))
        coefficients_by_operation[operation] = coefficients
        print(f"| {operation} | {len(runs)} | {worst_ratios[0]:.2f} | {worst_ratios[1]:.2f} |")
    lines = [
        f' "{operation}": {json.dumps(coefficients)}'
        for operation, coefficients in sorted(coefficients_by_operation.items())
    ]
    COEFFICIENTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def check_predictions() -> None:
    """Print the prediction and the measurement of workflow runs, on data that the fit lacks."""
    dataset = "cortex" if "cortex" in list_datasets() else "demo"
    counts_path, genes_path = get_input_paths(dataset)
    print(PREDICTION_HEADER)
    with TemporaryDirectory(dir=WORK_DIRECTORY) as directory, chdir(directory):
        design_path = Path("design.yaml").resolve()
        design_path.write_text(CHECK_DESIGN)
        samplesheet = write_mosaic_samples(dataset, 2400)
        benchmark = "--input", counts_path, "--design", design_path
        integration = "--input", samplesheet, "--workflow", "integrate"
        for name, arguments in {
            "benchmark": (*benchmark, "--methods", "liger,seurat_v4"),
            "integration with bridge": (*integration, "--methods", "bridge"),
            "integration with auto": integration,
        }.items():
            arguments = (*arguments, "--genes", genes_path)
            row = format_prediction(f"{dataset}, {name}", profile_workflow(*arguments), *arguments)
            print(row, flush=True)


def main(names: list[str]) -> None:
    """Run the steps in `names`: "measure", "fit" and "check". The default is the check."""
    if "measure" in names:
        for dataset in {case.dataset for case in CASES}:
            prepare_dataset(dataset)
        measure_function("estimates", "measure_cases")
    if "fit" in names:
        fit_coefficients()
    if "check" in names or not names:
        check_predictions()
