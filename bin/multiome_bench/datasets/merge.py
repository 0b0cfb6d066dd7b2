"""Merging samples on a common set of features, with coordinates and in genome order.

The samples' count matrices are modified in place, and must not be used afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.errors import InputError
from multiome_bench.genomics.annotation import MISSING_COORDINATES, locate_genes
from multiome_bench.genomics.gene_identity import identify_genes, select_symbols
from multiome_bench.genomics.intervals import merge_overlapping_peaks, parse_peaks
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.numerics.packed import remap_matrix_columns, stack_rows
from multiome_bench.numerics.sparse import count_nonzero_per_column, sum_row_blocks
from multiome_bench.utils.accounting import record_filter
from multiome_bench.utils.typing import Array, Sparse

COORDINATE_COLUMNS = ["chrom", "start", "end"]
# Fractions of the smallest sample's features that all samples must have.
MIN_SHARED_GENE_FRACTION = 0.5
MIN_OVERLAPPING_PEAK_FRACTION = 0.2
# Below this fraction of identical peaks, the samples' peaks were called separately.
MIN_IDENTICAL_PEAK_FRACTION = 0.5
# Overlapping peaks of one peak set share fragments, so cells have both more often than by chance.
# Those of outer-joined sets were counted in different cells.
MAX_CODETECTION_RATIO = 0.1
MIN_EXPECTED_CODETECTIONS = 20
MAX_COMPARED_PAIRS = 2000
# With this expectation, a total of 0 has a probability below 1%.
MIN_EXPECTED_BATCH_COUNT = 5


@dataclass(frozen=True)
class MergedAssay(Assay):
    """`column_maps` has, for each sample, each feature's index in `features`, or −1 if dropped."""

    column_maps: Sequence[Array]


def merge_genes(
    samples: Sequence[Assay],
    annotation: pd.DataFrame | None,
    annotation_path: Path | None,
    notes: list[str],
) -> MergedAssay:
    """Stack `samples` on the genes that all of them list, as matched by `identify_genes`.

    The rows of one gene in a sample are summed. Genes have the first sample's names, and the
    result of `select_symbols` in the column `symbol`.

    Parameters
    ----------
    samples
        The RNA assay of each sample.
    annotation
        The result of `select_loci`. Without it, every gene has `MISSING_COORDINATES`.
    annotation_path
        The file of `annotation`, which is named in the error if it lacks the genes.
    notes
        Receives a sentence for each change to the genes.
    """
    rows = identify_genes([sample.features for sample in samples])
    gene_counts = rows.groupby("sample")["gene"].nunique()
    if duplicate_count := len(rows) - gene_counts.sum():
        notes.append(
            f"Summed {duplicate_count} genes into others of the same name "
            f"({len(rows):,} in, {gene_counts.sum():,} out)."
        )
    # `first` skips missing values, so any sample may supply the id and the symbol.
    groups = rows.sort_values(["sample", "name", "id"]).groupby("gene")
    genes = groups[["name", "id", "symbol"]].first()[groups["sample"].nunique() == len(samples)]
    if len(genes) < MIN_SHARED_GENE_FRACTION * gene_counts.min():
        examples = " and ".join(str(list(sample.features.index[:2])) for sample in samples[:4])
        raise InputError(
            f"The samples share only {len(genes)} genes. They are named {examples}. Use the same "
            "gene identifiers in all samples, or add a column `gene_ids` or `gene_symbols`."
        )
    record_filter(notes, "genes", groups.ngroups, len(genes), "that not every sample lists")
    names_by_gene = genes["name"]
    genes = genes.set_index("name").rename_axis(samples[0].features.index.name)

    symbols = select_symbols(genes)
    if annotation is None or annotation_path is None:
        genes = pd.DataFrame(MISSING_COORDINATES, genes.index)
    else:
        if len(samples) > 1:
            # The annotation may know a renamed gene only by another sample's symbol.
            known_rows = rows[rows["symbol"].isin(annotation.index)]
            known_symbols = known_rows.groupby("gene")["symbol"].first()
            genes["symbol"] = known_symbols.reindex(names_by_gene.index).array
        with prefix_errors_with_path(annotation_path):
            genes = locate_genes(genes, annotation)
    genes = genes.assign(symbol=symbols).sort_index().sort_values(COORDINATE_COLUMNS, kind="stable")
    columns = genes.index.get_indexer(rows["gene"].map(names_by_gene))
    column_maps = [columns[rows["sample"] == index] for index in range(len(samples))]
    return _stack_samples(samples, column_maps, genes)


