"""The GC content of peaks, from a genome in FASTA format."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import normalize_chromosome_names
from multiome_bench.io.files import build_read_error, prefix_errors_with_path, translate_read_errors

DESCRIPTION = "a genome in FASTA format"
MIN_COVERED_PEAK_FRACTION = 0.9
GENOME_HINT = "Give --fasta the genome that the reads were mapped to."


def compute_gc_percent(path: Path, peaks: pd.DataFrame) -> pd.Series:
    """Compute the percentage of G and C in each peak.

    Parameters
    ----------
    path
        The genome. It may be gzipped, and needs no index.
    peaks
        The columns `chrom`, `start` and `end`.

    Returns
    -------
    One value per row of `peaks`, which is NaN on a sequence that the genome lacks.
    """
    gc_percent = np.full(len(peaks), np.nan)
    rows_by_chrom = peaks.groupby("chrom", observed=True).indices
    spans = peaks[["start", "end"]].to_numpy()
    with prefix_errors_with_path(path):
        for name, sequence in _iter_sequences(path):
            rows = rows_by_chrom.get(normalize_chromosome_names(pd.Series([name]))[0], [])
            for row, (start, end) in zip(rows, spans[rows].tolist(), strict=True):
                if start >= len(sequence):
                    raise InputError(
                        f"the peak {peaks.index[row]} lies beyond the end of {name} "
                        f"({len(sequence):,} bases). {GENOME_HINT}"
                    )
                bases = sequence[start:end].upper()
                gc_percent[row] = 100 * (bases.count("G") + bases.count("C")) / max(len(bases), 1)
        is_covered = np.isfinite(gc_percent)
        if is_covered.mean() < MIN_COVERED_PEAK_FRACTION:
            raise InputError(
                f"the genome has the chromosomes of only {is_covered.sum()} of {len(peaks)} peaks, "
                f"and lacks {peaks['chrom'][~is_covered].iloc[0]}. {GENOME_HINT}"
            )
    return pd.Series(gc_percent, peaks.index)


def _iter_sequences(path: Path) -> Iterator[tuple[str | None, str]]:
    """Yield the name and the bases of each record."""
    import pysam

    # pysam crashes the interpreter on a directory.
    if path.is_dir():
        raise build_read_error(path, DESCRIPTION, "it is a directory")
    with (
        translate_read_errors(path, DESCRIPTION, ValueError),
        pysam.FastxFile(str(path)) as records,
    ):
        for record in records:
            yield record.name, record.sequence or ""
