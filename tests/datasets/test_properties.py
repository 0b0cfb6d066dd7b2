"""The canonical dataset does not depend on how a sample is spelled, ordered or saved.

Each seed draws one value of every option. MULTIOME_BENCH_SEEDS sets the number of seeds.
"""

import gzip
import os
import shutil
from dataclasses import replace
from zlib import crc32

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData
from scipy.io import mmwrite
from scipy.sparse import csc_array, csr_array

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.fragments import write_fragments, write_genome
from multiome_bench.simulation.presets import PRESETS

SEEDS = range(int(os.environ.get("MULTIOME_BENCH_SEEDS", "36")))
BARCODE_FORMATS = ["{}-1", "{}", "{}.1", "{}-1_1", "{}-1-s1d1", "s1_{}-1", "s1#{}-1", "s1:{}"]
CHROMOSOME_FORMATS = ["chr{}", "{}", "Chr{:02d}", "NC_{:06d}.11"]
MATRIX_FORMATS = {"csr": csr_array, "csc": csc_array, "dense": lambda matrix: matrix.toarray()}
COUNT_LOCATIONS = ["X", "counts", "umis", "raw"]
# The layouts that store AnnData, and therefore cell columns, layers and matrix formats.
ANNDATA_LAYOUTS = ["h5mu", "h5ad_pair", "h5ad_combined", "h5ad_gz", "zarr"]
TENX_LAYOUTS = ["tenx_v2", "tenx_v3", "tenx_directory", "tenx_archive"]
TABLE_FORMATS = {
    "csv": {},
    "tsv": {"sep": "\t"},
    "r": {"index_label": False, "quoting": 1},
    "excel": {"sep": ";", "lineterminator": "\r\n"},
}
OPTIONS = {
    "layout": ANNDATA_LAYOUTS + TENX_LAYOUTS,
    **{f"{name}_barcodes": BARCODE_FORMATS for name in ("rna", "atac", "labels", "fragments")},
    **{
        f"{name}_chromosomes": CHROMOSOME_FORMATS
        for name in ("atac", "genes", "fragments", "fasta")
    },
    **{f"{name}_matrix": list(MATRIX_FORMATS) for name in ("rna", "atac")},
    **{f"{name}_counts": COUNT_LOCATIONS for name in ("rna", "atac")},
    "peak_names": ["{}:{}-{}", "{}-{}-{}", "{}_{}_{}", "{}.{}.{}"],
    "has_exponents": [False, True],
    "gene_names": ["symbol", "id", "versioned_id"],
    "annotation": ["bed", "bed.gz", "gtf", "gtf.gz", "gff3"],
    "annotation_names": ["symbol", "id"],
    "labels": ["column", *TABLE_FORMATS],
    "has_title": [False, True],
    "fragments": [None, "position", "barcode", "random"],
    "has_fasta": [False, True],
}


class Variant:
    """The options of one seed. `used` records those that affected a file."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.seed = seed
        self.used = {}

    def __getitem__(self, key):
        # Consecutive seeds draw without replacement, so that few seeds cover all values.
        values = OPTIONS[key]
        cycle, index = divmod(self.seed, len(values))
        order = np.random.default_rng([crc32(key.encode()), cycle]).permutation(len(values))
        return self.used.setdefault(key, values[order[index]])

    def shuffle_rows(self, table):
        return table.iloc[self.rng.permutation(len(table))]

    def format_barcodes(self, barcodes, file_key):
        return barcodes.str.removesuffix("-1").map(self[f"{file_key}_barcodes"].format)

    def format_chromosomes(self, chroms, file_key):
        template = self[f"{file_key}_chromosomes"]
        return chroms.map({name: template.format(int(name[3:])) for name in chroms.unique()})

    def format_coordinates(self, values):
        """Write round numbers as R does, such as 1e+05."""
        if not self["has_exponents"]:
            return values
        return [
            min(str(value), np.format_float_scientific(value, trim="-"), key=len)
            for value in values
        ]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A small sample, with its fragments and genome as tables."""
    directory = tmp_path_factory.mktemp("source")
    preset = replace(
        PRESETS["tiny"], n_cells=120, n_genes=48, n_peaks=192, umis=150, peak_counts=80
    )
    sample = simulate_sample(preset, 0)
    rng = np.random.default_rng(0)
    write_fragments(directory / "fragments.tsv.gz", sample.atac, rng)
    write_genome(directory / "genome.fa", sample.atac.features, rng)
    genes = sample.rna.features.assign(symbol=sample.rna.features.index)
    genes["id"] = [f"ENSG{number:011d}" for number in rng.permutation(len(genes))]
    genes["versioned_id"] = genes["id"] + ".7"
    records = (directory / "genome.fa").read_text().split(">")[1:]
    return {
        "sample": sample,
        "genes": genes,
        # One label contains the delimiter of a CSV file.
        "labels": sample.rna.cells["cell_type"].astype(str).replace("type01", "CD4+, αβ T cell"),
        "fragments": pd.read_csv(
            directory / "fragments.tsv.gz", sep="\t", comment="#", header=None
        ),
        "genome": pd.DataFrame([record.split("\n", 1) for record in records]),
    }


