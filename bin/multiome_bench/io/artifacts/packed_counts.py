"""A file format for CSR count matrices, in the encoding of `numerics.row_encoding`."""

from pathlib import Path

import h5py
import numpy as np
from scipy.sparse import csr_array

from multiome_bench.io.files import write_atomically
from multiome_bench.numerics.row_encoding import decode_rows, encode_rows
from multiome_bench.numerics.sparse import compute_row_indptr, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse


def write_packed_counts(path: Path, counts: Sparse, rows: Array) -> None:
    """Write the `rows` of `counts`."""
    indptr = compute_row_indptr(counts.indptr, rows).astype(np.int64)
    overflow_indptr = np.zeros_like(indptr)
    overflow_chunks = []
    with (
        write_atomically(path) as temporary_path,
        h5py.File(temporary_path, "w", alignment_interval=8) as file,
    ):
        stored_codes = file.create_dataset("codes", (indptr[-1],), np.uint8)
        for chunk in _split_rows(indptr):
            codes, overflow, overflow_stops = encode_rows(counts[rows[chunk]])
            stored_codes[indptr[chunk.start] : indptr[chunk.stop]] = codes
            overflow_indptr[1:][chunk] = overflow_indptr[chunk.start] + overflow_stops
            overflow_chunks.append(overflow)
        # `decode_rows` reads one element beyond those that it uses.
        file["overflow"] = np.concatenate([*overflow_chunks, np.zeros(1, np.uint32)])
        file["indptr"], file["overflow_indptr"] = indptr, overflow_indptr
        file.attrs["column_count"] = counts.shape[1]


def read_packed_counts(path: Path, rows: Array) -> Sparse:
    """Read `rows`, in any order, as float32 of shape (len(rows), n_columns)."""
    with h5py.File(path) as file:
        stored_indptr, overflow_indptr = file["indptr"][:], file["overflow_indptr"][:]
        codes, overflow = _map_dataset(file["codes"]), _map_dataset(file["overflow"])
        column_count = file.attrs["column_count"]
    indptr = compute_row_indptr(stored_indptr, rows)
    data, indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)
    starts, stops = stored_indptr[:-1][rows], stored_indptr[1:][rows]
    overflow_starts = overflow_indptr[:-1][rows]

    def unpack_chunk(chunk: slice) -> None:
        target = slice(indptr[chunk.start], indptr[chunk.stop])
        ranges = starts[chunk], stops[chunk], overflow_starts[chunk]
        decode_rows(codes, overflow, *ranges, data[target], indices[target])

    map_in_threads(unpack_chunk, _split_rows(indptr))
    return csr_array((data, indices, indptr), (len(rows), column_count))


def load_unpacking_kernel() -> None:
    """Load numba and the kernel now, so that forked processes inherit them."""
    dtypes = np.uint8, np.uint32, np.int64, np.int64, np.int64, np.float32, np.int32
    decode_rows(*(np.empty(0, dtype) for dtype in dtypes))


def _split_rows(indptr: Array) -> list[slice]:
    row_count = len(indptr) - 1
    return list(iter_chunks(row_count, int(indptr[-1]) // max(row_count, 1)))


def _map_dataset(dataset: h5py.Dataset) -> Array:
    if not dataset.size:
        return dataset[:]
    offset = dataset.id.get_offset()
    return np.asarray(np.memmap(dataset.file.filename, dataset.dtype, "c", offset, dataset.shape))
