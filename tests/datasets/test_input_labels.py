import anndata
import numpy as np
import pandas as pd
import pytest

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample


@pytest.fixture
def twin_samples(adata_pair):
    """Two samples of different cells with equal barcodes, and the true label in `truth`."""
    rna = adata_pair[0]
    rna.obs = rna.obs[[]].assign(truth=rna.obs["cell_type"].astype(str))
    first, second = rna[:450].copy(), rna[450:].copy()
    second.obs_names = first.obs_names
    return {"a": first, "b": second}


def write_labels(path, samples, templates, **columns):
    tables = [
        pd.DataFrame(
            {
                "barcode": [template.format(name[:-2]) for name in adata.obs_names],
                "cell_type": adata.obs["truth"],
            }
        )
        for adata, template in zip(samples.values(), templates, strict=True)
    ]
    pd.concat(tables).assign(**columns).to_csv(path, index=False)
    return path


def load_with_labels(samples, path):
    samples = [Sample(name, {"rna": adata, "labels": path}) for name, adata in samples.items()]
    return load_dataset(samples, LoadOptions())


def assert_labels_are_true(dataset, cell_count=900):
    assert list(dataset.cells["label"]) == list(dataset.user_obs["truth"])
    assert len(dataset.cells) == cell_count


@pytest.mark.parametrize(
    ("templates", "columns"),
    [
        (["{}-1", "{}-2"], {}),
        (["{}-2", "{}-1"], {}),
        (["a_{}-1", "b_{}-1"], {}),
        (["{}-1_1", "{}-1_2"], {}),
        (["{}-1", "{}-1"], {"sample": np.repeat(["a", "b"], 450)}),
        (["{}", "{}"], {"orig.ident": np.repeat(["x", "y"], 450)}),
    ],
)
def test_each_sample_gets_its_own_labels(twin_samples, tmp_path, templates, columns):
    path = write_labels(tmp_path / "labels.csv", twin_samples, templates, **columns)
    assert_labels_are_true(load_with_labels(twin_samples, path))


@pytest.mark.parametrize("templates", [["{}-1", "{}-2"], ["x_{}", "y_{}"]])
def test_undecidable_samples_are_rejected(twin_samples, tmp_path, templates):
    for adata in twin_samples.values():
        adata.obs["truth"] = np.resize(["B", "T"], 450)
    path = write_labels(tmp_path / "labels.csv", twin_samples, templates)
    with pytest.raises(InputError, match="Add a column 'sample'"):
        load_with_labels(twin_samples, path)


def test_suffixes_of_the_matrices_decide_without_the_counts(twin_samples, tmp_path):
    for adata, labels in zip(twin_samples.values(), ("BT", "MN"), strict=True):
        adata.obs["truth"] = np.resize(list(labels), 450)
    path = write_labels(tmp_path / "labels.csv", twin_samples, ["{}-1", "{}-2"])
    twin_samples["b"].obs_names = twin_samples["b"].obs_names.str.replace("-1", "-2")
    assert_labels_are_true(load_with_labels(twin_samples, path))


def test_table_of_one_sample_does_not_label_another(twin_samples, tmp_path):
    path = write_labels(tmp_path / "labels.csv", {"a": twin_samples["a"]}, ["{}-1"])
    with pytest.raises(InputError, match="'a' and 'b' match the same 450 rows"):
        load_with_labels(twin_samples, path)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("is_unique", [False, True])
def test_batches_of_one_file_get_their_own_labels(twin_samples, tmp_path, is_unique):
    names = np.repeat(["a", "b"], 450)
    path = write_labels(tmp_path / "labels.csv", twin_samples, ["{}", "{}"], sample=names)
    pooled = anndata.concat(dict(reversed(twin_samples.items())), label="batch")
    if is_unique:
        pooled.obs_names_make_unique()
    assert_labels_are_true(load_with_labels({"pooled": pooled}, path))


def test_table_that_lists_few_cells_is_rejected(twin_samples, tmp_path):
    path = write_labels(tmp_path / "labels.csv", {"a": twin_samples["a"][:40]}, ["{}-1"])
    with pytest.raises(InputError, match=r"labels.csv: the table lists only 40 of the 450 cells"):
        load_with_labels({"a": twin_samples["a"]}, path)


@pytest.mark.parametrize("has_row_numbers", [True, False])
def test_the_barcode_column_is_found_by_its_content(
    tiny, load_inputs, assert_matches_reference, tmp_path, has_row_numbers
):
    table = tiny.rna.cells.assign(CB=tiny.rna.cells.index).reset_index(drop=True)
    table.to_csv(tmp_path / "labels.csv", index=has_row_numbers)
    assert_matches_reference(load_inputs(labels=tmp_path / "labels.csv"))
