"""The subset of the .h5ad format that the files between stages use.

Importing anndata would double a task's start-up time, so it serves as the reference in the tests
instead. Users' files are always read by anndata.
"""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from multiome_bench.io.files import write_atomically
from multiome_bench.numerics.sparse import compute_row_indptr, iter_chunks
from multiome_bench.utils.typing import Array, Sparse

MAPPING_SLOTS = ("obsm", "varm", "obsp", "varp", "layers", "uns")
# Limits the size of the temporary copy that each read makes.
MAX_ROWS_PER_READ = 32
# The number of elements that are compressed together.
CHUNK_SIZE = 1 << 16


class RowSelection(NamedTuple):
    """The `rows` of a CSR `matrix`, to be written chunk by chunk with values of `dtype`.

    With `compress`, the file needs h5py's LZF filter to be read.
    """

    matrix: Sparse
    rows: Array
    dtype: np.dtype
    compress: bool = False

    @classmethod
    def from_matrix(cls, matrix: Sparse, *, compress: bool = False) -> Self:
        """Select all rows of `matrix`, with its dtype."""
        return cls(matrix.tocsr(), np.arange(matrix.shape[0]), matrix.dtype, compress)


def write_h5ad(path: Path, **slots: Any) -> None:
    """Write an .h5ad file atomically.

    Of the `slots`, `obs` and `var` are data frames, `X` is a matrix or a `RowSelection` of shape
    (n_obs, n_vars), and the others are mappings.
    """
    defaults: dict[str, Any] = {name: {} for name in MAPPING_SLOTS}
    with write_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
        _set_encoding(file, "anndata", "0.1.0")
        for name, value in (defaults | slots).items():
            _write_element(file, name, value)


def read_element(element: h5py.Group | h5py.Dataset) -> Any:
    """Read a data frame, categorical, CSR matrix, array or scalar that `write_h5ad` wrote."""
    match element.attrs["encoding-type"]:
        case "dataframe":
            columns = {name: read_element(element[name]) for name in element.attrs["column-order"]}
            return pd.DataFrame(columns, pd.Index(read_element(element["_index"]), object))
        case "categorical":
            codes = element["codes"][:]
            return pd.Categorical.from_codes(codes, read_element(element["categories"]))
        case "csr_matrix":
            arrays = element["data"].astype(np.float32), element["indices"], element["indptr"]
            return csr_array(tuple(array[:] for array in arrays), tuple(element.attrs["shape"]))
        case "string-array":
            return element.astype("T")[:].astype(object)
    return element[()]


def read_rows(group: h5py.Group, rows: Array) -> Sparse:
    """Read `rows` of a stored CSR matrix, as float32 of shape (len(rows), n_columns)."""
    stored_data, stored_indices = group["data"], group["indices"]
    stored_indptr = group["indptr"][:]
    indptr = compute_row_indptr(stored_indptr, rows)
    data = np.empty(indptr[-1], np.float32)
    indices = np.empty(indptr[-1], np.int32)
    # Each run of consecutive rows is one read.
    is_run_start = np.diff(rows, prepend=-2, append=-2) != 1
    is_run_start[::MAX_ROWS_PER_READ] = True
    for start, stop in pairwise(np.flatnonzero(is_run_start).tolist()):
        target = slice(indptr[start], indptr[stop])
        source = slice(stored_indptr[rows[start]], stored_indptr[rows[stop - 1] + 1])
        data[target] = stored_data[source]
        indices[target] = stored_indices[source]
    return csr_array((data, indices, indptr), (len(rows), group.attrs["shape"][1]))


def _write_element(parent: h5py.Group, name: str, value: Any) -> None:
    if isinstance(value, pd.DataFrame):
        _write_data_frame(_set_encoding(parent.create_group(name), "dataframe"), value)
    elif isinstance(value, pd.Categorical):
        group = _set_encoding(parent.create_group(name), "categorical")
        group.attrs["ordered"] = False
        _write_element(group, "codes", value.codes)
        _write_element(group, "categories", value.categories.to_numpy(object))
    elif isinstance(value, Mapping):
        group = _set_encoding(parent.create_group(name), "dict", "0.1.0")
        for key, item in value.items():
            _write_element(group, key, item)
    elif isinstance(value, RowSelection):
        _write_rows(_set_encoding(parent.create_group(name), "csr_matrix", "0.1.0"), value)
    elif issparse(value):
        _write_element(parent, name, RowSelection.from_matrix(value))
    elif np.asarray(value).dtype == object:
        dataset = parent.create_dataset(name, data=value, dtype=h5py.string_dtype())
        _set_encoding(dataset, "string-array")
    else:
        dataset = parent.create_dataset(name, data=value)
        _set_encoding(dataset, "array" if np.ndim(value) else "numeric-scalar")


def _write_data_frame(group: h5py.Group, table: pd.DataFrame) -> None:
    group.attrs["_index"] = "_index"
    group.attrs["column-order"] = np.array(list(table.columns), h5py.string_dtype())
    _write_element(group, "_index", table.index.astype(str).to_numpy(object))
    for name, column in table.items():
        # The object, string and categorical dtypes all have the kind "O".
        values = pd.Categorical(column) if column.dtype.kind == "O" else column.to_numpy()
        _write_element(group, str(name), values)


def _write_rows(group: h5py.Group, selection: RowSelection) -> None:
    matrix, rows, dtype, compress = selection
    group.attrs["shape"] = len(rows), matrix.shape[1]
    group["indptr"] = indptr = compute_row_indptr(matrix.indptr, rows)
    filters: dict[str, Any] = {}
    if compress and indptr[-1] > CHUNK_SIZE:
        filters = {"compression": "lzf", "chunks": (CHUNK_SIZE,)}
    data = group.create_dataset("data", (indptr[-1],), dtype, **filters)
    # Whole values repeat, but of sorted indices only the upper bytes do.
    indices = group.create_dataset(
        "indices", (indptr[-1],), indptr.dtype, shuffle=bool(filters), **filters
    )
    for chunk in iter_chunks(len(rows), indptr[-1] // max(len(rows), 1)):
        block = matrix[rows[chunk]]
        target = slice(indptr[chunk.start], indptr[chunk.stop])
        data[target] = block.data.astype(dtype)
        indices[target] = block.indices


def _set_encoding(element: Any, encoding_type: str, version: str = "0.2.0") -> Any:
    """Set the attributes by which anndata selects a reader, and return `element`."""
    element.attrs.update({"encoding-type": encoding_type, "encoding-version": version})
    return element
