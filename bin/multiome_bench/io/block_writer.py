"""Writing a sparse matrix that does not fit in memory into an AnnData's HDF5 file."""

from itertools import batched

import h5py
import numpy as np
from isal import isal_zlib

from multiome_bench.numerics.packed import Matrix, list_blocks
from multiome_bench.numerics.sparse import get_row_block
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.progress import track_progress
from multiome_bench.utils.typing import Array

ELEMENTS_PER_CHUNK = 1 << 16
BLOCKS_PER_BATCH = 8


def write_csr_blocks(group: h5py.Group, matrix: Matrix) -> None:
    """Replace the arrays of the CSR matrix in `group`, which has the shape of `matrix`.

    They are compressed with HDF5's standard gzip filter. HDF5's own compressor is five times slower
    than ISA-L and has one thread, so the chunks are compressed here.
    """
    # Shuffling exposes the equal upper bytes of indices, but would hide the repeated values.
    data = _ChunkWriter(group, "data", np.float32, shuffle=False)
    indices = _ChunkWriter(group, "indices", np.int32, shuffle=True)
    row_sizes = [np.zeros(1, np.int64)]
    batches = batched(list_blocks(matrix), BLOCKS_PER_BATCH, strict=False)
    for batch in track_progress(batches, f"Writing {group.name}"):
        blocks = map_in_threads(lambda rows: get_row_block(matrix, rows), batch)
        data.append([block.data for block in blocks])
        indices.append([block.indices for block in blocks])
        row_sizes += [np.diff(block.indptr) for block in blocks]
    data.flush()
    indices.flush()
    indptr = np.concatenate(row_sizes).cumsum()
    del group["indptr"]
    group["indptr"] = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr


class _ChunkWriter:
    """Appends to a compressed one-dimensional dataset, which replaces `group[name]`."""

    def __init__(self, group: h5py.Group, name: str, dtype: type, *, shuffle: bool) -> None:
        del group[name]
        self._dataset = group.create_dataset(
            name,
            (0,),
            dtype,
            maxshape=(None,),
            chunks=(ELEMENTS_PER_CHUNK,),
            compression="gzip",
            shuffle=shuffle,
        )
        self._shuffle = shuffle
        self._pending: Array = np.empty(0, dtype)

    def append(self, arrays: list[Array]) -> None:
        """Write all complete chunks, and keep the remaining elements."""
        values = np.concatenate([self._pending, *arrays], dtype=self._pending.dtype)
        size = len(values) - len(values) % ELEMENTS_PER_CHUNK
        chunks = map_in_threads(self._compress_chunk, values[:size].reshape(-1, ELEMENTS_PER_CHUNK))
        offset = len(self._dataset)
        self._dataset.resize((offset + size,))
        for index, chunk in enumerate(chunks):
            self._dataset.id.write_direct_chunk((offset + index * ELEMENTS_PER_CHUNK,), chunk)
        self._pending = values[size:].copy()

    def flush(self) -> None:
        """Write the last, incomplete chunk."""
        length = len(self._dataset) + len(self._pending)
        self.append([np.zeros(-length % ELEMENTS_PER_CHUNK, self._pending.dtype)])
        self._dataset.resize((length,))

    def _compress_chunk(self, values: Array) -> bytes:
        if self._shuffle:
            values = values.view(np.uint8).reshape(len(values), -1).T.copy()
        return isal_zlib.compress(values.data, 1)
