import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_array

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.artifacts.store import read_assay, write_assays
from multiome_bench.io.readers.samplesheet import Sample


@pytest.mark.parametrize("separators", ["--", "__", ":-"])
def test_peak_name_format_does_not_affect_the_dataset(
    adata_pair, load_inputs, assert_matches_reference, separators
):
    rna, atac = adata_pair
    atac.var_names = atac.var_names.str.replace(
        r"chr(.+):(\d+)-", rf"\1{separators[0]}\2{separators[1]}", regex=True
    )
    dataset = load_inputs(rna, atac)
    assert_matches_reference(dataset)
    assert set(dataset.assays["atac"].features.index) <= set(atac.var_names)


@pytest.mark.parametrize("seed", range(5))
def test_peak_names_round_trip(seed, tmp_path):
    rng = np.random.default_rng(seed)
    chroms = rng.choice(
        ["chr1", "2", "chrUn_KI270742v1", "GL000194.1", "chr1_KI270706v1_random", "X"], 50
    )
    starts = rng.choice(10**9, 50, replace=False)
    separators = rng.choice([":-", "--", "__"])
    names = pd.Index(
        f"{chrom}{separators[0]}{start}{separators[1]}{start + 500}"
        for chrom, start in zip(chroms, starts, strict=True)
    )
    counts = csr_array(rng.integers(1, 300, (3, 50)), dtype=np.float32)
    adata = AnnData(counts, var=pd.DataFrame(index=names))
    write_assays(tmp_path, load_dataset([Sample("a", {"atac": adata})], LoadOptions()).assays)

    atac = read_assay(tmp_path, "atac")
    assert atac.features["start"][names].tolist() == starts.tolist()
    assert (atac.counts[:, atac.features.index.get_indexer(names)] != counts).nnz == 0


def test_genes_with_the_same_name_are_summed(adata_pair, load_inputs):
    rna, atac = adata_pair
    expected = rna[:, :2].X.sum()
    rna.var_names = [rna.var_names[0], rna.var_names[0], *rna.var_names[2:]]
    with pytest.warns(UserWarning, match="not unique"):
        rna = rna.copy()
    dataset = load_inputs(rna, atac)
    assay = dataset.assays["rna"]
    assert assay.take_features(assay.features.index == "GENE00001").counts.sum() == expected
    assert "Summed 1 genes" in " ".join(dataset.diagnostics.notes)


@pytest.mark.parametrize("has_fragments", [False, True])
def test_separately_called_peaks_are_merged_without_an_outer_join(
    tiny, adata_pair, tiny_files, tmp_path, has_fragments
):
    """The second sample's peaks are shifted, and it lacks the first 100."""
    atac = adata_pair[1]
    atac.var_names = [
        f"{peak.chrom}:{peak.start + 7}-{peak.end + 7}" for peak in tiny.atac.features.itertuples()
    ]
    atac[:, 100:].copy().write_h5ad(tmp_path / "other.h5ad")
    files = {"rna": tiny_files / "multiome.h5mu", "genes": tiny_files / "genes.bed"}
    if has_fragments:
        files["fragments"] = tiny_files / "fragments.tsv.gz"
    samples = [
        Sample("a", files | {"atac": files["rna"]}),
        Sample("b", files | {"atac": tmp_path / "other.h5ad"}),
    ]
    dataset = load_dataset(samples, LoadOptions())

    counts = dataset.assays["atac"].counts
    assert (counts[:900] != counts[900:]).nnz == 0
    assert counts[:900].sum() == tiny.atac.counts[:, 0 if has_fragments else 100 :].sum()
    notes = " ".join(dataset.diagnostics.notes)
    assert "called separately" in notes
    assert ("mapped to them by overlap" in notes) != has_fragments


def test_peaks_of_another_genome_are_rejected(adata_pair, tiny_files, tmp_path):
    atac = adata_pair[1]
    atac.var_names = atac.var_names.str.replace("chr", "chr9")
    atac.write_h5ad(tmp_path / "other.h5ad")
    files = dict.fromkeys(["rna", "atac"], tiny_files / "multiome.h5mu")
    samples = [Sample("a", files), Sample("b", files | {"atac": tmp_path / "other.h5ad"})]
    with pytest.raises(InputError, match="one genome"):
        load_dataset(samples, LoadOptions())


def test_samples_without_shared_genes_are_rejected_without_naming_the_annotation(
    adata_pair, tiny_files
):
    rna = adata_pair[0]
    renamed_rna = rna.copy()
    renamed_rna.var_names = "OTHER_" + rna.var_names
    samples = [
        Sample(name, {"rna": adata, "genes": tiny_files / "genes.bed"})
        for name, adata in (("a", rna), ("b", renamed_rna))
    ]
    with pytest.raises(InputError, match=r"^The samples share only 0 genes"):
        load_dataset(samples, LoadOptions())


def test_annotation_of_another_species_is_rejected_by_name(adata_pair, load_inputs):
    rna, atac = adata_pair
    rna.var_names = "OTHER_" + rna.var_names
    with pytest.raises(InputError, match=r"genes.bed: .*another species"):
        load_inputs(rna, atac)