def build_modalities(source, variant):
    """Return the RNA and the ATAC with respelled names."""
    sample, genes = source["sample"], source["genes"]
    peaks = sample.atac.features
    peak_names = map(
        variant["peak_names"].format,
        variant.format_chromosomes(peaks["chrom"], "atac"),
        variant.format_coordinates(peaks["start"]),
        variant.format_coordinates(peaks["end"]),
        strict=True,
    )
    gene_table = pd.DataFrame({"gene_ids": genes["id"], "gene_symbols": genes["symbol"]})
    tables = {
        "rna": gene_table.set_axis(genes[variant["gene_names"]].to_numpy()),
        "atac": pd.DataFrame(index=list(peak_names)),
    }
    return [
        AnnData(
            assay.counts.copy(),
            pd.DataFrame(index=variant.format_barcodes(assay.cells.index, key)),
            tables[key],
        )
        for key, assay in (("rna", sample.rna), ("atac", sample.atac))
    ]


def shuffle_adata(adata, variant):
    return adata[variant.rng.permutation(adata.n_obs)][
        :, variant.rng.permutation(adata.n_vars)
    ].copy()


def store_counts(adata, variant, modality):
    """Shuffle `adata`, and move its counts beside normalised values."""
    adata = shuffle_adata(adata, variant)
    convert_matrix = MATRIX_FORMATS[variant[f"{modality}_matrix"]]
    counts = csr_array(adata.X)
    adata.X = convert_matrix(counts)
    if (location := variant[f"{modality}_counts"]) == "raw":
        adata.raw = adata.copy()
    elif location != "X":
        adata.layers[location] = adata.X.copy()
    if location != "X":
        adata.X = convert_matrix(csr_array(counts * (1e4 / counts.sum(1))[:, None]).log1p())
    return adata


def write_tenx_h5(path, adata, group_name, feature_datasets):
    counts = csr_array(adata.X)
    with h5py.File(path, "w") as file:
        group = file.create_group(group_name)
        group.update(data=counts.data.astype("int32"), indices=counts.indices)
        group.update(indptr=counts.indptr, shape=adata.shape[::-1])
        for name, values in {"barcodes": adata.obs_names, **feature_datasets}.items():
            group[name] = np.array(values.tolist(), "S")
    return path


