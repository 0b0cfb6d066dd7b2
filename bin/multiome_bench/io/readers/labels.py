"""Tables of cell-type labels and of marker genes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.genomics.barcodes import (
    MIN_MATCHED_FRACTION,
    MIN_SAMPLE_OVERLAP,
    are_row_numbers,
    has_sequences,
    have_one_affix,
    match_barcodes,
    restore_repeated_barcodes,
    split_barcodes,
    tokenize_templates,
)
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.tables import (
    DETECTION_LINE_COUNT,
    MAX_EXCERPT_LENGTH,
    check_near_duplicate_names,
    convert_to_text,
    find_column,
    normalize_column_name,
    promote_header_row,
    read_user_table,
)
from multiome_bench.utils.typing import Array

BARCODE_COLUMNS = ["barcode", "barcodes", "cell_barcode", "cell", "cell_id"]
# The columns that tell apart the samples of one table, in order of precedence.
SAMPLE_COLUMNS = ["sample", "sample_id", "batch", "library", "library_id", "orig.ident"]
# Two samples that match more than this fraction of the same cells compete for them.
MAX_CONTESTED_FRACTION = 0.1
CORRUPTED_LABEL_PATTERN = r"[\x00-\x1f]|^#[A-Z/0]+[!?]$"


@dataclass(frozen=True)
class SampleEvidence:
    """What identifies one sample's rows in a table of labels, besides its barcodes.

    Attributes
    ----------
    name
        The name that the table may use in a column of samples, or as an affix.
    cells
        The sample's cell columns, which may name the batches that the table names.
    explains_counts
        Tests whether labels of shape (n_cells,) are associated with the cells' counts.
    """

    name: str = ""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    explains_counts: Callable[[Array], bool] = lambda _: False


def read_labels(
    path: Path,
    key: str,
    barcodes: pd.Index,
    *,
    strict: bool = False,
    evidence: SampleEvidence | None = None,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Read the labels of one sample from a table, which may cover other samples too.

    Parameters
    ----------
    path
        A table with the barcodes in one of `BARCODE_COLUMNS`, or else in its first column of
        nucleotide sequences, or else in its first column.
    key
        The name of the label column.
    barcodes
        The cells of the count matrix.
    strict
        Whether the column `key` is required. If not, a two-column table may have any header.
    evidence
        Tells this sample's rows from those of other samples with the same barcodes.
    notes
        Receives a sentence if some rows are attributed to other samples.

    Returns
    -------
    Each cell's `label` and its `row` in the table, or "" and −1 if the table does not list it.
    """
    with prefix_errors_with_path(path):
        table = _read_label_table(path, key, barcodes, strict)
        rows = _match_rows(
            table, barcodes, evidence or SampleEvidence(), [] if notes is None else notes
        )
        labels = pd.Series(np.append(table["label"], "")[rows], barcodes)
        check_near_duplicate_names(labels)
        return pd.DataFrame({"label": labels.to_numpy(), "row": rows}, barcodes)


def _read_label_table(path: Path, key: str, barcodes: pd.Index, strict: bool) -> pd.DataFrame:
    """Return the columns `barcode` and `label`, then those of `SAMPLE_COLUMNS` that exist."""
    table = read_user_table(path, key, "a table of labels in UTF-8")
    if table.shape[1] < 2:
        raise InputError("a table of labels needs a column of barcodes and one of labels.")
    header = [normalize_column_name(name) for name in table.iloc[0]]
    name = normalize_column_name(key)
    barcode_index = _find_barcode_index(table, header, barcodes)
    # Labels repeat, unlike the values of a measurement.
    is_two_column_table = (
        len(header) == 2 and table.iloc[:, 1 - barcode_index].duplicated().mean() > 0.5
    )
    if name in header:
        body = promote_header_row(table)
        columns = {"barcode": body.iloc[:, barcode_index], "label": body[name]}
        columns |= {
            column: body[column] for column in SAMPLE_COLUMNS if column in body and column != name
        }
    elif is_two_column_table and not strict and header[1 - barcode_index] not in SAMPLE_COLUMNS:
        # A header row is harmless here: it matches no barcode.
        columns = {
            "barcode": table.iloc[:, barcode_index],
            "label": table.iloc[:, 1 - barcode_index],
        }
    else:
        raise build_unknown_name_error("label column (--label_key)", key, table.iloc[0])
    table = pd.DataFrame(columns | {"label": _clean_labels(convert_to_text(columns["label"]))})
    return table[table["barcode"] != ""].drop_duplicates(ignore_index=True)


