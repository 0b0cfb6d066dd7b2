"""A profile of Lee et al.'s PBMC scenario 1 or of the planner, at full size through Nextflow."""

from pathlib import Path

from benchmarks.inputs import get_input_paths, prepare_dataset
from benchmarks.profiling import PREDICTION_HEADER, format_prediction, profile_workflow

METHODS = "seurat_v3,liger,figr,bindsc,seurat_v4"


def main(names: list[str]) -> None:
    """Profile `--design plan` if `names` is ["plan"], and otherwise the scenario.

    A number in `names` replaces the scenario's default of 5 replicates.
    """
    prepare_dataset("tenx")
    counts_path, genes_path = get_input_paths("tenx")
    options = ["--design", "pbmc10k/multiome_cells", "--methods", METHODS]
    options += ["--replicates", *(names or ["5"])]
    arguments: list[str | Path] = ["--input", counts_path, "--genes", genes_path]
    arguments += ["--design", "plan"] if names == ["plan"] else options
    profile = profile_workflow(*arguments)
    samples, tasks, runs = profile.samples, profile.summarize_tasks(), profile.results.runs
    print(
        f"{profile.wall_minutes:.1f} minutes, {profile.cpu_seconds:.0f} CPU s, "
        f"{profile.disk_gb:.1f} GB"
    )
    print(len(tasks), "tasks;", runs["status"].value_counts().to_dict())
    print(PREDICTION_HEADER, format_prediction("scenario", profile, *arguments), sep="\n")
    category_seconds = samples.groupby("category")["seconds"].sum()
    category_seconds["engine"] = profile.cpu_seconds - category_seconds.sum()
    stage_seconds = samples.pivot_table("seconds", "stage", "category", "sum")
    for table in (
        100 * category_seconds / profile.cpu_seconds,
        stage_seconds.assign(tasks=tasks["stage"].value_counts()),
        runs.pivot_table(["cpu_seconds", "peak_memory_mb"], ["method", "mode"], "condition"),
        samples.groupby(["stage", "function"])["seconds"].sum().nlargest(40),
    ):
        print(table.round(1).to_string(), end="\n\n")