def merge_peaks(
    samples: Sequence[Assay], notes: list[str], *, has_fragments: bool = False
) -> MergedAssay:
    """Stack `samples` on the peaks that all of them have.

    Overlapping peaks are merged if they were counted in different cells, which shows that they
    were called separately: either no sample lists both, or one file holds their outer join.

    Parameters
    ----------
    samples
        The ATAC assay of each sample.
    notes
        Receives a sentence for each change to the peaks.
    has_fragments
        Whether the peaks will be recounted from fragments. If so, every sample's peaks are kept.
    """
    peak_tables = [
        parse_peaks(sample.features.index).assign(gc=sample.features.get("gc", np.nan))
        for sample in samples
    ]
    min_peak_count = min(map(len, peak_tables))
    peaks = pd.concat(peak_tables).drop_duplicates(COORDINATE_COLUMNS)
    peaks = peaks.sort_values(COORDINATE_COLUMNS)
    coordinates = pd.MultiIndex.from_frame(peaks[COORDINATE_COLUMNS])
    column_maps = [
        coordinates.get_indexer(pd.MultiIndex.from_frame(table[COORDINATE_COLUMNS]))
        for table in peak_tables
    ]
    record_filter(
        notes,
        "peaks",
        sum(map(len, column_maps)),
        sum(len(np.unique(columns)) for columns in column_maps),
        "by summing them into others with the same coordinates",
    )
    is_shared = _get_shared_mask(column_maps)
    is_outer_join = [
        _is_outer_join(sample, table) for sample, table in zip(samples, peak_tables, strict=True)
    ]
    if (
        any(is_outer_join)
        or _has_overlap_between_samples(peaks, column_maps)
        or is_shared.sum() < MIN_IDENTICAL_PEAK_FRACTION * min_peak_count
    ):
        peaks, merged_indices = merge_overlapping_peaks(peaks)
        column_maps = [merged_indices[columns] for columns in column_maps]
        is_shared = _get_shared_mask(column_maps)
        for index in np.flatnonzero(is_outer_join).tolist():
            is_shared[_find_batch_specific_peaks(samples[index], column_maps[index])] = False
            min_peak_count = min(min_peak_count, len(np.unique(column_maps[index])))
        if is_shared.sum() < MIN_OVERLAPPING_PEAK_FRACTION * min_peak_count:
            peak_counts = " and ".join(str(len(table)) for table in peak_tables)
            raise InputError(
                f"Only {is_shared.sum()} peaks overlap in all samples, which have {peak_counts}. "
                "Check that all samples were mapped to one genome."
            )
        note = (
            "The samples' peaks were called separately, and are merged where they overlap "
            f"({len(merged_indices):,} in, {len(peaks):,} out)."
        )
        if not has_fragments:
            note += " Counts are mapped to them by overlap; fragments are better."
        if len(peaks) < len(merged_indices):
            notes.append(note)
    # A peak that a sample does not list was not counted there, which differs from a count of 0.
    is_retained = is_shared | has_fragments
    record_filter(notes, "peaks", len(peaks), int(is_retained.sum()), "that not every sample has")
    retained_indices = np.where(is_retained, is_retained.cumsum() - 1, -1)
    column_maps = [retained_indices[columns] for columns in column_maps]
    return _stack_samples(samples, column_maps, peaks[is_retained])


def _find_overlapping_neighbors(peaks: pd.DataFrame) -> Array:
    """Return the indices of the sorted `peaks` that overlap their successor."""
    successors = peaks[["chrom", "start"]].shift(-1)
    return np.flatnonzero(
        (successors["chrom"] == peaks["chrom"]) & (successors["start"] < peaks["end"])
    )


def _has_overlap_between_samples(peaks: pd.DataFrame, column_maps: Sequence[Array]) -> bool:
    """Return whether two of the sorted `peaks` overlap, and no sample lists both."""
    indices = _find_overlapping_neighbors(peaks)
    for columns in column_maps:
        indices = indices[~(np.isin(indices, columns) & np.isin(indices + 1, columns))]
    return len(indices) > 0


def _is_outer_join(sample: Assay, peaks: pd.DataFrame) -> bool:
    """Return whether the overlapping `peaks` of `sample` are detected in disjoint sets of cells."""
    peaks = peaks.reset_index(drop=True).drop_duplicates(COORDINATE_COLUMNS)
    peaks = peaks.sort_values(COORDINATE_COLUMNS)
    indices = _find_overlapping_neighbors(peaks)
    if not len(indices):
        return False
    columns = np.array([peaks.index[indices], peaks.index[indices + 1]])
    # In shallow data, only the most often detected pairs are expected to share cells.
    products = count_nonzero_per_column(sample.counts)[columns].prod(0, float)
    compared = np.argsort(-products, kind="stable")[:MAX_COMPARED_PAIRS]

    def count_codetections(_: slice, block: Sparse) -> int:
        first, second = (block[:, side] > 0 for side in columns[:, compared])
        return first.multiply(second).nnz

    expected = products[compared].sum() / len(sample)
    observed = sum_row_blocks(sample.counts, count_codetections)
    return expected >= MIN_EXPECTED_CODETECTIONS and observed < MAX_CODETECTION_RATIO * expected


def _find_batch_specific_peaks(sample: Assay, columns: Array) -> Array:
    """Return the merged peaks that an outer join filled with zeros in some batch of `sample`.

    `columns` has the merged index of each peak. Only peaks that overlap no other are candidates.
    """
    batch_codes = pd.factorize(sample.cells["batch"])[0].astype(np.int32)
    cell_indices = np.arange(len(sample), dtype=np.int32)
    membership = csr_array((np.ones(len(sample), np.float32), (batch_codes, cell_indices)))
    totals = sum_row_blocks(
        sample.counts, lambda rows, block: (membership[:, rows] @ block).toarray()
    )
    expected = np.outer(totals.sum(1) / totals.sum(), totals.sum(0))
    is_absent = ((totals == 0) & (expected >= MIN_EXPECTED_BATCH_COUNT)).any(0)
    return columns[is_absent & (np.bincount(columns)[columns] == 1)]


def _get_shared_mask(column_maps: Sequence[Array]) -> Array:
    """Return, for each merged column, whether every sample maps a feature to it."""
    sample_counts = np.bincount(np.concatenate([np.unique(columns) for columns in column_maps]))
    return sample_counts == len(column_maps)


def _stack_samples(
    samples: Sequence[Assay], column_maps: Sequence[Array], features: pd.DataFrame
) -> MergedAssay:
    matrices = [
        remap_matrix_columns(sample.counts, columns, len(features))
        for sample, columns in zip(samples, column_maps, strict=True)
    ]
    return MergedAssay(
        stack_rows(matrices), pd.concat([sample.cells for sample in samples]), features, column_maps
    )
