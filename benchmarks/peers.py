"""Installation and measurement of the R originals."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import ROOT, WORK_DIRECTORY, Cost, measure_command, measure_median
from multiome_bench.assay import Assay
from multiome_bench.benchmark.sampling import ASSAY_NAMES
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.io.files import read_json, write_json

SCRIPT_DIRECTORY = ROOT / "benchmarks/originals"


def has_r_package(name: str, rscript: str = "Rscript") -> bool:
    """Return whether the program `rscript` exists and can load the package `name`."""
    command = [rscript, "-e", f"quit(status = !requireNamespace('{name}', quietly = TRUE))"]
    return bool(shutil.which(rscript)) and not subprocess.run(command, check=False).returncode


def find_rscript(method: str, package: str) -> str | None:
    """Return $RSCRIPT_<METHOD>, by default `Rscript`, or None if it cannot load `package`."""
    variable = f"RSCRIPT_{method.upper()}"
    rscript = os.environ.get(variable, "Rscript")
    if has_r_package(package, rscript):
        return rscript
    print(f"{rscript} cannot load {package}; set ${variable}", file=sys.stderr)
    return None


def install_seurat() -> None:
    """Install Debian's Seurat, with OpenBLAS so that R multiplies matrices as fast as NumPy."""
    if not has_r_package("Seurat"):
        subprocess.run(["apt-get", "update"], check=True)
        packages = ["r-cran-seurat", "r-bioc-glmgampoi", "libopenblas0-pthread"]
        subprocess.run(
            ["apt-get", "install", "-y", "--no-install-recommends", *packages], check=True
        )


def measure_original(
    method: str,
    inputs_directory: Path,
    n_clusters: int,
    *arguments: object,
    rscript: str = "Rscript",
) -> Cost:
    """Measure the R script of `method` on a draw. originals/draw.R lists the other `arguments`."""
    with TemporaryDirectory() as directory:
        export_inputs(inputs_directory, Path(directory))
        command = [rscript, f"{method}.R", directory, n_clusters, *arguments]
        return measure_command(command, cwd=SCRIPT_DIRECTORY)


def time_original(
    method: str, package: str, dataset: str, inputs_directory: Path, n_clusters: int
) -> Cost | None:
    """Return the median cost of an original, or None if it is neither cached nor installed."""
    path = WORK_DIRECTORY / "originals" / f"{method}.{dataset}.cost.json"
    if not path.exists():
        if package == "Seurat":
            install_seurat()
        if not (rscript := find_rscript(method, package)):
            return None
        with TemporaryDirectory() as output_directory:
            arguments = method, inputs_directory, n_clusters, output_directory, 1, ""
            cost = measure_median(lambda: measure_original(*arguments, rscript=rscript))
        path.parent.mkdir(exist_ok=True)
        write_json(path, cost._asdict())
    return Cost(**read_json(path))


def export_inputs(inputs_directory: Path, output_directory: Path) -> None:
    """Write the assays of a draw in the format that originals/draw.R reads."""
    for name in ASSAY_NAMES:
        _export_assay(read_assay(inputs_directory, name), output_directory / name)


def _export_assay(assay: Assay, stem: Path) -> None:
    """Write raw arrays and lines of text, which R reads without any package."""
    for suffix, dtype in (("data", "float32"), ("indices", "int32"), ("indptr", "int32")):
        getattr(assay.counts, suffix).astype(dtype).tofile(f"{stem}.{suffix}")
    lines_by_suffix = {
        "features": assay.features.index.str.replace("_", "-"),
        "cells": assay.cells.index,
        "data_type": assay.cells["data_type"],
        "batch": assay.cells["batch"],
    }
    for suffix, lines in lines_by_suffix.items():
        Path(f"{stem}.{suffix}").write_text("\n".join(lines) + "\n")
    assay.features.to_csv(f"{stem}.var.csv")