def _find_barcode_index(table: pd.DataFrame, header: list[str], barcodes: pd.Index) -> int:
    """Return the index of the column of barcodes: by its name, or else by its content, or 0."""
    indices = [header.index(column) for column in BARCODE_COLUMNS if column in header]
    if not indices and has_sequences(split_barcodes(barcodes[:1])):
        indices = [
            index
            for index, values in enumerate(table[:DETECTION_LINE_COUNT].to_numpy().T)
            if has_sequences(split_barcodes(pd.Index(values)))
        ]
    return next(iter(indices), 0)


def _clean_labels(labels: pd.Series) -> pd.Series:
    """Undo what saving a table does to the spelling of `labels`, and reject corrupted ones."""
    names = pd.Series(labels.unique(), dtype=str)
    if (is_corrupted := names.str.contains(CORRUPTED_LABEL_PATTERN)).any():
        raise InputError(
            f"the label {names[is_corrupted].iloc[0][:MAX_EXCERPT_LENGTH]!r} is a spreadsheet's "
            "error value, or contains a line break or another control character. Correct it."
        )
    cleaned_names = names.str.normalize("NFC")
    # pandas writes cluster numbers as floats if one is missing. Subclusters keep their decimals.
    if not names.str.fullmatch(r"\d+\.(?!0$)\d+").any():
        cleaned_names = cleaned_names.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return labels.map(dict(zip(names, cleaned_names, strict=True)))


def _match_rows(
    table: pd.DataFrame, barcodes: pd.Index, evidence: SampleEvidence, notes: list[str]
) -> Array:
    """Return the row of `table` for each of `barcodes`, or −1."""
    cell_ids, table_ids = barcodes, pd.Index(table["barcode"])
    if are_row_numbers(cell_ids):
        raise InputError(
            f"the cells of the matrix are named {list(cell_ids[:3])}, and row numbers do not "
            "identify cells across files. Set obs_names to the barcodes, or store the labels in a "
            "column of obs."
        )
    candidate_rows = np.arange(len(table))
    if (batch_ids := _qualify_by_batch(table, barcodes, evidence.cells)) is not None:
        cell_ids, table_ids = batch_ids
    elif selection := _select_sample(table, cell_ids, evidence, notes):
        cell_ids, table_ids, candidate_rows = selection
    indices = match_barcodes(cell_ids, table_ids, "the matrix and the labels")
    return np.where(indices >= 0, candidate_rows[indices], -1)


def _qualify_by_batch(
    table: pd.DataFrame, barcodes: pd.Index, cells: pd.DataFrame
) -> tuple[pd.Index, pd.Index] | None:
    """Return ids of barcode and batch, if the matrix repeats barcodes and both name the batch."""
    table_barcodes = pd.Index(table["barcode"])
    if table_barcodes.is_unique and barcodes.is_unique:
        return None
    barcodes = restore_repeated_barcodes(barcodes)
    if barcodes.is_unique and split_barcodes(barcodes)["template"].nunique() == 1:
        return None
    cell_columns = [find_column(cells, key) for key in SAMPLE_COLUMNS]
    for key in table.columns[2:]:
        table_ids = table_barcodes + " of " + table[key].to_numpy()
        for batches in cell_columns:
            if batches is not None and batches.isin(table[key]).any() and table_ids.is_unique:
                return barcodes + " of " + batches.to_numpy(), table_ids
    return None


