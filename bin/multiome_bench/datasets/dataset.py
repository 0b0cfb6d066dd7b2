"""A dataset in its canonical form: all of its samples, validated and merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.datasets.cells import load_samples, merge_cells
from multiome_bench.datasets.derived_labels import derive_labels
from multiome_bench.datasets.known_markers import load_known_markers
from multiome_bench.datasets.merge import merge_genes, merge_peaks
from multiome_bench.datasets.options import LoadDiagnostics, LoadOptions
from multiome_bench.datasets.qc import parse_qc_rules
from multiome_bench.datasets.recount import check_recount
from multiome_bench.datasets.sample import (
    LoadedSample,
    filter_excluded_labels,
)
from multiome_bench.datasets.sequencing import CellSequencing, load_cell_metrics
from multiome_bench.datasets.user_data import UserData, collect_user_data
from multiome_bench.errors import InputError
from multiome_bench.genomics.activity import (
    build_counting_regions,
    compute_gene_activity,
    count_fragments,
)
from multiome_bench.genomics.annotation import MISSING_COORDINATES, select_loci
from multiome_bench.genomics.assembly import check_assembly, check_shared_chromosomes
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.readers.annotation import read_annotation
from multiome_bench.io.readers.fasta import compute_gc_percent
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.numerics.packed import pack_matrix, remap_matrix_columns, spread_rows
from multiome_bench.numerics.sparse import count_nonzero_per_column, sum_columns
from multiome_bench.utils.accounting import record_filter
from multiome_bench.utils.typing import Array

MISSING_ANNOTATION_MESSAGE = (
    "The genes' positions are needed: give --genes a GTF, GFF3 or BED file."
)
# In CSR format, this many entries take 1.6 GB. That is 20,000 cells of 10x Multiome.
MAX_UNPACKED_ENTRIES = 2 * 10**8
# The values set the dtypes of an empty peak table.
PEAK_COLUMN_DEFAULTS = {"chrom": "", "start": 0, "end": 0, "gc": np.nan}


@dataclass(frozen=True)
class Dataset:
    """The merged samples of one dataset.

    Attributes
    ----------
    assays
        `rna`, `atac`, `activity` and optionally `fragments`, all with the same cells. A cell that
        lacks a modality has an empty row in its assays.
    attributes
        The values that designs can select on, with one row per cell.
    user_obs
        The cell columns of the user's files, with one row per cell.
    diagnostics
        The decisions made while loading, and the missing inputs.
    sequencing
        What is known of the cells' reads.
    user_data
        The annotations of the user's files, with `LoadOptions.keep_user_slots`.
    known_markers
        The result of `load_known_markers`.
    """

    assays: dict[str, Assay]
    attributes: pd.DataFrame
    user_obs: pd.DataFrame
    diagnostics: LoadDiagnostics
    sequencing: CellSequencing = field(default_factory=CellSequencing)
    user_data: UserData = field(default_factory=UserData)
    known_markers: pd.DataFrame | None = None

    @property
    def cells(self) -> pd.DataFrame:
        """The columns `barcode`, `sample`, `batch`, `has_rna` and `has_atac`, and the labels."""
        return self.assays["rna"].cells


def load_dataset(
    samples: Sequence[Sample],
    options: LoadOptions,
    *,
    with_activity: bool = True,
    allow_packed: bool = False,
) -> Dataset:
    """Read, validate and merge the samples of one dataset.

    Parameters
    ----------
    samples
        The samples, in the order of their cells in the result.
    options
        The columns, layer and quality control to use.
    with_activity
        Whether to compute gene activity from the peak matrix. With fragments it is always counted.
    allow_packed
        Whether counts with over `MAX_UNPACKED_ENTRIES` entries remain packed.
    """
    diagnostics = LoadDiagnostics()
    annotation_path = _get_common_path(samples, "genes")
    fasta_path = _get_common_path(samples, "fasta")
    markers_path = _get_common_path(samples, "markers")
    annotation = None if annotation_path is None else read_annotation(annotation_path)
    loaded_samples = load_samples(samples, options, annotation, diagnostics)
    cells = merge_cells(loaded_samples, options, diagnostics)
    attributes = pd.concat(sample.attributes for sample in loaded_samples).set_axis(cells.index)
    user_obs = pd.concat(sample.user_obs for sample in loaded_samples).set_axis(cells.index)
    fragment_files = _list_fragment_files(samples, loaded_samples, diagnostics.notes)
    metrics = load_cell_metrics(samples, loaded_samples, diagnostics.notes).set_axis(cells.index)

    is_packed = allow_packed and _count_entries(loaded_samples) > MAX_UNPACKED_ENTRIES
    rna = _build_empty_assay(cells, pd.DataFrame(MISSING_COORDINATES, pd.Index([], str)))
    atac = _build_empty_assay(cells, pd.DataFrame(PEAK_COLUMN_DEFAULTS, pd.Index([], str)))
    if sample_assays := _pop_assays(loaded_samples, "atac", is_packed):
        atac = merge_peaks(sample_assays, diagnostics.notes, has_fragments=bool(fragment_files))
    if annotation is not None:
        annotation = select_loci(annotation, atac.features)
    if sample_assays := _pop_assays(loaded_samples, "rna", is_packed):
        rna = merge_genes(sample_assays, annotation, annotation_path, diagnostics.notes)
    del sample_assays
    user_data = collect_user_data(loaded_samples, cells.index, {"rna": rna, "atac": atac})
    if annotation_path is None or annotation is None:
        diagnostics.missing_inputs["genes"] = MISSING_ANNOTATION_MESSAGE
    elif len(atac):
        with prefix_errors_with_path(annotation_path):
            diagnostics.notes += [
                check_shared_chromosomes(atac.features, rna.features, annotation),
                check_assembly(atac.features, sum_columns(atac.counts), annotation),
            ]

    rna = _filter_features(rna, "genes", 1, diagnostics.notes)
    if annotation is not None and len(atac):
        located_count = int((rna.features["start"] >= 0).sum())
        reason = "from gene activity, since the annotation has no locus for them"
        record_filter(diagnostics.notes, "genes", len(rna.features), located_count, reason)
    # Marker genes are listed by symbol, while the dataset keeps the user's names.
    symbols = rna.features.get("symbol", rna.features.index)
    rna = replace(rna, features=rna.features[list(MISSING_COORDINATES)])
    rna_by_symbol = replace(rna, features=rna.features.set_axis(pd.Index(symbols)))
    if (labels := derive_labels(rna_by_symbol, markers_path, options, diagnostics)) is not None:
        cells.loc[cells["has_rna"], "label"] = labels
    known_markers = load_known_markers(markers_path, pd.Index(symbols), diagnostics.notes)
    histograms: list[Array] = []
    assays = {"rna": rna} | _build_accessibility_assays(
        atac, rna.features, fragment_files, options, with_activity, diagnostics.notes, histograms
    )
    sequencing = CellSequencing(metrics)
    if histograms:
        atac_ids = cells.index[cells["has_atac"]]
        sequencing = CellSequencing(metrics, pd.DataFrame(np.vstack(histograms), atac_ids))
    assays["atac"] = _add_gc_content(assays["atac"], fasta_path, diagnostics.notes)
    for name, assay in assays.items():
        has_modality = cells["has_rna" if name == "rna" else "has_atac"]
        assays[name] = _insert_empty_rows(assay, cells, has_modality)
    # Labels from the input are already filtered, so this affects only derived labels.
    is_included = filter_excluded_labels(cells["label"], options, diagnostics)
    for name, assay in assays.items():
        assays[name] = assay.take_cells(is_included)
        if is_packed:
            assays[name] = replace(assays[name], counts=pack_matrix(assays[name].counts))
    return Dataset(
        assays,
        attributes[is_included].fillna(""),
        user_obs[is_included],
        diagnostics,
        sequencing,
        user_data,
        known_markers,
    )


def _get_common_path(samples: Sequence[Sample], key: str) -> Path | None:
    """Return the file `key`, which must be the same for all samples."""
    paths = {sample.files.get(key) for sample in samples}
    if len(paths) > 1:
        raise InputError(f"The samples of one data set must share one file of {key}.")
    path = paths.pop()
    return None if path is None else Path(path)


def _list_fragment_files(
    samples: Sequence[Sample], loaded_samples: Sequence[LoadedSample], notes: list[str]
) -> list[tuple[Path, pd.DataFrame]]:
    """Return each ATAC sample's fragment file and cells, or nothing unless all have a file.

    Counts of fragments and counts of insertions must not be mixed.
    """
    atac_samples = [
        (sample.files.get("fragments"), loaded_sample.cells)
        for sample, loaded_sample in zip(samples, loaded_samples, strict=True)
        if "atac" in loaded_sample.assays
    ]
    files = [(Path(path), cells) for path, cells in atac_samples if path is not None]
    if 0 < len(files) < len(atac_samples):
        notes.append(
            f"Only {len(files)} of {len(atac_samples)} samples have fragments, so none is used."
        )
    return files if len(files) == len(atac_samples) else []


def _build_empty_assay(cells: pd.DataFrame, features: pd.DataFrame) -> Assay:
    return Assay(csr_array((0, 0), dtype=np.float32), cells[:0], features)


def _count_entries(samples: Sequence[LoadedSample]) -> int:
    return sum(assay.counts.nnz for sample in samples for assay in sample.assays.values())


def _pop_assays(samples: Sequence[LoadedSample], modality: str, is_packed: bool) -> list[Assay]:
    """Remove the assays of `modality` from `samples`, so that merging can free their memory."""
    assays = (sample.assays.pop(modality) for sample in samples if modality in sample.assays)
    return [assay if is_packed else assay.unpack() for assay in assays]


def _build_accessibility_assays(
    atac: Assay,
    genes: pd.DataFrame,
    fragment_files: Sequence[tuple[Path, pd.DataFrame]],
    options: LoadOptions,
    with_activity: bool,
    notes: list[str],
    duplicate_histograms: list[Array],
) -> dict[str, Assay]:
    """Return `atac` and `activity`, and `fragments` if there are `fragment_files`."""
    min_cells = max(parse_qc_rules(options.qc).get("min_peak_cells", 1), 1)
    if fragment_files:
        from multiome_bench.io.readers.fragments import read_fragments

        regions = build_counting_regions(atac.features, genes)
        fragments = read_fragments(fragment_files, regions, duplicate_histograms)
        recount, activity = count_fragments(fragments, atac.features, genes)
        notes.append("Peak counts and gene activity are counted from fragments.")
        first_row = 0
        for path, cells in fragment_files:
            rows = range(first_row, first_row := first_row + len(cells))
            if rows:
                with prefix_errors_with_path(path):
                    evidence = check_recount(atac, recount.counts, rows)
                notes.append(f"In sample {cells['sample'].iloc[0]}, {evidence}.")
        reason = "from gene activity, since they are not protein-coding or are 500 kb or longer"
        located_count = int((genes["start"] >= 0).sum())
        record_filter(notes, "genes", located_count, len(activity.features), reason)
        atac = recount
        if empty_cell_count := int(np.sum(np.diff(atac.counts.indptr) == 0)):
            notes.append(f"{empty_cell_count} cells have no fragment in a peak.")
        atac = _filter_features(atac, "peaks", min_cells, notes)
        return {"atac": atac, "activity": activity, "fragments": fragments}

    atac = _filter_features(atac, "peaks", min_cells, notes)
    activity = compute_gene_activity(atac, genes if with_activity else genes[:0])
    if len(atac) and len(activity.features):
        if not activity.counts.nnz:
            raise InputError(
                "No peak overlaps a gene of the RNA, so gene activity would be 0. Give --genes the "
                "annotation of the genome that the reads were mapped to, and use matrices whose "
                "peaks and genes cover the same regions."
            )
        notes.append(
            "There are no fragments, so the peak matrix stands in: gene activity is the sum of "
            "the peaks on each gene, and lower depths thin the peak counts."
        )
    return {"atac": atac, "activity": activity}


def _add_gc_content(atac: Assay, fasta_path: Path | None, notes: list[str]) -> Assay:
    """Set the peaks' `gc` from the genome, or keep the input's values if there is no genome."""
    if fasta_path is None or not len(atac):
        gc = atac.features["gc"]
    else:
        gc = compute_gc_percent(fasta_path, atac.features)
    if len(atac) and gc.isna().all():
        notes.append("The peaks' GC content is unknown (--fasta), so links are tested without it.")
    return replace(atac, features=atac.features.assign(gc=gc.astype(float)))


def _filter_features(assay: Assay, noun: str, min_cells: float, notes: list[str]) -> Assay:
    """Keep the features detected in at least `min_cells` cells. Modifies the counts in place."""
    is_detected = count_nonzero_per_column(assay.counts) >= min_cells
    if len(assay) and not is_detected.any():
        raise InputError(f"No gene or peak is detected in at least {min_cells:g} cells.")
    reason = f"detected in fewer than {min_cells:g} cells" if min_cells > 1 else "without a count"
    record_filter(notes, noun, len(is_detected), int(is_detected.sum()), reason)
    columns = np.where(is_detected, is_detected.cumsum() - 1, -1)
    counts = remap_matrix_columns(assay.counts, columns, int(is_detected.sum()))
    return Assay(counts, assay.cells, assay.features[is_detected])


def _insert_empty_rows(assay: Assay, cells: pd.DataFrame, has_modality: pd.Series) -> Assay:
    """Extend `assay` to all `cells`, with an empty row wherever `has_modality` is False."""
    return Assay(spread_rows(assay.counts, has_modality.to_numpy()), cells, assay.features)
