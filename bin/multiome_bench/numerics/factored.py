"""Matrices that are stored as a product of two factors, and evaluated in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Protocol, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from multiome_bench.numerics.sparse import compute_row_indptr, iter_chunks
from multiome_bench.numerics.sparse_products import multiply_to_dense
from multiome_bench.numerics.threads import get_thread_count, map_in_threads
from multiome_bench.utils.typing import Array, Sparse

ROWS_PER_BLOCK = 256


class RowSource(Protocol):
    """A sparse matrix that need not be in memory, and returns any of its rows in CSR format."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    def __getitem__(self, rows: Array) -> Sparse: ...


@dataclass(frozen=True)
class RowReader:
    """A `RowSource` that calls `read_rows` with the row indices, possibly on several threads."""

    shape: tuple[int, int]
    read_rows: Callable[[Array], Sparse]

    def __getitem__(self, rows: Array) -> Sparse:
        return self.read_rows(rows)


@dataclass(frozen=True)
class FactoredMatrix:
    """A lazily evaluated matrix of shape (n_cells, n_features).

    Imputed values are `weights @ basis`. Measured values have no `weights`, and are `basis[rows]`.

    Attributes
    ----------
    basis
        Shape (n_basis_rows, n_basis_columns). That of imputed values must be loaded with
        `take_features` if it is a `RowSource`.
    weights
        Shape (n_cells, n_basis_rows), or None for measured values.
    logits
        Whether the sigmoid function is applied to the values.
    rows
        Shape (n_cells,): the row indices into `basis` of measured values. None selects all rows.
    columns
        Shape (n_features,): the column indices into `basis` of measured values.
        None selects all columns.
    """

    basis: Sparse | Array | RowSource
    weights: Sparse | Array | None = None
    logits: bool = False
    rows: Array | None = None
    columns: Array | None = None

    @property
    def n_features(self) -> int:
        """The number of columns."""
        return self.basis.shape[1] if self.columns is None else len(self.columns)

    @property
    def is_measured(self) -> bool:
        """Whether the values are rows of `basis`."""
        return self.weights is None

    def __len__(self) -> int:
        if self.weights is not None:
            return self.weights.shape[0]
        return self.basis.shape[0] if self.rows is None else len(self.rows)

    def take_features(self, columns: Array) -> Self:
        """Select features by index.

        Parameters
        ----------
        columns
            Shape (n_selected,). The index −1 selects a constant column.

        Returns
        -------
        A matrix of shape (n_cells, n_selected).
        """
        if self.weights is None:
            if self.columns is not None:
                columns = np.where(columns >= 0, self.columns[columns], -1)
            return replace(self, columns=columns)
        if isinstance(self.basis, np.ndarray):
            return replace(self, basis=_take_columns(self.basis, columns))
        rows = np.flatnonzero(abs(self.weights).sum(0))
        basis = csr_array(self.basis) if issparse(self.basis) else self.basis
        return replace(
            self, basis=_load_submatrix(basis, rows, columns), weights=self.weights[:, rows]
        )

    def read_measured(self, cells: slice) -> Any:
        """Return a range of rows of measured values, in CSR format unless `basis` is dense."""
        rows = np.arange(*cells.indices(len(self))) if self.rows is None else self.rows[cells]
        values = self.basis[rows]
        return values if self.columns is None else _take_columns(values, self.columns)

    def to_dense(self, cells: slice) -> Array:
        """Evaluate a range of rows.

        Returns
        -------
        A new C-contiguous float32 array of shape (n_selected_cells, n_features).
        """
        values: Any
        if self.weights is None:
            values = self.read_measured(cells)
        elif issparse(self.weights) and issparse(self.basis):
            values = multiply_to_dense(self.weights[cells], self.basis)
        else:
            values = self.weights[cells] @ self.basis
        dense = np.ascontiguousarray(values.toarray() if issparse(values) else values, np.float32)
        if self.logits:
            # Every task imports this module, and importing scipy.special takes 0.1 s.
            from scipy.special import expit

            expit(dense, out=dense)
        return dense


def _load_submatrix(source: RowSource, rows: Array, columns: Array) -> Sparse:
    """Return `rows` and `columns` of `source`, with little more memory than the result needs."""
    data, indices, row_sizes = np.empty(0, np.float32), np.empty(0, np.int32), [np.zeros(1, int)]
    chunks = iter_chunks(len(rows), 1, ROWS_PER_BLOCK)
    for batch in batched(chunks, get_thread_count(), strict=False):
        for block in map_in_threads(
            lambda chunk: _take_columns(source[rows[chunk]], columns), batch
        ):
            row_sizes.append(np.diff(block.indptr))
            for array, values in ((data, block.data), (indices, block.indices)):
                # Growing a large array in place remaps its pages instead of copying them.
                array.resize(len(array) + len(values), refcheck=False)
                array[len(array) - len(values) :] = values
    indptr = compute_row_indptr(np.concatenate(row_sizes).cumsum(), np.arange(len(rows)))
    return csr_array((data, indices, indptr), (len(rows), len(columns)))


def _take_columns(matrix: Any, columns: Array) -> Any:
    """Select columns of a dense or sparse matrix. The index −1 selects a column of zeros."""
    if not issparse(matrix):
        return matrix[:, columns] * (columns >= 0)
    csr = matrix.tocsr()
    # The index −1 wraps around to an appended empty column.
    padded_shape = matrix.shape[0], matrix.shape[1] + 1
    padded = csr_array((csr.data, csr.indices, csr.indptr), padded_shape)
    return padded[:, columns % padded_shape[1]]
