"""Fragments and a genome sequence that are consistent with a simulated peak matrix."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pysam

from multiome_bench.assay import Assay
from multiome_bench.simulation.genome import GENE_REGION_LENGTH, PEAK_SLOT_LENGTH
from multiome_bench.utils.typing import Array

# Fragments outside peaks per fragment inside peaks, as in the PBMC sample of Lee et al.
BACKGROUND_FRAGMENT_RATIO = 0.37
# The fraction of the background fragments that come from empty droplets.
AMBIENT_FRACTION = 0.2
FASTA_LINE_LENGTH = 100


def write_fragments(path: Path, atac: Assay, rng: np.random.Generator) -> None:
    """Write a sorted, bgzipped fragments file whose counts on the peaks equal `atac.counts`.

    The file also has background fragments outside the peaks, some of them from empty droplets.
    """
    # The cells' barcodes, followed by one barcode of an empty droplet for each cell.
    barcodes = pl.Series([*atac.cells.index, *atac.cells.index.str.replace("-1", "T-1")])
    with pysam.BGZFile(str(path), "wb", index=None) as file:
        file.write(b"# simulated by multiome-bench\n")
        for chrom, peak_indices in atac.features.groupby("chrom").indices.items():
            starts, ends, barcode_indices = _sample_fragments(atac.take_features(peak_indices), rng)
            columns = {"start": starts, "end": ends, "barcode": barcodes.gather(barcode_indices)}
            table = pl.DataFrame(columns).select(pl.lit(chrom), pl.all(), pl.lit(1).alias("reads"))
            file.write(
                table.sort("start", maintain_order=True)
                .write_csv(separator="\t", include_header=False)
                .encode()
            )


def write_genome(path: Path, peaks: pd.DataFrame, rng: np.random.Generator) -> None:
    """Write a FASTA file of random bases in which each peak has its specified GC content.

    `peaks` has the columns `chrom`, `start`, `end` and `gc`, which is a percentage.
    """
    alphabet = np.frombuffer(b"ATGC", np.uint8)
    with path.open("wb") as file:
        for chrom, chrom_peaks in peaks.groupby("chrom"):
            bases = rng.integers(4, size=_compute_chromosome_length(chrom_peaks), dtype=np.uint8)
            intervals = chrom_peaks["start"], chrom_peaks["end"]
            for start, end, gc_percent in zip(*intervals, chrom_peaks["gc"], strict=True):
                is_gc = rng.permutation(end - start) < round(gc_percent / 100 * (end - start))
                bases[start:end] = bases[start:end] % 2 + 2 * is_gc
            lines = np.pad(
                alphabet[bases].reshape(-1, FASTA_LINE_LENGTH),
                ((0, 0), (0, 1)),
                constant_values=ord("\n"),
            )
            file.write(f">{chrom}\n".encode() + lines.tobytes())


def _sample_fragments(atac: Assay, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return the starts, ends and barcode indices of the fragments of one chromosome."""
    entries = atac.counts.tocoo()
    intervals = atac.features[["start", "end"]].to_numpy()
    cells, peaks = (np.repeat(indices, entries.data.astype(int)) for indices in entries.coords)
    starts = rng.integers(intervals[peaks, 0], intervals[peaks, 1] - 40)
    ends = np.minimum(starts + rng.integers(40, 400, len(starts)), intervals[peaks, 1] + 90)

    slot_count = _compute_chromosome_length(atac.features) // PEAK_SLOT_LENGTH
    free_slots = np.setdiff1d(np.arange(slot_count), intervals[:, 0] // PEAK_SLOT_LENGTH)
    background_count = int(BACKGROUND_FRAGMENT_RATIO * len(cells))
    background_barcodes = rng.choice(cells, background_count)
    background_barcodes += len(atac) * (rng.random(background_count) < AMBIENT_FRACTION)
    background_starts = rng.choice(free_slots, background_count) * PEAK_SLOT_LENGTH
    background_starts += rng.integers(500, size=background_count)
    background_ends = background_starts + rng.integers(40, 400, background_count)
    return (
        np.append(starts, background_starts),
        np.append(ends, background_ends),
        np.append(cells, background_barcodes),
    )


def _compute_chromosome_length(peaks: pd.DataFrame) -> int:
    """Return the end of the gene region that contains the last of `peaks`."""
    return int(peaks["end"].max() // GENE_REGION_LENGTH + 1) * GENE_REGION_LENGTH
