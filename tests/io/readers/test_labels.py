import csv

import numpy as np
import pandas as pd
import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.readers.labels import read_labels, read_markers


@pytest.mark.parametrize("header", ["barcode,cell_type\n", "Barcode,Graph-based\n", ",cell type\n"])
def test_labels_are_read_in_every_export_format(
    tiny, load_inputs, assert_matches_reference, tmp_path, export_table, header
):
    rows = tiny.rna.cells["cell_type"][::-1].to_csv(header=False).replace("-1,", ",")
    (tmp_path / "labels.csv").write_bytes(export_table(header + rows).encode())
    assert_matches_reference(load_inputs(labels=tmp_path / "labels.csv"))


def test_labels_are_read_from_r_table_without_row_name_header(
    tiny, load_inputs, assert_matches_reference, tmp_path
):
    path = tmp_path / "labels.tsv.gz"
    tiny.rna.cells.to_csv(path, sep="\t", index_label=False, quoting=csv.QUOTE_ALL)
    assert_matches_reference(load_inputs(labels=path))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["B cell", "T", "b cell"], "Use one spelling"),
        (np.arange(900) / 7, "Unknown label column"),
        (["B", "#REF!"], "error value"),
        (["B", "T\ncell"], "line break"),
    ],
)
def test_ambiguous_labels_are_rejected(tiny, load_inputs, tmp_path, values, message):
    pd.Series(np.resize(values, 900), tiny.rna.cells.index).to_csv(tmp_path / "labels.csv")
    with pytest.raises(InputError, match=f"labels.csv: .*{message}"):
        load_inputs(labels=tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.0", "1", "n/a"], ["1", "1", ""]),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"]),
        (["nai\u0308ve", "na\xefve", "NA"], ["na\xefve", "na\xefve", ""]),
    ],
)
def test_spelling_of_saved_labels_is_restored(tmp_path, values, expected):
    barcodes = pd.Index(["a", "b", "c"])
    pd.Series(values, barcodes, name="cell_type").to_csv(tmp_path / "labels.csv")
    assert list(read_labels(tmp_path / "labels.csv", "cell_type", barcodes)["label"]) == expected


def test_markers_are_read_in_every_export_format(tmp_path, export_table):
    text = "cell_type,gene\nCD4 T,IL7R\nB,MS4A1\nB,MS4A1\n"
    (tmp_path / "markers.csv").write_bytes(export_table(text).encode())
    markers = read_markers(tmp_path / "markers.csv")
    assert markers.to_numpy().tolist() == [["CD4 T", "IL7R"], ["B", "MS4A1"]]


def test_markers_under_a_merged_spreadsheet_cell_are_rejected(tmp_path):
    (tmp_path / "markers.csv").write_text("cell_type,gene\nB,MS4A1\n,CD79A\n")
    with pytest.raises(InputError, match=r"'CD79A'\] lacks its cell_type"):
        read_markers(tmp_path / "markers.csv")
