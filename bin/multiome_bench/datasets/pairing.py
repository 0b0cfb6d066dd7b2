"""Pairing the RNA and ATAC cells of one sample, and checking the pairs against their columns."""

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.barcodes import (
    UNTRANSLATED_BARCODE_HINT,
    are_row_numbers,
    has_sequences,
    match_barcodes,
    restore_repeated_barcodes,
    split_barcodes,
)
from multiome_bench.io.readers.cell_tables import find_barcode_column
from multiome_bench.io.readers.labels import SAMPLE_COLUMNS
from multiome_bench.io.tables import find_column
from multiome_bench.utils.typing import Array

# Two 10x samples share 1% to 3% of their barcodes by chance. More doubtful pairs than this
# fraction have a systematic cause.
MAX_DOUBTFUL_FRACTION = 0.05
# These may be inferred for each modality, so they identify batches only if nothing else does.
GROUP_COLUMNS = ["donor", "donor_id", "patient", "site", "replicate", "condition", "dataset"]

# The RNA's and the ATAC's values of one column.
type ColumnPair = tuple[pd.Series, pd.Series]


def pair_cells(
    rna: pd.DataFrame, atac: pd.DataFrame, batch_key: str, notes: list[str], *, is_single_file: bool
) -> Array:
    """Find the ATAC row of each RNA cell.

    Parameters
    ----------
    rna, atac
        The cell tables, indexed by barcode.
    batch_key
        A column that distinguishes equal barcodes, like those of `SAMPLE_COLUMNS`.
    notes
        Receives a sentence for each decision.
    is_single_file
        Whether one file holds both tables, so that equal names denote one cell.

    Returns
    -------
    Shape (len(rna),): rows of `atac`, with −1 for a cell that has no certain partner.
    """
    if not is_single_file and (are_row_numbers(rna.index) or are_row_numbers(atac.index)):
        raise InputError(
            f"the RNA and ATAC cells are named {list(rna.index[:3])} and {list(atac.index[:3])}, "
            "and row numbers do not identify cells across files. Set obs_names to the barcodes, "
            "or save both modalities in one .h5mu file."
        )
    if rna is atac and rna.index.is_unique:
        return np.arange(len(rna))
    rna, atac = _index_by_barcode_columns(rna, atac, notes)
    columns = _find_shared_columns(rna, atac, [batch_key, *SAMPLE_COLUMNS])
    if not columns and (group_columns := _find_shared_columns(rna, atac, GROUP_COLUMNS)):
        is_repeated = split_barcodes(rna.index)["sequence"].duplicated()
        columns = group_columns if is_repeated.mean() > MAX_DOUBTFUL_FRACTION else {}

    barcodes = restore_repeated_barcodes(rna.index), restore_repeated_barcodes(atac.index)
    if barcodes[0].is_unique and barcodes[1].is_unique:
        rows = _match_cell_ids(rna.index, atac.index)
        if any(are_names_exchanged(*_take_pairs(pair, rows)) for pair in columns.values()):
            # The affixes may number the batches in their order of concatenation.
            sequences = [pd.Index(split_barcodes(names)["sequence"]) for names in barcodes]
            if sequences[0].has_duplicates or sequences[1].has_duplicates:
                batch_rows = _match_by_batch(sequences[0], sequences[1], columns, notes)
                rows = rows if batch_rows is None else batch_rows
    elif (batch_rows := _match_by_batch(*barcodes, columns, notes)) is not None:
        rows = batch_rows
    else:
        rows = _match_cell_ids(rna.index, atac.index)
        if not is_single_file:
            rows = _unpair_repeated_barcodes(rows, *barcodes, notes)
    for key, pair in columns.items():
        rows = _unpair_conflicts(rows, key, pair, notes)
    return rows


def find_conflicts(first: Array, second: Array) -> Array:
    """Return a mask of the cells whose value in `second` is unusual for their value in `first`.

    It is all False if `first` determines `second`. An empty value conflicts with nothing.
    """
    is_known = (first != "") & (second != "")
    first_codes, second_codes = pd.factorize(first[is_known])[0], pd.factorize(second[is_known])[0]
    pairs = pd.DataFrame({"first": first_codes, "second": second_codes})
    modes = pairs.value_counts().reset_index().drop_duplicates("first").sort_values("first")
    conflicts = np.zeros(len(first), bool)
    conflicts[is_known] = modes["second"].to_numpy()[first_codes] != second_codes
    return conflicts


