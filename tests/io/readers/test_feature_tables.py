import mudata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from multiome_bench.errors import InputError
from multiome_bench.io.readers.matrices import read_modalities

GENES = ["IGHV1-69-2", "IGHV3-30-52", "RP11-34-567", "1-2-3", *(f"G{index}" for index in range(20))]
PEAKS = [
    "chr1:1e+05-100500",
    "GL000194.1-100-90000",
    *(f"chr2-{start}-{start + 500}" for start in range(1000, 31000, 1000)),
]
IDS = ["ENSG00000000001", "ENSG00000000002.5"]


def build_adata(names, **columns):
    return AnnData(np.ones((2, len(names))), var=pd.DataFrame(columns, pd.Index(names)))


def read_names(source):
    assays = read_modalities(source).assays
    return {modality: list(assay.features.index) for modality, assay in assays.items()}


def test_untyped_features_are_classified_by_the_whole_table():
    assert read_names(build_adata(GENES)) == {"rna": GENES}
    assert read_names(build_adata(PEAKS)) == {"atac": PEAKS}
    assert read_names(build_adata(GENES + PEAKS)) == {"rna": GENES, "atac": PEAKS}
    genes = [*GENES, "chr1:100-900"]
    assert read_names(build_adata(genes)) == {"rna": genes}


def test_invalid_peak_names_are_dropped_with_a_count():
    modalities = read_modalities(build_adata([*PEAKS, "chr1:900-100", "NA"]))
    assert list(modalities.assays) == ["atac"]
    assert modalities.notes == [
        "Dropped 2 features that are named neither as genes nor as peaks (34 in, 32 out)."
    ]


def test_modality_name_decides():
    genes = [f"LOC{index}-1-200000" for index in range(5)]
    rna, atac = build_adata(genes), build_adata(PEAKS, feature_types="Gene Expression")
    assert read_names(mudata.MuData({"rna": rna, "atac": atac})) == {"rna": genes, "atac": PEAKS}
    with pytest.raises(InputError, match="swapped"):
        read_modalities(mudata.MuData({"rna": build_adata(PEAKS), "atac": rna}))


@pytest.mark.parametrize("missing", [None, "", "nan"])
def test_missing_types_are_inferred_and_other_types_are_counted(missing):
    types = ["Antibody Capture", *[missing] * 10, *["Gene Expression"] * 14, missing]
    adata = build_adata(["CD3", *GENES, *PEAKS], feature_types=[*types, *["Peaks"] * 31])
    assert read_names(adata) == {"rna": GENES, "atac": PEAKS}
    assert read_modalities(adata).notes == [
        "Dropped 1 features of the type Antibody Capture (57 in, 56 out)."
    ]


def test_biotypes_are_not_feature_types():
    assert read_names(build_adata(GENES, feature_type="protein_coding")) == {"rna": GENES}


@pytest.mark.parametrize(
    ("names", "columns", "expected_ids", "expected_symbols"),
    [
        (["A", "B"], {}, ["", ""], ["A", "B"]),
        (["A", "B"], {"gene_ids": [IDS[0], None]}, [IDS[0], ""], ["A", "B"]),
        (["A", "B"], {"gene_ids": ["A", "B"]}, ["", ""], ["A", "B"]),
        (["A", "B"], {"gene_id": [0, 1]}, ["", ""], ["A", "B"]),
        (["A", "A-1"], {"ID": IDS, "Symbol": ["A", "A"]}, IDS, ["A", "A"]),
        (["A", IDS[1]], {"gene_ids-0": IDS}, IDS, ["A", ""]),
        (IDS, {}, IDS, ["", ""]),
        (IDS, {"feature_name": [f"A_{IDS[0]}", IDS[1]]}, IDS, ["A", ""]),
        (IDS, {"gene_symbols": pd.Categorical(["A", None])}, IDS, ["A", ""]),
        (["AT1", "AT2"], {"gene_id": ["AT1", "AT2"], "gene_name": "A"}, ["AT1", "AT2"], ["A", "A"]),
    ],
)
def test_genes_have_an_id_and_a_symbol(names, columns, expected_ids, expected_symbols):
    features = read_modalities(build_adata(names, **columns))["rna"].features.fillna("")
    assert list(features.index) == names
    assert (list(features["id"]), list(features["symbol"])) == (expected_ids, expected_symbols)
