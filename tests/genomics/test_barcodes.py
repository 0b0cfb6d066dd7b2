import numpy as np
import pandas as pd
import pytest

from multiome_bench.errors import InputError
from multiome_bench.genomics.barcodes import convert_barcode_format, match_barcodes


@pytest.mark.parametrize("reference_format", ["{}-18", "other_{}-8", "{}"])
def test_barcodes_of_different_samples_do_not_match(reference_format):
    sequences = ["AAAACCCC", "GGGGTTTT"]
    query = pd.Index([f"this_{sequence}-8" for sequence in sequences])
    reference = pd.Index(map(reference_format.format, sequences))
    with pytest.raises(InputError, match="only 0 barcodes"):
        match_barcodes(query, reference, "two files")


def build_sequences(count, seed=0):
    bases = np.random.default_rng(seed).choice(list("ACGT"), (count, 16))
    return list(map("".join, bases))


def format_barcodes(templates, sequences):
    return pd.Index([template.format(sequence) for template in templates for sequence in sequences])


SEQUENCES = build_sequences(60)
SPLIT_POOL_INDICES = [f"{first:02d}{{0}}R2.{first * 7 % 96:02d}" for first in range(60)]


@pytest.mark.parametrize(
    ("query_template", "reference_template"),
    [
        ("{}-1_1", "{}-1"),
        ("{}-1-s1d1", "{}-1"),
        ("{}-1-Sample_1", "{}"),
        ("s1_{}", "s1#{}-1"),
        ("{}.1", "pbmc:{}-1"),
        ("rna_{}-1", "atac_{}-1"),
        ("{}-2", "{}"),
        ("s1_{}", "{}-s1"),
    ],
)
def test_constant_affixes_are_removed_on_either_side(query_template, reference_template):
    query = format_barcodes([query_template], SEQUENCES)
    expected = format_barcodes([reference_template], SEQUENCES)
    reference = expected[:9:-1]
    assert list(match_barcodes(query, reference, "")) == [-1] * 10 + [*range(49, -1, -1)]
    assert list(match_barcodes(reference, query, "")) == [*range(59, 9, -1)]
    assert list(convert_barcode_format(query, reference, "")) == list(expected)


@pytest.mark.parametrize("template", ["R1.{},P1.05", "skin_R1.{},P1.05-1", "R1.{}"])
def test_split_pool_barcodes_match_with_any_separator(template):
    query = format_barcodes(["R1.{}.P1.05"], [index.format(".") for index in SPLIT_POOL_INDICES])
    expected = format_barcodes([template], [index.format(",") for index in SPLIT_POOL_INDICES])
    assert list(convert_barcode_format(query, expected[:9:-1], "")) == list(expected)


@pytest.mark.parametrize(
    ("query_templates", "reference_templates"),
    [(["a_{}", "b_{}"], ["b#{}-1", "a#{}-1"]), (["{}-1_1", "{}-1_2"], ["{}-2", "{}-1"])],
)
def test_samples_with_equal_sequences_match_by_name(query_templates, reference_templates):
    query = format_barcodes(query_templates, SEQUENCES)
    reference = format_barcodes(reference_templates, SEQUENCES)
    assert list(match_barcodes(query, reference, "")) == [*range(60, 120), *range(60)]


def test_samples_with_different_sequences_match_by_overlap():
    other = [SEQUENCES[0], *build_sequences(59, seed=1)]
    query = format_barcodes(["a_{}"], SEQUENCES).append(format_barcodes(["b_{}"], other))
    reference = format_barcodes(["{}-1"], other).append(format_barcodes(["{}-2"], SEQUENCES))
    assert list(match_barcodes(query, reference, "")) == [*range(60, 120), *range(60)]


@pytest.mark.parametrize(
    ("query_templates", "reference_templates"),
    [
        (["{}-8"], ["{}-18"]),
        (["{}-1"], ["{}-2"]),
        (["s1_{}"], ["s2#{}"]),
        (["{}"], ["{}-1", "{}-2"]),
        (["{}-1"], ["{}-1_1", "{}-1_2"]),
        (["a_{}", "b_{}"], ["{}-1", "{}-2"]),
    ],
)
def test_ambiguous_or_conflicting_affixes_are_named(query_templates, reference_templates):
    query = format_barcodes(query_templates, SEQUENCES)
    reference = format_barcodes(reference_templates, SEQUENCES)
    with pytest.raises(InputError, match=r"The sequences match, but the affixes .* both\.$"):
        match_barcodes(query, reference, "two files", "Translate.")


def test_row_numbers_do_not_match_after_removing_an_affix():
    query, reference = (format_barcodes([name], range(60)) for name in ("rna_{}", "atac_{}"))
    with pytest.raises(InputError, match=r"same sample\.$"):
        match_barcodes(query, reference, "two files", "Translate.")
