import numpy as np
import pandas as pd
import pytest

from multiome_bench.genomics.intervals import (
    find_overlaps,
    match_peak_names,
    normalize_chromosome_names,
    parse_peaks,
)


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_match_a_brute_force_comparison(seed):
    rng = np.random.default_rng(seed)

    def sample_intervals(count):
        start = rng.integers(-20, 300, count)
        end = start + rng.geometric(0.03, count)
        return pd.DataFrame({"chrom": rng.choice(list("abc"), count), "start": start, "end": end})

    first, second = sample_intervals(60), sample_intervals(40)
    expected = [
        [a.chrom == b.chrom and a.start < b.end and b.start < a.end for b in second.itertuples()]
        for a in first.itertuples()
    ]
    np.testing.assert_array_equal(find_overlaps(first, second).toarray(), expected)


def test_last_two_integers_of_a_peak_name_are_its_coordinates():
    peaks = parse_peaks(pd.Index(["chrUn_KI270742v1_10_20", "GL000194.1-10-20", "MT:10-20"]))
    assert list(peaks["chrom"]) == ["chrUn_KI270742v1", "chrGL000194.1", "chrM"]
    assert peaks[["start", "end"]].drop_duplicates().to_numpy().tolist() == [[10, 20]]


def test_peak_names_as_r_writes_them_are_parsed():
    peaks = parse_peaks(pd.Index(["chr1:1e+05-100500", "chr1.1.2", "GL000194.1.100.200"]))
    expected = [["chr1", 100_000, 100_500], ["chr1", 1, 2], ["chrGL000194.1", 100, 200]]
    assert peaks.to_numpy().tolist() == expected
    assert match_peak_names(peaks.index).all()


def test_gene_names_with_two_numbers_are_not_peaks():
    names = pd.Index(["IGHV1-69-2", "IGHV3-30-52", "AC004556.1-2", "AC004556.1.2", "KRTAP5-1-1"])
    assert not match_peak_names(names).any()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("1 chr1 Chr01 CHR1 NC_000001.11 NC_000067.7", "chr1"),
        ("10 Chr10 NC_000010.10 NC_000076.6", "chr10"),
        ("X chrx NC_000023.11 NC_000086.8", "chrX"),
        ("M MT Mt chrMT NC_012920.1 NC_005089.1", "chrM"),
    ],
)
def test_chromosome_aliases_give_one_name(names, expected):
    assert set(normalize_chromosome_names(pd.Series(names.split()))) == {expected}
