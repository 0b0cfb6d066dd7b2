"""The molecules, reads and saturation of a dataset's multiome cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.datasets.sample import LoadedSample
from multiome_bench.errors import InputError
from multiome_bench.genomics.barcodes import match_barcodes
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.readers.cellranger_metrics import (
    DESCRIPTION,
    MAX_COUNTS_PER_MOLECULE,
    check_reads,
    find_metrics_files,
    read_per_barcode_metrics,
    read_summary_metrics,
)
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.numerics.sparse import sum_rows
from multiome_bench.utils.typing import Array

LIBRARIES = ("rna", "atac")
# Samples differ in depth, so a mean over fewer of the cells or fragments is not reported.
MIN_COVERED_FRACTION = 0.9
# A sample's metrics list nearly all valid barcodes, so only the counts identify the sample.
MAX_INCONSISTENT_FRACTION = 0.2


class LibrarySummary(TypedDict):
    """The RNA or the ATAC library of a dataset. Absent keys are unknown.

    Attributes
    ----------
    molecules
        The mean per cell of the counts that a lower depth thins.
    molecule_unit
        What these are: "UMIs", "fragments" or "peak counts".
    reads
        The mean raw read pairs per cell, including a share of the reads outside cells.
    saturation
        The fraction of the usable reads that are duplicates.
    reads_source, saturation_source
        The kind of file that each was taken from.
    duplicate_histogram
        The number of molecules that were read once, twice, and so on.
    """

    molecules: float
    molecule_unit: str
    reads: NotRequired[float]
    reads_source: NotRequired[str]
    saturation: NotRequired[float]
    saturation_source: NotRequired[str]
    duplicate_histogram: NotRequired[list[int]]


@dataclass(frozen=True)
class CellSequencing:
    """What is known of each cell's reads. Both tables are indexed like the dataset's cells.

    Attributes
    ----------
    metrics
        For each library, the columns `<library>_reads`, `<library>_molecules` and
        `<library>_duplicates`, which are NaN where unknown, and the column `source`.
    duplicate_histograms
        The number of fragments that were read once, twice, and so on.
    """

    metrics: pd.DataFrame = field(default_factory=pd.DataFrame)
    duplicate_histograms: pd.DataFrame = field(default_factory=pd.DataFrame)


def load_cell_metrics(
    samples: Sequence[Sample], loaded_samples: Sequence[LoadedSample], notes: list[str]
) -> pd.DataFrame:
    """Return `CellSequencing.metrics` for the cells of all samples, with a default index."""
    tables = []
    for sample, loaded_sample in zip(samples, loaded_samples, strict=True):
        sample_notes: list[str] = []
        table = _load_sample_metrics(sample, loaded_sample.assays, sample_notes)
        tables.append(table.reindex(range(len(loaded_sample.cells))))
        notes += [f"{sample.name}: {note}" if len(samples) > 1 else note for note in sample_notes]
    return pd.concat(tables, ignore_index=True)


def _load_sample_metrics(
    sample: Sample, assays: Mapping[str, Assay], notes: list[str]
) -> pd.DataFrame:
    """Read the file that the user named, or else those in the sample's directory."""
    path = sample.files.get("cellranger_metrics")
    if len(assays) < len(LIBRARIES) or not len(assays["rna"]):
        if path is not None:
            notes.append("Cell Ranger's metrics are not used, since there are no multiome cells.")
        return pd.DataFrame()
    is_explicit = path is not None
    if path is None:
        source = sample.files["rna"]
        paths = find_metrics_files(Path(source)) if isinstance(source, str | Path) else []
    elif not (paths := find_metrics_files(Path(path)) if Path(path).is_dir() else [Path(path)]):
        raise InputError(f"{Path(path).resolve()}: the directory does not contain {DESCRIPTION}.")
    if not paths:
        return pd.DataFrame()

    totals = {library: sum_rows(assays[library].counts).astype(float) for library in LIBRARIES}
    barcode_tables, summary = None, None
    for path in paths:
        try:
            with prefix_errors_with_path(path):
                if (table := read_per_barcode_metrics(path)) is not None:
                    barcodes = assays["rna"].cells.index
                    barcode_tables = table, _select_cells(table, barcodes, totals["rna"])
                    continue
                values = read_summary_metrics(path, sample.name)
                for library in LIBRARIES:
                    check_reads(values[f"{library}_reads"], totals[library].mean(), library)
                summary = values
        except InputError as error:
            if is_explicit:
                raise
            # The user did not name this file, and the counts are usable without it.
            notes.append(f"A file beside the counts is not used. {error}")
    if barcode_tables is not None:
        return _add_reads_outside_cells(*barcode_tables, summary, notes)
    return pd.DataFrame() if summary is None else _expand_summary(summary, totals)


def _expand_summary(summary: Mapping[str, float], totals: Mapping[str, Array]) -> pd.DataFrame:
    """Give every cell the means of `summary`. `totals` has each library's counts per cell."""
    columns: dict[str, Array | float | str] = {"source": "summary.csv"}
    for library in LIBRARIES:
        saturation = summary[f"{library}_saturation"]
        columns[f"{library}_reads"] = summary[f"{library}_reads"]
        columns[f"{library}_molecules"] = totals[library]
        columns[f"{library}_duplicates"] = totals[library] * saturation / (1 - saturation)
    return pd.DataFrame(columns)


