import numpy as np
import pandas as pd
import pytest

from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError


def test_qc_rules_filter_cells_and_peaks(tiny, load_inputs):
    dataset = load_inputs(options=LoadOptions(qc=["bc", "min_features=700", "max_rna_counts=900"]))
    feature_counts = (tiny.rna.counts > 0).sum(1) + (tiny.atac.counts > 0).sum(1)
    passes_qc = (feature_counts >= 700) & (tiny.rna.counts.sum(1) <= 900)
    assert set(dataset.cells["barcode"]) == set(tiny.rna.cells.index[passes_qc])
    assert 0 < passes_qc.sum() < 900
    assert (dataset.assays["atac"].counts > 0).sum(0).min() == 10


def test_unknown_rule_error_suggests_the_nearest_match(load_inputs):
    with pytest.raises(InputError, match="Did you mean 'min_features'"):
        load_inputs(options=LoadOptions(qc=["min_feature=3"]))


def test_mitochondrial_genes_are_found_by_their_chromosome(
    adata_pair, load_inputs, tiny_files, tmp_path
):
    rna, atac = adata_pair
    options = LoadOptions(qc=["max_mito_percent=5"])
    with pytest.raises(InputError, match="none of the 600 genes"):
        load_inputs(rna, atac, options)
    assert len(load_inputs(rna, atac, LoadOptions(qc=["max_mito_percent=100"])).cells) == 900

    genes = pd.read_csv(tiny_files / "genes.bed", sep="\t", header=None)
    genes.loc[:29, 0] = "MT"
    genes.to_csv(tmp_path / "genes.bed", sep="\t", header=False, index=False)
    passes_qc = 20 * rna[:, genes[3][:30]].X.sum(1) < rna.X.sum(1)
    is_borderline = 20 * rna[:, genes[3][:30]].X.sum(1) == rna.X.sum(1)
    barcodes = load_inputs(rna, atac, options, genes=tmp_path / "genes.bed").cells["barcode"]
    assert set(barcodes) - set(rna.obs_names[is_borderline]) == set(rna.obs_names[passes_qc])
    assert 0 < passes_qc.sum() < 900


def test_qc_that_drops_nearly_all_cells_is_rejected(tiny, load_inputs):
    threshold = np.sort(tiny.rna.counts.sum(1))[20]
    with pytest.raises(InputError, match=r"of 900 cells are left.*fail --qc"):
        load_inputs(options=LoadOptions(qc=[f"max_rna_counts={threshold}"]))
