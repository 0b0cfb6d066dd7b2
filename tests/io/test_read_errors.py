"""Every reader reports a malformed file as an `InputError`, and lets programming errors through."""

import gzip
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_array

from multiome_bench.errors import InputError
from multiome_bench.io.readers.annotation import read_annotation
from multiome_bench.io.readers.fasta import compute_gc_percent
from multiome_bench.io.readers.fragments import read_fragments
from multiome_bench.io.readers.labels import read_labels, read_markers
from multiome_bench.io.readers.matrices import read_modalities
from multiome_bench.io.readers.samplesheet import read_samplesheet
from multiome_bench.io.yaml_models import YamlModel, read_yaml_model

BARCODES = pd.Index(["AAAACCCC-1", "GGGGTTTT-1"])
PEAKS = pd.DataFrame({"chrom": ["chr1"], "start": [5], "end": [50]})
TEXT_FILES = {
    "sheet.csv": "dataset,sample,rna\na,b,c.h5\n",
    "labels.csv": "barcode,cell_type\nAAAACCCC-1,B\nGGGGTTTT-1,T\n",
    "markers.csv": "cell_type,gene\nB,MS4A1\n",
    "genes.bed": "1\t100\t900\tA\t+\n",
    "genes.gtf": '1\tx\tgene\t101\t900\t.\t+\t.\tgene_id "A";\n',
    "genome.fa": ">1\n" + "ACGT" * 20 + "\n",
    "fragments.tsv": "1\t10\t60\tAAAACCCC-1\t1\n1\t20\t70\tGGGGTTTT-1\t1\n",
    "model.yaml": "value: 1\n",
}
TENX_FILES = {
    "matrix.mtx": "%%MatrixMarket matrix coordinate integer general\n1 2 2\n1 1 3\n1 2 4\n",
    "barcodes.tsv": "\n".join(BARCODES),
    "features.tsv": "ENSG1\tA\tGene Expression\n",
}
TENX_DATASETS = {
    "shape": [1, 2],
    "data": [3, 4],
    "indices": [0, 0],
    "indptr": [0, 1, 2],
    "barcodes": list(BARCODES),
    "features/id": ["ENSG1"],
    "features/name": ["A"],
    "features/feature_type": ["Gene Expression"],
}
BINARY_FILES = ["counts.h5ad", "counts.h5", "counts.zip", "counts.tar.gz"]
INVALID_CONTENTS = {
    "empty": b"",
    "binary": bytes(range(256)) * 9,
    "html": b"<html>\n<b>404</b>\n</html>\n",
    "utf16": "dataset,sample,rna\n".encode("utf-16"),
}
GZIP_CORRUPTIONS = {
    "truncated": lambda content: content[: len(content) // 2],
    # After the 10-byte header, 0xff starts a deflate block of the reserved type.
    "invalid_block": lambda content: content[:10] + b"\xff" + content[11:],
    "not_gzip": lambda content: b"plain text",
}


class Model(YamlModel):
    value: int


READERS = {
    "sheet": read_samplesheet,
    "labels": lambda path: read_labels(path, "cell_type", BARCODES),
    "markers": read_markers,
    "genes": read_annotation,
    "genome": lambda path: compute_gc_percent(path, PEAKS),
    "fragments": lambda path: read_fragments([(path, pd.DataFrame(index=BARCODES))], PEAKS),
    "model": lambda path: read_yaml_model(path, Model, "a model"),
    "counts": read_modalities,
}


def read_input(path):
    return READERS[path.name.partition(".")[0]](path)


def assert_rejected(path, message=""):
    with pytest.raises(InputError, match=f"^{re.escape(str(path.resolve()))}.*{message}"):
        read_input(path)


@pytest.fixture
def write_input(tmp_path):
    """Write the valid input `name`, check that it can be read, and return its path."""

    def write_tenx_directory(directory):
        directory.mkdir()
        for name, text in TENX_FILES.items():
            (directory / name).write_text(text)
        return directory

    def write_input(name):
        path = tmp_path / name
        if name in TEXT_FILES:
            path.write_text(TEXT_FILES[name])
        elif name == "counts":
            write_tenx_directory(path)
        elif name == "counts.h5ad":
            AnnData(csr_array(np.eye(2)), pd.DataFrame(index=BARCODES)).write_h5ad(path)
        elif name == "counts.h5":
            with h5py.File(path, "w", libver="earliest") as file:
                for key, values in TENX_DATASETS.items():
                    file[f"matrix/{key}"] = values
        else:
            directory = write_tenx_directory(tmp_path / "counts")
            shutil.make_archive(directory, "zip" if name.endswith("zip") else "gztar", directory)
        read_input(path)
        return path

    return write_input


@pytest.mark.parametrize("content", INVALID_CONTENTS)
@pytest.mark.parametrize("name", [*TEXT_FILES, *BINARY_FILES])
def test_content_of_another_format_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(INVALID_CONTENTS[content])
    assert_rejected(tmp_path / name)


@pytest.mark.parametrize("name", [*TEXT_FILES, *BINARY_FILES])
def test_missing_path_and_empty_directory_are_rejected(tmp_path, name):
    assert_rejected(tmp_path / name, "no such file or directory")
    (tmp_path / name).mkdir()
    assert_rejected(tmp_path / name)


@pytest.mark.parametrize("name", TEXT_FILES)
def test_latin1_text_is_rejected(write_input, name):
    path = write_input(name)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\xe9\n").replace(b"1\t", b"\xe9\t"))
    assert_rejected(path, "cannot be read|.*not valid YAML")


@pytest.mark.parametrize("corruption", GZIP_CORRUPTIONS)
@pytest.mark.parametrize("name", [*TEXT_FILES, "counts.h5ad"])
def test_corrupt_gzip_is_rejected(write_input, name, corruption):
    path = write_input(name)
    compressed_path = Path(f"{path}.gz")
    compressed_path.write_bytes(GZIP_CORRUPTIONS[corruption](gzip.compress(path.read_bytes())))
    assert_rejected(compressed_path)


@pytest.mark.parametrize("name", BINARY_FILES)
def test_truncated_binary_file_is_rejected(write_input, name):
    path = write_input(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_rejected(path, "cannot be read")


@pytest.mark.parametrize("signature", [b"TREE", b"SNOD", b"HEAP", b"GCOL"])
def test_corrupt_hdf5_structure_is_rejected(write_input, signature):
    path = write_input("counts.h5")
    assert signature in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(signature, b"????"))
    assert_rejected(path, "cannot be read")


@pytest.mark.parametrize(
    ("name", "member"),
    [
        *(("counts.h5ad", key) for key in ("obs", "obs/_index", "var", "X/data", "X/indptr")),
        *(("counts.h5", f"matrix/{key}") for key in TENX_DATASETS),
        ("counts.h5", "matrix"),
    ],
)
def test_missing_hdf5_member_is_rejected(write_input, name, member):
    path = write_input(name)
    with h5py.File(path, "a") as file:
        del file[member]
    assert_rejected(path, "cannot be read")


@pytest.mark.parametrize("member", ["obs", "var", "layers", "X", "matrix", "mod"])
def test_hdf5_member_of_another_type_is_rejected(write_input, member):
    path = write_input("counts.h5ad")
    with h5py.File(path, "a") as file:
        file.pop(member, None)
        file[member] = [1, 2, 3]
    assert_rejected(path)


@pytest.mark.parametrize("replacement", ["group", "text", "scalar"])
@pytest.mark.parametrize(
    ("name", "member"),
    [
        *(("counts.h5ad", key) for key in ("X", "X/data", "X/indices", "X/indptr", "obs/_index")),
        *(("counts.h5", f"matrix/{key}") for key in TENX_DATASETS),
    ],
)
def test_malformed_hdf5_array_is_rejected(write_input, name, member, replacement):
    path = write_input(name)
    is_text = member.endswith(("_index", "barcodes")) or "features" in member
    with h5py.File(path, "a") as file:
        del file[member]
        if replacement == "group":
            file.create_group(member)
        else:
            file[member] = ["a"] * (3 if is_text else 2) if replacement == "text" else 1
    assert_rejected(path)


@pytest.mark.parametrize("member", ["zarr.json", "obs/zarr.json", "X/zarr.json", "X/data/c/0"])
def test_corrupt_zarr_store_is_rejected(tmp_path, member):
    path = tmp_path / "counts.zarr"
    AnnData(csr_array(np.eye(2)), pd.DataFrame(index=BARCODES)).write_zarr(path)
    assert (path / member).exists()
    (path / member).write_bytes(INVALID_CONTENTS["html"])
    assert_rejected(path, "cannot be read")


@pytest.mark.parametrize("content", [None, *INVALID_CONTENTS])
@pytest.mark.parametrize("name", TENX_FILES)
def test_missing_or_invalid_file_of_a_tenx_directory_is_rejected(write_input, name, content):
    directory = write_input("counts")
    (directory / name).unlink()
    if content is not None:
        (directory / name).write_bytes(INVALID_CONTENTS[content])
    assert_rejected(directory)


def test_peaks_without_coordinate_columns_are_rejected(write_input):
    directory = write_input("counts")
    (directory / "features.tsv").unlink()
    (directory / "peaks.bed").write_text("chr1 5 50\n")
    assert_rejected(directory, "peaks.bed needs the columns")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sheet.csv", "dataset,rna\na,b\n", "no column 'sample'"),
        ("sheet.csv", '"' + "a" * 200_000, "field larger than field limit"),
        ("labels.csv", "barcode\nAAAACCCC-1\n", "needs a column of barcodes and one of labels"),
        ("markers.csv", "type,gene\nB,MS4A1\n", "needs the columns cell_type and gene"),
        ("genes.bed", "1\t100\t900\tA\0\t+\n", "NUL characters"),
        ("genes.bed", "1\t100\t900\n", "is not chrom, start, end"),
        ("genes.bed", TEXT_FILES["genes.gtf"], "must have that extension"),
        ("genes.gtf", TEXT_FILES["genes.bed"], "lists no genes"),
        ("genes.gtf", TEXT_FILES["genes.gtf"].replace("101", "#REF!"), "cannot be read"),
        ("genes.gtf", TEXT_FILES["genes.gtf"] + "1\tx\tgene\t5", "cannot be read"),
        ("genome.fa", "@1\nACGT\n+\nII\n", "cannot be read"),
        ("fragments.tsv", "1\t10\t60\n", "cannot be read"),
        ("model.yaml", "value: 2024-13-01\n", "should be a valid integer"),
        ("model.yaml", "value: !!bool maybe\n", "cannot be read"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_malformed_text_is_rejected_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    assert_rejected(tmp_path / name, message)


@pytest.mark.parametrize("error_type", [KeyError, ValueError])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("sheet.csv", "tables._detect_delimiter"),
        ("sheet.csv", "readers.samplesheet._parse_row"),
        ("labels.csv", "readers.labels.match_barcodes"),
        ("markers.csv", "readers.labels.promote_header_row"),
        ("genes.bed", "readers.annotation._read_bed"),
        ("genes.gtf", "readers.annotation._extract_attribute"),
        ("genome.fa", "readers.fasta.normalize_chromosome_names"),
        ("fragments.tsv", "readers.fragments._count_block"),
        ("model.yaml", "yaml_models._check_size"),
        ("counts", "readers.tenx.find_tenx_file"),
        ("counts.zip", "readers.tenx.find_tenx_file"),
        ("counts.h5", "readers.matrices.classify_features"),
        ("counts.h5ad", "readers.counts._are_counts"),
        ("counts.h5ad", "readers.matrices.build_cell_table"),
    ],
)
def test_programming_error_propagates(write_input, monkeypatch, name, function, error_type):
    def raise_error(*_):
        raise injected_error

    injected_error = error_type("injected")
    path = write_input(name)
    monkeypatch.setattr(f"multiome_bench.io.{function}", raise_error)
    with pytest.raises(error_type) as error:
        read_input(path)
    assert error.value is injected_error
