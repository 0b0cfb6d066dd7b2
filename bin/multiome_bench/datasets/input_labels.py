"""The labels that the user provides for one sample, in a table or in a cell column."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.datasets.pairing import (
    MAX_DOUBTFUL_FRACTION,
    are_names_exchanged,
    find_conflicts,
)
from multiome_bench.datasets.qc import is_loss_plausible
from multiome_bench.errors import InputError
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.readers.labels import SampleEvidence, read_labels
from multiome_bench.io.tables import find_column
from multiome_bench.utils.typing import Array

MIN_LISTED_FRACTION = 0.5
ASSOCIATION_CELL_COUNT = 2000
PERMUTATION_COUNT = 30
# In standard deviations of the permuted statistic, which unrelated labels do not reach.
MIN_ASSOCIATION_ZSCORE = 6


def load_table_labels(
    path: Path,
    key: str,
    sample_name: str,
    user_obs: pd.DataFrame,
    assay: Assay,
    assay_rows: Array,
    notes: list[str],
    *,
    strict: bool,
) -> tuple[Array, Array]:
    """Read the labels of one sample from a table, which must list most of its cells.

    Parameters
    ----------
    path, key, notes, strict
        As for `read_labels`.
    sample_name, user_obs
        The name and the cell columns of the sample.
    assay, assay_rows
        The counts of one modality, and the row of each cell of `user_obs` in them.

    Returns
    -------
    labels
        Shape (n_cells,), with "" for a cell that has none.
    table_rows
        Shape (n_cells,), with −1 for a cell that the table does not list.
    """
    evidence = SampleEvidence(sample_name, user_obs, partial(_explains_counts, assay, assay_rows))
    matches = read_labels(path, key, user_obs.index, strict=strict, evidence=evidence, notes=notes)
    rows = matches["row"].to_numpy()
    is_listed = rows >= 0
    with prefix_errors_with_path(path):
        if not is_loss_plausible(assay, assay_rows, is_listed, MIN_LISTED_FRACTION):
            raise InputError(
                f"the table lists only {is_listed.sum():,} of the {len(rows):,} cells of "
                f"{sample_name!r}, and lacks {user_obs.index[~is_listed][0]!r}, for example. Check "
                "that it is complete. To leave cells unlabelled, list them with an empty label."
            )
    if not is_listed.all():
        notes.append(f"The table of labels lists {is_listed.sum():,} of {len(rows):,} cells.")
    return matches["label"].to_numpy(), rows


def _explains_counts(assay: Assay, rows: Array, labels: Array) -> bool:
    """Test by permutation whether cells with the same label have similar counts."""
    rng = np.random.default_rng(0)
    cell_indices = rng.permutation(np.flatnonzero(labels != ""))[:ASSOCIATION_CELL_COUNT]
    codes, names = pd.factorize(labels[cell_indices])
    if len(names) < 2:
        return False
    is_detected = assay.counts[rows[cell_indices]].sign()
    weights = 1 / np.maximum(is_detected.sum(0), 1)

    def compute_chi_square(codes: Array) -> float:
        membership = csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))
        sums = (membership @ is_detected).astype(float)
        return float(np.sum(sums.power(2) @ weights / sums.sum(1)))

    null = [compute_chi_square(rng.permutation(codes)) for _ in range(PERMUTATION_COUNT)]
    return bool(compute_chi_square(codes) > np.mean(null) + MIN_ASSOCIATION_ZSCORE * np.std(null))


def find_label_column(
    obs_by_modality: Mapping[str, pd.DataFrame], key: str, notes: list[str]
) -> pd.Series | None:
    """Return the cell column `key`, on which the modalities must agree, or None if there is none.

    The tables have the same rows. A key such as `rna:cell_type` selects one modality's column.
    """
    columns = [find_column(obs, key) for obs in obs_by_modality.values()]
    modality, _, column_name = key.partition(":")
    if modality in obs_by_modality and all(column is None for column in columns):
        return find_column(obs_by_modality[modality], column_name)
    present_columns = [column for column in columns if column is not None]
    present_columns = [
        column for column in present_columns if (column != "").any()
    ] or present_columns
    if len(present_columns) < 2:
        return next(iter(present_columns), None)

    rna, atac = (column.to_numpy() for column in present_columns)
    differs = (rna != atac) & (rna != "") & (atac != "")
    if differs.any():
        row = np.argmax(differs)
        conflict = (
            f"The column {key!r} of RNA and of ATAC disagrees on {differs.sum():,} of {len(rna):,} "
            f"paired cells ({present_columns[0].index[row]!r} has {rna[row]!r} and {atac[row]!r})."
        )
        is_renamed = not (find_conflicts(rna, atac) | find_conflicts(atac, rna)).any()
        is_renamed &= not are_names_exchanged(rna, atac)
        if differs.mean() > MAX_DOUBTFUL_FRACTION and not is_renamed:
            raise InputError(
                f"{conflict} Check that equal barcodes are the same cell, and choose one column "
                f"with --label_key rna:{key} or --label_key atac:{key}."
            )
        notes.append(f"{conflict} The RNA's labels are used.")
    return present_columns[0]
