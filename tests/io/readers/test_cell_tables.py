import mudata
import numpy as np
import pandas as pd
import pytest

from multiome_bench.io.readers.cell_tables import build_cell_table

BARCODES = ["AAAACCCCGGGG-1", "CCCCGGGGTTTT-1", "GGGGTTTTAAAA-1", "TTTTAAAACCCC-1"]


def join_labels(modality_values, global_values, key="cell_type"):
    notes = []
    obs = pd.DataFrame({"cell_type": pd.Categorical(modality_values)}, BARCODES)
    global_obs = pd.DataFrame({key: pd.Categorical(global_values)}, BARCODES).iloc[::-1]
    labels = build_cell_table(obs, global_obs, "rna", notes)["cell_type"]
    return list(labels.astype(object).fillna("")), notes


@pytest.mark.parametrize("column", ["barcode", "Cell ID", "unusual_name"])
def test_row_numbers_are_replaced_by_barcodes(column):
    notes = []
    obs = pd.DataFrame({"cell": "T", column: BARCODES}, ["0", "2", "3", "7"])
    assert list(build_cell_table(obs, None, "", notes).index) == BARCODES
    assert repr(column) in notes[0]
    assert list(build_cell_table(obs.set_axis(list("abcd")), None, "", []).index) == list("abcd")


@pytest.mark.parametrize("in_mudata", [False, True])
def test_numbered_rows_in_different_orders_are_paired_by_barcode(
    adata_pair, load_inputs, assert_matches_reference, tmp_path, in_mudata
):
    rna, atac = adata_pair[0], adata_pair[1][::-1].copy()
    for adata in (rna, atac):
        adata.obs["barcode"] = adata.obs_names
        adata.obs_names = np.arange(adata.n_obs).astype(str)
    if in_mudata:
        mdata = mudata.MuData({"rna": rna, "atac": atac})
        mdata.obs["barcode"] = rna.obs["barcode"]
        mdata.write_h5mu(tmp_path / "both.h5mu")
        rna = atac = tmp_path / "both.h5mu"
    assert_matches_reference(load_inputs(rna, atac))


def test_top_level_labels_replace_those_of_a_modality(
    adata_pair, load_inputs, assert_matches_reference, tmp_path
):
    rna, atac = adata_pair
    labels = rna.obs["cell_type"]
    rna.obs["cell_type"] = np.resize(["neuron", "glia"], rna.n_obs)
    mdata = mudata.MuData({"rna": rna, "atac": atac})
    mdata.obs["cell_type"], mdata.obs["rna:cell_type"] = labels, rna.obs["cell_type"]
    mdata.write_h5mu(tmp_path / "both.h5mu")
    dataset = load_inputs(tmp_path / "both.h5mu")
    assert_matches_reference(dataset)
    assert any("top-level column 'cell_type'" in note for note in dataset.diagnostics.notes)


def test_missing_values_are_filled_only_if_the_columns_agree():
    assert join_labels(["B", "T", None, "T"], ["B", None, "NK", "T"]) == (["B", "T", "NK", "T"], [])
    assert join_labels(list("BTTT"), [None] * 4) == (list("BTTT"), [])
    assert join_labels(list("BTTT"), ["B", None, "CD4", "CD8"])[0] == ["B", "", "CD4", "CD8"]
    assert join_labels([1, 2, 3, 4], ["1", "2", "3", "4"]) == ([1, 2, 3, 4], [])


def test_prefixed_copy_does_not_replace_the_column_of_the_modality():
    labels, notes = join_labels(list("BTTT"), list("BBBT"), "rna:cell_type")
    assert labels == list("BTTT")
    assert "in 2 cells" in notes[0]
    assert join_labels(list("BTTT"), list("BBBT"), "atac:cell_type") == (list("BTTT"), [])


@pytest.mark.parametrize("suffix", ["", "-1"])
def test_batch_column_that_separates_equal_barcodes_is_kept(suffix):
    names = BARCODES + [barcode + suffix for barcode in BARCODES]
    obs = pd.DataFrame({"batch": list("bbbbaaaa")}, names)
    global_obs = pd.DataFrame({"batch": list("aaaabbbb")}, names)
    assert list(build_cell_table(obs, global_obs, "atac", [])["batch"]) == list("bbbbaaaa")
