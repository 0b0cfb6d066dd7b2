"""The cells of all samples of a dataset, as one table."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.datasets.options import LoadDiagnostics, LoadOptions
from multiome_bench.datasets.pairing import MAX_DOUBTFUL_FRACTION, find_conflicts
from multiome_bench.datasets.sample import LoadedSample, load_sample
from multiome_bench.errors import InputError
from multiome_bench.io.artifacts.truth import get_label_column
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.io.tables import check_near_duplicate_names
from multiome_bench.parameters import DEFAULT_LABEL_KEY

MISSING_LABELS_REMEDY = (
    "Labels can also come from a table (--labels), or be derived from the RNA (--marker_genes or "
    "--label_by_clusters)."
)
COMPARED_CELL_COUNT = 100
# The number of cell types grows more slowly than the square root of the number of cells: atlases
# have about 30 types in 1,000 cells, 150 in 100,000, and 5,000 in 4 million.
MAX_LABELS_PER_SQRT_CELL = 3
# Subclusters may be named 3.1 and 3.2, but more decimal numbers than this are a measurement.
MAX_DECIMAL_LABEL_COUNT = 50


def load_samples(
    samples: Sequence[Sample],
    options: LoadOptions,
    annotation: pd.DataFrame | None,
    diagnostics: LoadDiagnostics,
) -> list[LoadedSample]:
    """Load each sample. If there are several, prefix each note with its sample's name."""
    loaded_samples = []
    notes = diagnostics.notes
    for sample in samples:
        first_note = len(notes)
        loaded_samples.append(load_sample(sample, options, annotation, diagnostics))
        if len(samples) > 1:
            # For a single sample, the design decides whether a missing modality is an error.
            # Among several samples it would go undetected.
            for modality in ("rna", "atac"):
                if modality in diagnostics.missing_inputs:
                    raise InputError(diagnostics.missing_inputs[modality])
            notes[first_note:] = [f"{sample.name}: {note}" for note in notes[first_note:]]
    if len(samples) > 1:
        _compare_samples(samples, loaded_samples, options, notes)
    return loaded_samples


def _compare_samples(
    samples: Sequence[Sample],
    loaded_samples: Sequence[LoadedSample],
    options: LoadOptions,
    notes: list[str],
) -> None:
    """Reject duplicate samples, and clear the labels that two samples take from the same row."""
    profiles = [
        {modality: _list_largest_profiles(assay) for modality, assay in sample.assays.items()}
        for sample in loaded_samples
    ]

    def are_duplicates(first: int, second: int, modality: str) -> bool:
        """Return whether most cells have the same counts in both, whatever their barcodes."""
        first_features = loaded_samples[first].assays[modality].features.index
        if not first_features.equals(loaded_samples[second].assays[modality].features.index):
            return False
        first_profiles, second_profiles = profiles[first][modality], profiles[second][modality]
        shared_count = len(first_profiles & second_profiles)
        return 2 * shared_count > max(len(first_profiles), len(second_profiles))

    for first, second in combinations(range(len(samples)), 2):
        # The RNA and the ATAC of the same cells may be two unpaired samples.
        if modalities := profiles[first].keys() & profiles[second].keys():
            names = f"{samples[first].name!r} and {samples[second].name!r}"
            if all(are_duplicates(first, second, modality) for modality in modalities):
                raise InputError(
                    f"The samples {names} have cells with identical counts, so one file is listed "
                    "twice. Correct its path in the samplesheet, or remove one of the samples."
                )
            paths = [samples[index].files.get("labels", "") for index in (first, second)]
            if all(paths) and Path(paths[0]).samefile(paths[1]):
                _clear_shared_labels(
                    loaded_samples[first], loaded_samples[second], names, options, notes
                )


def _list_largest_profiles(assay: Assay) -> set[tuple[bytes, bytes]]:
    """Return the columns and counts of the cells with the most detected features."""
    rows = np.argsort(-np.diff(assay.counts.indptr), kind="stable")[:COMPARED_CELL_COUNT]
    counts = assay.counts[rows]
    return {
        (counts.indices[start:end].tobytes(), counts.data[start:end].tobytes())
        for start, end in pairwise(counts.indptr)
    }


