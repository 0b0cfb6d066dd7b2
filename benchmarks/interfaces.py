"""CPU time of every core stage, method and metric, through each interface that offers it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.inputs import CELL_COUNTS, get_input_paths, list_datasets, prepare_draw
from benchmarks.measure import (
    ROOT,
    TASK_PYTHON,
    WORK_DIRECTORY,
    exclude_loading_time,
    measure_command,
    measure_function,
)
from benchmarks.profiling import profile_workflow
from multiome_bench.execution.registry import load_method, load_metric_script
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.utils.discovery import list_script_names

DESIGN = f"""
replicates: 1
modes: [multiome-split, multiome-guided, paired, rna-only]
scRNA: {{cells: {CELL_COUNTS["scRNA"]}}}
snATAC: {{cells: {CELL_COUNTS["snATAC"]}}}
multiome: {{cells: {CELL_COUNTS["multiome"]}}}
metrics: [default, silhouette, joint_links, markers]
"""
# A method is measured in the first of these layouts that it supports.
INPUTS_BY_LAYOUT = {
    "mosaic": ("rna", "atac", "multiome"),
    "unpaired": ("rna", "atac", "multiome"),
    "paired": ("multiome",),
    "rna": ("rna",),
}
FILE_NAMES = {"rna": "rna.h5ad", "atac": "atac.h5ad", "multiome": "multiome.h5mu"}


def write_samples(dataset: str, output_directory: str) -> None:
    """Write the cells of a draw as the three files that a user would supply."""
    from mudata import MuData

    inputs_directory = prepare_draw(dataset, "multiome-guided").directory
    truth_path = inputs_directory.parents[1] / f"truth/{inputs_directory.name}.csv"
    labels = pd.read_csv(truth_path, index_col="cell")["label"]
    modalities = {}
    for name in ("rna", "atac"):
        assay = read_assay(inputs_directory, name)
        cells = assay.cells[["batch"]].assign(cell_type=labels)
        adata = replace(assay, cells=cells, features=assay.features[[]]).to_anndata()
        is_paired = (assay.cells["data_type"] == "multiome").to_numpy()
        adata[~is_paired].copy().write_h5ad(Path(output_directory, FILE_NAMES[name]))
        modalities[name] = adata[is_paired].copy()
    MuData(modalities).write_h5mu(Path(output_directory, FILE_NAMES["multiome"]))


def call_api(function: str, *arguments: str) -> None:
    """Call `multiome_bench.<function>`. Arguments of the form name=value become keywords."""
    import multiome_bench

    positional = [argument for argument in arguments if "=" not in argument]
    keywords = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    getattr(multiome_bench, function)(*positional, **keywords)


def score_result(path: str, metric: str) -> None:
    """Compute one metric of the integrated cells in `path`."""
    from anndata import read_h5ad

    import multiome_bench

    with exclude_loading_time(lambda: read_h5ad(path)) as adata:
        multiome_bench.score(adata, metrics=[metric])


def _measure_workflow(dataset: str) -> pd.Series:
    """Return CPU seconds of each method in its first mode, and means per stage and per metric."""
    counts_path, genes_path = get_input_paths(dataset)
    options = ["--exclude_labels", "Mis"] if dataset == "cortex" else []
    profile = profile_workflow(
        "--input", counts_path, "--genes", genes_path, *options, design=DESIGN
    )
    tasks = profile.summarize_tasks()
    metric_names = "metric " + tasks["tag"].str.split(".").str[-1]
    task_names = tasks["stage"].mask(tasks["stage"] == "score", metric_names)
    task_seconds = tasks.groupby(task_names)["seconds"].mean().drop("integrate")
    runs = profile.results.runs.query("status == 'ok'")
    return pd.concat([runs.groupby("method")["cpu_seconds"].first(), task_seconds])


def _measure_workflow_analysis(dataset: str, directory: Path) -> float:
    """Return the CPU seconds of the task that analyses the files of `write_samples`."""
    samplesheet = directory / "samples.csv"
    rna, atac, multiome = (directory / name for name in FILE_NAMES.values())
    rows = ["dataset,sample,rna,atac", f"d,a,{rna},", f"d,b,,{atac}", f"d,c,{multiome},{multiome}"]
    samplesheet.write_text("\n".join(rows) + "\n")
    profile = profile_workflow(
        *("--workflow", "integrate", "--methods", "bridge"),
        *("--input", samplesheet, "--genes", get_input_paths(dataset)[1]),
    )
    return profile.summarize_tasks().query("stage == 'analyze'")["seconds"].sum()


def _measure_direct_calls(dataset: str, directory: Path) -> pd.DataFrame:
    """Return CPU seconds of each task through the command line and through Python."""
    measure_function("interfaces", "write_samples", dataset, directory)
    _, genes_path = get_input_paths(dataset)
    seconds = {}

    def measure_task(name: str, command: list[str], inputs: Sequence[str], output: str) -> None:
        paths = {key: directory / FILE_NAMES[key] for key in inputs} | {"genes": genes_path}
        keywords = [f"{key}={path}" for key, path in paths.items()]
        flags = [f"--{keyword}" for keyword in keywords]
        cli_cost = measure_command(
            [
                TASK_PYTHON,
                ROOT / "bin/multiome-bench",
                *command,
                *flags,
                "--out",
                directory / output,
            ]
        )
        if output.endswith(".h5mu"):
            command = ["analyze", *command[1:], f"report={directory / 'report.html'}"]
        api_cost = measure_function("interfaces", "call_api", *command, *keywords)
        seconds[name, "command line"] = cli_cost.cpu_seconds
        seconds[name, "Python"] = api_cost.cpu_seconds

    for name in list_script_names("methods"):
        method = load_method(name).method
        if method.environment == "core" and not method.control:
            layout = next(layout for layout in INPUTS_BY_LAYOUT if layout in method.layouts)
            measure_task(name, ["integrate", name], INPUTS_BY_LAYOUT[layout], f"{name}.h5ad")
    measure_task("analyze", ["integrate", "bridge"], INPUTS_BY_LAYOUT["mosaic"], "analysis.h5mu")
    measure_task("links", ["links"], ["multiome"], "links.tsv")
    for name in list_script_names("metrics"):
        script = load_metric_script(name).SCRIPT
        if script.environment == "core" and set(script.needs) <= {"labels"}:
            cost = measure_function("interfaces", "score_result", directory / "bridge.h5ad", name)
            seconds[f"metric {name}", "Python"] = cost.cpu_seconds
    return pd.Series(seconds).unstack()


def main(names: list[str]) -> None:
    """Measure on the data sets in `names`; by default, on all that are available."""
    for dataset in names or sorted(list_datasets()):
        prepare_draw(dataset, "unpaired")
        with TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
            table = _measure_direct_calls(dataset, Path(directory))
            task_seconds = _measure_workflow(dataset)
            task_seconds["analyze"] = _measure_workflow_analysis(dataset, Path(directory))
        table = table.join(task_seconds.rename("Nextflow"), how="outer")
        print(dataset, table.round(1).to_string(na_rep=""), sep="\n", flush=True)
