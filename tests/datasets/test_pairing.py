import anndata
import numpy as np
import pytest
from mudata import MuData

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")


@pytest.fixture
def numbered_pair(adata_pair):
    """RNA and ATAC with a column that identifies each cell in the result."""
    for name, adata in zip(("rna", "atac"), adata_pair, strict=True):
        adata.obs = adata.obs[[]].assign(**{f"{name}_number": range(900)})
    return adata_pair


def load_pair(rna, atac, **options):
    return load_dataset([Sample("a", {"rna": rna, "atac": atac})], LoadOptions(**options))


def count_correct_pairs(dataset):
    assert dataset.user_obs["rna_number"].equals(dataset.user_obs["atac_number"])
    return len(dataset.cells)


def concatenate_batches(pair, repeat_count, *, label="batch", keys=("xy", "yx"), suffix=None):
    """Split `pair` into two batches with `repeat_count` equal barcodes, in opposite orders."""
    results = []
    for adata, step, names in zip(pair, (1, -1), keys, strict=True):
        first, second = adata[:450].copy(), adata[450:].copy()
        second.obs_names = [*first.obs_names[:repeat_count], *second.obs_names[repeat_count:]]
        result = anndata.concat([first, second][::step], label=label, keys=list(names))
        if suffix:
            result.obs_names += np.repeat(suffix, 450)
        result.obs_names_make_unique()
        results.append(result)
    return results


def test_row_numbers_pair_cells_only_within_one_file(numbered_pair):
    rna, atac = numbered_pair
    rna.obs_names = atac.obs_names = list(map(str, range(900)))
    with pytest.raises(InputError, match="row numbers do not identify cells"):
        load_pair(rna, atac)
    mdata = MuData({"rna": rna, "atac": atac})
    assert count_correct_pairs(load_pair(mdata, mdata)) == 900


@pytest.mark.parametrize(
    ("repeat_count", "arguments"),
    [
        (450, {}),
        (450, {"label": "sample"}),
        (450, {"suffix": ["-0", "-1"]}),
        (10, {}),
        (10, {"keys": ("01", "01")}),
        (0, {"keys": ("01", "01")}),
    ],
)
def test_batches_in_different_orders_are_paired(numbered_pair, repeat_count, arguments):
    dataset = load_pair(*concatenate_batches(numbered_pair, repeat_count, **arguments))
    assert count_correct_pairs(dataset) == 900


def test_repeated_barcodes_without_batches_are_never_paired(numbered_pair):
    assert (
        count_correct_pairs(load_pair(*concatenate_batches(numbered_pair, 10, label=None))) == 880
    )
    with pytest.raises(InputError, match="900 cells have a barcode that was numbered"):
        load_pair(*concatenate_batches(numbered_pair, 450, label=None))


@pytest.mark.parametrize("key", ["batch", "cell_type"])
def test_conflicting_columns_are_named(adata_pair, key):
    rna, atac = adata_pair
    atac.obs[key] = rna.obs[key].to_numpy()[::-1]
    with pytest.raises(InputError, match=f"column '{key}' of RNA and of ATAC disagrees on"):
        load_pair(rna, atac)


def test_label_key_selects_a_modality(adata_pair):
    rna, atac = adata_pair
    atac.obs["cell_type"] = rna.obs["cell_type"].to_numpy()[::-1]
    cells = load_pair(rna, atac, label_keys=["atac:cell_type"]).cells
    assert list(cells["label"]) == list(atac.obs["cell_type"][cells["barcode"]])


def test_renamed_batches_are_no_conflict(adata_pair):
    rna, atac = adata_pair
    atac.obs["batch"] = "atac_" + rna.obs["batch"].astype(str)
    dataset = load_pair(rna, atac)
    assert (len(dataset.cells), set(dataset.cells["batch"])) == (900, set(rna.obs["batch"]))


@pytest.mark.parametrize("is_translated", [True, False])
def test_barcode_columns_overrule_names_that_count_the_rows(numbered_pair, is_translated):
    rna, atac = numbered_pair
    if is_translated:
        atac = atac[::-1].copy()
    else:
        atac.obs_names = atac.obs_names.str.replace("-1", "T-1")
    for adata in (rna, atac):
        adata.obs["barcode"] = adata.obs_names
        adata.obs_names = [f"cell_{index}" for index in range(900)]
    assert count_correct_pairs(load_pair(rna, atac)) == 900


@pytest.mark.parametrize("suffix", [None, ["-0", "-1"]])
def test_a_donor_column_separates_repeated_barcodes(numbered_pair, suffix):
    rna, atac = concatenate_batches(numbered_pair, 450, label="donor", suffix=suffix)
    assert count_correct_pairs(load_pair(rna, atac)) == 900


def test_donors_may_differ_between_modalities_if_barcodes_are_unique(numbered_pair):
    rna, atac = numbered_pair
    rna.obs["donor"], atac.obs["donor"] = np.arange(900) % 2, np.arange(900) % 3
    assert count_correct_pairs(load_pair(rna, atac)) == 900
