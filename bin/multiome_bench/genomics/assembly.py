"""Checks that peaks and a gene annotation have the same chromosomes and the same assembly."""

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import (
    MITOCHONDRIAL_CHROMOSOME,
    find_overlaps,
    get_transcription_starts,
)
from multiome_bench.utils.typing import Array

# Either the peaks or the genes may be a subset, so one of the two must reach this fraction.
MIN_SHARED_CHROMOSOME_FRACTION = 0.8
TSS_RADIUS = 100
# Promoters hold 15% to 50% of ATAC counts. Another assembly leaves about 1 in 20 of them unmoved.
MIN_EXCESS_TSS_FRACTION = 0.1
# The annotation of a subset of genes covers few counts, but is enriched at least this much in
# intervals of up to PROMOTER_PEAK_WIDTH. Wider intervals dilute the enrichment.
MIN_TSS_ENRICHMENT = 5
PROMOTER_PEAK_WIDTH = 1000
MIN_Z_SCORE = 2.5
# The fewest peaks on a TSS whose presence or absence is evidence.
MIN_TSS_PEAK_COUNT = 20
MAX_SHIFT = 1_000_000
SHIFT_SEARCH_PEAK_COUNT = 5000
ASSEMBLY_HINT = (
    "Give --genes the annotation of the assembly that the reads were mapped to (hg38 and hg19 "
    "differ, as do mm10 and mm39)."
)


def check_shared_chromosomes(
    peaks: pd.DataFrame, genes: pd.DataFrame, annotation: pd.DataFrame
) -> str:
    """Return a note with the fractions of `peaks` and of `genes` that lie on shared chromosomes.

    `genes` are the data's genes, including those without a locus. If it is empty, the genes of
    `annotation` are used.

    Raises
    ------
    InputError
        If both fractions are below `MIN_SHARED_CHROMOSOME_FRACTION`.
    """
    genes = genes if len(genes) else annotation
    is_peak_shared = peaks["chrom"].isin(annotation["chrom"].unique())
    is_gene_shared = genes["chrom"].isin(peaks["chrom"].unique())
    note = (
        f"{is_peak_shared.mean():.1%} of the peaks and {is_gene_shared.mean():.1%} of the genes "
        "lie on chromosomes that the peaks and the annotation share."
    )
    if max(is_peak_shared.mean(), is_gene_shared.mean()) < MIN_SHARED_CHROMOSOME_FRACTION:
        peak_chroms = peaks["chrom"][~is_peak_shared].value_counts().index
        gene_chroms = annotation["chrom"].value_counts().index.difference(peaks["chrom"], False)
        raise InputError(
            f"Only {note} At least one fraction must reach {MIN_SHARED_CHROMOSOME_FRACTION:.0%}. "
            f"Only the peaks have {list(peak_chroms[:3])}, and only the annotation has "
            f"{list(gene_chroms[:3])}. Give --genes a complete annotation with the same "
            "chromosome names as the peaks."
        )
    return note


