"""Genomic intervals: parsing their names, merging them and finding overlaps.

A table of intervals has the columns `chrom`, `start` and `end`. Intervals are half-open.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.errors import InputError
from multiome_bench.utils.typing import Array, Sparse

MITOCHONDRIAL_CHROMOSOME = "chrM"
# Keys are upper case, without the prefix `chr`, leading zeros or an accession's version.
CHROMOSOME_ALIASES = {
    **{name: name for name in ("X", "Y", "M")},
    **dict.fromkeys(["MT", "MITO", "MTDNA", "MITOCHONDRION_GENOME"], "M"),
    # The RefSeq accessions of human and of mouse.
    **{f"NC_{1 + index:06d}": str(name) for index, name in enumerate([*range(1, 23), "X", "Y"])},
    **{f"NC_{67 + index:06d}": str(name) for index, name in enumerate([*range(1, 20), "X", "Y"])},
    **dict.fromkeys(["NC_012920", "NC_001807", "NC_005089"], "M"),
}
# R writes 100000 as 1e+05, and its `make.names` replaces both separators with periods.
COORDINATE_PATTERN = r"\d(?:\.\d+)?[eE]\+?\d\d?|\d{1,12}"
PEAK_NAME_PATTERN = (
    rf"^(?P<chrom>.+?)(?:[:_\-]|(?P<period>\.))(?P<start>{COORDINATE_PATTERN})"
    rf"(?(period)\.|[:_\-])(?P<end>{COORDINATE_PATTERN})$"
)
# The numbers in gene names such as IGHV3-30-52 are below this.
MIN_UNAMBIGUOUS_COORDINATE = 100


def normalize_chromosome_names(names: pd.Series) -> pd.Series:
    """Convert chromosome names to UCSC style: `1`, `Chr01` and `NC_000001.11` become `chr1`."""
    codes, unique_names = pd.factorize(names.astype(str), use_na_sentinel=False)
    unprefixed = unique_names.str.replace(
        r"(?i)^(?:chr(?:omosome)?)?(?:_?0*(?=\d+$))?", "", regex=True
    )
    aliases = unprefixed.str.upper().str.replace(r"\.\d+$", "", regex=True).map(CHROMOSOME_ALIASES)
    normalized = "chr" + unprefixed.where(aliases.isna(), aliases).astype(str)
    return pd.Series(normalized[codes], names.index, name=names.name)


def parse_peaks(names: pd.Index) -> pd.DataFrame:
    """Parse peak names, in which the last two integers are the coordinates.

    Parameters
    ----------
    names
        Names such as `chr1:100-200`, `chr1-100-200`, `chr1_100_200` or `chr1.100.200`.

    Returns
    -------
    A table of intervals, indexed by `names`, with normalised chromosome names.

    Raises
    ------
    InputError
        If a name contains no coordinates, or if its end is not after its start.
    """
    fields = _extract_peak_fields(names)
    is_invalid = ~(fields["start"] < fields["end"])
    if is_invalid.any():
        raise InputError(
            f"{is_invalid.sum()} peak names contain no coordinates with the end after the start, "
            f"such as {names[is_invalid][0]!r}. Use the format chr1:100-200, chr1-100-200 or "
            "chr1_100_200."
        )
    return fields.astype({"start": "int64", "end": "int64"}).assign(
        chrom=normalize_chromosome_names(fields["chrom"])
    )


def match_peak_names(names: pd.Index) -> pd.Series:
    """Return a boolean mask of the `names` that are peaks, unlike the gene `IGHV1-69-2`."""
    fields = _extract_peak_fields(names)
    is_unambiguous = (
        (fields["end"] >= MIN_UNAMBIGUOUS_COORDINATE)
        | fields["chrom"].str.match(r"(?i)chr|(?:\d+|X|Y|MT?)$", na=False)
        | names.str.contains(":", regex=False)
    )
    return (fields["start"] < fields["end"]) & is_unambiguous


def _extract_peak_fields(names: pd.Index) -> pd.DataFrame:
    """Return `chrom`, `start` and `end`, which are NaN where `PEAK_NAME_PATTERN` does not match."""
    # Python's engine is needed for the conditional group.
    fields = names.to_series().astype(object).str.extract(PEAK_NAME_PATTERN)
    return fields.drop(columns="period").astype({"chrom": str, "start": float, "end": float})


def merge_overlapping_peaks(peaks: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Merge overlapping peaks into their unions.

    Parameters
    ----------
    peaks
        A table of intervals with the additional column `gc`, sorted by `chrom` and `start`.

    Returns
    -------
    merged
        The unions, named `chrom:start-end`. `gc` is the mean over the peaks of each union.
    merged_indices
        Shape (n_peaks,): the row index in `merged` of each peak.
    """
    max_ends = peaks.groupby("chrom")["end"].cummax()
    previous_max_ends = max_ends.groupby(peaks["chrom"].to_numpy()).shift()
    # The comparison with NaN is False for the first peak of each chromosome.
    overlaps_previous = peaks["start"] < previous_max_ends
    merged_indices = (~overlaps_previous).cumsum().to_numpy() - 1
    merged = peaks.groupby(merged_indices).agg(
        {"chrom": "first", "start": "min", "end": "max", "gc": "mean"}
    )
    names = merged["chrom"] + ":" + merged["start"].astype(str) + "-" + merged["end"].astype(str)
    return merged.set_axis(names.to_numpy()), merged_indices


def find_overlaps(first: pd.DataFrame, second: pd.DataFrame) -> Sparse:
    """Find the pairs of intervals that have at least one base in common.

    Parameters
    ----------
    first, second
        Tables of intervals, in any order.

    Returns
    -------
    Shape (len(first), len(second)), float32, with 1 for each overlap.
    """
    # An offset of 2⁴⁰ for each chromosome lets one search cover all chromosomes.
    chrom_codes = pd.factorize(np.concatenate([first["chrom"], second["chrom"]]))[0]
    offsets = chrom_codes.astype(np.int64)[:, None] << 40
    first_start, first_end = (first[["start", "end"]].to_numpy(np.int64) + offsets[: len(first)]).T
    second_start, second_end = (
        second[["start", "end"]].to_numpy(np.int64) + offsets[len(first) :]
    ).T

    # The candidates for each interval of `second` are a contiguous range of `order`.
    order = np.argsort(first_start, kind="stable")
    range_starts = np.searchsorted(
        np.maximum.accumulate(first_end[order]), second_start, side="right"
    )
    range_sizes = np.maximum(np.searchsorted(first_start[order], second_end) - range_starts, 0)
    columns = np.repeat(np.arange(len(second)), range_sizes)
    range_offsets = range_starts - range_sizes.cumsum() + range_sizes
    rows = order[np.arange(len(columns)) + range_offsets[columns]]

    is_overlap = first_end[rows] > second_start[columns]
    coordinates = rows[is_overlap].astype(np.int32), columns[is_overlap].astype(np.int32)
    return csr_array(
        (np.ones(is_overlap.sum(), np.float32), coordinates), shape=(len(first), len(second))
    )


def get_transcription_starts(genes: pd.DataFrame) -> pd.Series:
    """Return the position of each gene's first base: `start`, or `end - 1` on the minus strand."""
    return genes["start"].where(genes["strand"] != "-", genes["end"] - 1)