def write_tenx_directory(directory, adata):
    directory.mkdir()
    with gzip.open(directory / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        mmwrite(file, adata.X.T, field="integer")
    adata.obs[[]].to_csv(directory / "barcodes.tsv.gz", header=False)
    features = adata.var.assign(name=adata.var_names)[["gene_ids", "name", "feature_types"]]
    features.to_csv(directory / "features.tsv.gz", sep="\t", header=False, index=False)
    return directory


def write_combined_matrix(directory, rna, atac, variant):
    adata = anndata.concat(
        [rna, AnnData(atac.X, rna.obs, atac.var)],
        axis=1,
        label="feature_types",
        keys=["Gene Expression", "Peaks"],
    )
    adata.obs = rna.obs
    for column in rna.var:
        adata.var[column] = [*rna.var[column], *atac.var_names]
    if variant["layout"] == "h5ad_combined":
        store_counts(adata, variant, "rna").write_h5ad(directory / "multiome.h5ad")
        return directory / "multiome.h5ad"
    adata = shuffle_adata(adata, variant)
    if variant["layout"] == "tenx_v3":
        datasets = {
            "features/name": adata.var_names,
            "features/id": adata.var["gene_ids"],
            "features/feature_type": adata.var["feature_types"],
        }
        return write_tenx_h5(directory / "matrix.h5", adata, "matrix", datasets)
    path = write_tenx_directory(directory / "matrix", adata)
    if variant["layout"] == "tenx_directory":
        return path
    return shutil.make_archive(path, "gztar", directory, path.name)


def write_modality(directory, adata, variant, modality):
    if variant["layout"] == "tenx_v2":
        adata = shuffle_adata(adata, variant)
        datasets = {
            "gene_names": adata.var_names,
            "genes": adata.var.get("gene_ids", adata.var_names),
        }
        return write_tenx_h5(directory / f"{modality}.h5", adata, "GRCh38", datasets)
    adata = store_counts(adata, variant, modality)
    if variant["layout"] == "zarr":
        adata.write_zarr(path := directory / f"{modality}.zarr")
        return path
    adata.write_h5ad(path := directory / f"{modality}.h5ad")
    if variant["layout"] == "h5ad_gz":
        content = gzip.compress(path.read_bytes(), compresslevel=1)
        (path := path.with_suffix(".h5ad.gz")).write_bytes(content)
    return path


def write_matrices(directory, rna, atac, variant):
    modalities = {"rna": rna, "atac": atac}
    if variant["layout"] == "h5mu":
        mdata = MuData(
            {key: store_counts(adata, variant, key) for key, adata in modalities.items()}
        )
        mdata.write_h5mu(directory / "multiome.h5mu")
        return dict.fromkeys(modalities, directory / "multiome.h5mu")
    if variant["layout"] in ("h5ad_pair", "h5ad_gz", "zarr", "tenx_v2"):
        return {key: write_modality(directory, modalities[key], variant, key) for key in modalities}
    return dict.fromkeys(modalities, write_combined_matrix(directory, rna, atac, variant))


def write_labels(path, labels, variant):
    table = pd.DataFrame({"score": variant.rng.random(len(labels)), "Cell Type": labels})
    table.index = variant.format_barcodes(labels.index, "labels")
    table_format = "csv" if variant["labels"] == "column" else variant["labels"]
    text = variant.shuffle_rows(table).to_csv(**TABLE_FORMATS[table_format])
    title = "Table S1\n\n" if variant["has_title"] else ""
    path.write_bytes((title + text).encode("utf-8-sig" if table_format == "excel" else "utf-8"))
    return path


def write_annotation(directory, genes, variant):
    genes = variant.shuffle_rows(genes)
    chroms = variant.format_chromosomes(genes["chrom"], "genes")
    if (suffix := variant["annotation"]).startswith("bed"):
        # The feature tables of 10x files have no symbols besides their names.
        lacks_symbols = variant["layout"] in TENX_LAYOUTS and variant["gene_names"] != "symbol"
        names = genes["id" if lacks_symbols else variant["annotation_names"]]
        starts, ends = (variant.format_coordinates(genes[key]) for key in ("start", "end"))
        columns = [chroms, starts, ends, names, 0, genes["strand"]]
    else:
        template = "ID=gene:{};Name={}" if suffix == "gff3" else 'gene_id "{}"; gene_name "{}";'
        attributes = list(map(template.format, genes["versioned_id"], genes["symbol"], strict=True))
        span = genes["start"] + 1, genes["end"]
        columns = [chroms, "test", "gene", *span, ".", genes["strand"], ".", attributes]
    path = directory / f"genes.{suffix}"
    table = pd.DataFrame(dict(enumerate(columns)))
    table.to_csv(path, sep="\t", header=False, index=False, quoting=3)
    return path


def write_fragment_table(path, fragments, variant):
    fragments = variant.shuffle_rows(fragments)
    if variant["fragments"] != "random":
        fragments = fragments.sort_values([0, 1] if variant["fragments"] == "position" else 3)
    fragments[0] = variant.format_chromosomes(fragments[0], "fragments")
    fragments[3] = variant.format_barcodes(fragments[3], "fragments")
    fragments.to_csv(path, sep="\t", header=False, index=False)
    return path


def write_fasta(path, genome, variant):
    genome = variant.shuffle_rows(genome)
    names = variant.format_chromosomes(genome[0], "fasta")
    path.write_text("".join(map(">{} dna:chromosome\n{}".format, names, genome[1], strict=True)))
    return path


def write_sample(directory, source, variant):
    rna, atac = build_modalities(source, variant)
    files = {"genes": write_annotation(directory, source["genes"], variant)}
    if variant["layout"] in ANNDATA_LAYOUTS and variant["labels"] == "column":
        rna.obs["cell_type"] = source["labels"].to_numpy()
    else:
        files["labels"] = write_labels(directory / "labels.csv", source["labels"], variant)
    if variant["fragments"]:
        path = directory / "fragments.tsv"
        files["fragments"] = write_fragment_table(path, source["fragments"], variant)
    if variant["has_fasta"]:
        files["fasta"] = write_fasta(directory / "genome.fa", source["genome"], variant)
    return files | write_matrices(directory, rna, atac, variant)


def compute_expected_activity(source, has_fragments):
    """Sum the peaks or the fragments on each gene and its promoter, without the package's code."""
    sample, genes = source["sample"], source["genes"]
    if has_fragments:
        intervals = source["fragments"][[0, 1, 2]]
        counts = sample.atac.cells.index.to_numpy()[:, None] == source["fragments"][3].to_numpy()
    else:
        intervals, counts = sample.atac.features[["chrom", "start", "end"]], sample.atac.counts
    chroms, starts, ends = (column.to_numpy()[:, None] for _, column in intervals.items())
    overlaps = (
        (chroms == genes["chrom"].to_numpy())
        & (ends > (genes["start"] - 2000 * (genes["strand"] == "+")).to_numpy())
        & (starts < (genes["end"] + 2000 * (genes["strand"] == "-")).to_numpy())
    )
    return csr_array(counts @ overlaps.astype(np.float32))


@pytest.fixture(scope="module")
def activities(source):
    return {key: compute_expected_activity(source, key) for key in (False, True)}


@pytest.fixture(scope="module")
def variants(source, tmp_path_factory):
    """The options and the files of each seed."""
    variants = [Variant(seed) for seed in SEEDS]
    return [
        (variant, write_sample(tmp_path_factory.mktemp("variant"), source, variant))
        for variant in variants
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_variant_gives_the_canonical_dataset(seed, variants, source, activities):
    variant, files = variants[seed]
    print(variant.used)
    dataset = load_dataset([Sample("pilot", files)], LoadOptions())

    sample = source["sample"]
    rows = np.argsort(sample.rna.cells.index)
    barcodes = variant.format_barcodes(sample.rna.cells.index[rows], "rna")
    assert list(dataset.cells["barcode"]) == list(barcodes)
    assert list(dataset.cells["label"]) == list(source["labels"].iloc[rows])
    is_gene_detected, is_peak_detected = sample.rna.counts.sum(0) > 0, sample.atac.counts.sum(0) > 0
    expectations = {
        "rna": (sample.rna.counts, sample.rna.features, is_gene_detected),
        "atac": (sample.atac.counts, sample.atac.features, is_peak_detected),
        "activity": (activities["fragments" in files], sample.rna.features, is_gene_detected),
    }
    for name, (counts, features, is_detected) in expectations.items():
        assay = dataset.assays[name]
        expected_counts = counts.toarray()[rows][:, is_detected]
        np.testing.assert_array_equal(assay.counts.toarray(), expected_counts, strict=True)
        for column in features.columns.intersection(["chrom", "start", "end", "strand"]):
            assert list(assay.features[column]) == list(features[column][is_detected])
    expected_gc = sample.atac.features["gc"][is_peak_detected] if "fasta" in files else np.nan
    np.testing.assert_allclose(dataset.assays["atac"].features["gc"], expected_gc)


@pytest.mark.parametrize("key", OPTIONS)
def test_every_value_of_an_option_is_drawn(key, variants):
    used_values = {variant.used[key] for variant, _ in variants if key in variant.used}
    assert used_values == set(OPTIONS[key])


def test_some_peak_names_have_exponents(source, variants):
    variant = next(variant for variant, _ in variants if variant["has_exponents"])
    assert build_modalities(source, variant)[1].var_names.str.contains("e+", regex=False).any()
