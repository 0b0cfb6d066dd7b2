import shutil

import numpy as np
import pytest

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample


def load_rna(rna, **options):
    return load_dataset([Sample("a", {"rna": rna})], LoadOptions(**options))


@pytest.mark.parametrize("modalities", [["rna", "atac"], ["rna"]])
def test_copy_of_a_sample_is_rejected(tiny_files, tmp_path, modalities):
    path = tiny_files / "multiome.h5mu"
    samples = [
        Sample("a", dict.fromkeys(["rna", "atac"], path)),
        Sample("b", dict.fromkeys(modalities, shutil.copy(path, tmp_path))),
    ]
    with pytest.raises(InputError, match="'a' and 'b' have cells with identical counts"):
        load_dataset(samples, LoadOptions())


def test_copy_of_a_sample_with_other_barcodes_is_rejected(adata_pair):
    copy = adata_pair[0][::-1].copy()
    copy.obs_names = "b_" + copy.obs_names
    samples = [Sample("a", {"rna": adata_pair[0]}), Sample("b", {"rna": copy})]
    with pytest.raises(InputError, match="identical counts"):
        load_dataset(samples, LoadOptions())


def test_modalities_of_one_file_may_be_unpaired_samples(tiny, tiny_files, tmp_path):
    tiny.rna.cells.to_csv(tmp_path / "labels.csv")
    samples = [
        Sample(name, {name: tiny_files / "multiome.h5mu", "labels": tmp_path / "labels.csv"})
        for name in ("rna", "atac")
    ]
    assert (load_dataset(samples, LoadOptions()).cells["label"] != "").sum() == 1800


@pytest.mark.parametrize("batch_key", ["cell_type", "renamed", "subtype"])
def test_batches_that_determine_the_labels_are_rejected(adata_pair, batch_key):
    rna = adata_pair[0]
    codes = rna.obs["cell_type"].factorize()[0]
    rna.obs = rna.obs.assign(renamed=codes, subtype=2 * codes + np.arange(900) % 2)
    with pytest.raises(InputError, match=f"batch column '{batch_key}' determines the labels"):
        load_rna(rna, batch_key=batch_key)


def test_batches_may_determine_a_further_label_column(adata_pair):
    cells = load_rna(adata_pair[0], label_keys=["cell_type", "site"]).cells
    assert set(cells["label2"]) == {"site1", "site2"}


def test_sorted_populations_may_be_samples(adata_pair):
    rna = adata_pair[0]
    groups = rna.obs.groupby("cell_type").indices
    samples = [Sample(name, {"rna": rna[rows].copy()}) for name, rows in groups.items()]
    cells = load_dataset(samples, LoadOptions()).cells
    assert list(cells["label"]) == list(cells["sample"])


@pytest.mark.parametrize("values", [np.arange(900) % 400, np.arange(900) % 60 / 7])
def test_measurements_are_rejected_as_labels(adata_pair, values):
    rna = adata_pair[0]
    rna.obs["cell_type"] = values
    with pytest.raises(InputError, match="holds measurements or identifiers"):
        load_rna(rna)
    assert (load_rna(rna, label_keys=()).cells["label"] == "").all()


def test_missing_labels_error_names_every_source(adata_pair):
    rna = adata_pair[0]
    del rna.obs["cell_type"]
    message = load_rna(rna).diagnostics.missing_inputs["labels"]
    assert all(name in message for name in ("--labels", "--marker_genes", "--label_by_clusters"))


def test_a_small_sample_may_have_many_named_types(adata_pair):
    rna = adata_pair[0][:300].copy()
    rna.obs["cell_type"] = [f"type {index % 60}" for index in range(300)]
    assert load_rna(rna).cells["label"].nunique() == 60
