"""The tables and unloaded matrices of an AnnData or MuData, in memory, in HDF5 or in Zarr.

anndata decodes each element. Its readers of whole files would load every layer, even when backed.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

from multiome_bench.io.files import build_read_error
from multiome_bench.io.readers.hdf5 import (
    DESCRIPTION,
    Group,
    find_member,
    find_members,
    get_member,
    is_group,
    translate_hdf5_errors,
)
from multiome_bench.io.readers.lazy_matrix import LazyMatrix
from multiome_bench.io.readers.user_slots import read_obsm


class AnnDataParts(NamedTuple):
    """`matrices` has X and the layers. `raw` is the matrix of that slot with its own `var`.

    `load_obsm` must be called while the file is open.
    """

    obs: pd.DataFrame
    var: pd.DataFrame
    matrices: dict[str, LazyMatrix]
    raw: tuple[LazyMatrix, pd.DataFrame] | None = None
    load_obsm: Callable[[], Mapping[str, Any]] = dict


def get_object_parts(adata: AnnData, path: Path | None = None) -> AnnDataParts:
    """Return the parts of `adata`, which may be backed. `path` is as for `LazyMatrix`."""
    # anndata also lists X among the layers, under the key None.
    sources = {name: adata.layers[name] for name in adata.layers if name}
    if (not adata.isbacked or "X" in adata.file) and (main := adata.X) is not None:
        sources["X"] = main
    matrices = {name: LazyMatrix(source, path) for name, source in sources.items()}
    raw = None
    if adata.raw is not None and (raw_matrix := adata.raw.X) is not None:
        raw = LazyMatrix(raw_matrix, path), adata.raw.var
    return AnnDataParts(adata.obs, adata.var, matrices, raw, lambda: adata.obsm)


def read_group_parts(group: Group, path: Path) -> AnnDataParts:
    """Read the tables of the AnnData that `group` of the file `path` stores."""
    obs, var = read_table(group, "obs", path), read_table(group, "var", path)
    elements = find_members(group, "layers", path) or {}
    if (main := find_member(group, "X", path)) is not None:
        elements["X"] = main
    matrices = {
        name: _open_matrix(element, path)
        for name, element in elements.items()
        if element.attrs.get("encoding-type") != "null"
    }
    parts = AnnDataParts(obs, var, matrices, load_obsm=partial(read_obsm, group, path))
    raw_group = find_member(group, "raw", path)
    if not is_group(raw_group) or (raw_element := find_member(raw_group, "X", path)) is None:
        return parts
    raw_matrix = _open_matrix(raw_element, path)
    has_raw_var = find_member(raw_group, "var", path) is not None
    raw_var = read_table(raw_group, "var", path) if has_raw_var else pd.DataFrame()
    if not len(raw_var) and raw_matrix.is_numeric:
        raw_var = pd.DataFrame(index=range(raw_matrix.shape[1]))
    return parts._replace(raw=(raw_matrix, raw_var))


def read_table(group: Group, name: str, path: Path) -> pd.DataFrame:
    """Read the data frame `name`. SeuratDisk and others store it as a plain group of arrays."""
    element = get_member(group, name, path)
    with translate_hdf5_errors(path):
        table = read_elem(element)
        if isinstance(table, Mapping):
            table = pd.DataFrame(
                {key: values for key, values in table.items() if np.ndim(values) == 1}
            )
            index_key = element.attrs.get("_index", "_index")
            index_key = next((key for key in table if key in np.ravel(index_key).astype(str)), None)
            table = table if index_key is None else table.set_index(index_key)
    if not isinstance(table, pd.DataFrame):
        raise build_read_error(path, DESCRIPTION, f"{name} is not a data frame")
    return table


def _open_matrix(element: Any, path: Path) -> LazyMatrix:
    with translate_hdf5_errors(path):
        source = sparse_dataset(element) if is_group(element) else element
    return LazyMatrix(source, path)
