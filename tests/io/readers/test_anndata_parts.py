"""Every layout of an AnnData or MuData gives the same counts, and unused matrices stay on disk."""

import gzip
import shutil
import tracemalloc
from contextlib import closing

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.sparse import random_array

from multiome_bench.io.readers.matrices import read_modalities


def assert_counts_equal(source, expected, modality="rna"):
    assay = read_modalities(source)[modality]
    assert (assay.counts[:] != expected.X).nnz == 0
    assert list(assay.features.index) == list(expected.var_names)
    assert list(assay.cells.index) == list(expected.obs_names)
    return assay


@pytest.fixture
def scaled_adata(adata_pair):
    """A dense scaled X of some genes, with all counts in `raw`."""
    adata = adata_pair[0].copy()
    adata.raw = adata.copy()
    adata = adata[:, 10:60].copy()
    adata.X = adata.X.toarray() - 0.3
    return adata


def test_seurat_disk_file_is_read(scaled_adata, adata_pair, tmp_path):
    path = tmp_path / "seurat.h5ad"
    scaled_adata.write_h5ad(path)
    with h5py.File(path, "a") as file:
        del file["raw/var"]
        file["raw/var/_index"] = list(adata_pair[0].var_names)
        file["raw/var"].attrs["_index"] = ["_index"]
        file["raw"].attrs.clear()
        file.attrs.clear()
    assert_counts_equal(path, adata_pair[0])
    with pytest.warns(Warning):  # noqa: PT030
        adata = anndata.read_h5ad(path)
    assert_counts_equal(adata, adata_pair[0])


def test_file_of_anndata_0_6_is_read(adata_pair, tmp_path):
    """Tables are structured arrays, categories are in `uns`, and `raw` has dotted names."""
    rna = adata_pair[0]
    codes, categories = pd.factorize(rna.obs["cell_type"])
    names = np.array(list(rna.var_names), "S")
    path = tmp_path / "old.h5ad"
    with h5py.File(path, "w") as file:
        barcodes = np.array(list(rna.obs_names), "S")
        file["obs"] = np.rec.fromarrays([barcodes, codes], names="index,cell_type")
        file["uns/cell_type_categories"] = np.array(list(categories), "S")
        file["var"] = np.rec.fromarrays([names[:50]], names="index")
        file["raw.var"] = np.rec.fromarrays([names], names="index")
        file["X"] = rna.X[:, :50].toarray() - 0.3
        for key in ("data", "indices", "indptr"):
            file[f"raw.X/{key}"] = getattr(rna.X, key)
        file["raw.X"].attrs.update({"h5sparse_format": "csr", "h5sparse_shape": rna.shape})
    (tmp_path / "old.h5ad.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    for source in (path, tmp_path / "old.h5ad.gz"):
        assay = assert_counts_equal(source, rna)
        assert list(assay.cells["cell_type"]) == list(rna.obs["cell_type"])


@pytest.mark.filterwarnings("ignore")
def test_zarr_stores_are_read(scaled_adata, adata_pair, tmp_path):
    rna, atac = adata_pair
    scaled_adata.write_zarr(tmp_path / "pair/rna.zarr")
    atac.write_zarr(tmp_path / "pair/atac.zarr")
    mudata.MuData({"rna": scaled_adata, "atac": atac}).write_zarr(tmp_path / "both.zarr")
    sources = [
        tmp_path / "pair",
        tmp_path / "both.zarr",
        shutil.make_archive(tmp_path / "flat.zarr", "zip", tmp_path / "both.zarr"),
        shutil.make_archive(tmp_path / "nested", "zip", tmp_path, "both.zarr"),
    ]
    for source in sources:
        assert_counts_equal(source, rna)
        assert_counts_equal(source, atac, "atac")


def test_zarr_store_of_format_2_is_read(tmp_path):
    root = zarr.open_group(tmp_path / "rna.zarr", mode="w", zarr_format=2)
    root["X"] = np.array([[1, 0], [2, 3]])
    for name, index in {"obs": ["AC", "GT"], "var": ["A", "B"]}.items():
        table = root.create_group(name)
        table["_index"] = np.array(index)
        table.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        table.attrs.update({"_index": "_index", "column-order": []})
    assay = read_modalities(tmp_path / "rna.zarr")["rna"]
    assert assay.counts[:].toarray().tolist() == [[1, 0], [2, 3]]
    assert list(assay.cells.index) == ["AC", "GT"]


def test_dense_float16_is_read(adata_pair, tmp_path):
    adata = adata_pair[0].copy()
    adata.X = adata.X.toarray().astype(np.float16)
    adata.write_h5ad(tmp_path / "rna.h5ad", compression="gzip")
    for source in (adata, tmp_path / "rna.h5ad"):
        assert_counts_equal(source, adata_pair[0])


@pytest.mark.filterwarnings("ignore")
def test_backed_objects_are_read(scaled_adata, adata_pair, tmp_path):
    rna, atac = adata_pair
    scaled_adata.write_h5ad(tmp_path / "scaled.h5ad")
    rna.write_h5ad(tmp_path / "rna.h5ad")
    mudata.MuData({"rna": scaled_adata, "atac": atac}).write_h5mu(tmp_path / "both.h5mu")
    for name in ("scaled.h5ad", "rna.h5ad"):
        adata = anndata.read_h5ad(tmp_path / name, backed="r")
        with closing(adata.file):
            assert_counts_equal(adata, rna)
            assert_counts_equal(adata[10:50], rna[10:50])
    mdata = mudata.read_h5mu(tmp_path / "both.h5mu", backed="r")
    with closing(mdata.file):
        assert_counts_equal(mdata, rna)
        assert_counts_equal(mdata, atac, "atac")


def test_users_object_is_not_modified(adata_pair):
    rna = adata_pair[0][:, ::-1].copy()
    rna.X.data[0] = 0
    data, indices = rna.X.data.copy(), rna.X.indices.copy()
    assert read_modalities(rna)["rna"].counts.nnz == len(data) - 1
    assert np.array_equal(rna.X.data, data)
    assert np.array_equal(rna.X.indices, indices)


@pytest.mark.parametrize("offset", [0, 0.3], ids=["counts", "scaled"])
def test_dense_matrix_is_never_loaded_whole(tmp_path, offset):
    counts = random_array((4000, 3000), density=0.01, rng=0, dtype=np.float32).tocsr().ceil()
    adata = anndata.AnnData(counts)
    adata.raw = adata.copy()
    adata.X = counts.toarray() - offset
    adata.write_h5ad(tmp_path / "rna.h5ad")
    tracemalloc.start()
    try:
        assay = read_modalities(tmp_path / "rna.h5ad")["rna"]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (assay.counts[:] != counts).nnz == 0
    assert peak_bytes < adata.X.nbytes / 3


def test_r_object_in_a_directory_is_read(shared, tmp_path):
    (tmp_path / "rna.RDS").symlink_to(shared / "data/r_objects/pbmc_small_v4.rds")
    assert read_modalities(tmp_path, "counts")["rna"].counts.shape == (80, 230)
