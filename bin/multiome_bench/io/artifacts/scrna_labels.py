"""The labels of a draw's scRNA cells, which are staged only for methods with `needs_labels`."""

from pathlib import Path

import pandas as pd

from multiome_bench.io.files import write_atomically
from multiome_bench.utils.typing import Array

FILE_NAME = "scrna_labels.tsv"


def write_scrna_labels(directory: Path, rna_cell_ids: pd.Index, labels: Array) -> None:
    """Write the columns `cell` and `label` for each of `Inputs.labels` that is not −1."""
    table = pd.DataFrame({"cell": rna_cell_ids, "label": labels})
    with write_atomically(directory / FILE_NAME) as temporary_path:
        table[labels >= 0].to_csv(temporary_path, sep="\t", index=False)


def read_scrna_labels(directory: Path, rna_cell_ids: pd.Index) -> Array:
    """Read the output of `write_scrna_labels` as `Inputs.labels`."""
    table = pd.read_csv(directory / FILE_NAME, sep="\t", index_col="cell", dtype={"label": int})
    return table["label"].reindex(rna_cell_ids, fill_value=-1).to_numpy()
