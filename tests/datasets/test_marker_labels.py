import re
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.pbmc_types import derive_pbmc_labels
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.presets import PRESETS


def write_markers(path, rna, labels, genes_per_type):
    """Write each cell type's genes with the highest mean count relative to all types."""
    means = rna.to_df().groupby(labels, observed=True).mean()
    enrichment = ((means + 0.1) / (means.mean() + 0.1)).stack()
    markers = enrichment.groupby(level=0, observed=True, group_keys=False).nlargest(genes_per_type)
    markers.index.to_frame(name=["cell_type", "gene"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def distinct_rna():
    """RNA and its labels. The types are as distinct as lineages, unlike the preset's sisters."""
    rna = simulate_sample(replace(PRESETS["tiny"], type_effect=2), 0).rna.to_anndata()
    return rna, rna.obs.pop("cell_type")


def test_derived_labels_match_distinct_simulated_cell_types(distinct_rna, tmp_path):
    rna, true_labels = distinct_rna
    markers_path = write_markers(tmp_path / "markers.csv", rna, true_labels, genes_per_type=5)
    dataset = load_dataset([Sample("a", {"rna": rna, "markers": markers_path})], LoadOptions())
    assert any("model-labelled" in note for note in dataset.diagnostics.notes)
    expected_labels = true_labels[dataset.cells["barcode"]].to_numpy()
    assert set(dataset.cells["label"]) == set(expected_labels)
    for label in set(expected_labels):
        assert np.mean(expected_labels[dataset.cells["label"] == label] == label) > 0.9


def test_derived_labels_can_be_excluded(adata_pair, load_inputs, tmp_path):
    rna, atac = adata_pair
    true_labels = rna.obs.pop("cell_type")
    markers_path = write_markers(tmp_path / "markers.csv", rna, true_labels, genes_per_type=1)
    full = load_inputs(rna, atac, markers=markers_path)
    label = full.cells["label"].iloc[0]
    filtered = load_inputs(rna, atac, LoadOptions(exclude_labels=[label]), markers=markers_path)
    is_included = (full.cells["label"] != label).to_numpy()
    assert (filtered.diagnostics.excluded, len(filtered.user_obs)) == ({label}, is_included.sum())
    assert (filtered.assays["atac"].counts != full.assays["atac"].counts[is_included]).nnz == 0


def test_derived_pbmc_labels_match_the_seurat_tutorial_lineages(shared):
    adata = anndata.read_h5ad(shared / "data/pbmc3k_rna/rna.h5ad")
    tutorial_labels = adata.obs.pop("cell_type").astype(str)
    markers_path = Path(__file__).parents[2] / "assets/markers/pbmc.csv"
    dataset = load_dataset([Sample("pbmc", {"rna": adata, "markers": markers_path})], LoadOptions())
    assert any("model-labelled" in note for note in dataset.diagnostics.notes)
    expected_labels = tutorial_labels[dataset.cells["barcode"]].to_numpy()
    lineage_by_prefix = {"B": "B", "Mono": "Mono", "NK": "NK", "DC": "DC", "CD": " T"}
    for prefix, lineage in lineage_by_prefix.items():
        has_prefix = dataset.cells["label"].str.startswith(prefix)
        assert np.mean([lineage in str(label) for label in expected_labels[has_prefix]]) > 0.9


def test_the_fine_pbmc_table_gives_three_types_of_monocytes(shared):
    _, counts = derive_pbmc_labels("pbmc_13_types")
    expected_types = {
        "CD14 mono": "CD14+ Mono",
        "intermediate mono": "CD14+ Mono",
        "CD16 mono": "FCGR3A+ Mono",
    }
    for derived_type, tutorial_type in expected_types.items():
        assert counts.loc[derived_type, tutorial_type] > 0.9 * counts.loc[derived_type].sum()


def test_clusters_without_a_type_are_named_or_rejected(distinct_rna, tmp_path):
    rna, true_labels = distinct_rna
    markers_path = write_markers(tmp_path / "markers.csv", rna, true_labels, genes_per_type=5)
    markers, sizes = pd.read_csv(markers_path), true_labels.value_counts()
    sample = Sample("a", {"rna": rna, "markers": markers_path})

    markers[markers["cell_type"] != sizes.index[0]].to_csv(markers_path, index=False)
    dataset = load_dataset([sample], LoadOptions())
    pattern = (
        rf"{(dataset.cells['label'] == '').sum()} of 900 .* above 0.2 .*cluster \d+ \(\d+ cells"
    )
    assert re.search(pattern, "\n".join(dataset.diagnostics.notes))

    markers[markers["cell_type"] == sizes.index[-1]].to_csv(markers_path, index=False)
    with pytest.raises(InputError, match="Add markers for the missing cell types"):
        load_dataset([sample], LoadOptions())


def test_clusters_label_a_pilot_in_any_cell_order(distinct_rna):
    rna, true_labels = distinct_rna
    dataset, reversed_dataset = (
        load_dataset([Sample("a", {"rna": adata})], LoadOptions(label_by_clusters=True))
        for adata in (rna, rna[::-1, ::-1].copy())
    )
    labels = dataset.cells["label"]
    assert labels.equals(reversed_dataset.cells["label"])
    assert labels.value_counts().index[0] == "cluster_01"
    assert adjusted_rand_score(true_labels[dataset.cells["barcode"]], labels) > 0.9
    assert "labels" not in dataset.diagnostics.missing_inputs
    assert any("model-labelled" in note for note in dataset.diagnostics.notes)


def test_label_by_clusters_rejects_another_source_of_labels(adata_pair):
    rna, options = adata_pair[0], LoadOptions(label_by_clusters=True)
    with pytest.raises(InputError, match="the input has labels"):
        load_dataset([Sample("a", {"rna": rna})], options)
    del rna.obs["cell_type"]
    with pytest.raises(InputError, match="--marker_genes is set too"):
        load_dataset([Sample("a", {"rna": rna, "markers": "markers.csv"})], options)