def _clear_shared_labels(
    first: LoadedSample, second: LoadedSample, names: str, options: LoadOptions, notes: list[str]
) -> None:
    """Unlabel the cells of two samples that match the same row of their table of labels."""
    shared_rows = np.intersect1d(first.label_rows[first.label_rows >= 0], second.label_rows)
    if len(shared_rows) > MAX_DOUBTFUL_FRACTION * min(len(first.cells), len(second.cells)):
        raise InputError(
            f"The samples {names} match the same {len(shared_rows):,} rows of the table of labels, "
            "but a row describes one cell. Add a column 'sample' with the names of the samples, or "
            "give each sample its own table in the samplesheet's column 'labels'."
        )
    if len(shared_rows):
        notes.append(
            f"{len(shared_rows):,} barcodes occur in both {names}, and the table of labels does "
            "not say which sample it means. These cells have no label."
        )
        columns = list(map(get_label_column, range(len(options.label_keys))))
        for sample in (first, second):
            sample.cells.loc[np.isin(sample.label_rows, shared_rows), columns] = ""


def merge_cells(
    samples: Sequence[LoadedSample], options: LoadOptions, diagnostics: LoadDiagnostics
) -> pd.DataFrame:
    """Concatenate the cell tables. A column that the user named must exist in some sample."""
    tables = (
        sample.cells.assign(has_rna="rna" in sample.assays, has_atac="atac" in sample.assays)
        for sample in samples
    )
    cells = pd.concat(tables).reset_index(drop=True).rename(index=str)
    if cells.empty:
        raise InputError("No cell is left: --exclude_labels lists the labels of all cells.")
    message = diagnostics.absent_columns.get(options.batch_key)
    if message and (cells["batch"] == "").all():
        raise InputError(message)
    batches = cells["sample"] + "/" + cells["batch"] if len(samples) > 1 else cells["batch"]
    cells["batch"] = batches.where(cells["batch"] != "", cells["sample"])

    for index, key in enumerate(options.label_keys):
        labels = cells[get_label_column(index)]
        if (labels == "").all():
            default_message = f"No cell has a label in the column {key!r}."
            cause = diagnostics.absent_columns.get(key, default_message)
            message = f"{cause} {MISSING_LABELS_REMEDY}"
            if list(options.label_keys) != [DEFAULT_LABEL_KEY]:
                raise InputError(message)
            diagnostics.missing_inputs["labels"] = message
        check_near_duplicate_names(labels, f"The column {key!r}")
        is_labelled = (labels != "").to_numpy()
        _check_labels_are_categorical(labels[is_labelled], key)
        # Further columns are only scored against, and may be sites or conditions on purpose.
        if index == 0:
            _check_batches_hide_labels(
                cells[is_labelled], labels[is_labelled], key, options.batch_key
            )
    return cells


def _check_labels_are_categorical(labels: pd.Series, key: str) -> None:
    """Reject a measurement or a cell identifier as labels."""
    names = pd.Series(labels.unique(), dtype=str)
    decimal_count = names.str.fullmatch(r"-?\d*[.,]\d+([eE][-+]?\d+)?").sum()
    max_label_count = MAX_LABELS_PER_SQRT_CELL * np.sqrt(len(labels))
    if pd.to_numeric(names, errors="coerce").isna().any():
        # A subset of an atlas has many types, so text is an identifier only if it seldom repeats.
        max_label_count = max(max_label_count, len(labels) / 2)
    if len(names) > max_label_count or decimal_count > MAX_DECIMAL_LABEL_COUNT:
        raise InputError(
            f"The column {key!r} has {len(names):,} different values in {len(labels):,} cells, "
            f"such as {names[:3].tolist()}, so it holds measurements or identifiers. Set "
            "--label_key to a column of cell types."
        )


def _check_batches_hide_labels(
    cells: pd.DataFrame, labels: pd.Series, key: str, batch_key: str
) -> None:
    """Reject batches that determine the labels, since methods receive the batches.

    Samples may do so, as sorted populations do. Only the variation within samples is judged.
    """
    if cells["batch"].nunique() == cells["sample"].nunique():
        return
    sample_error_count, batch_error_count = (
        find_conflicts(cells[column].to_numpy(), labels.to_numpy()).sum()
        for column in ("sample", "batch")
    )
    if batch_error_count < MAX_DOUBTFUL_FRACTION * sample_error_count:
        raise InputError(
            f"The batch column {batch_key!r} determines the labels in {key!r}. Methods receive the "
            "batches, so they would be given the cell types, and would remove their differences. "
            "Set --batch_key to a technical variable such as the library. If the batches are "
            "sorted populations, list each in a separate row of a samplesheet."
        )
