"""R objects as input. tests/data/r_objects/write_fixtures.R wrote the fixtures with Seurat."""

import bz2
import gzip
import lzma
import shutil
import subprocess
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array

import multiome_bench
from benchmarks.peers import has_r_package
from multiome_bench.cli.main import main
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import parse_peaks
from multiome_bench.io.readers import r_assays, r_serialization
from multiome_bench.io.readers.r_objects import is_r_object, read_r_object
from multiome_bench.io.readers.samplesheet import Sample

FIXTURES = Path(__file__).parents[2] / "data/r_objects"
MULTIOME_FILES = ["seurat4.rds", "seurat5.rds", "experiment.RData"]
EXPECTED_COUNTS = {
    modality: pd.read_csv(FIXTURES / f"{modality}.csv.xz", index_col=0).astype(np.float32)
    for modality in ("rna", "atac")
}
GENE_IDS = [f"ENSG{number:011d}" for number in range(1, 81)]
GC_PERCENT = 30 + np.arange(1, 121) / 4


def assert_counts_equal(adata, expected):
    assert (adata.X.format, adata.X.dtype) == ("csr", np.float32)
    assert list(adata.obs_names) == list(expected.index)
    assert list(adata.var_names) == list(expected.columns)
    np.testing.assert_array_equal(adata.X.toarray(), expected)


@pytest.fixture(scope="module")
def h5mu_path(tmp_path_factory):
    """The data of `MULTIOME_FILES`, built from the tables that R exported."""
    obs = pd.read_csv(FIXTURES / "cells.csv.xz", index_col=0)
    columns = {"rna": {"gene_ids": GENE_IDS}, "atac": {"gc": GC_PERCENT}}
    modalities = {
        modality: AnnData(
            csr_array(counts.to_numpy()),
            obs.copy(),
            pd.DataFrame(columns[modality], counts.columns),
        )
        for modality, counts in EXPECTED_COUNTS.items()
    }
    path = tmp_path_factory.mktemp("r_objects") / "multiome.h5mu"
    MuData(modalities).write_h5mu(path)
    return path


def test_r_files_are_recognized_by_suffix_without_importing_rdata():
    names = ["a.rds", "a.RDS", "a.rda", "a.RData", ".RData", "a.qs", "a.qs2", "GSE1.rds.gz"]
    assert all(is_r_object(Path(name)) for name in names)
    assert not any(is_r_object(Path(name)) for name in ["a.h5mu", "rds", "a.rds.h5ad", "a.gz"])
    code = "import sys, multiome_bench.io.readers.matrices; sys.exit('rdata' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=FIXTURES.parents[2] / "bin", check=True)


@pytest.mark.parametrize("max_eager_length", [r_serialization.MAX_EAGER_LENGTH, 20])
@pytest.mark.parametrize("file_name", MULTIOME_FILES)
def test_counts_and_metadata_equal_those_in_r(file_name, max_eager_length, monkeypatch):
    monkeypatch.setattr(r_serialization, "MAX_EAGER_LENGTH", max_eager_length)
    mdata = read_r_object(FIXTURES / file_name, [])
    assert list(mdata.mod) == ["rna", "atac"]
    for modality, expected in EXPECTED_COUNTS.items():
        assert_counts_equal(mdata[modality], expected)
    assert list(mdata["rna"].var["gene_ids"]) == GENE_IDS
    np.testing.assert_array_equal(mdata["atac"].var["GC.percent"], GC_PERCENT)
    obs = mdata["atac"].obs
    assert list(obs["cell_type"].cat.categories) == ["T γδ", "Monocyte", "B", "unused"]
    expected_columns = {
        "site": pd.array(["Basel", "Lyon", "Basel"], str),
        "note": pd.array(["café", None, "NA"], str),
        "grade": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
        "is_doublet": pd.array([True, False, None], "boolean"),
        "is_kept": np.ones(3, bool),
        "lane": pd.array([1, None, 3], "Int32"),
        "lane_name": pd.array(["1", None, "3"], str),
        "score": [0.5, np.nan, -2],
    }
    pd.testing.assert_frame_equal(
        obs[list(expected_columns)].head(3), pd.DataFrame(expected_columns, obs.index[:3])
    )


@pytest.mark.parametrize("file_name", MULTIOME_FILES)
def test_the_dataset_equals_that_of_an_h5mu_file(file_name, h5mu_path):
    actual, expected = (
        load_dataset([Sample("pilot", {"rna": path, "atac": path})], LoadOptions(batch_key="site"))
        for path in (FIXTURES / file_name, h5mu_path)
    )
    pd.testing.assert_frame_equal(actual.cells, expected.cells)
    for modality, assay in expected.assays.items():
        pd.testing.assert_frame_equal(actual.assays[modality].features, assay.features)
        for name in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(
                getattr(actual.assays[modality].counts, name),
                getattr(assay.counts, name),
                strict=True,
            )


