"""Cell Ranger's matrices, as .h5 files and as directories. Peaks are kept, unlike in scanpy."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import h5py
import pandas as pd
from scipy.io import mmread
from scipy.sparse import csr_array, hstack

from multiome_bench.errors import InputError
from multiome_bench.io.files import translate_read_errors
from multiome_bench.io.readers.hdf5 import (
    find_member,
    find_members,
    get_dataset,
    is_group,
    translate_hdf5_errors,
)
from multiome_bench.io.readers.lazy_matrix import CsrArrays
from multiome_bench.io.tables import READ_CSV_ERROR_TYPES
from multiome_bench.utils.typing import Sparse

MATRIX_DATASETS = ("shape", "data", "indices", "indptr", "barcodes")
# The datasets of each feature column, since and before Cell Ranger 3.
FEATURE_DATASETS = {
    "name": "features/name",
    "gene_ids": "features/id",
    "feature_types": "features/feature_type",
}
GENOME_FEATURE_DATASETS = {"name": "gene_names", "gene_ids": "genes"}


class TenxMatrix(NamedTuple):
    """`counts` of shape (n_cells, n_features), with the tables of its `cells` and `features`."""

    counts: Sparse | CsrArrays
    cells: pd.DataFrame
    features: pd.DataFrame


def is_tenx_h5(file: h5py.File, path: Path) -> bool:
    """Return whether the open `file` has a layout of Cell Ranger. Error messages name `path`."""
    return find_member(file, "matrix", path) is not None or bool(_find_genome_groups(file, path))


def read_tenx_h5(file: h5py.File, path: Path) -> TenxMatrix:
    """Read the group `matrix` of the open `file`, or else Cell Ranger 2's group for each genome."""
    if (group := find_member(file, "matrix", path)) is not None:
        return _read_matrix_group(group, FEATURE_DATASETS, path)
    genomes = {
        name: _read_matrix_group(group, GENOME_FEATURE_DATASETS, path)
        for name, group in _find_genome_groups(file, path).items()
    }
    with translate_hdf5_errors(path):
        return join_genomes(genomes)


def find_genome_directories(directory: Path) -> list[Path]:
    """Return the subdirectories of one of Cell Ranger 2's `*_gene_bc_matrices` directories."""
    if "gene_bc_matrices" not in directory.resolve().name:
        return []
    return [path for path in sorted(directory.iterdir()) if find_tenx_file(path, "matrix.mtx")]


def join_genomes(genomes: Mapping[str, TenxMatrix]) -> TenxMatrix:
    """Join the genes of Cell Ranger 2's matrices, as later versions do."""
    first, *others = genomes.values()
    if not others:
        return first
    if not all(matrix.cells.index.equals(first.cells.index) for matrix in others):
        raise InputError(
            f"the matrices of the genomes {', '.join(genomes)} have different cells. Pass the "
            "directory of one genome, as in filtered_gene_bc_matrices/<genome>."
        )
    counts = hstack([matrix.counts[:] for matrix in genomes.values()], "csr")
    return TenxMatrix(
        counts, first.cells, pd.concat([matrix.features for matrix in genomes.values()])
    )


def _find_genome_groups(file: h5py.File, path: Path) -> dict[str, h5py.Group]:
    if find_member(file, "obs", path) is not None:
        return {}
    return {
        name: member
        for name, member in (find_members(file, "/", path) or {}).items()
        if is_group(member) and find_member(member, "barcodes", path) is not None
    }


def _read_matrix_group(
    group: h5py.Group, feature_datasets: Mapping[str, str], path: Path
) -> TenxMatrix:
    shape, *_, barcodes = (get_dataset(group, name, path) for name in MATRIX_DATASETS)
    columns = {key: get_dataset(group, name, path) for key, name in feature_datasets.items()}
    with translate_hdf5_errors(path):
        # The file stores features × cells in CSC format, which is cells × features in CSR format.
        n_features, n_cells = map(int, shape[:])
        counts = CsrArrays(group, (n_cells, n_features))
        cells = pd.DataFrame(index=list(barcodes.asstr("utf-8")[:]))
        features = pd.DataFrame(
            {key: list(dataset.asstr("utf-8")[:]) for key, dataset in columns.items()}
        )
    return TenxMatrix(counts, cells, features.set_index("name"))


def find_tenx_file(directory: Path, name: str) -> Path | None:
    """Find the file `name`, gzipped or not, with or without the prefix that GEO adds."""
    for suffix in (name, f"{name}.gz"):
        paths = sorted(path for path in directory.glob(f"*{suffix}") if path.name[0] != ".")
        if len(paths) > 1:
            raise InputError(
                f"the directory contains several files named *{suffix}. "
                "Put each sample in a separate directory."
            )
        if paths:
            return paths[0]
    return None


def read_tenx_directory(directory: Path, input_path: Path) -> TenxMatrix:
    """Read matrix.mtx, barcodes.tsv, and one of features.tsv, genes.tsv and peaks.bed.

    Error messages name `input_path`, which is `directory` or the archive it was extracted from.
    """

    def read_tsv(name: str, comment: str | None = None) -> pd.DataFrame | None:
        path = find_tenx_file(directory, name)
        if path is None:
            return None
        with translate_read_errors(
            input_path, f"a 10x matrix with a valid {path.name}", *READ_CSV_ERROR_TYPES
        ):
            return pd.read_csv(
                path, sep="\t", header=None, dtype=str, keep_default_na=False, comment=comment
            )

    barcodes = read_tsv("barcodes.tsv")
    feature_table = read_tsv("features.tsv")
    if feature_table is None:
        feature_table = read_tsv("genes.tsv")
    if feature_table is not None:
        # The names are in the second column, if there is one.
        names = feature_table[min(1, feature_table.shape[1] - 1)].to_numpy()
        features = feature_table.iloc[:, :3].set_axis(names)
        features = features.rename(columns={0: "gene_ids", 2: "feature_types"})
    elif (peaks := read_tsv("peaks.bed", comment="#")) is not None:
        if peaks.shape[1] < 3:
            raise InputError("peaks.bed needs the columns chrom, start and end, separated by tabs.")
        if not peaks.iloc[0, 1][:1].isdigit():
            # The first row has column names.
            peaks = peaks[1:]
        features = pd.DataFrame(index=(peaks[0] + ":" + peaks[1] + "-" + peaks[2]).to_numpy())
    else:
        raise InputError("there is a matrix, but no features.tsv, genes.tsv or peaks.bed.")
    if barcodes is None:
        raise InputError("there is a matrix, but no barcodes.tsv.")
    matrix_path = find_tenx_file(directory, "matrix.mtx")
    if matrix_path is None:
        raise InputError("there is no matrix.mtx or matrix.mtx.gz.")
    with translate_read_errors(
        input_path, f"a 10x matrix with a valid {matrix_path.name}", OverflowError, ValueError
    ):
        counts = csr_array(mmread(matrix_path, spmatrix=False).T)
    return TenxMatrix(counts, pd.DataFrame(index=barcodes[0].to_numpy()), features)
