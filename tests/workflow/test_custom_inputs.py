"""Custom methods and users' samples, run by Nextflow."""

import fcntl
import json
import shutil
from pathlib import Path

import mudata
import pandas as pd
from anndata import read_h5ad

from multiome_bench.io.artifacts.store import read_inputs

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT_RUN = (
    "-profile",
    "test",
    "--replicates",
    1,
    "--controls",
    "false",
    "--metrics",
    "ari",
    "--methods",
    "stabmap",
)
COMMAND = """
layouts: [mosaic]
needs_labels: true
files: [helper.py]
parameters: {value: "it's $HOME"}
command: python3 helper.py "quoted $(echo text)"
"""
HANGING_COMMAND = """
layouts: [mosaic]
command: trap '' TERM; (flock 9; sleep 200) 9> lock & wait
"""
HELPER = """
import json, anndata, pandas
assert json.load(open("job.json"))["parameters"] == {"value": "it's $HOME"}
rna, atac = (anndata.read_h5ad(f"inputs/{name}.h5ad") for name in ("rna", "atac"))
labels = pandas.read_table("scrna_labels.tsv")
assert list(labels["cell"]) == list(rna.obs_names[rna.obs["data_type"] == "scRNA"])
depth = pandas.concat([adata.to_df().sum(axis=1) for adata in (rna, atac)])
depth = depth.groupby(level=0).max()
depth.to_frame("x").assign(y=1.5, cluster=depth > 800).to_csv("embedding.csv")
"""


def test_custom_methods_and_saved_embeddings_are_benchmarked(checkout):
    method_directory, draws = checkout.directory / "my methods", checkout.directory / "draws"
    (method_directory / "made").mkdir(parents=True)
    files = {
        "command.yaml": COMMAND,
        "helper.py": HELPER,
        "broken.yaml": "layouts: [mosaic]\ncommand: echo no licence; exit 4",
        "elsewhere.yaml": "layouts: [mosaic]\nembeddings: made",
    }
    for name, text in files.items():
        (method_directory / name).write_text(text)
    custom_methods = ",".join(
        map(str, [EXAMPLES / "ridge_map.py", *method_directory.glob("*.yaml")])
    )
    runs = checkout.run(
        *SHORT_RUN, "--custom_methods", custom_methods, "--export_draws", draws
    ).results.runs
    status = runs.set_index("method")["status"] + " " + runs.set_index("method")["reason"]
    assert set(status[["stabmap", "ridge_map", "command"]]) == {"ok "}
    assert set(status["broken"]) == {"failed exited with status 4: no licence"}
    assert set(status["elsewhere"]) == {"failed there is no embedding for this draw"}
    staged_labels = [
        path for path in checkout.directory.glob("work/**/scrna_labels.tsv") if path.is_symlink()
    ]
    assert len(staged_labels) == 2 * len(status["command"]), "only its EXTERNAL and INTEGRATE tasks"

    # stabmap's own embedding of one exported draw, as a spreadsheet would save it.
    first, second = sorted(draws.glob("*.multiome-guided"))
    assert {path.name for path in first.iterdir()} == {
        "rna.h5ad",
        "atac.h5ad",
        "activity.h5ad",
        "draw.json",
    }
    result = read_h5ad(next(checkout.directory.glob(f"work/*/*/{first.stem}.stabmap*.result.h5ad")))
    assert result.obs_names.equals(
        read_inputs(first, with_activity=False, n_clusters=5).cells.index
    )
    table = pd.DataFrame(result.obsm["X_integrated"], result.obs_names)[::-1]
    for draw_directory in (first, second):
        table.to_csv(method_directory / f"made/{draw_directory.name}.csv", sep=";", decimal=",")
    scores, runs, *_ = checkout.run(
        *SHORT_RUN, "--custom_methods", method_directory / "elsewhere.yaml", "-resume"
    ).results
    built_in_score, imported_score = scores.query(
        "condition == 'multiome=200' and clustering != 'own'"
    )["value"]
    assert built_in_score == imported_score
    assert "another draw" in runs.query("method == 'elsewhere'")["reason"].iloc[1]


