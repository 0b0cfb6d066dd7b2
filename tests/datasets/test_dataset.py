from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from multiome_bench.benchmark.preparation import prepare_dataset
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.presets import PRESETS


def test_same_barcode_in_two_samples_is_two_cells(adata_pair, tiny_files):
    files = dict.fromkeys(["rna", "atac"], tiny_files / "multiome.h5mu")
    rna, atac = adata_pair
    rna.X.data += 1
    samples = [Sample("a", files), Sample("b", {"rna": rna, "atac": atac})]
    cells = load_dataset(samples, LoadOptions()).cells
    assert (len(cells), cells["barcode"].nunique(), cells["batch"].nunique()) == (1800, 900, 8)


def test_sample_may_have_one_modality(adata_pair, tmp_path, tiny_files):
    adata_by_modality = dict(zip(("rna", "atac"), adata_pair, strict=True))
    for modality, adata in adata_by_modality.items():
        adata[:100].copy().write_h5ad(tmp_path / f"{modality}.h5ad")
    samples = [
        Sample("a", {"atac": tmp_path / "atac.h5ad"}),
        Sample("b", dict.fromkeys(["rna", "atac"], tiny_files / "multiome.h5mu")),
        Sample("c", {"rna": tmp_path / "rna.h5ad"}),
    ]
    dataset = load_dataset(samples, LoadOptions())
    for modality, adata in adata_by_modality.items():
        depths = dataset.assays[modality].counts.sum(1)
        assert list(depths > 0) == list(dataset.cells[f"has_{modality}"])
        assert depths[dataset.cells["sample"] != "b"].sum() == adata[:100].X.sum()

    samples[2] = Sample("c", dict.fromkeys(["rna", "atac"], tmp_path / "rna.h5ad"))
    with pytest.raises(InputError, match=r"rna.h5ad: it has no ATAC counts"):
        load_dataset(samples, LoadOptions())


def test_near_duplicate_labels_in_a_cell_column_are_rejected(adata_pair, load_inputs):
    rna, atac = adata_pair
    rna.obs["cell_type"] = np.resize(["B cell", "b cell", "T"], rna.n_obs)
    with pytest.raises(InputError, match=r"'cell_type' has both '[Bb] cell' and '[Bb] cell'"):
        load_inputs(rna, atac)


def test_gc_content_comes_from_a_peak_column_without_a_genome(tiny, adata_pair, load_inputs):
    rna, atac = adata_pair
    expected = tiny.atac.features["gc"]
    assert any("without it" in note for note in load_inputs(rna, atac).diagnostics.notes)
    atac.var["GC.percent"] = expected / 100
    actual = load_inputs(rna, atac).assays["atac"].features["gc"]
    np.testing.assert_allclose(actual, expected[actual.index])


def test_simulated_annotation_of_another_assembly_is_rejected(tmp_path):
    """The check needs more peaks than the preset has."""
    simulation = simulate_sample(replace(PRESETS["tiny"], n_cells=100, n_peaks=7200), 0)
    atac = AnnData(simulation.atac.counts, var=simulation.atac.features[[]])
    genes = simulation.rna.features.reset_index(names="name")

    def load_with_shifted_genes(shift):
        path = tmp_path / "shifted.bed"
        shifted_genes = genes.assign(start=genes["start"] + shift, end=genes["end"] + shift)
        columns = ["chrom", "start", "end", "name", "strand"]
        shifted_genes[columns].to_csv(path, sep="\t", header=False, index=False)
        return load_dataset([Sample("a", {"atac": atac, "genes": path})], LoadOptions())

    assert len(load_with_shifted_genes(0).cells) == 100
    with pytest.raises(InputError, match=r"shifted.bed: .* assembly"):
        load_with_shifted_genes(23_456)


def test_real_annotation_of_another_assembly_is_rejected(shared, load_inputs, tmp_path):
    genes = pd.read_csv(shared / "data/genes/mm10.bed.gz", sep="\t", header=None)
    genes[[1, 2]] += 23_456
    genes.to_csv(tmp_path / "shifted.bed", sep="\t", header=False, index=False)
    with pytest.raises(InputError, match=r"shifted.bed: .* assembly"):
        load_inputs(shared / "data/snare_cortex", genes=tmp_path / "shifted.bed")


def test_real_annotation_of_another_species_is_rejected(shared, load_inputs):
    with pytest.raises(InputError, match="another species"):
        load_inputs(shared / "data/snare_cortex", genes=shared / "data/genes/hg38.bed.gz")


@pytest.mark.parametrize("error_type", [KeyError, ValueError])
@pytest.mark.parametrize(
    "function", ["pairing.match_barcodes", "merge.locate_genes", "dataset.check_assembly"]
)
def test_programming_error_propagates(load_inputs, monkeypatch, function, error_type):
    def raise_error(*_):
        raise injected_error

    injected_error = error_type("injected")
    monkeypatch.setattr(f"multiome_bench.datasets.{function}", raise_error)
    with pytest.raises(error_type) as error:
        load_inputs()
    assert error.value is injected_error


def test_notes_account_for_features_and_chromosomes(adata_pair, load_inputs, tiny_files, tmp_path):
    rna, atac = adata_pair
    rna.X.data[rna.X.indices < 3] = 0
    lines = (tiny_files / "genes.bed").read_text().replace("chr", "Chr0").splitlines()
    (tmp_path / "genes.bed").write_text("\n".join(lines[:-60]))
    notes = " ".join(load_inputs(rna, atac, genes=tmp_path / "genes.bed").diagnostics.notes)
    assert "Dropped 3 genes without a count (600 in, 597 out)." in notes
    assert "no locus for them (597 in, 537 out)." in notes
    assert "100.0% of the peaks and 90.0% of the genes lie on chromosomes" in notes


def test_losing_nearly_all_cells_for_lack_of_labels_is_rejected(adata_pair, load_inputs):
    rna, atac = adata_pair
    rna.obs["cell_type"] = rna.obs["cell_type"].where(np.arange(rna.n_obs) < 40)
    with pytest.raises(InputError, match="Only 40 of 900 cells have a label"):
        prepare_dataset("pilot", load_inputs(rna, atac), ["cell_type"])
