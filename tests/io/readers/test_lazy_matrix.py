import h5py
import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csc_array, csr_array

from multiome_bench.errors import InputError
from multiome_bench.io.readers.matrices import read_modalities
from multiome_bench.numerics import packed

COUNTS = np.random.default_rng(0).poisson(1, (400, 60)).astype(np.float32)


@pytest.fixture
def write_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "ENTRIES_PER_BLOCK", 1000)

    def write_file(matrix):
        adata = AnnData(matrix)
        adata.obs_names, adata.var_names = "cell" + adata.obs_names, "gene" + adata.var_names
        adata.write_h5ad(tmp_path / "rna.h5ad")
        return tmp_path / "rna.h5ad"

    return write_file


@pytest.mark.parametrize("convert", [csr_array, csc_array, np.array])
def test_blocks_give_the_whole_matrix(write_counts, convert):
    counts = read_modalities(write_counts(convert(COUNTS)))["rna"].counts
    np.testing.assert_array_equal(counts[:].toarray(), COUNTS)


@pytest.mark.parametrize(
    ("name", "value", "layer", "message"),
    [
        ("indices", 60, None, "indices must be from 0 to 59"),
        ("indices", -1, None, "indices must be from 0 to 59"),
        ("indptr", 5, None, "indptr must be 401 ascending numbers"),
        ("indptr", 10**6, None, "must both have 1000000 elements"),
        ("data", 0.5, None, "no raw counts"),
        ("data", -1, "X", "negative"),
        ("data", np.nan, "X", "missing or infinite"),
    ],
)
def test_invalid_element_of_the_last_block_is_rejected(write_counts, name, value, layer, message):
    path = write_counts(csr_array(COUNTS))
    with h5py.File(path, "r+") as file:
        file["X"][name][-1] = value
    with pytest.raises(InputError, match=message):
        read_modalities(path, layer)
