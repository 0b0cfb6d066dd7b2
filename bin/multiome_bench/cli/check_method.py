"""`multiome-bench check-method`: test a method on a small simulated draw of each of its layouts."""

import json
import os
import shutil
import subprocess
import traceback
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from multiome_bench.benchmark.runs import LAYOUT_BY_MODE
from multiome_bench.benchmark.sampling import ASSAY_NAMES
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.clustering import cluster_embedding
from multiome_bench.contract import Inputs, Result, encode_scrna_labels
from multiome_bench.errors import InputError, UnsuitableDataError, format_error
from multiome_bench.execution.embedding_tables import read_embedding
from multiome_bench.execution.evaluation import build_scoring_input, score_embedding
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_method, load_metric_script
from multiome_bench.execution.runner import run_method
from multiome_bench.io.artifacts.scrna_labels import write_scrna_labels
from multiome_bench.io.artifacts.store import write_inputs

MAX_CHANCE_ARI = 0.02


def main(args: Namespace) -> None:
    """Print a verdict for each layout of `args.method`, and raise InputError if one fails."""
    script = load_method(args.method)
    if script.manifest is not None:
        if script.manifest.command is None:
            raise InputError(
                "Embeddings that were made elsewhere are checked when they are scored."
            )
        script = replace(script, run=partial(_run_command, script, use_docker=not args.no_docker))
    failure_count = 0
    for mode, layout in LAYOUT_BY_MODE.items():
        # Split mode covers the unpaired layout.
        if layout not in script.method.layouts or mode == "unpaired":
            continue
        try:
            print(f"{layout}: ok. {_check_on_draw(script, *simulate_draw(mode))}", flush=True)
        except Exception as error:  # any exception of the method is a finding to report
            if not isinstance(error, InputError | UnsuitableDataError):
                traceback.print_exc()
            print(f"{layout}: FAILED: {format_error(error)}", flush=True)
            failure_count += 1
    if failure_count:
        raise InputError(f"{script.id} violates the contract.")


def _check_on_draw(script: MethodScript, data: Inputs, truth: pd.DataFrame) -> str:
    """Return a summary if the method is valid, repeatable and better than chance on `data`."""
    if script.manifest is None and not script.method.reads_activity:
        data = replace(data, activity=None)
    if script.method.needs_labels:
        data = replace(data, labels=encode_scrna_labels(truth, data.rna.cells.index))
    rna_before, atac_before = data.rna.counts.copy(), data.atac.counts.copy()
    embeddings = []
    for _ in range(2):
        embeddings.append(run_method(script, data, seed=0, parameters={}).embedding)
        if (rna_before != data.rna.counts).nnz or (atac_before != data.atac.counts).nnz:
            raise UnsuitableDataError("the method changes its input counts. Work on a copy")
    if not np.allclose(embeddings[0], embeddings[1], atol=1e-5):
        raise UnsuitableDataError(
            "two runs with the same seed differ. Derive all random numbers from `seed`"
        )

    embedding = np.asarray(embeddings[1], np.float32)
    clusters = cluster_embedding(embedding, data.n_clusters, seed=0).clusters
    cells = build_scoring_input(
        embedding, {"label": truth["label"].to_numpy()}, {("louvain", None): clusters}, {}
    )
    ari = next(score_embedding(load_metric_script("contingency"), ["ari"], cells))["value"]
    if ari < MAX_CHANCE_ARI:
        raise UnsuitableDataError(
            f"its ARI of {ari:.3f} is at chance level. Are its rows in the order of data.cells?"
        )
    n_cells, n_dimensions = embedding.shape
    return f"{n_cells} cells in {n_dimensions} dimensions, repeatable, ARI {ari:.2f}."


def _run_command(script: MethodScript, data: Inputs, *, seed: int, use_docker: bool) -> Result:
    """Run a manifest's command as EXTERNAL does: beside inputs/, job.json and its files."""
    manifest = script.manifest
    assert manifest is not None
    assert script.path is not None
    with TemporaryDirectory() as name:
        directory = Path(name)
        assays = {assay_name: getattr(data, assay_name) for assay_name in ASSAY_NAMES}
        write_inputs(directory / "inputs", assays, data.n_clusters)
        if data.labels is not None:
            write_scrna_labels(directory, data.rna.cells.index, data.labels)
        job = {"seed": seed, "n_clusters": data.n_clusters, "parameters": manifest.parameters}
        (directory / "job.json").write_text(json.dumps(job))
        for path in (script.path.parent / file_name for file_name in manifest.files):
            if not path.exists():
                raise InputError(f"there is no {path}")
            (shutil.copytree if path.is_dir() else shutil.copy)(path, directory / path.name)
        command = ["bash", "-c", str(manifest.command)]
        if manifest.container and use_docker:
            if not shutil.which("docker"):
                raise InputError(
                    "docker is not on PATH. --no_docker runs the command on this machine."
                )
            isolation = ["--rm", "--network", "none", "--user", f"{os.getuid()}:{os.getgid()}"]
            mount = ["-v", f"{directory}:/task", "-w", "/task"]
            command = ["docker", "run", *isolation, *mount, manifest.container, *command]
        process = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace", check=False
        )
        if process.returncode:
            raise UnsuitableDataError(
                f"the command exits with status {process.returncode}: {process.stderr[-1000:]}"
            )
        return read_embedding(directory / "embedding.csv", data)
