"""The files between stages: prepared datasets, the inputs of draws, and methods' results.

docs/formats.md describes them.
"""

import shutil
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from multiome_bench.assay import DATA_TYPE_WITHOUT, Assay, AssaySelection
from multiome_bench.contract import Imputation, Inputs, Modality, Result, Truth
from multiome_bench.io.artifacts.h5ad import RowSelection, read_element, read_rows, write_h5ad
from multiome_bench.io.artifacts.packed_counts import read_packed_counts, write_packed_counts
from multiome_bench.io.artifacts.truth import read_truth
from multiome_bench.io.files import write_json
from multiome_bench.utils.typing import Array, Sparse

EMBEDDING_KEY = "X_integrated"
GRAPH_KEY = "connectivities"


class ResultSlots(TypedDict):
    """The AnnData slots that hold a `Result`."""

    obs: pd.DataFrame
    obsm: dict[str, Array]
    obsp: dict[str, Sparse]


def write_assays(directory: Path, assays: Mapping[str, Assay | AssaySelection]) -> None:
    """Write each assay to `<name>.h5ad`, with the smallest integer dtype that holds its counts."""
    for name, value in assays.items():
        assay, rows, cells = AssaySelection.from_assay(value) if isinstance(value, Assay) else value
        dtype = np.min_scalar_type(int(assay.counts.data.max(initial=0)))
        counts = RowSelection(assay.counts, rows, dtype)
        write_h5ad(directory / f"{name}.h5ad", X=counts, obs=cells, var=assay.features)


def write_inputs(
    directory: Path, assays: Mapping[str, Assay | AssaySelection], n_clusters: int | None
) -> None:
    """Write the inputs of a method that runs outside this package: the assays and `draw.json`."""
    write_assays(directory, assays)
    write_draw_info(directory, n_clusters)


def write_draw_info(directory: Path, n_clusters: int | None) -> None:
    """Write `draw.json`."""
    write_json(directory / "draw.json", {"format": 1, "n_clusters": n_clusters})


class PackedAssayWriter:
    """Writes assays as `<name>.{cells,features,counts}.h5`, and hard-links the files that repeat.

    All assays of one name must have the same features.
    """

    def __init__(self) -> None:
        self._path_by_key: dict[Hashable, Path] = {}

    def write_assay(
        self, directory: Path, name: str, selection: AssaySelection, row_ranks: Array, key: str = ""
    ) -> None:
        """Write `selection` as the assay `name`.

        Parameters
        ----------
        directory, name, selection
            Where to write, and what.
        row_ranks
            A permutation of the rows of `selection.assay`, which orders the stored counts.
        key
            Identifies `selection.assay` and `row_ranks`. Selections with the same `name`, `key`
            and set of rows share their counts.
        """
        assay, rows, cells = selection
        order = np.argsort(row_ranks[rows])
        write_h5ad(directory / f"{name}.cells.h5", obs=cells, uns={"rows": np.argsort(order)})
        write_features = partial(write_h5ad, var=assay.features)
        self._write_once(directory / f"{name}.features.h5", name, write_features)
        write_counts = partial(write_packed_counts, counts=assay.counts, rows=rows[order])
        counts_key = name, key, rows[order].tobytes()
        self._write_once(directory / f"{name}.counts.h5", counts_key, write_counts)

    def _write_once(self, path: Path, key: Hashable, write_file: Callable[[Path], None]) -> None:
        first_path = self._path_by_key.setdefault(key, path)
        # Writing through an earlier link would change the files that share it.
        path.unlink(missing_ok=True)
        if first_path == path:
            write_file(path)
            return
        try:
            path.hardlink_to(first_path)
        except OSError:  # the file system has no hard links
            shutil.copyfile(first_path, path)


def write_packed_assays(directory: Path, assays: Mapping[str, Assay]) -> None:
    """Write the assays of a prepared dataset."""
    for name, assay in assays.items():
        selection = AssaySelection.from_assay(assay)
        PackedAssayWriter().write_assay(directory, name, selection, selection.rows)


def has_assay(directory: Path, name: str) -> bool:
    """Return whether `directory` has the assay `name`, packed or as an .h5ad file."""
    return _find_assay_file(directory, name, "counts").exists()


def read_cells(directory: Path, name: str = "rna") -> pd.DataFrame:
    """Read the cell table of the assay `name`."""
    with h5py.File(_find_assay_file(directory, name, "cells")) as file:
        return read_element(file["obs"])


def read_features(directory: Path, name: str) -> pd.DataFrame:
    """Read the feature table of the assay `name`."""
    with h5py.File(_find_assay_file(directory, name, "features")) as file:
        return read_element(file["var"])


def read_counts(directory: Path, name: str, rows: Array) -> Sparse:
    """Read the counts of the cells at the indices `rows`, in any order, of the assay `name`."""
    with h5py.File(_find_assay_file(directory, name, "cells")) as file:
        if "X" in file:
            return read_rows(file["X"], rows)
        stored_rows = file["uns/rows"][:][rows]
    return read_packed_counts(_find_assay_file(directory, name, "counts"), stored_rows)


