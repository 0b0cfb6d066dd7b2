import numpy as np
import pytest

from multiome_bench.benchmark.preparation import prepare_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError


def test_cells_are_paired_by_barcode_and_unpaired_cells_are_reported(
    adata_pair, load_inputs, assert_matches_reference
):
    rna, atac = adata_pair
    atac.obs_names = "pilot_" + atac.obs_names.str.removesuffix("-1")
    assert_matches_reference(load_inputs(rna, atac))
    dataset = load_inputs(rna[50:].copy(), atac[:-100].copy())
    assert {
        "Dropped 100 cells of the RNA without a partner in the ATAC (850 in, 750 out).",
        "Dropped 50 cells of the ATAC without a partner in the RNA (800 in, 750 out).",
    } <= set(dataset.diagnostics.notes)
    atac.obs_names = rna.obs_names.str[:-2].str[::-1] + "-1"
    with pytest.raises(InputError, match=r"only 0 barcodes.*translate"):
        load_inputs(rna, atac)


def test_same_barcode_in_two_batches_is_two_cells(adata_pair, combined_adata, load_inputs):
    combined_adata.obs["batch"] = np.repeat(["x", "y"], 450)
    combined_adata.obs.index = [*combined_adata.obs_names[:450]] * 2
    dataset = load_inputs(combined_adata)
    assert (len(dataset.cells), dataset.cells["barcode"].nunique()) == (900, 450)
    assert dataset.assays["atac"].counts.sum() == adata_pair[1].X.sum()


def test_unlabelled_and_excluded_cells_are_dropped_and_counted(adata_pair, load_inputs):
    rna, atac = adata_pair
    rna.obs["cell_type"] = ["a"] * 400 + ["b"] * 400 + ["junk"] * 70 + [None] * 20 + ["NA"] * 10
    dataset = load_inputs(rna, atac, LoadOptions(exclude_labels=["junk"]))
    assays, summary = prepare_dataset("pilot", dataset, ["cell_type"])
    assert len(assays["rna"]) == len(assays["atac"]) == 800
    lines = "\n".join(summary["lines"])
    assert "Dropped 70 cells labelled junk, by --exclude_labels (900 in, 830 out)." in lines
    assert "Dropped 30 cells without a label" in lines


@pytest.mark.parametrize(
    "options", [LoadOptions(label_keys=["celltype"]), LoadOptions(batch_key="donors")]
)
def test_unknown_column_error_suggests_the_nearest_match(load_inputs, options):
    with pytest.raises(InputError, match=r"Did you mean '(cell_type|donor)'"):
        load_inputs(options=options)


def test_implausible_loss_in_pairing_is_rejected(adata_pair, load_inputs):
    rna, atac = adata_pair
    with pytest.raises(InputError, match=r"only 50 of 900 cells are left.*without a partner"):
        load_inputs(rna, atac[:50].copy())


def test_empty_droplets_of_an_unfiltered_matrix_are_a_plausible_loss(adata_pair, load_inputs):
    rna, atac = adata_pair
    rna.X = rna.X.multiply(np.arange(900)[:, None] < 100).tocsr()
    rna.X.eliminate_zeros()
    assert len(load_inputs(rna, atac[:100].copy()).cells) == 100
