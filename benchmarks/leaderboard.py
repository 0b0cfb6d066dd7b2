"""Leaderboards from whole runs of the workflow, on data that no method was developed on."""

import subprocess
from pathlib import Path

from benchmarks.measure import ROOT, WORK_DIRECTORY
from benchmarks.reference import SHARED_DIRECTORY
from multiome_bench.execution.registry import load_built_in_method
from multiome_bench.io.results import read_results
from multiome_bench.report.scenario import list_scenarios
from multiome_bench.utils.discovery import list_script_names

CORTEX_ARGUMENTS: list[str | Path] = [
    *("--input", SHARED_DIRECTORY / "data/snare_cortex"),
    *("--genes", SHARED_DIRECTORY / "data/genes/mm10.bed.gz"),
    *("--exclude_labels", "Mis"),
]
CORTEX_SAMPLES = "samples: held_out\ngroups: {held_out: [09E, 09F, 09G, 09H, 09I]}\n"
PANEL = "modes: [multiome-split, multiome-guided]\nscRNA: {cells: 15%}\nsnATAC: {cells: 15%}\n"
# At their defaults, these three train for hours on a CPU.
SHORT_TRAINING = """
settings:
  glue: {short: {max_epochs: 3, n_genes: 500}}
  midas: {short: {max_epochs: 5, learning_rate: 0.001}}
  scmomat: {short: {n_steps: 200}}
"""
IMPUTATION_DESIGN = (
    PANEL + "multiome: {cells: [5%, 65%]}\nreplicates: 2\nmetrics: [imputed_rna, link_f1]\n"
    "methods: [bridge, seurat_v3, figr, bindsc, seurat_v4, seurat_v5, stabmap]\n"
)
MOSAIC_DESIGN = PANEL + CORTEX_SAMPLES + "multiome: {cells: 1000}\nreplicates: 1" + SHORT_TRAINING
PAIRED_DESIGN = (
    CORTEX_SAMPLES + "modes: paired\nmultiome: {cells: 1000}\nreplicates: 1" + SHORT_TRAINING
) + "  multivi: {short: {max_epochs: 50}}\n  multigrate: {short: {max_epochs: 40}}\n"
# Each case's designs by name, and its workflow arguments.
CASES: dict[str, tuple[dict[str, str], list[str | Path]]] = {
    "all": ({"mosaic": MOSAIC_DESIGN, "paired": PAIRED_DESIGN}, CORTEX_ARGUMENTS),
    "cortex": ({"imputation": IMPUTATION_DESIGN + CORTEX_SAMPLES}, CORTEX_ARGUMENTS),
    "simulated": ({"imputation": IMPUTATION_DESIGN}, ["--simulate", "demo", "--seed", "2027"]),
}
PRINTED_METRICS = ["transfer_f1", "ari", "ari_scrna", "ari_snatac", "imputed_rna", "link_f1"]


def main(names: list[str]) -> None:
    """Run the cases in `names` in benchmarks/work/leaderboard. "all" needs every environment."""
    scripts = map(load_built_in_method, list_script_names("methods"))
    method_ids = [script.id for script in scripts if not script.method.control]
    for name in names or CASES:
        designs, arguments = CASES[name]
        directory = WORK_DIRECTORY / "leaderboard" / name
        directory.mkdir(parents=True, exist_ok=True)
        for design_name, text in designs.items():
            (directory / f"{design_name}.yaml").write_text(text)
        options = ["--design", ",".join(f"{design_name}.yaml" for design_name in designs)]
        if name == "all":
            options += ["--methods", ",".join(method_ids)]
        command = ["nextflow", "-q", "run", ROOT, "-resume", *options, *arguments]
        subprocess.run(command, cwd=directory, check=True)
        results = read_results(directory / "results")
        for scenario in list_scenarios(results):
            scores = scenario.select_overall_scores(scenario.effective_scores)
            table = scores[scores["metric"].isin(PRINTED_METRICS)].pivot_table(
                "value", "entry", ["metric", "condition"]
            )
            print(name, table.round(3).to_string(), sep="\n")
        runs = results.runs[results.runs["status"] != "skipped"]
        print(runs[["method", "mode", "status", "cpu_seconds", "reason"]].to_string(), flush=True)