def test_genes_named_by_id_match_an_annotation_and_samples_named_by_symbol(
    tiny, adata_pair, tiny_files
):
    by_symbol = adata_pair[0]
    ids = [f"ENSG{index:011d}" for index in range(by_symbol.n_vars)]
    by_id, renamed = by_symbol.copy(), by_symbol.copy()
    by_id.var = pd.DataFrame({"feature_name": by_symbol.var_names}, [f"{id}.3" for id in ids])
    names = by_symbol.var_names.where(np.arange(len(ids)) % 4 > 0, "NEW" + by_symbol.var_names)
    renamed.var = pd.DataFrame({"gene_ids": ids}, names)
    samples = [
        Sample(name, {"rna": adata, "genes": tiny_files / "genes.bed"})
        for name, adata in zip("abc", (by_id, by_symbol, renamed[:, ::-1].copy()), strict=True)
    ]
    rna = load_dataset(samples, LoadOptions()).assays["rna"]
    assert (rna.features["start"] >= 0).all()
    assert rna.counts.sum() == 3 * tiny.rna.counts.sum()
    assert (rna.counts[:900] != rna.counts[900:1800]).nnz == 0
    assert (rna.counts[:900] != rna.counts[1800:]).nnz == 0


def shift_peaks(atac, peaks, shifts):
    shifted = atac.copy()
    starts, ends = ((peaks[column] + shifts).astype(str) for column in ("start", "end"))
    shifted.var_names = list(peaks["chrom"] + ":" + starts + "-" + ends)
    return shifted


def load_peaks(*adatas):
    samples = [Sample(f"s{index}", {"atac": adata}) for index, adata in enumerate(adatas)]
    dataset = load_dataset(samples, LoadOptions())
    return dataset.assays["atac"], " ".join(dataset.diagnostics.notes)


@pytest.mark.parametrize("is_single_file", [False, True])
@pytest.mark.parametrize("shifted_fraction", [0.05, 0.4, 1])
def test_overlapping_peaks_of_different_cells_are_merged(
    tiny, adata_pair, is_single_file, shifted_fraction
):
    atac = adata_pair[1]
    shifts = 5 * (np.random.default_rng(0).random(atac.n_vars) < shifted_fraction)
    parts = [atac[:450].copy(), shift_peaks(atac[450:], tiny.atac.features, shifts)]
    merged, notes = load_peaks(
        *([anndata.concat(parts, join="outer")] if is_single_file else parts)
    )
    assert len(merged.features) == np.count_nonzero(atac.X.sum(0))
    assert merged.counts.sum() == atac.X.sum()
    assert "called separately" in notes


def test_outer_joined_peaks_that_one_batch_lacks_are_dropped(tiny, adata_pair):
    atac = adata_pair[1]
    is_retained = np.arange(atac.n_vars) != atac.X.sum(0).argmax()
    parts = atac[:450], shift_peaks(atac[450:], tiny.atac.features, 5)[:, is_retained]
    merged, notes = load_peaks(anndata.concat(parts, join="outer", label="batch"))
    assert merged.counts.sum() == atac.X[:, is_retained].sum()
    assert "Dropped 1 peaks that not every sample has (2,400 in, 2,399 out)." in notes


@pytest.mark.parametrize("width", [5000, 6000], ids=["tiles", "sliding_windows"])
def test_touching_or_overlapping_peaks_of_one_set_are_not_merged(adata_pair, width):
    atac = adata_pair[1]
    atac.var_names = [f"chr1:{5000 * i}-{5000 * i + width}" for i in range(atac.n_vars)]
    merged, _ = load_peaks(atac[:450].copy(), atac[450:].copy())
    assert len(merged.features) == np.count_nonzero(atac.X.sum(0))


def test_an_outer_join_of_shallow_data_is_merged():
    rng = np.random.default_rng(0)
    frequencies = 0.005 * rng.lognormal(0, 0.7, 20_000)
    parts = []
    for shift in (0, 5):
        part = AnnData(csr_array(rng.random((200, 20_000)) < frequencies, dtype=np.float32))
        part.var_names = [
            f"chr1:{1000 * i + shift}-{1000 * i + shift + 500}" for i in range(20_000)
        ]
        parts.append(part)
    merged, _ = load_peaks(anndata.concat(parts, join="outer", index_unique="-"))
    assert len(merged.features) == np.count_nonzero(parts[0].X.sum(0) + parts[1].X.sum(0))


def test_a_renamed_gene_is_located_by_the_symbol_of_any_sample(tiny, adata_pair, tiny_files):
    rna = adata_pair[0]
    rna.var["gene_ids"] = [f"ENSG{index:011d}" for index in range(rna.n_vars)]
    renamed = rna[:450].copy()
    renamed.var_names = renamed.var_names.where(np.arange(rna.n_vars) % 4 > 0, rna.var_names + "L")
    samples = [
        Sample(name, {"rna": adata, "genes": tiny_files / "genes.bed"})
        for name, adata in (("a", renamed), ("b", rna[450:].copy()))
    ]
    genes = load_dataset(samples, LoadOptions()).assays["rna"].features
    assert list(genes["start"]) == list(tiny.rna.features["start"][rna.X.sum(0) > 0])


def test_symbols_may_be_in_a_column_named_gene(adata_pair, load_inputs, assert_matches_reference):
    rna, atac = adata_pair
    rna.var["Gene"] = rna.var_names
    rna.var_names = [f"ENSG{index:011d}" for index in range(rna.n_vars)]
    assert_matches_reference(load_inputs(rna, atac))


def test_subsets_of_one_peak_set_are_not_reported_as_called_separately(adata_pair):
    atac = adata_pair[1]
    _, notes = load_peaks(atac[:450, :1500].copy(), atac[450:, 900:].copy())
    assert "called separately" not in notes