def _select_sample(
    table: pd.DataFrame, barcodes: pd.Index, evidence: SampleEvidence, notes: list[str]
) -> tuple[pd.Index, pd.Index, Array] | None:
    """Select the one sample of `table` that the cells belong to.

    Returns
    -------
    The sequences of the cells, and the sequences and rows of that sample. None if the table has a
    single sample, or if the cells belong to several.
    """
    table_barcodes = pd.Index(table["barcode"])
    sample_key = _find_sample_column(table, evidence.name)
    if sample_key is None and have_one_affix(table_barcodes):
        return None
    cell_parts, table_parts = split_barcodes(barcodes), split_barcodes(table_barcodes)
    samples = table_parts["template"] + ("" if sample_key is None else " of " + table[sample_key])
    rows_by_sample = samples.groupby(samples).indices
    if has_sequences(table_parts):
        # These rows are a title or a header.
        rows_by_sample.pop("", None)
    if cell_parts["template"].nunique() > 1 or len(rows_by_sample) < 2:
        return None
    sequences, table_sequences = pd.Index(cell_parts["sequence"]), pd.Index(table_parts["sequence"])
    masks = {name: sequences.isin(table_sequences[rows]) for name, rows in rows_by_sample.items()}
    overlaps = {
        name: mask.sum() / min(len(mask), len(rows_by_sample[name])) for name, mask in masks.items()
    }
    candidates = [name for name in masks if overlaps[name] >= MIN_MATCHED_FRACTION]
    related_masks = [masks[name] for name in masks if overlaps[name] >= MIN_SAMPLE_OVERLAP]
    match_counts = np.sum(related_masks, 0)
    is_disjoint = np.sum(match_counts > 1) <= MAX_CONTESTED_FRACTION * np.sum(match_counts > 0)
    if not candidates or (len(related_masks) > 1 and is_disjoint):
        return None

    def get_labels(name: str) -> Array:
        rows = rows_by_sample[name]
        labels = table["label"].iloc[rows].set_axis(table_sequences[rows])
        return labels[~labels.index.duplicated()].reindex(sequences, fill_value="").to_numpy()

    template = cell_parts["template"].iloc[0]
    tokens_by_sample = dict(
        zip(rows_by_sample, tokenize_templates(list(rows_by_sample)), strict=True)
    )
    affix_tokens, name_tokens = (
        tokenize_templates([text])[0] for text in (template, evidence.name)
    )
    # Each test returns the samples that it supports, and the first to support just one decides.
    tests: dict[str, Callable[[], list[str]]] = {
        "its name": lambda: _find_namesakes(name_tokens, tokens_by_sample, candidates),
        "its affix": lambda: _find_namesakes(affix_tokens, tokens_by_sample, candidates),
        "its barcodes": lambda: candidates,
        "its counts": lambda: [
            name for name in candidates if evidence.explains_counts(get_labels(name))
        ],
        "its set of barcodes": lambda: [
            name
            for name in candidates
            if masks[name].all() and len(rows_by_sample[name]) == len(barcodes)
        ],
        "its unchanged barcodes": lambda: [name for name in candidates if name == template],
    }
    for criterion, run_test in tests.items():
        if len(names := run_test()) == 1:
            rows = rows_by_sample[names[0]]
            notes.append(
                f"The table of labels has several samples. This sample takes the {len(rows):,} "
                f"rows {names[0]!r} of {len(table):,}, as determined by {criterion}."
            )
            return sequences, table_sequences[rows], rows
    raise InputError(
        f"the barcodes of the sample {evidence.name!r} match several samples of the table: "
        f"{candidates}. Add a column 'sample' with the names of the samplesheet, or give each "
        "sample its own table in the samplesheet's column 'labels'."
    )


def _find_sample_column(table: pd.DataFrame, sample_name: str) -> str | None:
    """Return the column of `table` that has `sample_name`, or else one that separates repeats."""
    keys = list(table.columns[2:])
    candidates = [key for key in keys if (table[key] == sample_name).any()]
    if table["barcode"].duplicated().any():
        candidates += [key for key in keys if not table.duplicated(["barcode", key]).any()]
    return next(iter(candidates), None)


def _find_namesakes(
    tokens: Counter[str], tokens_by_sample: dict[str, Counter[str]], candidates: list[str]
) -> list[str]:
    """Return the `candidates` that are among the shortest sample names that contain `tokens`."""
    lengths = {name: other.total() for name, other in tokens_by_sample.items() if tokens <= other}
    if not tokens or not lengths:
        return []
    return [name for name in candidates if lengths.get(name) == min(lengths.values())]


def read_markers(path: Path) -> pd.DataFrame:
    """Read a table of marker genes, which has the columns `cell_type` and `gene`."""
    with prefix_errors_with_path(path):
        table = read_user_table(path, "gene", "a table of marker genes in UTF-8")
        table = promote_header_row(table)
        if not {"cell_type", "gene"} <= set(table):
            raise InputError("a table of marker genes needs the columns cell_type and gene.")
        table = table[["cell_type", "gene"]]
        table = table[(table != "").any(axis=1)].drop_duplicates()
        if table.empty:
            raise InputError("the table lists no marker genes. Add one row for each gene.")
        if (is_incomplete := (table == "").any(axis=1)).any():
            raise InputError(
                f"the row {table[is_incomplete].iloc[0].tolist()} lacks its cell_type or gene. "
                "Fill in both in every row, or remove the row."
            )
        table["cell_type"] = _clean_labels(table["cell_type"])
        check_near_duplicate_names(table["cell_type"], "the column 'cell_type'")
        return table
