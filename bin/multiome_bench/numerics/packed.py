"""Count matrices that are too large for CSR format, and operations that accept either format.

A `BlockMatrix` builds CSR blocks of rows on demand. The functions of `numerics.sparse` that read a
matrix only through `get_row_block`, such as its sums and moments, accept one too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from multiome_bench.numerics.row_encoding import decode_rows, encode_rows
from multiome_bench.numerics.sparse import (
    compute_row_indptr,
    get_row_block,
    remap_columns,
    split_rows,
    sum_row_blocks,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

ENTRIES_PER_BLOCK = 1 << 21

type Rows = Array | slice
type Matrix = Sparse | BlockMatrix


class BlockMatrix(ABC):
    """A float32 sparse matrix whose `matrix[rows]` is a new CSR array. It is thread-safe."""

    dtype = np.dtype(np.float32)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    @abstractmethod
    def nnz(self) -> int:
        """The number of entries that are decoded to build all rows."""

    @abstractmethod
    def __getitem__(self, rows: Rows) -> Sparse: ...

    def tocsr(self) -> Self:
        """Return this matrix, which is already ordered by rows. `unpack_matrix` converts it."""
        return self


@dataclass(frozen=True, eq=False)
class PackedMatrix(BlockMatrix):
    """A matrix in the format of `numerics.row_encoding`.

    Attributes
    ----------
    records
        Shape (n_rows, 2): each row's codes and overflow as `bytes`. Matrices share these objects,
        so selecting and stacking rows copies no entry, and a row is freed with its last matrix.
    n_columns
        The number of columns.
    """

    records: Array
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.records), self.n_columns

    @cached_property
    def indptr(self) -> Array:
        """The `indptr` of the matrix in CSR format, with shape (n_rows + 1,)."""
        return _accumulate_lengths(self.records[:, 0])

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return int(self.indptr[-1])

    def __getitem__(self, rows: Rows) -> Sparse:
        codes, overflows = self.records[rows].T
        indptr = _accumulate_lengths(codes)
        data, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
        decode_rows(
            np.frombuffer(bytearray().join(codes), np.uint8),
            np.frombuffer(bytearray().join([*overflows, bytes(4)]), np.uint32),
            indptr[:-1],
            indptr[1:],
            _accumulate_lengths(overflows)[:-1] // 4,
            data,
            indices,
        )
        indptr = compute_row_indptr(indptr, np.arange(len(codes)))
        return csr_array((data, indices, indptr), (len(codes), self.n_columns))

    def take_rows(self, rows: Array) -> PackedMatrix:
        """Return the rows that `rows` selects, without decoding them."""
        return PackedMatrix(self.records[rows], self.n_columns)


@dataclass(frozen=True, eq=False)
class TransformedMatrix(BlockMatrix):
    """The lazy result of `transform_rows`."""

    source: Matrix
    transform: Callable[[Rows, Sparse], Sparse]

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.source.shape[0], self[0:0].shape[1]

    @property
    def nnz(self) -> int:
        """The number of entries of `source`."""
        return self.source.nnz

    def __getitem__(self, rows: Rows) -> Sparse:
        return self.transform(rows, self.source[rows])


def transform_rows(matrix: Matrix, transform: Callable[[Rows, Sparse], Sparse]) -> Matrix:
    """Apply `transform(rows, block)`, which treats each row separately.

    A CSR `matrix` is one block, and is transformed at once. A `BlockMatrix` is transformed lazily.
    """
    if isinstance(matrix, BlockMatrix):
        return TransformedMatrix(matrix, transform)
    return transform(slice(0, matrix.shape[0]), matrix)


def list_blocks(matrix: Matrix) -> list[slice]:
    """Split the rows into one or more ranges of about `ENTRIES_PER_BLOCK` entries."""
    return split_rows(matrix, ENTRIES_PER_BLOCK) or [slice(0, 0)]


def pack_blocks(read_block: Callable[[slice], Sparse], blocks: Sequence[slice]) -> PackedMatrix:
    """Pack and stack the rows that `read_block` returns for each of `blocks`, in parallel."""

    def pack_block(rows: slice) -> PackedMatrix:
        block = read_block(rows)
        codes, overflow, stops = encode_rows(block)
        records = np.empty((block.shape[0], 2), object)
        records[:, 0] = [codes[start:stop].tobytes() for start, stop in pairwise(block.indptr)]
        records[:, 1] = [overflow[start:stop].tobytes() for start, stop in pairwise([0, *stops])]
        return PackedMatrix(records, block.shape[1])

    return _stack_records(map_in_threads(pack_block, blocks))


def pack_matrix(matrix: Matrix) -> PackedMatrix:
    """Return `matrix` if it is packed, and otherwise a packed copy."""
    if isinstance(matrix, PackedMatrix):
        return matrix
    return pack_blocks(lambda rows: get_row_block(matrix, rows), list_blocks(matrix))


def unpack_matrix(matrix: Matrix) -> Sparse:
    """Return `matrix` if it is a CSR array, and otherwise a copy that is."""
    return matrix[:] if isinstance(matrix, BlockMatrix) else matrix


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """Stack `matrices` vertically. The result is packed unless all are CSR arrays."""
    if not any(isinstance(matrix, BlockMatrix) for matrix in matrices):
        return matrices[0] if len(matrices) == 1 else vstack(matrices, "csr")
    return _stack_records([pack_matrix(matrix) for matrix in matrices])


def _stack_records(matrices: Sequence[PackedMatrix]) -> PackedMatrix:
    records = np.concatenate([matrix.records for matrix in matrices])
    return PackedMatrix(records, matrices[0].shape[1])


def replace_rows(matrix: Matrix, rows: Array, values: Sparse) -> Matrix:
    """Return a copy of `matrix` whose `rows` are `values`."""
    records = pack_matrix(matrix).records.copy()
    records[rows] = pack_matrix(values).records
    result = PackedMatrix(records, matrix.shape[1])
    return result if isinstance(matrix, BlockMatrix) else unpack_matrix(result)


def spread_rows(matrix: Matrix, mask: Array) -> Matrix:
    """Return a matrix with the rows of `matrix` where `mask` is True, and empty rows elsewhere."""
    if not isinstance(matrix, BlockMatrix):
        indptr = matrix.indptr[np.append(0, np.cumsum(mask))]
        return csr_array((matrix.data, matrix.indices, indptr), (len(mask), matrix.shape[1]))
    records = np.full((len(mask), 2), b"", object)
    records[mask] = pack_matrix(matrix).records
    return PackedMatrix(records, matrix.shape[1])


def remap_matrix_columns(matrix: Matrix, target_columns: Array, n_columns: int) -> Matrix:
    """Apply `remap_columns`. It overwrites or frees `matrix`, which must not be used afterwards."""
    if not isinstance(matrix, BlockMatrix):
        return remap_columns(matrix, target_columns, n_columns)
    packed = pack_matrix(matrix)
    if np.array_equal(target_columns, np.arange(n_columns)):
        return packed

    def move_block(rows: slice) -> Sparse:
        block = packed[rows]
        packed.records[rows] = b""
        return remap_columns(block, target_columns, n_columns)

    return pack_blocks(move_block, list_blocks(packed))


def sum_entries(matrix: Matrix) -> float:
    """Return the sum of all entries, in double precision."""
    return float(sum_row_blocks(matrix, lambda _, block: block.data.sum(dtype=float)))


def _accumulate_lengths(records: Array) -> Array:
    return np.cumsum([0, *map(len, records)], dtype=np.int64)
