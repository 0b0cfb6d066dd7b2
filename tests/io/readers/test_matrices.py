import gzip

import h5py
import mudata
import numpy as np
import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.readers.matrices import read_modalities


@pytest.mark.parametrize(
    "convert",
    [lambda x: x.tocsc(), lambda x: x.toarray().astype(float), lambda x: x.astype("int16")],
    ids=["csc", "dense", "int16"],
)
def test_h5ad_storage_format_and_order_do_not_affect_the_dataset(
    adata_pair, load_inputs, assert_matches_reference, convert
):
    rng = np.random.default_rng(0)
    rna, atac = (
        adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
        for adata in adata_pair
    )
    rna.X, atac.X = convert(rna.X), convert(atac.X)
    assert_matches_reference(load_inputs(rna, atac))


def test_h5mu_may_have_modality_aliases_and_global_labels(
    adata_pair, load_inputs, assert_matches_reference, tmp_path
):
    rna, atac = adata_pair
    cells, rna.obs = rna.obs, rna.obs[[]]
    mdata = mudata.MuData({"GEX": rna, "peaks": atac})
    mdata.obs["Cell Type"] = cells["cell_type"]
    mdata.write_h5mu(tmp_path / "multiome.h5mu")
    assert_matches_reference(load_inputs(tmp_path / "multiome.h5mu"))


def test_gzipped_h5ad_is_read(combined_adata, load_inputs, assert_matches_reference, tmp_path):
    combined_adata.write_h5ad(tmp_path / "multiome.h5ad")
    content = gzip.compress((tmp_path / "multiome.h5ad").read_bytes(), 1)
    (tmp_path / "multiome.h5ad.gz").write_bytes(content)
    assert_matches_reference(load_inputs(tmp_path / "multiome.h5ad.gz"))


@pytest.mark.parametrize("size", [0, 5000])
def test_empty_or_truncated_file_is_rejected(load_inputs, tiny_files, tmp_path, size):
    (tmp_path / "truncated.h5mu").write_bytes((tiny_files / "multiome.h5mu").read_bytes()[:size])
    with pytest.raises(InputError, match=r"truncated.h5mu: cannot be read"):
        load_inputs(tmp_path / "truncated.h5mu")


def test_directory_with_one_h5ad_per_modality_is_read(
    adata_pair, load_inputs, assert_matches_reference, tmp_path
):
    """As in the bone marrow data, X is normalized and the counts are floats in a layer."""
    (tmp_path / "sample").mkdir()
    for name, adata in zip(("rna", "atac"), adata_pair, strict=True):
        adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
        adata.write_h5ad(tmp_path / f"sample/{name}.h5ad")
    dataset = load_inputs(tmp_path / "sample")
    assert_matches_reference(dataset)
    assert dataset.diagnostics.notes[0] == "Counts: RNA from counts, ATAC from counts."

    (tmp_path / "sample/atac.h5ad").unlink()
    dataset = load_inputs(tmp_path / "sample")
    assert (len(dataset.cells), list(dataset.diagnostics.missing_inputs)) == (900, ["atac"])


def test_h5mu_in_legacy_format_is_read(tiny, tmp_path):
    """The encoding of anndata 0.7: untyped arrays, and categories stored by reference."""

    def write_data_frame(parent, name, index, feature_type=None):
        group = parent.create_group(name)
        group["_index"] = list(index)
        group.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        group.attrs["_index"] = "_index"
        group.attrs["column-order"] = ["feature_types"] if feature_type else []
        if feature_type:
            group["__categories/feature_types"] = [feature_type]
            group["__categories/feature_types"].attrs["ordered"] = False
            group["feature_types"] = np.zeros(len(index), np.int8)
            group["feature_types"].attrs["categories"] = group["__categories/feature_types"].ref

    with h5py.File(tmp_path / "legacy.h5mu", "w") as file:
        write_data_frame(file, "obs", tiny.rna.cells.index)
        for name, feature_type in (("rna", "Gene Expression"), ("atac", "Peaks")):
            assay, group = getattr(tiny, name), file.create_group(f"mod/{name}")
            write_data_frame(group, "obs", assay.cells.index)
            write_data_frame(group, "var", assay.features.index, feature_type)
            for key in ("data", "indices", "indptr"):
                group[f"X/{key}"] = getattr(assay.counts, key)
            group["X"].attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
            group["X"].attrs["shape"] = assay.counts.shape
    modalities = read_modalities(tmp_path / "legacy.h5mu")
    for name in ("rna", "atac"):
        assert (modalities[name].counts[:] != getattr(tiny, name).counts).nnz == 0
        assert list(modalities[name].features.index) == list(getattr(tiny, name).features.index)


def test_real_h5ad_directories_are_read(shared, load_inputs):
    annotation_path = shared / "data/genes/hg38.bed.gz"
    bone_marrow = load_inputs(shared / "data/bmmc_500", genes=annotation_path)
    assert (len(bone_marrow.cells), bone_marrow.cells["label"].nunique()) == (500, 21)
    assert bone_marrow.diagnostics.notes[0] == "Counts: RNA from counts, ATAC from counts."
    assert len(load_inputs(shared / "data/pbmc3k_rna", genes=annotation_path).cells) == 2700


def test_real_h5mu_in_legacy_format_is_read(shared):
    modalities = read_modalities(shared / "data/pbmc_fragments/test_rna_atac.h5mu")
    assert modalities["rna"].counts.shape == (1000, 45)
    assert modalities["atac"].counts.shape == (1000, 174)
