"""The summary of a dataset that `validate` prints and the reports show."""

from typing import NotRequired, TypedDict

import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.datasets.sequencing import (
    LibrarySummary,
    describe_libraries,
    summarize_libraries,
)
from multiome_bench.numerics.packed import sum_entries

MAX_LISTED_VALUES = 50


class DatasetSummary(TypedDict):
    """The summary of a dataset. Its keys are stored in `run_info.json`.

    Attributes
    ----------
    dataset
        The name of the dataset.
    n_cells
        The cell count.
    entries_per_cell
        The mean number of non-zero entries per cell, summed over RNA, ATAC and gene activity.
    types
        The cell count of each label, in descending order.
    excluded
        The sorted labels whose cells were excluded.
    lacks
        The error message for each missing input (`rna`, `atac`, `genes` or `labels`).
    lines
        The sentences that describe the dataset to the user.
    sequencing
        The libraries `rna` and `atac`. Results of the first release lack this key.
    """

    dataset: str
    n_cells: int
    entries_per_cell: float
    types: dict[str, int]
    excluded: list[str]
    lacks: dict[str, str]
    lines: list[str]
    sequencing: NotRequired[dict[str, LibrarySummary]]


def summarize_dataset(name: str, dataset: Dataset) -> DatasetSummary:
    """Summarize the content of `dataset` and the decisions made while loading it."""
    cells = dataset.cells
    rna, atac = dataset.assays["rna"], dataset.assays["atac"]
    has_rna, has_atac = cells["has_rna"], cells["has_atac"]
    modality_masks = {"paired": has_rna & has_atac, "RNA only": ~has_atac, "ATAC only": ~has_rna}
    modality_counts = ", ".join(
        f"{mask.sum():,} {title}" for title, mask in modality_masks.items() if mask.any()
    )
    label_counts = cells["label"][cells["label"] != ""].value_counts()
    libraries = summarize_libraries(dataset.assays, dataset.sequencing)
    lines = [
        f"{len(cells):,} cells: {modality_counts}.",
        f"{len(rna.features):,} genes, {(rna.features['start'] >= 0).sum():,} of them in the "
        f"annotation; {_compute_mean_depth(rna, has_rna):,.0f} counts a cell.",
        f"{len(atac.features):,} peaks; {_compute_mean_depth(atac, has_atac):,.0f} counts a cell.",
        *describe_libraries(libraries, cells, dataset.sequencing),
        _format_value_counts("Samples", cells["sample"].value_counts().sort_index()),
        _format_value_counts("Batches", cells["batch"].value_counts().sort_index()),
        _format_value_counts("Cell types", label_counts),
    ]
    entry_count = sum(dataset.assays[key].counts.nnz for key in ("rna", "atac", "activity"))
    return {
        "dataset": name,
        "n_cells": len(cells),
        "entries_per_cell": entry_count / len(cells),
        "types": label_counts.to_dict(),
        "excluded": sorted(dataset.diagnostics.excluded),
        "lacks": dataset.diagnostics.missing_inputs,
        "lines": lines + dataset.diagnostics.notes,
        "sequencing": libraries,
    }


def _compute_mean_depth(assay: Assay, has_modality: pd.Series) -> float:
    return sum_entries(assay.counts) / max(int(has_modality.sum()), 1)


def _format_value_counts(title: str, counts: pd.Series) -> str:
    items = ", ".join(
        f"{value} ({count:,})" for value, count in counts.head(MAX_LISTED_VALUES).items()
    )
    ending = ", …" if len(counts) > MAX_LISTED_VALUES else "."
    return f"{title} ({len(counts)}): {items or 'none'}{ending}"
