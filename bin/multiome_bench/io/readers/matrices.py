"""RNA and ATAC counts from any supported file, directory or in-memory object."""

import gzip
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tarfile import TarError
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import Any
from warnings import catch_warnings
from zipfile import BadZipFile

import anndata
import h5py
import numpy as np
import pandas as pd
import zarr

from multiome_bench.assay import Assay
from multiome_bench.errors import InputError
from multiome_bench.io.files import prefix_errors_with_path, translate_read_errors
from multiome_bench.io.readers.anndata_parts import (
    AnnDataParts,
    get_object_parts,
    read_group_parts,
    read_table,
)
from multiome_bench.io.readers.cell_tables import build_cell_table, find_global_rows
from multiome_bench.io.readers.counts import ModalityMatrix, select_count_matrix
from multiome_bench.io.readers.feature_tables import (
    MODALITY_BY_NAME,
    build_feature_table,
    classify_features,
    complete_raw_features,
    index_by_feature_name,
)
from multiome_bench.io.readers.hdf5 import (
    DESCRIPTION,
    Group,
    find_member,
    find_members,
    is_group,
    translate_hdf5_errors,
)
from multiome_bench.io.readers.lazy_matrix import LazyMatrix
from multiome_bench.io.readers.r_objects import is_r_object, read_r_object
from multiome_bench.io.readers.tenx import (
    TenxMatrix,
    find_genome_directories,
    find_tenx_file,
    is_tenx_h5,
    join_genomes,
    read_tenx_directory,
    read_tenx_h5,
)
from multiome_bench.io.readers.user_slots import (
    UserSlots,
    add_missing_columns,
    read_obsm,
    select_cell_arrays,
    take_rows,
)
from multiome_bench.utils.accounting import record_filter

FEATURE_NOUN_BY_MODALITY = {"rna": "genes", "atac": "peaks"}
ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
# The metadata of a group in versions 3 and 2 of the format.
ZARR_GROUP_FILES = ("zarr.json", ".zgroup")


@dataclass
class Modalities:
    """The counts of one input, indexed by "rna" and "atac".

    Attributes
    ----------
    origin
        What error messages call the input.
    assays
        The assay of each modality that the input contains, with packed counts. Genes have the
        columns `id` and `symbol`, which are missing where unknown.
    layers
        The name of the matrix that each assay was taken from.
    notes
        Sentences for the user on what was decided and dropped while reading.
    user_slots
        The annotations of each assay, or None if they are not to be read.
    """

    origin: str
    assays: dict[str, Assay] = field(default_factory=dict)
    layers: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    user_slots: dict[str, UserSlots] | None = None

    def __getitem__(self, modality: str) -> Assay:
        if modality not in self.assays:
            raise InputError(self.describe_missing_modality(modality))
        return self.assays[modality]

    def describe_missing_modality(self, modality: str) -> str:
        """Return the error message for an input that lacks `modality`."""
        content = " and ".join(
            f"{len(assay.features)} {FEATURE_NOUN_BY_MODALITY[name]}"
            for name, assay in self.assays.items()
        )
        noun = FEATURE_NOUN_BY_MODALITY[modality]
        return (
            f"{self.origin}: it has no {modality.upper()} counts (no {noun}), only "
            f"{content or 'other features'}. "
            f"If the {noun} are in another file, name both in a samplesheet."
        )


def read_modalities(
    source: Any, layer: str | None = None, *, keep_user_slots: bool = False
) -> Modalities:
    """Read the raw counts of each modality.

    Parameters
    ----------
    source
        A path, an AnnData or a MuData. Objects may be backed, and are not modified.
    layer
        The layer that holds the counts. By default it is detected.
    keep_user_slots
        Whether to read the input's `var` and `obsm` too.
    """
    user_slots: dict[str, UserSlots] | None = {} if keep_user_slots else None
    if isinstance(source, str | Path):
        modalities = Modalities(str(Path(source).resolve()), user_slots=user_slots)
        _add_path(modalities, Path(source), layer)
        return modalities
    if not isinstance(source, anndata.AnnData) and not hasattr(source, "mod"):
        raise InputError(f"Expected a path, an AnnData or a MuData, not {type(source).__name__}.")
    modalities = Modalities(f"The {type(source).__name__}", user_slots=user_slots)
    _add_object(modalities, source, layer)
    return modalities


