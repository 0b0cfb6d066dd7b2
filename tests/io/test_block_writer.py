import h5py
import numpy as np
import pytest
from anndata.io import read_elem, write_elem
from scipy.sparse import csr_array, random_array

from multiome_bench.io import block_writer
from multiome_bench.numerics import packed


@pytest.mark.parametrize("entry_count", [0, 5, 640, 999])
def test_matrix_is_read_back_across_chunk_and_batch_bounds(entry_count, tmp_path, monkeypatch):
    monkeypatch.setattr(block_writer, "ELEMENTS_PER_CHUNK", 64)
    monkeypatch.setattr(packed, "ENTRIES_PER_BLOCK", 30)
    rng = np.random.default_rng(0)
    matrix = random_array((50, 100_000), density=entry_count / 5e6, dtype=np.float32, rng=rng)
    with h5py.File(tmp_path / "matrix.h5", "w") as file:
        write_elem(file, "X", csr_array(matrix.shape, dtype=np.float32))
        block_writer.write_csr_blocks(file["X"], packed.pack_matrix(matrix.tocsr()))
        stored = read_elem(file["X"])
    assert (stored.nnz, stored.dtype) == (entry_count, np.float32)
    assert (stored != matrix).nnz == 0
