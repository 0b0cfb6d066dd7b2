"""The files between stages are written without anndata, but anndata must be able to read them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad
from scipy.sparse import csr_array, eye_array, random_array

from multiome_bench.assay import AssaySelection
from multiome_bench.contract import Imputation, Result
from multiome_bench.io.artifacts import store

CELLS = pd.DataFrame({"data_type": ["scRNA", "é", "scRNA"]}, list("abc"))
EMBEDDING = np.arange(6.0).reshape(3, 2)


def test_anndata_and_read_assay_return_the_written_assay(tiny, tmp_path):
    store.write_assays(tmp_path, {"rna": tiny.rna})
    adata = read_h5ad(tmp_path / "rna.h5ad")
    assert (tiny.rna.counts != adata.X).nnz == 0
    assert adata.var.astype(str).equals(tiny.rna.features.astype(str))

    rows = np.array([5, 6, 7, 2, 899, 0])
    assay = store.read_assay(tmp_path, "rna", rows)
    assert (assay.counts != tiny.rna.counts[rows]).nnz == 0
    assert assay.cells.astype(str).equals(adata.obs.iloc[rows].astype(str))


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_selections_of_the_same_rows_share_their_counts(
    tiny, tmp_path, monkeypatch, has_hard_links
):
    def refuse_link(*_arguments):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    writer, ranks = store.PackedAssayWriter(), np.random.default_rng(0).permutation(len(tiny.rna))
    doubled = replace(tiny.rna, counts=2 * tiny.rna.counts)
    cases = [(tiny.rna, [7, 2, 5], "a"), (tiny.rna, [5, 7, 2], "a")]
    cases += [(tiny.rna, [5, 7, 3], "a"), (doubled, [5, 7, 2], "b")]
    for index, (assay, rows, key) in enumerate(cases):
        directory = tmp_path / str(index)
        selection = AssaySelection(assay, np.array(rows), CELLS)
        writer.write_assay(directory, "rna", selection, ranks, key)
        stored = store.read_assay(directory, "rna")
        assert (stored.counts != assay.counts[rows]).nnz == 0
        assert list(stored.cells.index) == list(CELLS.index)
        assert stored.features.index.equals(assay.features.index)
    inodes = {path.stat().st_ino for path in tmp_path.glob("*/rna.counts.h5")}
    assert len(inodes) == (3 if has_hard_links else 4)


@pytest.mark.parametrize("write_assays", [store.write_assays, store.write_packed_assays])
def test_all_zero_assay_round_trips(tiny, tmp_path, write_assays):
    empty_assay = replace(tiny.rna, counts=csr_array(tiny.rna.counts.shape, dtype=np.float32))
    write_assays(tmp_path, {"rna": empty_assay})
    counts = store.read_assay(tmp_path, "rna").counts
    assert (counts.shape, counts.nnz) == (empty_assay.counts.shape, 0)
    assert store.has_assay(tmp_path, "rna")
    assert not store.has_assay(tmp_path, "atac")


def test_anndata_reads_a_result(tmp_path):
    result = Result(EMBEDDING, np.array([1, 0, 1]), graph=eye_array(3, format="csr"))
    store.write_result(tmp_path / "result.h5ad", result, CELLS)
    adata = read_h5ad(tmp_path / "result.h5ad")
    assert adata.obs.to_dict("list") == {
        "data_type": list(CELLS["data_type"]),
        "cluster": list("101"),
    }
    assert (adata.obsm["X_integrated"].sum(), adata.obsp["connectivities"].nnz) == (15, 3)


def test_anndata_and_read_imputation_return_the_written_imputation(tmp_path):
    path = tmp_path / "imputed.h5ad"
    features = pd.Index(["w", "x"])
    imputation = Imputation(CELLS.index, features[1:], EMBEDDING, np.ones((2, 1)), logits=True)
    store.write_imputation(path, imputation, features)
    adata = read_h5ad(path)
    assert (adata.X @ adata.varm["basis"]).tolist() == [[1], [5], [9]]
    assert list(adata.uns["columns"]) == [1]

    imputation = store.read_imputation(path, features)
    assert list(imputation.features) == ["x"]
    assert (imputation.weights @ imputation.basis).tolist() == [[1], [5], [9]]
    assert (list(imputation.cells), imputation.logits) == (list("abc"), True)


def test_a_sparse_basis_is_compressed(tmp_path):
    path, features = tmp_path / "imputed.h5ad", pd.RangeIndex(500_000).astype(str)
    basis = random_array((3, len(features)), density=0.1, format="csr", rng=0).ceil()
    store.write_imputation(path, Imputation(CELLS.index, features, np.eye(3), basis), features)
    imputation = store.read_imputation(path, features)
    assert (imputation.basis != basis).nnz == 0
    assert imputation.features.equals(features)
    assert path.stat().st_size < 3 * basis.nnz
