"""The types that the marker tables give on PBMC 3k, and how BC-Scanpy clusters the finest."""

from collections.abc import Sequence
from pathlib import Path

import anndata
import pandas as pd

from benchmarks import reference
from benchmarks.in_process import run_design
from multiome_bench.benchmark.design import read_design
from multiome_bench.benchmark.preparation import prepare_dataset
from multiome_bench.datasets.dataset import Dataset, load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.readers.samplesheet import Sample

ASSETS_DIRECTORY = Path(__file__).parents[1] / "assets"
FINE_TABLE = "pbmc_13_types"


def derive_pbmc_labels(table_name: str) -> tuple[Dataset, pd.DataFrame]:
    """Label PBMC 3k by a marker table. The counts are of its types × the Seurat tutorial's."""
    adata = anndata.read_h5ad(reference.SHARED_DIRECTORY / "data/pbmc3k_rna/rna.h5ad")
    tutorial_labels = adata.obs.pop("cell_type").astype("str").replace("", None)
    files = {"rna": adata, "markers": ASSETS_DIRECTORY / f"markers/{table_name}.csv"}
    dataset = load_dataset([Sample("pbmc", files)], LoadOptions())
    labels = dataset.cells["label"].to_numpy()
    return dataset, pd.crosstab(labels, tutorial_labels[dataset.cells["barcode"]].to_numpy())


def main(names: Sequence[str]) -> None:
    """Compare the marker tables `names` with the tutorial's types, and cluster the finest."""
    for name in names or ("pbmc3k", FINE_TABLE):
        dataset, counts = derive_pbmc_labels(name)
        shares = (counts.max(axis=1) / counts.sum(axis=1)).round(2)
        print(f"{name}:", counts.assign(largest_share=shares).to_string(), sep="\n")
        if name == FINE_TABLE:
            design_path = ASSETS_DIRECTORY / "designs/binary_rna.yaml"
            design = read_design(design_path).model_copy(update={"settings": {}})
            assays, summary = prepare_dataset("pbmc", dataset, ["cell_type"])
            methods = ["rna_only", "bc_scanpy"]
            scores = run_design(assays, summary, design, methods, 0, controls=False).scores
            scores = scores.query(
                "metric == 'congregated' and clustering == 'leiden' and group != ''"
            )
            means = scores.pivot_table("value", "group", "method")
            print(
                "Congregated score, Leiden with a cluster for each type:", means.round(2), sep="\n"
            )
