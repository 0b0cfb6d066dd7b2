"""Cost of BC and WNN on all 10,000 cells of the 10x-sized sample, against muon and scanpy."""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.measure import (
    COMPARISON_HEADER,
    exclude_loading_time,
    format_comparison,
    measure_function,
)

if TYPE_CHECKING:
    from multiome_bench.assay import Assay
    from multiome_bench.utils.typing import Array, Sparse


def _read_assays(dataset_directory: str) -> list[Assay]:
    from multiome_bench.io.artifacts.store import read_assay

    return [read_assay(Path(dataset_directory), name) for name in ("rna", "atac")]


def _simulate_reductions() -> list[Array]:
    """Simulate a PCA and an LSI. muon has no SCTransform, so both WNNs start from these."""
    rng = np.random.default_rng(2027)
    types = rng.integers(12, size=10_000)
    reductions = []
    for n_comps in (50, 49):
        means = rng.normal(0, 0.6, (12, n_comps))[types]
        reductions.append((means + rng.standard_normal(means.shape)).astype(np.float32))
    return reductions


def _time_after_warm_up(pipeline: Callable[..., None], *matrices: Array | Sparse) -> None:
    """Print the CPU time of `pipeline`, after a call on 600 cells has compiled its kernels."""
    warnings.simplefilter("ignore")
    pipeline(*(matrix[:600] for matrix in matrices))
    start_time = time.process_time()
    pipeline(*matrices)
    print("cpu_seconds", time.process_time() - start_time)


def run_bc(dataset_directory: str) -> None:
    """Run the port of BC-Scanpy."""
    from multiome_bench.contract import Inputs
    from multiome_bench.methods import bc_scanpy

    with exclude_loading_time(lambda: _read_assays(dataset_directory)) as (rna, atac):
        bc_scanpy.run(Inputs(rna, atac), seed=0)


def run_bc_peer(dataset_directory: str) -> None:
    """Run BC-Scanpy with muon and scanpy."""
    import muon
    import scanpy
    from scipy.sparse import csr_matrix, hstack

    def run_pipeline(rna: Sparse, atac: Sparse) -> None:
        adata = scanpy.AnnData(csr_matrix(hstack([rna.sign(), atac], "csr")))
        scanpy.pp.filter_genes(adata, min_cells=1)
        muon.atac.pp.tfidf(adata)
        adata.X = csr_matrix(adata.X)
        scanpy.experimental.pp.highly_variable_genes(
            adata, flavor="pearson_residuals", n_top_genes=25_000, subset=True
        )
        muon.atac.tl.lsi(adata, n_comps=16)
        adata.obsm["X_lsi"] = adata.obsm["X_lsi"][:, 1:]
        scanpy.pp.neighbors(adata, 15, use_rep="X_lsi", transformer="sklearn")
        scanpy.tl.leiden(adata, flavor="igraph", n_iterations=2)

    _time_after_warm_up(run_pipeline, *(assay.counts for assay in _read_assays(dataset_directory)))


def run_wnn(_dataset_directory: str) -> None:
    """Build the WNN graph with the port."""
    from multiome_bench.algorithms.seurat.wnn import find_weighted_neighbors
    from multiome_bench.blocks.graphs import build_snn_graph

    build_snn_graph(find_weighted_neighbors(*_simulate_reductions()).neighbors.indices)


def run_wnn_peer(_dataset_directory: str) -> None:
    """Build the WNN graph with muon."""
    import muon
    import scanpy

    def run_pipeline(*reductions: Array) -> None:
        modalities = {
            name: scanpy.AnnData(
                reduction[:, :1], var={"var_names": [name]}, obsm={"reduction": reduction}
            )
            for name, reduction in zip(("rna", "atac"), reductions, strict=True)
        }
        mdata = muon.MuData(modalities)
        for adata in mdata.mod.values():
            muon.pp.l2norm(adata, rep="reduction")
            scanpy.pp.neighbors(adata, 20, use_rep="reduction", transformer="sklearn")
        muon.pp.neighbors(mdata, n_neighbors=20)

    _time_after_warm_up(run_pipeline, *_simulate_reductions())


def main(names: list[str]) -> None:
    """Measure the methods in `names`; by default, both."""
    from benchmarks.inputs import prepare_dataset

    directory = prepare_dataset("tenx")
    print(COMPARISON_HEADER)
    for name in names or ["bc", "wnn"]:
        cost = measure_function("paired", f"run_{name}", directory)
        peer_cost = measure_function("paired", f"run_{name}_peer", directory, python=sys.executable)
        print(format_comparison(name, cost, "muon and scanpy", peer_cost), flush=True)
