import numpy as np
import pytest
from scipy.sparse import csr_array

from multiome_bench.io.artifacts.packed_counts import read_packed_counts, write_packed_counts


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [3, 0, 3], [1], []])
def test_entries_that_overflow_their_byte_round_trip(tmp_path, rows):
    # The distances 63 and 64, an empty row, unsorted and repeated columns, and a stored 0.
    indices = [62, 125, 189, 190, 63, 5, 5, 2**31 - 2]
    data = np.array([3, 4, 1, 2**24, 0, 2, 70_000, 9], np.float32)
    counts = csr_array((data, indices, [0, 4, 4, 7, 8]), (4, 2**31 - 1))
    write_packed_counts(tmp_path / "counts.h5", counts, np.arange(4))
    actual = read_packed_counts(tmp_path / "counts.h5", np.array(rows, int))
    expected = counts[np.array(rows, int)]
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    for name in ("data", "indices", "indptr"):
        assert getattr(actual, name).tolist() == getattr(expected, name).tolist()


def test_several_chunks_round_trip_in_under_two_bytes_an_entry(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    path, rng = tmp_path / "counts.h5", np.random.default_rng(0)
    stored_rows, order = rng.integers(len(tiny.atac), size=5000), rng.permutation(5000)
    write_packed_counts(path, tiny.atac.counts, stored_rows)
    counts = read_packed_counts(path, order)
    assert counts.nnz > 2**21
    assert (counts != tiny.atac.counts[stored_rows[order]]).nnz == 0
    assert path.stat().st_size < 2 * counts.nnz
