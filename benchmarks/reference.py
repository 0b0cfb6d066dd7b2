"""The reference draw of the SNARE-seq cortex, the originals' results on it, and comparisons.

The data is not part of the repository. It is read from $MULTIOME_BENCH_SHARED, which defaults to
the directory `shared` beside the checkout.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import subspace_angles

from multiome_bench.assay import Assay
from multiome_bench.benchmark.design import Mode
from multiome_bench.benchmark.sampling import ModeInputs, build_mode_inputs
from multiome_bench.blocks.clustering import compute_common_clusterings
from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import compute_zscores, log_normalize
from multiome_bench.contract import Imputation, Inputs
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.metrics import asw_label, contingency
from multiome_bench.scoring import ScoredCells
from multiome_bench.utils.typing import Array

SHARED_DIRECTORY = Path(
    os.environ.get("MULTIOME_BENCH_SHARED", Path(__file__).parents[2] / "shared")
)
N_TYPES = 14
CELL_KEY = ["barcode", "data_type"]


def get_result_path(name: str) -> Path:
    """Return the path of an original's recorded result."""
    return SHARED_DIRECTORY / "reference" / f"{name}.csv.gz"


def read_result(name: str) -> pd.DataFrame:
    """Read an original's recorded result, indexed by `CELL_KEY` or by gene."""
    table = pd.read_csv(get_result_path(name))
    return table.set_index(CELL_KEY if "data_type" in table else table.columns[0])


def get_embedding(table: pd.DataFrame) -> Array:
    """Return the coordinates in a recorded result, with shape (n_cells, n_comps)."""
    return table.drop(columns="cluster", errors="ignore").to_numpy(np.float32)


@cache
def load_cortex_libraries() -> dict[str, Assay]:
    """Load the assays of the SNARE-seq cortex, by name, with each library as a batch."""
    directory = SHARED_DIRECTORY / "data/snare_cortex"
    files = {
        "rna": directory / "rna.h5ad",
        "atac": directory / "atac.h5ad",
        "genes": SHARED_DIRECTORY / "data/genes/mm10.bed.gz",
    }
    return load_dataset([Sample("cortex", files)], LoadOptions(exclude_labels=["Mis"])).assays


@cache
def load_cortex() -> dict[str, Assay]:
    """Load the cortex with the batches of the originals' results."""
    assays = load_cortex_libraries()
    # The originals were run with two samples: the libraries 09A to 09D, and the other five.
    cells = assays["rna"].cells
    cells = cells.assign(batch=cells["batch"].str.fullmatch("09[A-D]"))
    return assays | {"rna": replace(assays["rna"], cells=cells)}


def get_row_indices(barcodes: Iterable[str]) -> Array:
    """Return the rows of `barcodes` in the cortex assays."""
    return pd.Index(load_cortex()["rna"].cells["barcode"]).get_indexer(barcodes)


def get_labels(index: pd.MultiIndex) -> Array:
    """Return the cell type of each cell in `index`."""
    rows = get_row_indices(index.get_level_values("barcode"))
    return load_cortex()["rna"].cells["label"].to_numpy()[rows]


def build_reference_draw(mode: Mode, seed: int = 0) -> ModeInputs:
    """Select the cells of the reference draw for `mode`. `seed` shuffles them."""
    cells = pd.read_csv(SHARED_DIRECTORY / "reference/draw.csv")
    rows = get_row_indices(cells["barcode"])
    assays = {name: assay.take_cells(rows) for name, assay in load_cortex().items()}
    return build_mode_inputs(assays, cells["data_type"].to_numpy(), mode, seed)


@cache
def load_reference_draw(mode: Mode, seed: int = 0) -> tuple[Inputs, pd.MultiIndex]:
    """Return the inputs of `mode`, and the (barcode, data type) of each row of a result."""
    mode_inputs = build_reference_draw(mode, seed)
    data = Inputs(**mode_inputs.to_assays(), n_clusters=N_TYPES)  # type: ignore[arg-type]
    return data, pd.MultiIndex.from_frame(mode_inputs.truth[CELL_KEY])


def compute_neighbor_overlap(first: Array, second: Array, k: int = 15) -> float:
    """Return the mean fraction of a cell's `k` nearest neighbours common to two embeddings."""
    first_neighbors = find_neighbors(first, k + 1).indices[:, 1:]
    second_neighbors = find_neighbors(second, k + 1).indices[:, 1:]
    return (first_neighbors[:, :, None] == second_neighbors[:, None, :]).any(2).mean()


def compute_subspace_overlap(first: Array, second: Array) -> float:
    """Return the mean squared cosine of the principal angles, which is 1 for equal subspaces."""
    return np.mean(np.cos(subspace_angles(first.astype(float), second.astype(float))) ** 2)


def compare_labelings(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """Return the ARI and NMI of two labellings."""
    codes = [pd.factorize(np.asarray(labels))[0] for labels in (first, second)]
    scores = contingency.compute(ScoredCells(np.empty(0), *codes))
    return {name: scores[name] for name in ("ari", "nmi")}


def get_scored_mask(index: pd.MultiIndex) -> Array:
    """Return a mask of the scRNA and snATAC cells, which are the ones that are scored."""
    return index.get_level_values("data_type").isin(["scRNA", "snATAC"])


def score_clusters(clusters: ArrayLike, index: pd.MultiIndex) -> dict[str, float]:
    """Return the ARI and NMI of `clusters` against the scored cells' types."""
    is_scored = get_scored_mask(index)
    return compare_labelings(get_labels(index)[is_scored], np.asarray(clusters)[is_scored])


def score_embedding(embedding: Array, index: pd.MultiIndex) -> dict[str, float]:
    """Return `score_labeled_embedding` of the cortex cells in `index`."""
    return score_labeled_embedding(embedding, get_labels(index), get_scored_mask(index), N_TYPES)


def score_labeled_embedding(
    embedding: Array, labels: Array, is_scored: Array, n_clusters: int, n_seeds: int = 10
) -> dict[str, float]:
    """Return cell-type ASW, and mean ARI and NMI over `n_seeds` of the common clustering."""
    adjacency = build_adjacency(find_neighbors(embedding, 15).indices)
    graph = adjacency.maximum(adjacency.T)
    seed_scores = []
    for seed in range(n_seeds):
        _, result = next(compute_common_clusterings(embedding, n_clusters, seed=seed, graph=graph))
        seed_scores.append(compare_labelings(labels[is_scored], result.clusters[is_scored]))
    cells = ScoredCells(embedding[is_scored], pd.factorize(labels[is_scored])[0])
    return pd.DataFrame(seed_scores).mean().to_dict() | asw_label.compute(cells)


def correlate_imputation(imputation: Imputation, data: Inputs, index: pd.MultiIndex) -> pd.Series:
    """Return, per gene, the correlation of the snATAC cells' imputed and withheld RNA."""
    imputed_index = index[data.cells.index.get_indexer(imputation.cells)]
    is_snatac = imputed_index.get_level_values("data_type") == "snATAC"
    rna = load_cortex()["rna"]
    rows = get_row_indices(imputed_index[is_snatac].get_level_values("barcode"))
    columns = rna.features.index.get_indexer(imputation.features)
    withheld = log_normalize(rna.counts[rows])[:, columns].toarray()
    imputed = imputation.weights[is_snatac] @ imputation.with_basis(data.rna).basis
    imputed = imputed.toarray() if hasattr(imputed, "toarray") else imputed
    r = (compute_zscores(imputed) * compute_zscores(withheld)).sum(0) / (len(imputed) - 1)
    return pd.Series(r, imputation.features).replace(0, np.nan)