def _index_by_barcode_columns(
    rna: pd.DataFrame, atac: pd.DataFrame, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Index both tables by their barcode columns, if these contradict names such as "cell_1"."""
    if has_sequences(split_barcodes(rna.index[:1])):
        return rna, atac
    rna_barcodes, atac_barcodes = find_barcode_column(rna), find_barcode_column(atac)
    if rna_barcodes is None or atac_barcodes is None:
        return rna, atac
    rna_table, atac_table = (
        split_barcodes(barcodes).assign(name=cells.index)
        for cells, barcodes in ((rna, rna_barcodes), (atac, atac_barcodes))
    )
    pairs = rna_table.merge(atac_table, on="name", suffixes=("_rna", "_atac"))
    # Untranslated ATAC barcodes differ too, but are not those of other RNA cells.
    are_comparable = pairs["sequence_atac"].isin(rna_table["sequence"]).mean() > 0.5
    if not are_comparable or pairs["sequence_rna"].equals(pairs["sequence_atac"]):
        return rna, atac
    notes.append(
        "RNA and ATAC cells with equal names have different barcodes, so they are paired by the "
        f"columns {rna_barcodes.name!r} and {atac_barcodes.name!r}."
    )
    return rna.set_axis(rna_barcodes), atac.set_axis(atac_barcodes)


def _find_shared_columns(
    rna: pd.DataFrame, atac: pd.DataFrame, keys: list[str]
) -> dict[str, ColumnPair]:
    columns = {}
    for key in dict.fromkeys(keys):
        rna_column, atac_column = find_column(rna, key), find_column(atac, key)
        if rna_column is not None and atac_column is not None:
            columns[str(rna_column.name)] = rna_column, atac_column
    return columns


def _match_cell_ids(rna_ids: pd.Index, atac_ids: pd.Index) -> Array:
    return match_barcodes(rna_ids, atac_ids, "RNA and ATAC", UNTRANSLATED_BARCODE_HINT)


def _take_pairs(columns: ColumnPair, rows: Array) -> tuple[Array, Array]:
    """Return both values for each RNA cell. The ATAC value of an unpaired cell is ""."""
    return columns[0].to_numpy(), np.where(rows >= 0, columns[1].to_numpy()[rows], "")


def are_names_exchanged(rna_values: Array, atac_values: Array) -> bool:
    """Return whether some ATAC value is a name that the RNA uses for other cells."""
    differs = (rna_values != atac_values) & (rna_values != "") & (atac_values != "")
    return bool(differs.any() and set(atac_values[differs]) & set(rna_values))


def _match_by_batch(
    rna_barcodes: pd.Index,
    atac_barcodes: pd.Index,
    columns: dict[str, ColumnPair],
    notes: list[str],
) -> Array | None:
    """Match by barcode and the first of `columns` that makes barcodes unique, if there is one."""
    for key, (rna_batches, atac_batches) in columns.items():
        rna_ids = rna_barcodes + " of " + rna_batches.to_numpy()
        atac_ids = atac_barcodes + " of " + atac_batches.to_numpy()
        if rna_ids.is_unique and atac_ids.is_unique:
            notes.append(f"Barcodes repeat, so RNA and ATAC are paired by barcode and {key!r}.")
            return _match_cell_ids(rna_ids, atac_ids)
    return None


def _unpair_repeated_barcodes(
    rows: Array, rna_barcodes: pd.Index, atac_barcodes: pd.Index, notes: list[str]
) -> Array:
    """Remove the pairs that depend on the order in which the batches were concatenated."""
    is_repeated = rna_barcodes.duplicated(keep=False) | atac_barcodes.duplicated(keep=False)[rows]
    is_repeated &= rows >= 0
    repeated_fraction = is_repeated.sum() / np.sum(rows >= 0)
    # The other barcodes can prove that both files have the same order.
    if repeated_fraction < 0.5 and np.array_equal(rows, np.arange(len(atac_barcodes))):
        return rows
    if repeated_fraction > MAX_DOUBTFUL_FRACTION:
        raise InputError(
            f"{is_repeated.sum():,} cells have a barcode that was numbered to make it unique, such "
            f"as {rna_barcodes[is_repeated][0]!r}, and the numbers depend on the order of the "
            "batches. Give RNA and ATAC a column 'batch' with the same values, or list each batch "
            "in a separate row of a samplesheet."
        )
    if is_repeated.any():
        notes.append(
            f"{is_repeated.sum():,} cells remain unpaired, because their barcodes repeat and no "
            "column of both RNA and ATAC gives their batch."
        )
    return np.where(is_repeated, -1, rows)


def _unpair_conflicts(rows: Array, key: str, columns: ColumnPair, notes: list[str]) -> Array:
    """Remove the pairs that the column `key` assigns to different batches."""
    rna_values, atac_values = _take_pairs(columns, rows)
    differs = (rna_values != atac_values) & (rna_values != "") & (atac_values != "")
    if not differs.any():
        return rows
    # Either modality may rename the batches of the other, or subdivide them.
    conflicts = min(
        find_conflicts(rna_values, atac_values), find_conflicts(atac_values, rna_values), key=np.sum
    )
    row = np.argmax(conflicts if conflicts.any() else differs)
    example = f"{columns[0].index[row]!r} has {rna_values[row]!r} and {atac_values[row]!r}"
    # Sequences match only if the cells do, whereas names such as "cell_1" may count the rows.
    if are_names_exchanged(rna_values, atac_values) and not has_sequences(
        split_barcodes(columns[0].index)
    ):
        conflicts = differs
    if conflicts.sum() > MAX_DOUBTFUL_FRACTION * np.sum(rows >= 0):
        raise InputError(
            f"the column {key!r} of RNA and of ATAC disagrees on {differs.sum():,} of "
            f"{np.sum(rows >= 0):,} cells with equal barcodes ({example}). Check that equal "
            "barcodes are the same cell, and correct or remove the column in one modality."
        )
    if conflicts.any():
        notes.append(
            f"{conflicts.sum():,} cells remain unpaired, because the column {key!r} of RNA and of "
            f"ATAC disagrees on them ({example})."
        )
    else:
        notes.append(
            f"The column {key!r} of RNA and of ATAC groups the paired cells consistently under "
            f"different names ({example}). The RNA's names are used."
        )
    return np.where(conflicts, -1, rows)