def check_assembly(peaks: pd.DataFrame, peak_totals: Array, annotation: pd.DataFrame) -> str:
    """Compare the counts on transcription start sites (TSS) with those on displaced sites.

    Parameters
    ----------
    peaks
        Peaks or tiles, with the columns `chrom`, `start` and `end`.
    peak_totals
        Shape (n_peaks,): the counts of each peak, summed over cells.
    annotation
        Has the columns `chrom`, `start`, `end` and `strand`.

    Returns
    -------
    A note with the evidence, which says either that the assembly matches or that it is undecided.

    Raises
    ------
    InputError
        If the TSSs hold significantly fewer counts than promoters do, or if shifting all of them
        by one distance doubles the counts on them.
    """
    is_informative = (
        peaks["chrom"].isin(annotation["chrom"].unique())
        & (peaks["chrom"] != MITOCHONDRIAL_CHROMOSOME)
        & (peak_totals > 0)
    ).to_numpy()
    undecided_note = "The evidence is too thin to decide whether the annotation's assembly is right"
    if not is_informative.any():
        return f"{undecided_note}: no peak with counts lies on its nuclear chromosomes."
    peaks = peaks[is_informative]
    weights = peak_totals[is_informative] / peak_totals[is_informative].sum()
    tss = get_transcription_starts(annotation).to_numpy()
    sites = pd.DataFrame({"chrom": annotation["chrom"].to_numpy(), "start": tss, "end": tss + 1})
    sites = sites.drop_duplicates()

    # The control sites lie beyond the promoter's own interval, but in equally gene-rich regions.
    width = float((peaks["end"] - peaks["start"]).median())
    distances = int(max(width, 5000)) * np.arange(2, 11)
    is_on_tss, *control_masks = _find_peaks_on_sites(peaks, sites, [0, *distances, *-distances])
    control_frequencies = np.mean(control_masks, 0)
    observed, expected = weights @ is_on_tss, weights @ control_frequencies
    evidence = (
        f"{observed:.1%} of the ATAC counts lie on transcription start sites, and {expected:.1%} "
        "would by chance"
    )

    def compute_margin(fraction: float) -> float:
        """Return `MIN_Z_SCORE` standard errors of a weighted binomial `fraction`."""
        return float(MIN_Z_SCORE * np.sqrt(max(fraction * (1 - fraction), 0) * (weights @ weights)))

    required = expected + MIN_EXCESS_TSS_FRACTION * (1 - expected)
    min_enrichment = 1 + (MIN_TSS_ENRICHMENT - 1) * min(PROMOTER_PEAK_WIDTH / width, 1)
    if (
        observed < min(required - compute_margin(required), min_enrichment * expected)
        and min_enrichment * control_frequencies.sum() >= MIN_TSS_PEAK_COUNT
    ):
        raise InputError(
            f"Only {evidence}, but at least {required:.1%} are expected. {ASSEMBLY_HINT}"
        )
    top_rows = np.argsort(-weights)[:SHIFT_SEARCH_PEAK_COUNT]
    _check_shift(peaks.iloc[top_rows], weights[top_rows], sites, width)
    if (
        observed > max(required, expected + compute_margin(expected))
        and is_on_tss.sum() >= MIN_TSS_PEAK_COUNT
    ):
        return f"The annotation matches the peaks' assembly: {evidence}."
    return f"{undecided_note}: {evidence} ({len(peaks):,} peaks)."


def _find_peaks_on_sites(peaks: pd.DataFrame, sites: pd.DataFrame, shifts: list[int]) -> Array:
    """Return a mask of shape (n_shifts, n_peaks): whether a shifted site is within `TSS_RADIUS`."""
    chrom_codes = pd.factorize(pd.concat([peaks["chrom"], sites["chrom"]]))[0]
    peak_offsets, site_offsets = np.split(chrom_codes.astype(np.int64) << 40, [len(peaks)])
    positions = np.sort(site_offsets + sites["start"].to_numpy())
    starts = peak_offsets + peaks["start"].to_numpy() - TSS_RADIUS
    ends = peak_offsets + peaks["end"].to_numpy() + TSS_RADIUS
    return np.array(
        [positions.searchsorted(starts - s) < positions.searchsorted(ends - s) for s in shifts]
    )


def _check_shift(peaks: pd.DataFrame, weights: Array, sites: pd.DataFrame, width: float) -> None:
    """Raise `InputError` if the modal distance from `sites` to `peaks` fits better than 0."""
    windows = sites.assign(start=sites["start"] - MAX_SHIFT, end=sites["end"] + MAX_SHIFT)
    peak_rows, site_rows = find_overlaps(peaks, windows).nonzero()
    if not len(peak_rows):
        return
    centers = (peaks["start"] + peaks["end"]).to_numpy() / 2
    distances = centers[peak_rows] - sites["start"].to_numpy()[site_rows]
    bins = np.rint((distances - distances.min()) / width).astype(int)
    modal_bin = np.bincount(bins, weights[peak_rows]).argmax()
    shift = int(np.median(distances[np.abs(bins - modal_bin) <= 1]))
    is_on_tss, is_on_shifted_tss = _find_peaks_on_sites(peaks, sites, [0, shift])
    if (
        weights @ is_on_shifted_tss >= 2 * weights @ is_on_tss
        and is_on_shifted_tss.sum() >= is_on_tss.sum() + MIN_TSS_PEAK_COUNT
    ):
        raise InputError(
            f"{is_on_tss.sum()} of the {len(peaks):,} peaks with the most counts lie on "
            f"transcription start sites, but {is_on_shifted_tss.sum()} would if the genes were "
            f"shifted by about {round(shift, -2):+,} bases. {ASSEMBLY_HINT}"
        )