def _add_path(modalities: Modalities, path: Path, layer: str | None) -> None:
    with prefix_errors_with_path(path):
        if path.is_dir():
            _add_directory(modalities, path, layer)
        elif is_r_object(path):
            mdata = read_r_object(path, modalities.notes)
            # X holds what R calls the layer `counts`.
            _add_object(modalities, mdata, "X" if layer == "counts" else layer)
        elif path.name.endswith(ARCHIVE_SUFFIXES):
            _add_archive(modalities, path, layer)
        elif path.suffix == ".gz":
            with NamedTemporaryFile() as decompressed_file:
                with translate_read_errors(path, DESCRIPTION), gzip.open(path) as compressed_file:
                    shutil.copyfileobj(compressed_file, decompressed_file)
                    decompressed_file.flush()
                _add_hdf5(modalities, Path(decompressed_file.name), path, layer)
        else:
            _add_hdf5(modalities, path, path, layer)


def _add_directory(modalities: Modalities, directory: Path, layer: str | None) -> None:
    if is_zarr_store(directory):
        _add_zarr(modalities, directory, directory, layer)
    elif find_tenx_file(directory, "matrix.mtx"):
        _add_tenx_matrix(modalities, read_tenx_directory(directory, directory))
    elif genome_directories := find_genome_directories(directory):
        genomes = {path.name: read_tenx_directory(path, directory) for path in genome_directories}
        _add_tenx_matrix(modalities, join_genomes(genomes))
    elif filtered_matrices := sorted(
        path
        for feature_type in ("feature", "peak", "gene")
        for path in directory.glob(f"filtered_{feature_type}_bc_matri[xc]*")
    ):
        _add_path(modalities, filtered_matrices[-1], layer)
    else:
        _add_modality_files(modalities, directory, layer)


def _add_modality_files(modalities: Modalities, directory: Path, layer: str | None) -> None:
    """Read the file of each modality. Other formats beside complete HDF5 files are not inputs."""
    paths = sorted(directory.glob("[!.]*"))
    hdf5_paths = [path for path in paths if ".h5" in path.name]
    other_paths = [
        path
        for path in paths
        if path not in hdf5_paths
        and (is_r_object(path) or is_zarr_store(path) or path.name.endswith(".zarr.zip"))
    ]
    if not hdf5_paths and not other_paths:
        raise InputError(
            "the directory contains no matrix.mtx, .h5, .h5ad, .h5mu, .zarr, .rds or .rda file."
        )
    for group in (hdf5_paths, other_paths):
        if len(modalities.assays) < len(FEATURE_NOUN_BY_MODALITY):
            for path in group:
                _add_path(modalities, path, layer)


def _add_archive(modalities: Modalities, path: Path, layer: str | None) -> None:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        options = {} if path.suffix == ".zip" else {"filter": "data"}
        description = "an archive of a 10x matrix or a Zarr store"
        # zipfile raises RuntimeError for encryption and for an unsupported compression method.
        with translate_read_errors(
            path, description, BadZipFile, RuntimeError, TarError, ValueError
        ):
            shutil.unpack_archive(path, directory, **options)  # type: ignore[arg-type]
        stores = [directory] if is_zarr_store(directory) else sorted(directory.iterdir())
        if stores := list(filter(is_zarr_store, stores)):
            for store in stores:
                _add_zarr(modalities, store, path, layer)
            return
        matrix_paths = [
            member for member in directory.rglob("*matrix.mtx*") if member.name[0] != "."
        ]
        if len(matrix_paths) != 1:
            raise InputError(
                f"the archive contains {len(matrix_paths)} files named matrix.mtx, but must "
                "contain exactly one."
            )
        _add_tenx_matrix(modalities, read_tenx_directory(matrix_paths[0].parent, path))


def is_zarr_store(path: Path) -> bool:
    """Return whether `path` is a directory with a Zarr group."""
    return any((path / name).is_file() for name in ZARR_GROUP_FILES)


def _add_zarr(modalities: Modalities, store: Path, path: Path, layer: str | None) -> None:
    """Read `store`, which is `path` or was extracted from it."""
    with translate_hdf5_errors(path):
        # Consolidated metadata is stale after an element was written to an existing store.
        root = zarr.open_group(store, mode="r", use_consolidated=False)
    _add_root_group(modalities, root, path, layer, lambda: anndata.read_zarr(store))


