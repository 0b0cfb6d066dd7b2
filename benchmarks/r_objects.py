"""Cost of reading a Seurat object of 10,000 multiome cells, against the same counts as .h5mu."""

import subprocess
from pathlib import Path

from benchmarks.measure import ROOT, WORK_DIRECTORY, format_cost, measure_function

DIRECTORY = WORK_DIRECTORY / "r_objects"


def read_counts(file_name: str) -> None:
    """Read a file as every interface does, and print the total and the size of its counts."""
    from multiome_bench.io.readers.matrices import read_modalities

    matrices = [
        assay.unpack().counts for assay in read_modalities(DIRECTORY / file_name).assays.values()
    ]
    total = sum(int(matrix.data.sum(dtype=float)) for matrix in matrices)
    byte_count = sum(matrix.data.nbytes + matrix.indices.nbytes for matrix in matrices)
    print(total, byte_count / 2**20)


def _write_simulated_files(directory: Path) -> None:
    import mudata
    import numpy as np

    from benchmarks.inputs import SEED
    from benchmarks.peers import install_seurat
    from multiome_bench.simulation.export import export_simulation

    install_seurat()
    export_simulation("tenx", SEED, directory)
    modalities = mudata.read_h5mu(directory / "multiome.h5mu").mod
    obs = modalities["rna"].obs
    lines = {"barcodes": obs.index, "labels": obs["cell_type"]}
    for modality, adata in modalities.items():
        lines[f"{modality}.features"] = adata.var_names
        for slot in ("data", "indices", "indptr"):
            getattr(adata.X, slot).astype(np.int32).tofile(directory / f"{modality}.{slot}")
    for file_name, values in lines.items():
        (directory / file_name).write_text("\n".join(values) + "\n")
    script = ROOT / "benchmarks/originals/seurat_object.R"
    subprocess.run(["Rscript", script, directory], check=True)


def main(names: list[str]) -> None:
    """Measure the formats in `names`, by default `rds` and `h5mu`."""
    if not (DIRECTORY / "multiome.rds").exists():
        _write_simulated_files(DIRECTORY)
    print("| Format | File MB | Total counts | Matrices MB | CPU s | Peak MB | Peak / matrices |")
    for name in names or ["rds", "h5mu"]:
        path = DIRECTORY / f"multiome.{name}"
        cost = measure_function("r_objects", "read_counts", path.name)
        total, matrix_mb = map(float, cost.output.split()[:2])
        print(
            f"| {name} | {path.stat().st_size / 2**20:,.0f} | {total:,.0f} | {matrix_mb:,.0f} | "
            f"{format_cost(cost)} | {cost.peak_mb / matrix_mb:.1f} |",
            flush=True,
        )
