"""One modality's counts, with the tables of its cells and features."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.numerics.packed import PackedMatrix, unpack_matrix
from multiome_bench.numerics.sparse import compute_row_indptr
from multiome_bench.utils.typing import Array, Sparse

SCRNA = "scRNA"
SNATAC = "snATAC"
MULTIOME = "multiome"
# For each modality, the data type that lacks it and for which it is imputed.
DATA_TYPE_WITHOUT = {"rna": SNATAC, "atac": SCRNA}


@dataclass(frozen=True)
class Assay:
    """The counts of one modality.

    Attributes
    ----------
    counts
        A float32 CSR array of shape (n_cells, n_features). It is a `PackedMatrix` while a dataset
        is being loaded, and may remain one for a method that declares `accepts_packed_counts`.
    cells
        A table with one row for each cell, indexed by cell id.
    features
        A table with one row for each gene or peak, indexed by name.
    """

    counts: Sparse
    cells: pd.DataFrame
    features: pd.DataFrame

    def __len__(self) -> int:
        return len(self.cells)

    def to_anndata(self) -> Any:
        """Return an AnnData that shares the counts and has copies of the tables."""
        from anndata import AnnData

        return AnnData(self.counts, obs=self.cells.copy(), var=self.features.copy())

    def mitochondrial_counts(self) -> Array:
        """Return each cell's total count of genes named MT-*, with shape (n_cells,)."""
        is_mitochondrial = self.features.index.str.upper().str.startswith("MT-")
        return self.counts @ is_mitochondrial.astype(np.float32)

    def take_cells(self, rows: Array) -> Self:
        """Return the cells that `rows` selects, as integer indices or as a boolean mask."""
        rows, counts = np.arange(len(self))[rows], self.counts
        if isinstance(counts, PackedMatrix):
            return replace(self, counts=counts.take_rows(rows), cells=self.cells.iloc[rows])
        indptr = compute_row_indptr(counts.indptr, rows)
        if indptr[-1] == counts.nnz and (np.diff(rows) > 0).all():
            # No entry is dropped or reordered, so the arrays can be shared.
            subset = csr_array((counts.data, counts.indices, indptr), (len(rows), counts.shape[1]))
        else:
            subset = counts[rows]
        return replace(self, counts=subset, cells=self.cells.iloc[rows])

    def unpack(self) -> Self:
        """Return the assay with its counts as a CSR array."""
        return replace(self, counts=unpack_matrix(self.counts))

    def copy_cells(self, rows: Array) -> Self:
        """Return the cells at the indices `rows`. Unlike `take_cells`, it never shares counts."""
        return replace(self, counts=self.counts[rows], cells=self.cells.iloc[rows])

    def take_features(self, columns: Array) -> Self:
        """Return the features that `columns` selects, as integer indices or as a boolean mask."""
        counts = self.counts[:, columns]
        counts.sort_indices()
        return replace(self, counts=counts, features=self.features.iloc[columns])


class AssaySelection(NamedTuple):
    """Some `rows` of `assay` with a new `cells` table, which can be written without a copy."""

    assay: Assay
    rows: Array
    cells: pd.DataFrame

    @classmethod
    def from_assay(cls, assay: Assay) -> Self:
        """Select all cells of `assay`."""
        return cls(assay, np.arange(len(assay)), assay.cells)

    def to_assay(self) -> Assay:
        """Return the selected cells as an assay."""
        return replace(self.assay.take_cells(self.rows), cells=self.cells)