def _add_hdf5(modalities: Modalities, source: Path, path: Path, layer: str | None) -> None:
    """Read `source`, which is `path` or its decompressed copy."""
    with translate_hdf5_errors(path):
        file = h5py.File(source)
    with file:
        if is_tenx_h5(file, path):
            _add_tenx_matrix(modalities, read_tenx_h5(file, path), path)
        else:
            _add_root_group(modalities, file, path, layer, lambda: anndata.read_h5ad(source, "r"))


def _add_root_group(
    modalities: Modalities,
    root: Group,
    path: Path,
    layer: str | None,
    read_legacy_file: Callable[[], anndata.AnnData],
) -> None:
    """Read an AnnData or a MuData. `read_legacy_file` opens the layouts before anndata 0.7."""
    with catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        obs = find_member(root, "obs", path)
        if (members := find_members(root, "mod", path)) is not None:
            global_obs = read_table(root, "obs", path)
            _add_mudata(
                modalities,
                members,
                global_obs,
                layer,
                lambda group: read_group_parts(group, path),
                lambda: read_obsm(root, path),
            )
        elif obs is None or is_group(obs) or not obs.dtype.names:
            _add_anndata(modalities, read_group_parts(root, path), layer)
        else:
            with translate_hdf5_errors(path), catch_warnings(action="ignore"):
                adata = read_legacy_file()
            with closing(adata.file):
                _add_anndata(modalities, get_object_parts(adata, path), layer)


def _add_object(modalities: Modalities, source: Any, layer: str | None) -> None:
    if hasattr(source, "mod"):
        _add_mudata(
            modalities, source.mod, source.obs, layer, get_object_parts, lambda: source.obsm
        )
    else:
        _add_anndata(modalities, get_object_parts(source), layer)


def _add_tenx_matrix(modalities: Modalities, matrix: TenxMatrix, path: Path | None = None) -> None:
    parts = AnnDataParts(matrix.cells, matrix.features, {"X": LazyMatrix(matrix.counts, path)})
    _add_anndata(modalities, parts, None)


def _add_mudata(
    modalities: Modalities,
    members: Mapping[str, Any],
    global_obs: pd.DataFrame,
    layer: str | None,
    get_parts: Callable[[Any], AnnDataParts],
    load_global_obsm: Callable[[], Mapping[str, Any]],
) -> None:
    keys = [key for key in members if key.lower() in MODALITY_BY_NAME]
    if not keys:
        raise InputError(f"the modalities {list(members)} are not named rna and atac.")
    reason = f"other than RNA and ATAC: {', '.join(key for key in members if key not in keys)}"
    record_filter(modalities.notes, "modalities", len(members), len(keys), reason)
    named_modalities = {MODALITY_BY_NAME[key.lower()] for key in keys}
    global_obsm = {}
    if modalities.user_slots is not None:
        # mudata stores a mask of each modality's cells under its name.
        arrays = {key: value for key, value in load_global_obsm().items() if key not in members}
        global_obsm = select_cell_arrays(arrays, len(global_obs), modalities.notes)
    for key in keys:
        parts = get_parts(members[key])
        cells = build_cell_table(parts.obs, global_obs, key, modalities.notes)
        modality = MODALITY_BY_NAME[key.lower()]
        _add_assays(modalities, parts, cells, layer, modality, named_modalities - {modality})
        if global_obsm and modalities.user_slots and modality in modalities.user_slots:
            rows = find_global_rows(parts.obs, global_obs)
            if (rows < 0).any():
                modalities.notes.append(f"The top-level obsm lacks cells of {key}, which omits it.")
                continue
            slots = modalities.user_slots[modality]
            joint_obsm = slots.joint_obsm | take_rows(global_obsm, rows)
            modalities.user_slots[modality] = replace(slots, joint_obsm=joint_obsm)


def _add_anndata(modalities: Modalities, parts: AnnDataParts, layer: str | None) -> None:
    cells = build_cell_table(parts.obs, None, "", modalities.notes)
    _add_assays(modalities, parts, cells, layer, None, set())


