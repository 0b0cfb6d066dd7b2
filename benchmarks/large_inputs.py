"""Cost of the two large inputs of the papers, built from the 10x-sized sample with noise."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from benchmarks.measure import WORK_DIRECTORY, exclude_loading_time, measure_function
from multiome_bench.assay import Assay
from multiome_bench.contract import Inputs
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.numerics.sparse import replace_values_and_prune
from multiome_bench.utils.typing import Sparse

DATASET_DIRECTORY = WORK_DIRECTORY / "tenx/source"
GENES_PATH = WORK_DIRECTORY / "tenx/genes.bed"
RNA_CELL_COUNT = 500_000


def repeat_cells(counts: Sparse, n_cells: int, entry_fraction: float = 0.9) -> Sparse:
    """Repeat the rows up to `n_cells`. Each copy keeps a random `entry_fraction` of its entries."""
    rng = np.random.default_rng(0)
    capacity = int(1.01 * entry_fraction * counts.nnz * n_cells / counts.shape[0])
    values, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    indptr_chunks = [np.zeros(1, np.int32)]
    for first_row in range(0, n_cells, 1000):
        chunk = counts[np.arange(first_row, min(first_row + 1000, n_cells)) % counts.shape[0]]
        is_retained = rng.random(chunk.nnz, np.float32) < entry_fraction
        chunk = replace_values_and_prune(chunk, chunk.data * is_retained)
        offset = indptr_chunks[-1][-1]
        values[offset : offset + chunk.nnz] = chunk.data
        indices[offset : offset + chunk.nnz] = chunk.indices
        indptr_chunks.append(chunk.indptr[1:] + offset)
    indptr = np.concatenate(indptr_chunks)
    nonzero_count = indptr[-1]
    return csr_array(
        (values[:nonzero_count], indices[:nonzero_count], indptr), (n_cells, counts.shape[1])
    )


def _repeat_assay(name: str, n_cells: int) -> Assay:
    template = read_assay(DATASET_DIRECTORY, name)
    cells = pd.DataFrame({"data_type": "scRNA", "batch": "a"}, pd.RangeIndex(n_cells).astype(str))
    counts = repeat_cells(template.counts, n_cells) if n_cells else template.counts[:0]
    return Assay(counts, cells, template.features)


def run_bc_on_rna() -> None:
    """Run BC-Scanpy on `RNA_CELL_COUNT` cells that have only RNA."""
    from multiome_bench.methods import bc_scanpy

    with exclude_loading_time(
        lambda: Inputs(_repeat_assay("rna", RNA_CELL_COUNT), _repeat_assay("atac", 0), None, 12)
    ) as data:
        bc_scanpy.run(data, seed=0)


def write_bone_marrow(path: str) -> None:
    """Write a file with the layout, shape and entry count of the bone marrow data set."""
    from anndata import AnnData

    n_cells, n_features, nonzero_count = 69_249, 129_921, 325e6
    rna, atac = (read_assay(DATASET_DIRECTORY, name) for name in ("rna", "atac"))
    rna = rna.take_features(np.arange(n_features - len(atac.features)))
    template = hstack([rna.counts, atac.counts], "csr")
    counts = repeat_cells(template, n_cells, nonzero_count / n_cells * len(rna) / template.nnz)
    feature_types = np.repeat(["GEX", "ATAC"], [len(rna.features), len(atac.features)])
    var = pd.DataFrame(
        {"feature_types": feature_types}, rna.features.index.append(atac.features.index)
    )
    labels = np.resize(rna.cells["label"].astype(str), n_cells)
    obs = pd.DataFrame(
        {"cell_type": labels}, np.random.default_rng(0).permutation(n_cells).astype(str)
    )
    AnnData(counts.log1p(), obs, var, layers={"counts": counts}).write_h5ad(path)


def prepare_bone_marrow(path: str) -> None:
    """Run the prepare stage on the file that `write_bone_marrow` wrote."""
    from multiome_bench.stages import prepare

    with chdir(Path(path).parent):
        prepare.main(
            "marrow",
            [{"name": "a", "files": {"rna": 0, "atac": 0, "genes": 1}, "attributes": {}}],
            [path, str(GENES_PATH)],
            {},
        )


def main(names: list[str]) -> None:
    """Measure the cases in `names`, of `prepare` and `bc_rna`; by default, both."""
    from benchmarks.inputs import prepare_dataset

    prepare_dataset("tenx")
    print("| Task | CPU s | Peak GiB, with the input |")
    for name in names or ["prepare", "bc_rna"]:
        if name == "bc_rna":
            cost = measure_function("large_inputs", "run_bc_on_rna")
        else:
            with TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
                path = Path(directory, "marrow.h5ad")
                measure_function("large_inputs", "write_bone_marrow", path)
                cost = measure_function("large_inputs", "prepare_bone_marrow", path)
        print(f"| {name} | {cost.cpu_seconds:.0f} | {cost.peak_mb / 1024:.1f} |", flush=True)