def test_scores_equal_those_of_an_h5mu_file(h5mu_path):
    expected, *results = (
        multiome_bench.integrate("wnn", multiome=path, n_clusters=3)
        for path in (h5mu_path, *(FIXTURES / file_name for file_name in MULTIOME_FILES))
    )
    expected_scores = multiome_bench.score(expected, batch_key="site")
    for result in results:
        np.testing.assert_array_equal(result.obsm["X_integrated"], expected.obsm["X_integrated"])
        assert multiome_bench.score(result, batch_key="site").equals(expected_scores)


def test_validate_reads_an_rds_file(capsys):
    arguments = ["--workflow=integrate", f"--input={FIXTURES}/seurat4.rds", "--methods=wnn"]
    assert main(["validate", *arguments]) == 0
    output = capsys.readouterr().out
    assert "150 paired" in output
    assert "from the assay 'RNA' (assays: RNA, ATAC, SCT, ACTIVITY, ADT)" in output


def test_active_identities_are_added_unless_a_column_equals_them():
    obs = read_r_object(FIXTURES / "seurat4.rds", [])["rna"].obs
    assert list(obs["ident"]) == [f"cluster {code + 1}" for code in obs["cell_type"].cat.codes]
    assert "ident" not in read_r_object(FIXTURES / "seurat5.rds", [])["rna"].obs


def test_layers_with_different_features_are_joined_by_name():
    expected = EXPECTED_COUNTS["rna"].iloc[:8, :10].copy()
    expected.iloc[:4, 7:] = expected.iloc[4:, :3] = 0
    adata = read_r_object(FIXTURES / "merged.rds", [])["rna"]
    assert_counts_equal(adata[:, expected.columns], expected)


@pytest.mark.parametrize("file_name", ["layer_per_modality.rds", "experiment_10x.rds"])
def test_genes_and_peaks_in_one_assay_are_split(file_name):
    notes = []
    mdata = read_r_object(FIXTURES / file_name, notes)
    for modality, expected in EXPECTED_COUNTS.items():
        assert_counts_equal(mdata[modality], expected.iloc[:8, :10])
    assert any("Dropped 2 features" in note for note in notes) == ("10x" in file_name)


@pytest.mark.parametrize(
    ("file_name", "evidence"), [("default_peaks.rds", "default"), ("reduced_peaks.rds", "reduct")]
)
def test_evidence_selects_one_of_two_peak_assays(file_name, evidence):
    notes = []
    adata = read_r_object(FIXTURES / file_name, notes)["atac"]
    assert_counts_equal(adata, EXPECTED_COUNTS["atac"].iloc[:8, :5])
    assert "from the assay 'peaks'" in notes[-1]
    assert evidence in notes[-1].partition("'peaks'")[2]


def test_gene_activity_named_rna_is_not_read_as_rna():
    notes = []
    assert list(read_r_object(FIXTURES / "activity_as_rna.rds", notes).mod) == ["atac"]
    assert "Ignored the assay 'RNA' as gene activity" in notes[0]
    adata = read_r_object(FIXTURES / "peaks_before_rna.rds", notes)["rna"]
    assert_counts_equal(adata, EXPECTED_COUNTS["rna"].iloc[:60, :10])


def test_an_ascii_list_with_one_object_is_read():
    adata = read_r_object(FIXTURES / "ascii_list.rds", [])["rna"]
    assert_counts_equal(adata, EXPECTED_COUNTS["rna"].iloc[:8, :10])


@pytest.mark.parametrize(
    ("file_name", "compress"),
    [
        ("plain.rds", bytes),
        ("misnamed.rda", bz2.compress),
        ("zstd.RDS", zstd.compress),
        ("xz.rds", lzma.compress),
        ("archived.rds.gz", gzip.compress),
        ("twice.rds.gz", lambda content: gzip.compress(gzip.compress(content))),
    ],
)
def test_the_content_determines_the_compression(file_name, compress, tmp_path, monkeypatch):
    monkeypatch.setattr(r_serialization, "MAX_EAGER_LENGTH", 100)
    path = tmp_path / file_name
    path.write_bytes(compress(gzip.decompress((FIXTURES / "seurat4.rds").read_bytes())))
    assert_counts_equal(read_r_object(path, [])["atac"], EXPECTED_COUNTS["atac"])


