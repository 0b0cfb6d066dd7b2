"""A matrix on disk or in memory, of which a sample can be read without loading the rest."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from anndata.abc import CSCDataset, CSRDataset
from scipy.sparse import csr_array, hstack, issparse, vstack

from multiome_bench.io.readers.hdf5 import translate_hdf5_errors
from multiome_bench.numerics.packed import PackedMatrix, list_blocks, pack_blocks
from multiome_bench.numerics.sparse import canonicalize_csr, compute_row_indptr, iter_chunks
from multiome_bench.utils.typing import Array, Sparse

LEADING_VALUE_COUNT = 10_000
SAMPLE_ROW_COUNT = 256
# Consecutive rows are cheap to read, and blocks from the whole matrix cover its batches.
SAMPLE_BLOCK_COUNT = 8
MAX_DENSE_CHUNK_SIZE = 1 << 24


def select_sample_blocks(length: int, sample_size: int) -> list[slice]:
    """Return evenly spaced slices of `range(length)` with at most `sample_size` elements in all."""
    if length <= sample_size:
        return [slice(0, length)]
    block_size = sample_size // SAMPLE_BLOCK_COUNT
    starts = np.linspace(0, length - block_size, SAMPLE_BLOCK_COUNT).astype(int).tolist()
    return [slice(start, start + block_size) for start in starts]


class CsrArrays:
    """The arrays of a CSR matrix in memory, HDF5 or Zarr, from which ranges of rows are copied.

    `arrays` has the keys "data", "indices" and "indptr". Inconsistent arrays raise ValueError.
    """

    format = "csr"

    def __init__(self, arrays: Any, shape: tuple[int, int]) -> None:
        self._arrays, self.shape, self.data = arrays, shape, arrays["data"]
        self.dtype, self.nnz = self.data.dtype, self.data.shape[0]

    @cached_property
    def _indptr(self) -> Array:
        indptr = np.asarray(self._arrays["indptr"][:], np.int64)
        if indptr.shape != (self.shape[0] + 1,) or indptr[0] or (np.diff(indptr) < 0).any():
            raise ValueError(f"indptr must be {self.shape[0] + 1} ascending numbers from 0")
        if getattr(self._arrays["indices"], "shape", None) != (self.nnz,) or indptr[-1] > self.nnz:
            raise ValueError(f"data and indices must both have {indptr[-1]} elements")
        return indptr

    def __getitem__(self, rows: slice) -> Sparse:
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self._indptr[start : stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        indices = self._arrays["indices"][entries]
        if len(indices) and not 0 <= indices.min() <= indices.max() < self.shape[1]:
            raise ValueError(f"indices must be from 0 to {self.shape[1] - 1}")
        arrays = self.data[entries].astype(np.float32), indices.astype(np.int32)
        return csr_array(
            (*arrays, compute_row_indptr(indptr, np.arange(stop - start))),
            (stop - start, self.shape[1]),
        )


class LazyMatrix:
    """A matrix of shape (n_cells, n_features).

    Parameters
    ----------
    source
        A NumPy, SciPy, HDF5 or Zarr array, `CsrArrays`, or a sparse dataset of anndata. It is not
        modified.
    path
        The file that errors name, if `source` is on disk.
    """

    def __init__(self, source: Any, path: Path | None = None) -> None:
        self._source, self._path = source, path
        self._is_dense = not (
            issparse(source) or isinstance(source, CsrArrays | CSRDataset | CSCDataset)
        )
        with self._translate_errors():
            self.shape: tuple[int, ...] = tuple(source.shape)
            self.is_numeric = len(self.shape) == 2 and source.dtype.kind in "biuf"
            if isinstance(source, CSRDataset):
                self._source = CsrArrays(source.group, source.shape)

    @cached_property
    def leading_values(self) -> Array:
        """The first stored values, which suffice to recognise most normalised matrices."""
        source = self._source
        with self._translate_errors():
            if self._is_dense:
                row_count = 1 + LEADING_VALUE_COUNT // max(1, self.shape[1])
                return np.asarray(source[:row_count], np.float32).ravel()
            data = source.group["data"] if isinstance(source, CSCDataset) else source.data
            return np.asarray(data[:LEADING_VALUE_COUNT], np.float32)

    @cached_property
    def values(self) -> PackedMatrix:
        """The whole matrix, in the form of `canonicalize_csr`. Only CSC is loaded all at once."""
        source = self._source
        with self._translate_errors():
            if isinstance(source, CSCDataset):
                source = source.to_memory()
            if issparse(source):
                source = CsrArrays(vars(source.tocsr()), source.shape)

        def read_block(rows: slice) -> Sparse:
            with self._translate_errors():
                block = _convert_dense(source[rows]) if self._is_dense else source[rows]
            return canonicalize_csr(block)

        blocks = self._split_dense_rows() if self._is_dense else list_blocks(source)
        return pack_blocks(read_block, blocks)

    def read_sample(self, columns: Array) -> Sparse:
        """Read the indices `columns` of a sample of rows that depends only on the row count."""
        blocks = select_sample_blocks(self.shape[0], SAMPLE_ROW_COUNT)
        with self._translate_errors():
            if self._is_dense:
                parts = [_convert_dense(self._source[rows][:, columns]) for rows in blocks]
            elif self._source.format == "csr":
                parts = [csr_array(self._source[rows])[:, columns] for rows in blocks]
            else:
                parts = [self._read_csc_sample(np.r_[*blocks], columns)]
        return canonicalize_csr(vstack(parts, "csr"))

    def _read_csc_sample(self, rows: Array, columns: Array) -> Sparse:
        unique_columns, inverse = np.unique(columns, return_inverse=True)
        chunk_indices = unique_columns // max(1, MAX_DENSE_CHUNK_SIZE // self.shape[0])
        parts = []
        for chunk in np.split(unique_columns, np.flatnonzero(np.diff(chunk_indices)) + 1):
            span = self._source[:, int(chunk[0]) : int(chunk[-1]) + 1]
            parts.append(csr_array(span[rows][:, chunk - chunk[0]]))
        return hstack(parts, "csr")[:, inverse]

    def _split_dense_rows(self) -> list[slice]:
        # Reading part of a stored chunk decompresses all of it.
        stored_rows = (getattr(self._source, "chunks", None) or (1,))[0]
        stored_size = stored_rows * self.shape[1]
        chunk_size = min(stored_size * max(1, (1 << 20) // stored_size), MAX_DENSE_CHUNK_SIZE)
        return list(iter_chunks(self.shape[0], self.shape[1], chunk_size))

    def _translate_errors(self) -> AbstractContextManager[None]:
        return nullcontext() if self._path is None else translate_hdf5_errors(self._path)


def _convert_dense(block: Any) -> Sparse:
    # SciPy's sparse arrays do not support float16.
    return csr_array(np.asarray(block, np.float32))
