import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite

from multiome_bench.errors import InputError
from multiome_bench.io.readers.matrices import read_modalities

TSV_OPTIONS = {"sep": "\t", "header": False, "index": False}


@pytest.fixture
def labels_path(tiny, tmp_path):
    tiny.rna.cells["cell_type"].to_csv(tmp_path / "labels.csv")
    return tmp_path / "labels.csv"


def write_tenx_directory(directory, adata, suffix=""):
    directory.mkdir(parents=True)
    mmwrite(directory / "matrix.mtx", adata.X.T.astype(int))
    adata.obs_names.to_series().to_csv(directory / f"barcodes.tsv{suffix}", **TSV_OPTIONS)
    if "feature_types" in adata.var:
        features = pd.DataFrame(
            {"id": adata.var_names, "name": adata.var_names, "type": adata.var["feature_types"]}
        )
        features.to_csv(directory / f"features.tsv{suffix}", **TSV_OPTIONS)
    else:
        peaks = adata.var_names.to_series().str.split("[:-]", expand=True)
        peaks.to_csv(directory / "peaks.bed", **TSV_OPTIONS)
    return directory


def write_tenx_h5(path, adata):
    strings = {
        "barcodes": adata.obs_names,
        "features/id": adata.var_names,
        "features/name": adata.var_names,
        "features/feature_type": adata.var["feature_types"],
    }
    with h5py.File(path, "w") as file:
        file["matrix/shape"] = adata.shape[::-1]
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(adata.X, name).astype(int)
        for name, values in strings.items():
            file[f"matrix/{name}"] = np.array(list(values), "S")
    return path


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_matrix_directory_and_its_parent_are_read(
    combined_adata, load_inputs, assert_matches_reference, labels_path, tmp_path, suffix
):
    directory = tmp_path / "outs/filtered_feature_bc_matrix"
    write_tenx_directory(directory, combined_adata, suffix)
    assert_matches_reference(load_inputs(directory, labels=labels_path))
    assert_matches_reference(load_inputs(directory.parent, labels=labels_path))


def test_cell_ranger_atac_directory_and_its_parent_are_read(
    adata_pair, load_inputs, assert_matches_reference, tmp_path
):
    rna, atac = adata_pair
    directory = write_tenx_directory(tmp_path / "outs/filtered_peak_bc_matrix", atac)
    write_tenx_directory(tmp_path / "outs/filtered_tf_bc_matrix", atac[:, :5].copy())
    assert_matches_reference(load_inputs(rna, directory))
    assert_matches_reference(load_inputs(rna, directory.parent))


def test_archived_directory_is_read(
    combined_adata, load_inputs, assert_matches_reference, labels_path, tmp_path
):
    write_tenx_directory(tmp_path / "content/hg19", combined_adata)
    path = Path(shutil.make_archive(tmp_path / "matrix", "gztar", tmp_path / "content"))
    assert_matches_reference(load_inputs(path, labels=labels_path))


def test_h5_file_is_read(
    combined_adata, load_inputs, assert_matches_reference, labels_path, tmp_path
):
    path = write_tenx_h5(tmp_path / "arc.h5", combined_adata)
    assert_matches_reference(load_inputs(path, labels=labels_path))