def _add_reads_outside_cells(
    barcode_metrics: pd.DataFrame,
    cell_metrics: pd.DataFrame,
    summary: Mapping[str, float] | None,
    notes: list[str],
) -> pd.DataFrame:
    """Scale the reads of `cell_metrics` to all that were sequenced, since all are paid for."""
    is_cell = barcode_metrics["is_cell"] > 0
    if summary is None and is_cell.all():
        notes.append(
            "The per-barcode metrics list only cells, so the number of sequenced reads is unknown. "
            "Give the whole file, or summary.csv."
        )
    for column in (f"{library}_reads" for library in LIBRARIES):
        reads = barcode_metrics[column]
        # Only the summary counts the reads without a valid barcode.
        total = reads.sum() if summary is None else summary[column] * is_cell.sum()
        is_known = reads[is_cell].sum() > 0 and (summary is not None or not is_cell.all())
        cell_metrics[column] *= total / reads[is_cell].sum() if is_known else np.nan
    return cell_metrics.drop(columns="is_cell").assign(source="per_barcode_metrics.csv")


def _select_cells(metrics: pd.DataFrame, barcodes: pd.Index, umi_counts: Array) -> pd.DataFrame:
    """Return the row of `metrics` for each of `barcodes`, with NaN for those that it lacks."""
    # Omitting the empty droplets makes the comparison of affixes many times faster.
    is_plausible = MAX_COUNTS_PER_MOLECULE * metrics["rna_molecules"] >= umi_counts.min()
    candidates = metrics[is_plausible | (metrics["is_cell"] > 0)]
    rows = match_barcodes(
        barcodes, candidates.index.astype(str), "the matrix and the cells of Cell Ranger's metrics"
    )
    selected = candidates.reset_index(drop=True).reindex(rows).reset_index(drop=True)
    inconsistent_count = np.sum(umi_counts > MAX_COUNTS_PER_MOLECULE * selected["rna_molecules"])
    if inconsistent_count > MAX_INCONSISTENT_FRACTION * np.sum(rows >= 0):
        raise InputError(
            f"{inconsistent_count:,} of {np.sum(rows >= 0):,} cells have over "
            f"{MAX_COUNTS_PER_MOLECULE} times as many RNA counts in the matrix as in the column "
            "gex_umis_count. Check that both are from the same sample."
        )
    return selected


def summarize_libraries(
    assays: Mapping[str, Assay], sequencing: CellSequencing
) -> dict[str, LibrarySummary]:
    """Summarize each library over the multiome cells, or over all its cells if none is paired."""
    cells = assays["rna"].cells
    is_multiome = cells["has_rna"] & cells["has_atac"]
    counted_assays = {
        "rna": ("rna", "UMIs"),
        "atac": ("fragments", "fragments") if "fragments" in assays else ("atac", "peak counts"),
    }
    summaries: dict[str, LibrarySummary] = {}
    for library, (assay_name, unit) in counted_assays.items():
        mask = (is_multiome if is_multiome.any() else cells[f"has_{library}"]).to_numpy()
        if not mask.any():
            continue
        molecule_count = float(sum_rows(assays[assay_name].counts)[mask].sum(dtype=float))
        summary = summaries[library] = LibrarySummary(
            molecules=molecule_count / int(mask.sum()), molecule_unit=unit
        )
        if "source" in sequencing.metrics:
            _add_metrics(summary, sequencing.metrics.loc[cells.index[mask]], library)
        if assay_name == "fragments" and len(sequencing.duplicate_histograms):
            histogram = sequencing.duplicate_histograms.loc[cells.index[mask]].sum().to_numpy()
            if histogram[0] and histogram.sum() >= MIN_COVERED_FRACTION * molecule_count:
                usable_read_count = histogram @ np.arange(1, len(histogram) + 1)
                summary["saturation"] = float(1 - histogram.sum() / usable_read_count)
                summary["saturation_source"] = "fragments"
                summary["duplicate_histogram"] = np.trim_zeros(histogram, "b").tolist()
    return summaries


def _add_metrics(summary: LibrarySummary, metrics: pd.DataFrame, library: str) -> None:
    """Add to `summary` the reads and the saturation, if `metrics` has them for enough cells."""
    source = " and ".join(sorted(metrics["source"].dropna().unique()))
    reads, molecules, duplicates = (
        metrics[f"{library}_{quantity}"] for quantity in ("reads", "molecules", "duplicates")
    )
    if reads.notna().mean() >= MIN_COVERED_FRACTION and reads.sum() > 0:
        summary["reads"], summary["reads_source"] = float(reads.mean()), source
    if molecules.notna().mean() >= MIN_COVERED_FRACTION and molecules.sum() > 0:
        summary["saturation"] = float(duplicates.sum() / (duplicates.sum() + molecules.sum()))
        summary["saturation_source"] = source


def describe_libraries(
    summaries: Mapping[str, LibrarySummary], cells: pd.DataFrame, sequencing: CellSequencing
) -> list[str]:
    """Return sentences on the known reads and saturations, and on unused metrics."""
    lines = []
    for library, summary in summaries.items():
        clauses = []
        if "reads" in summary:
            clauses.append(f"{summary['reads']:,.0f} read pairs a cell ({summary['reads_source']})")
        if "saturation" in summary:
            clauses.append(
                f"{summary['saturation']:.0%} saturation ({summary['saturation_source']})"
            )
        if clauses:
            lines.append(f"{library.upper()} library: {' and '.join(clauses)}.")
    if "source" in sequencing.metrics:
        multiome_ids = cells.index[cells["has_rna"] & cells["has_atac"]]
        is_covered = sequencing.metrics.loc[multiome_ids, "rna_molecules"].notna()
        if is_covered.mean() < MIN_COVERED_FRACTION:
            lines.append(
                f"Cell Ranger's metrics are not used, since they cover only {is_covered.sum():,} "
                f"of {len(is_covered):,} multiome cells. Give them for every sample."
            )
    return lines
