"""Seurat and SingleCellExperiment objects as input, read without R."""

from pathlib import Path
from typing import TYPE_CHECKING

from multiome_bench.errors import InputError
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.readers.r_remedies import RSource, format_qs_remedy

if TYPE_CHECKING:
    from mudata import MuData

QS_SUFFIXES = (".qs", ".qs2")
R_SUFFIXES = (".rds", ".rda", ".rdata", *QS_SUFFIXES)


def is_r_object(path: Path) -> bool:
    """Return whether `path` is named like a file of R objects, which may end in `.gz`."""
    return path.name.lower().removesuffix(".gz").endswith(R_SUFFIXES)


def read_r_object(path: Path, notes: list[str]) -> MuData:
    """Read the raw counts and the metadata of a Seurat object or a SingleCellExperiment.

    Parameters
    ----------
    path
        A file written by `saveRDS()` or `save()`.
    notes
        Receives a sentence for each choice among objects and assays.

    Returns
    -------
    The modalities "rna" and "atac", or one of them. `X` is float32 CSR, of cells × features.

    Raises
    ------
    InputError
        If the file is malformed, holds no counts or is ambiguous. The message has the lines of R
        that resolve it.
    """
    with prefix_errors_with_path(path):
        if path.name.lower().removesuffix(".gz").endswith(QS_SUFFIXES):
            raise InputError(format_qs_remedy(RSource(path)))
        # Other inputs do not need rdata.
        from multiome_bench.io.readers.r_selection import read_mudata

        return read_mudata(path, notes)