def _add_assays(
    modalities: Modalities,
    parts: AnnDataParts,
    cells: pd.DataFrame,
    layer: str | None,
    named_modality: str | None,
    excluded_modalities: set[str],
) -> None:
    """Select the counts of each modality of one AnnData.

    If it is part of a MuData, `named_modality` is what its name says, and `excluded_modalities`
    are those that another part provides.
    """
    matrices_by_modality: dict[str, dict[str, ModalityMatrix]] = {}
    notes_by_matrix: dict[str, list[str]] = {}
    for var, matrices in _group_matrices_by_features(parts):
        notes: list[str] = []
        notes_by_matrix |= dict.fromkeys(matrices, notes)
        feature_modalities = classify_features(var, named_modality, notes)
        for modality, noun in FEATURE_NOUN_BY_MODALITY.items():
            columns = np.flatnonzero(feature_modalities == modality)
            if modality in excluded_modalities:
                reason = f"that are {noun} in the {str(named_modality).upper()} modality"
                record_filter(notes, "features", len(var), len(var) - len(columns), reason)
            elif len(columns) and matrices:
                features = var.iloc[columns]
                matrices_by_modality.setdefault(modality, {}).update(
                    (name, ModalityMatrix(matrix, columns, features))
                    for name, matrix in matrices.items()
                )
    selected_names: list[str] = []
    obsm = {}
    if modalities.user_slots is not None:
        obsm = select_cell_arrays(parts.load_obsm(), len(cells), modalities.notes)
    own_obsm, joint_obsm = ({}, obsm) if len(matrices_by_modality) > 1 else (obsm, {})
    for modality, candidates in matrices_by_modality.items():
        # A modality that was removed from X is read only if `raw` supplies the other one.
        if selected_names and candidates.keys().isdisjoint([*parts.matrices, *selected_names]):
            continue
        if modality in modalities.assays:
            noun = FEATURE_NOUN_BY_MODALITY[modality]
            raise InputError(
                f"the input contains two sets of {noun}. List the files in a samplesheet."
            )
        # Peaks are seldom stored in the same layers as genes.
        selected_layer = None if modality == "atac" and layer not in candidates else layer
        name, counts = select_count_matrix(candidates, selected_layer, modality, modalities.notes)
        features = build_feature_table(candidates[name].features, modality)
        modalities.assays[modality] = Assay(counts, cells, features)
        modalities.layers[modality] = name
        if modalities.user_slots is not None:
            # `raw` usually lacks the columns that were added to `var` later.
            var = add_missing_columns(candidates[name].features, index_by_feature_name(parts.var))
            modalities.user_slots[modality] = UserSlots(cells, var, own_obsm, joint_obsm)
        selected_names.append(name)
        modalities.notes.extend(notes_by_matrix[name])
        notes_by_matrix[name].clear()


def _group_matrices_by_features(
    parts: AnnDataParts,
) -> list[tuple[pd.DataFrame, dict[str, LazyMatrix]]]:
    """Return each feature table with the numeric matrices that it describes."""
    var = index_by_feature_name(parts.var)
    if "X" in parts.matrices and not parts.matrices["X"].is_numeric:
        raise InputError("X cannot be read as counts: it is not a two-dimensional numeric matrix.")
    groups = [(var, {name: m for name, m in parts.matrices.items() if m.is_numeric})]
    if parts.raw is not None and parts.raw[0].is_numeric:
        raw_matrix, raw_var = parts.raw
        raw_var = complete_raw_features(index_by_feature_name(raw_var), var)
        raw = {"raw.X" if "raw" in parts.matrices else "raw": raw_matrix}
        if raw_var is var:
            groups[0][1].update(raw)
        else:
            groups.append((raw_var, raw))
    if not any(matrices for _, matrices in groups):
        raise InputError("there are no raw counts in the input: it has no X, layer or raw.")
    for features, matrices in groups:
        for name, matrix in matrices.items():
            if matrix.shape != (len(parts.obs), len(features)):
                raise InputError(
                    f"the matrix {name} has the shape {matrix.shape}, but its tables list "
                    f"{len(parts.obs)} barcodes and {len(features)} features."
                )
    if not len(parts.obs):
        raise InputError("the matrix has no cells.")
    return groups