def test_cell_ranger_arc_archive_without_peaks_reports_the_missing_modality(tmp_path):
    """Nested directories, gzipped files, six feature columns and a metadata comment."""
    files = {
        "barcodes.tsv": "AAAACCCC-1\nGGGGTTTT-1\n",
        "features.tsv": "ENSG1\tA\tGene Expression\tchr1\t100\t200\n",
        "matrix.mtx": "%%MatrixMarket matrix coordinate integer general\n"
        '%metadata_json: {"software_version": "cellranger-arc-2.0.0", "format_version": 2}\n'
        "1 2 1\n1 2 5\n",
    }
    directory = tmp_path / "content/pilot_filtered_feature_bc_matrix/filtered_feature_bc_matrix"
    directory.mkdir(parents=True)
    for name, text in files.items():
        (directory / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    path = shutil.make_archive(tmp_path / "matrix", "gztar", tmp_path / "content")
    modalities = read_modalities(path)
    assert modalities["rna"].counts[:].toarray().tolist() == [[0], [5]]
    assert modalities["rna"].features["id"].to_dict() == {"A": "ENSG1"}
    with pytest.raises(InputError, match=r"no ATAC counts .* only 1 genes"):
        modalities["atac"]


def test_h5_file_without_peaks_reports_the_missing_modality(combined_adata, tmp_path):
    """With unsigned indices and the extra feature datasets of Cell Ranger ARC."""
    adata = combined_adata[:, :10].copy()
    path = write_tenx_h5(tmp_path / "arc.h5", adata)
    with h5py.File(path, "a") as file:
        for name in ("shape", "indices", "indptr"):
            file[f"matrix/{name}"] = file.pop(f"matrix/{name}")[:].astype(np.uint32)
        file["matrix/features/_all_tag_keys"] = np.array(["genome"], "S")
        file["matrix/features/genome"] = np.array(["GRCh38"] * 10, "S")
    modalities = read_modalities(path)
    np.testing.assert_array_equal(modalities["rna"].counts[:].toarray(), adata.X.toarray())
    with pytest.raises(InputError, match=r"no ATAC counts .* only 10 genes"):
        modalities["atac"]


@pytest.mark.parametrize(
    "name", ["pbmc_granulocyte_ff_bc_ex.h5", "pbmc_granulocyte_sorted_3k_ff_bc_ex_matrix.tar.gz"]
)
def test_real_files_without_peaks_report_the_missing_modality(shared, name):
    modalities = read_modalities(shared / "data/tenx_tiny" / name)
    with pytest.raises(InputError, match=r"no ATAC counts .* only 10 genes"):
        modalities["atac"]


def write_genome_group(path, genome, adata):
    with h5py.File(path, "a") as file:
        file[f"{genome}/shape"] = adata.shape[::-1]
        for name in ("data", "indices", "indptr"):
            file[f"{genome}/{name}"] = getattr(adata.X, name).astype(int)
        strings = {"barcodes": adata.obs_names, "gene_names": adata.var_names}
        for name, values in {**strings, "genes": "id_" + adata.var_names}.items():
            file[f"{genome}/{name}"] = np.array(list(values), "S")


def test_cell_ranger_2_h5_file_and_its_parent_are_read(adata_pair, tmp_path):
    rna = adata_pair[0]
    path = tmp_path / "filtered_gene_bc_matrices_h5.h5"
    write_genome_group(path, "hg19", rna[:, :100].copy())
    assert read_modalities(path)["rna"].counts.shape == (rna.n_obs, 100)
    write_genome_group(path, "mm10", rna[:, 100:].copy())
    assay = read_modalities(tmp_path)["rna"]
    assert (assay.counts[:] != rna.X).nnz == 0
    assert list(assay.features["id"]) == list("id_" + rna.var_names)
    write_genome_group(path, "rn6", rna[:5].copy())
    with pytest.raises(InputError, match="hg19, mm10, rn6 have different cells"):
        read_modalities(path)


def test_cell_ranger_2_output_directory_is_read(combined_adata, tmp_path):
    rna = combined_adata[:, :50].copy()
    directory = write_tenx_directory(tmp_path / "outs/filtered_gene_bc_matrices/hg19", rna)
    (directory / "features.tsv").rename(directory / "genes.tsv")
    for path in (directory, directory.parent, directory.parent.parent):
        assert (read_modalities(path)["rna"].counts[:] != rna.X).nnz == 0


@pytest.mark.parametrize("header", ["# id=pilot\n#\n# primary_contig=chr1\n", "chr\tstart\tend\n"])
def test_header_lines_of_peaks_bed_are_skipped(adata_pair, tmp_path, header):
    atac = adata_pair[1][:20].copy()
    path = write_tenx_directory(tmp_path / "matrix", atac) / "peaks.bed"
    path.write_text(header + path.read_text())
    assert list(read_modalities(path.parent)["atac"].features.index) == list(atac.var_names)