@pytest.mark.parametrize(
    ("file_name", "pattern"),
    [
        ("no_counts.rds", "'RNA' has no raw counts"),
        ("sct_only.rds", r"only the transformed assays \['SCT'\]"),
        ("two_objects.rda", r'first, second.*get\("first"\)'),
        ("two_peak_assays.rds", r"\['ATAC', 'peaks'\].*DefaultAssay"),
        ("two_layers.rds", r"\['counts.raw', 'counts.soupx'\].*LayerData"),
        ("two_matrices.rds", r"\['a', 'b'\]"),
        ("on_disk.rds", r'MatrixDir.*library\(BPCells\).*"dgCMatrix"'),
        ("detached.rds", "LoadSeuratRds"),
        ("delayed.rds", "DelayedMatrix.*CsparseMatrix"),
        ("archr.rds", "getMatrixFromProject"),
    ],
)
def test_an_unusable_object_is_refused_with_its_cause(file_name, pattern):
    with pytest.raises(InputError, match=f"(?s){file_name}: .*{pattern}"):
        read_r_object(FIXTURES / file_name, [])


@pytest.mark.parametrize(("suffix", "function"), [("qs", "qs::qread"), ("QS2", "qs2::qs_read")])
def test_a_qs_file_is_refused_with_the_lines_that_convert_it(suffix, function, tmp_path):
    path = tmp_path / f"pilot.{suffix}"
    path.write_bytes(b"\x0b\x0e\x0a\x0c")
    with pytest.raises(InputError, match=rf"(?s){function}.*saveRDS.*pilot_counts\.rds"):
        read_r_object(path, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "file_name", ["two_objects.rda", "two_peak_assays.rds", "two_matrices.rds", "delayed.rds"]
)
def test_the_lines_of_r_in_an_error_write_a_readable_file(file_name, tmp_path):
    if not (has_r_package("Seurat") and has_r_package("SingleCellExperiment")):
        pytest.skip("requires R with Seurat and SingleCellExperiment")
    path = Path(shutil.copy(FIXTURES / file_name, tmp_path))
    with pytest.raises(InputError) as error:
        read_r_object(path, [])
    (tmp_path / "export.R").write_text(str(error.value).partition("\n")[2])
    subprocess.run(["Rscript", tmp_path / "export.R"], check=True)
    adata = read_r_object(tmp_path / f"{path.stem}_counts.rds", [])["rna"]
    assert_counts_equal(adata, EXPECTED_COUNTS["rna"].iloc[:8, :10])


def test_a_truncated_or_foreign_file_is_refused(tmp_path, h5mu_path):
    compressed = (FIXTURES / "seurat4.rds").read_bytes()
    contents = [b"", b"barcode,label\n", b"X\n" + bytes(40), b"A\nword\n", h5mu_path.read_bytes()]
    for content in (compressed, gzip.decompress(compressed), lzma.compress(compressed)):
        contents += [content[:size] for size in (5, 30, len(content) // 2, -3)]
    # The checksum does not match.
    contents.append(compressed[:-8] + bytes(4) + compressed[-4:])
    for content in contents:
        (tmp_path / "pilot.rds").write_bytes(content)
        with pytest.raises(InputError, match=r"pilot\.rds: cannot be read as an R object"):
            read_r_object(tmp_path / "pilot.rds", [])


def test_a_programming_error_propagates(monkeypatch):
    monkeypatch.setattr(r_assays, "convert_matrix", lambda matrix: {}["key"])
    with pytest.raises(KeyError):
        read_r_object(FIXTURES / "seurat4.rds", [])


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        # The shape and the total of each matrix, as R computes them.
        ("multiome_small.rds", {"rna": (120, 100, 1302), "atac": (120, 100, 944)}),
        ("atac_small_signac2.rda", {"rna": (100, 50, 3659), "atac": (100, 100, 3011)}),
        ("chen_dataset_subset.rda", {"rna": (385, 2000, 38849), "atac": (385, 10000, 101255)}),
        ("pbmc_small_v4.rds", {"rna": (80, 230, 19633)}),
        ("pbmc_small_sce.rds", {"rna": (80, 230, 19633)}),
    ],
)
def test_real_objects_are_read(file_name, expected, shared):
    modalities = read_r_object(shared / "data/r_objects" / file_name, []).mod
    actual = {name: (*adata.shape, round(adata.X.sum())) for name, adata in modalities.items()}
    assert actual == expected
    if "atac" in modalities:
        assert len(parse_peaks(modalities["atac"].var_names)) == expected["atac"][1]


def test_a_real_seurat_object_equals_its_single_cell_experiment(shared):
    seurat, experiment = (
        read_r_object(shared / f"data/r_objects/pbmc_small_{kind}.rds", [])["rna"]
        for kind in ("v4", "sce")
    )
    assert_counts_equal(seurat, experiment.to_df())
    pd.testing.assert_frame_equal(seurat.obs, experiment.obs.drop(columns="ident"))