def _find_assay_file(directory: Path, name: str, part: str) -> Path:
    """Return the file with `part` of a packed assay, or else the .h5ad file with all parts."""
    path = directory / f"{name}.{part}.h5"
    return path if path.exists() else directory / f"{name}.h5ad"


def read_assay(
    directory: Path, name: str, rows: Array | None = None, features: pd.DataFrame | None = None
) -> Assay:
    """Read one assay of a prepared dataset or of a draw.

    Parameters
    ----------
    directory
        The directory that contains the assay, packed or as `<name>.h5ad`.
    name
        The name of the assay.
    rows
        Indices of the cells to load, of shape (n_cells,). By default all cells are loaded.
    features
        The feature table, if it is already loaded. A dataset and its draws have the same one.
    """
    features = read_features(directory, name) if features is None else features
    cells = read_cells(directory, name)
    rows = np.arange(len(cells)) if rows is None else rows
    return Assay(read_counts(directory, name, rows), cells.iloc[rows], features)


def read_inputs(directory: Path, *, with_activity: bool, n_clusters: int | None) -> Inputs:
    """Read the assays of one mode of a draw. Gene activity is read only `with_activity`."""
    activity = read_assay(directory, "activity") if with_activity else None
    return Inputs(read_assay(directory, "rna"), read_assay(directory, "atac"), activity, n_clusters)


def select_withheld_cells(truth: pd.DataFrame, modality: Modality) -> pd.DataFrame:
    """Return the rows of `truth` of the scored cells whose `modality` is measured but withheld."""
    is_withheld = (truth["data_type"] == DATA_TYPE_WITHOUT[modality]) & truth[f"has_{modality}"]
    return truth[is_withheld & truth["scored"]]


def read_withheld(
    dataset_directory: Path,
    truth: pd.DataFrame,
    modality: Modality,
    features: pd.DataFrame | None = None,
) -> Assay:
    """Read the counts of `modality` that a draw withholds from its scored single-modality cells.

    The cell table is that of `select_withheld_cells`. `features` is as for `read_assay`.
    """
    cells = select_withheld_cells(truth, modality)
    assay = read_assay(dataset_directory, modality, cells["row"].to_numpy(), features)
    return replace(assay, cells=cells)


def read_control_truth(truth_path: Path, dataset_directory: Path) -> Truth:
    """Read the labels and the withheld counts, for a control that has `reads_truth`."""
    truth = read_truth(truth_path)
    modalities: tuple[Modality, ...] = ("rna", "atac")
    withheld = {name: read_withheld(dataset_directory, truth, name) for name in modalities}
    return Truth(truth["label"].to_numpy(), withheld)


def build_result_slots(result: Result, cells: pd.DataFrame) -> ResultSlots:
    """Convert `result` to AnnData slots. `cells` has one row for each row of the embedding."""
    obs = cells.copy()
    if result.clusters is not None:
        obs["cluster"] = pd.Categorical(result.clusters).rename_categories(str)
    return {
        "obs": obs,
        "obsm": {EMBEDDING_KEY: np.asarray(result.embedding, np.float32)},
        "obsp": {} if result.graph is None else {GRAPH_KEY: result.graph},
    }


def write_result(path: Path, result: Result, cells: pd.DataFrame) -> None:
    """Write the embedding, clusters and graph of `result` as an .h5ad file without `X`."""
    write_h5ad(path, **build_result_slots(result, cells), var=pd.DataFrame())


def write_imputation(path: Path, imputation: Imputation, input_features: pd.Index) -> None:
    """Write `imputation` in factored form: the weights as `X`, and any basis in `varm`.

    Its features are stored as indices into `input_features`, or not at all if they equal those.
    """
    basis: Any = imputation.basis
    if issparse(basis):
        basis = RowSelection.from_matrix(basis, compress=True)
    uns: dict[str, Any] = {"logits": imputation.logits}
    if not imputation.features.equals(input_features):
        uns["columns"] = input_features.get_indexer(imputation.features)
    write_h5ad(
        path,
        X=imputation.weights,
        obs=pd.DataFrame(index=imputation.cells),
        var=pd.DataFrame(index=np.arange(imputation.weights.shape[1]).astype(str)),
        varm={} if basis is None else {"basis": basis},
        uns=uns,
    )


def read_imputation(path: Path, input_features: pd.Index) -> Imputation:
    """Read the output of `write_imputation`."""
    with h5py.File(path) as file:
        has_columns = "uns/columns" in file
        features = input_features[file["uns/columns"][:]] if has_columns else input_features
        weights = read_element(file["X"])
        basis = read_element(file["varm/basis"]) if "varm/basis" in file else None
        cells = read_element(file["obs"]).index
        return Imputation(cells, features, weights, basis, bool(read_element(file["uns/logits"])))