def test_an_integration_replaces_all_results_of_an_earlier_run(checkout, tiny_files, render_page):
    sample, outdir = mudata.read_h5mu(tiny_files / "multiome.h5mu"), checkout.directory / "out"
    sample["rna"][:200].copy().write(checkout.directory / "rna.h5ad")
    sample["atac"][200:400].copy().write(checkout.directory / "atac.h5ad")
    sample[400:].copy().write(checkout.directory / "both.h5mu")
    rows = "dataset,sample,rna,atac\nlab,a,rna.h5ad,\nlab,b,,atac.h5ad\nlab,c,both.h5mu,both.h5mu\n"
    (checkout.directory / "sheet.csv").write_text(rows)
    data = "--input", "sheet.csv", "--genes", tiny_files / "genes.bed"

    (outdir / "figures").mkdir(parents=True)
    assert "not from an earlier run" in checkout.run(*SHORT_RUN, outdir=outdir).output
    (outdir / "figures").rmdir()
    assert set(checkout.run(*SHORT_RUN, *data, outdir=outdir).results.runs["status"]) == {"ok"}
    earlier_figures = {path.name for path in outdir.glob("figures/*")}

    methods = "--methods", "bridge,ridge_map", "--custom_methods", EXAMPLES / "ridge_map.py"
    workflow_run = checkout.run("--workflow", "integrate", *data, *methods, outdir=outdir)
    assert workflow_run.exit_status == 0, workflow_run.output
    expected_names = {
        "figures",
        "integrated",
        "links",
        "pipeline_info",
        "report.html",
        "run_info.json",
        "summary.txt",
    }
    assert {path.name for path in outdir.iterdir()} == expected_names
    assert not earlier_figures & {path.name for path in outdir.glob("figures/*")}
    assert (outdir / "integrated/lab.ridge_map.h5mu").exists()
    assert (outdir / "integrated/lab.ridge_map.cells.csv").exists()
    mdata = mudata.read_h5mu(outdir / "integrated/lab.bridge.h5mu")
    assert mdata.obs["data_type"].value_counts().to_dict() == {
        "multiome": 500,
        "scRNA": 200,
        "snATAC": 200,
    }
    assert "peak-gene pairs tested on" in render_page(outdir / "report.html")


def test_shell_syntax_in_paths_and_large_specifications_reach_the_tasks(checkout, tiny_files):
    text = "$v2 `touch ran` $(touch ran);'\" *é"
    directory = checkout.directory / f"data {text}"
    directory.mkdir()
    shutil.copy(tiny_files / "multiome.h5mu", directory / f"pilot_{text}.h5mu")
    shutil.copy(tiny_files / "genes.bed", directory)
    shutil.copy(EXAMPLES / "ridge_map.py", directory / f"script {text}.py")
    # Nextflow resolves a symbolic link before it stages it.
    (checkout.directory / "genes.bed").symlink_to(directory / "genes.bed")
    command = {
        "layouts": ["mosaic"],
        "needs_labels": True,
        "files": [f"helper {text}.py", "sibling.py"],
        # Linux limits one argument to 128 KB.
        "parameters": {"value": "it's $HOME", "padding": "x" * 140_000},
        "command": "python3 helper*.py",
    }
    files = {
        f"command {text}.yaml": json.dumps(command),
        f"helper {text}.py": "import sibling",
        "sibling.py": HELPER.replace('["parameters"] == {"value": "it\'s $HOME"}', ""),
        "hangs.yaml": HANGING_COMMAND,
        f"design {text}.yaml": json.dumps(
            {name: {"cells": 200} for name in ("scRNA", "snATAC", "multiome")}
        ),
    }
    for name, content in files.items():
        (directory / name).write_text(content, encoding="utf-8")
    method_paths = f"script {text}.py", f"command {text}.yaml", "hangs.yaml"
    arguments = [
        *(*SHORT_RUN, "--input", directory / f"pilot_{text}.h5mu", "--genes", "genes.bed"),
        *("--custom_methods", ",".join(str(directory / name) for name in method_paths)),
        *("--design", directory / f"design {text}.yaml", "--method_timeout", "30s"),
    ]
    runs = checkout.run(*arguments, outdir=directory / "results").results.runs
    assert dict(zip(runs["method"], runs["status"], strict=True)) == {
        "stabmap": "ok",
        f"script {text}": "ok",
        f"command {text}": "ok",
        "hangs": "timeout",
    }
    assert set(runs["dataset"]) == {f"pilot_{text}"}
    assert set(runs["scenario"]) == {f"design {text}"}
    assert not list(checkout.directory.rglob("ran"))
    assert max(path.stat().st_size for path in checkout.directory.rglob(".arguments.json")) > 2**17
    with next(checkout.directory.glob("work/*/*/lock")).open() as lock:
        # This raises if the subprocess of the method that timed out still holds the lock.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert checkout.run(*arguments, "-resume").executed_tasks == {}
