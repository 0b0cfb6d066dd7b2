"""The table of cells beside each result, for R and for spreadsheets."""

import errno
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from scipy.sparse import issparse

from multiome_bench.errors import InputError
from multiome_bench.io.artifacts.store import EMBEDDING_KEY
from multiome_bench.io.block_writer import write_csr_blocks
from multiome_bench.io.files import write_atomically
from multiome_bench.io.tables import write_table
from multiome_bench.numerics.packed import BlockMatrix

PREFIX_BY_EMBEDDING = {"X_umap": "umap", EMBEDDING_KEY: "integrated"}
STORED_SLOTS = "mod", "X", "obs", "var", "obsm", "obsp", "uns"
ERRNO_PATTERN = re.compile(r"errno = (\d+)")


def get_cell_table_path(result_path: Path) -> Path:
    """Return the path of the table that belongs to the .h5ad or .h5mu file `result_path`."""
    return result_path.with_suffix(".cells.csv")


def write_with_cell_table(path: Path, result: Any, deferred: Mapping[str, BlockMatrix]) -> None:
    """Write the result of `build_anndata` or `build_mudata` to `path`, and its table beside it.

    `deferred` is the result of `list_deferred_matrices`.
    """
    # The user's columns are omitted: the user's own objects have them.
    tables = [result.obs[list(result.uns["multiome_bench"]["columns"])].reset_index(names="cell")]
    for key, prefix in PREFIX_BY_EMBEDDING.items():
        if key in result.obsm:
            coordinates = pd.DataFrame(result.obsm[key])
            tables.append(
                coordinates.set_axis(coordinates.columns + 1, axis=1).add_prefix(f"{prefix}_")
            )
    try:
        with write_atomically(path) as temporary_path:
            # HDF5 may crash at exit if anndata fails to write, so the common cause is tested first.
            if shutil.disk_usage(path.parent).free < _estimate_byte_count(result):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            result.write(temporary_path)
            with h5py.File(temporary_path, "r+") as file:
                for key, matrix in deferred.items():
                    if key in file:
                        write_csr_blocks(file[key], matrix)
            # A failure here discards the result too, so that the two files stay consistent.
            write_table(get_cell_table_path(path), pd.concat(tables, axis=1))
    except (OSError, RuntimeError) as error:
        # h5py raises RuntimeError when it cannot close a file, and has the code only in the text.
        code = getattr(error, "errno", None) or next(iter(ERRNO_PATTERN.findall(str(error))), None)
        if code is None:
            raise
        raise InputError(
            f"{path.resolve()}: cannot be written ({os.strerror(int(code))}). Free some space, or "
            "write to another directory."
        ) from error


def _estimate_byte_count(element: Any) -> int:
    """Estimate the stored size of an AnnData or a MuData, or of an element of one."""
    if isinstance(element, pd.DataFrame):
        return int(element.memory_usage(deep=True).sum())
    if isinstance(element, Mapping):
        return sum(map(_estimate_byte_count, element.values()))
    if issparse(element):
        return 8 * element.nnz
    if hasattr(element, "obsm"):
        return sum(_estimate_byte_count(getattr(element, slot, None)) for slot in STORED_SLOTS)
    return getattr(element, "nbytes", 0)
