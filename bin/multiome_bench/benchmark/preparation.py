"""Preparing a dataset for designs: its labelled cells, partitioned into units, and a summary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multiome_bench.assay import Assay
from multiome_bench.benchmark.sample_groups import UnitSummary, partition_into_units
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.datasets.summary import DatasetSummary, summarize_dataset
from multiome_bench.errors import InputError
from multiome_bench.utils.accounting import record_filter

# Of the non-zero entries, not of the cells: an unfiltered matrix is mostly empty droplets.
MIN_LABELLED_FRACTION = 0.1


class PreparedSummary(DatasetSummary):
    """The summary of a prepared dataset, which is all that planning reads of it.

    `entries_by_assay` has each assay's mean number of entries in the cells that have any.
    """

    label_keys: list[str]
    units: list[UnitSummary]
    entries_by_assay: dict[str, float]


def prepare_dataset(
    dataset_name: str, dataset: Dataset, label_keys: Sequence[str]
) -> tuple[dict[str, Assay], PreparedSummary]:
    """Drop the cells without a label, unless no cell has one, and assign the rest to units.

    Parameters
    ----------
    dataset_name
        The name of the dataset in the results.
    dataset
        Modified in place: its assays are replaced one by one, which limits peak memory.
    label_keys
        The label columns that `dataset` was loaded with.

    Returns
    -------
    assays
        The assays of `dataset`, whose cell table has the additional column `unit`.
    summary
        The input of `build_plan`.

    Raises
    ------
    InputError
        If there are labels, but fewer than two cell types, or if the labelled cells hold less
        than `MIN_LABELLED_FRACTION` of the data.
    """
    diagnostics, assays = dataset.diagnostics, dataset.assays
    lacks_labels = "labels" in diagnostics.missing_inputs
    is_retained = (dataset.cells["label"] != "").to_numpy() | lacks_labels
    cells = dataset.cells[is_retained]
    if not lacks_labels and cells["label"].nunique() < 2:
        raise InputError(
            f"Scoring needs several cell types, but the labels are {list(cells['label'].unique())}."
            " Check --label_key and --exclude_labels."
        )
    record_filter(diagnostics.notes, "cells", len(is_retained), len(cells), "without a label")
    entry_counts = np.diff(assays["rna"].counts.indptr) + np.diff(assays["atac"].counts.indptr)
    if entry_counts[is_retained].sum() < MIN_LABELLED_FRACTION * entry_counts.sum():
        raise InputError(
            f"Only {len(cells):,} of {len(is_retained):,} cells have a label, and they hold less "
            f"than {MIN_LABELLED_FRACTION:.0%} of the data. Check --label_key and --labels, or "
            "remove the unlabelled cells or samples from the input."
        )
    unit_indices, units = partition_into_units(cells, dataset.attributes[is_retained])
    for name in assays:
        assays[name] = replace(
            assays[name].take_cells(is_retained), cells=cells.assign(unit=unit_indices)
        )
    return assays, {
        **summarize_dataset(dataset_name, dataset),
        "label_keys": list(label_keys),
        "units": units,
        "entries_by_assay": {
            name: assay.counts.nnz / max(int(np.count_nonzero(np.diff(assay.counts.indptr))), 1)
            for name, assay in assays.items()
        },
    }
