"""The truth of a draw: one row for each row of a result. docs/formats.md lists its columns."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from multiome_bench.io.files import write_atomically


def get_label_column(index: int) -> str:
    """Return the column for the label key at the 0-based `index`: `label`, `label2` and so on."""
    return f"label{index + 1}" if index else "label"


def write_truth(path: Path, truth: pd.DataFrame) -> None:
    """Write `truth` atomically as CSV, with its index as the column `cell`."""
    with write_atomically(path) as temporary_path:
        truth.to_csv(temporary_path, index_label="cell")


def read_truth(path: Path) -> pd.DataFrame:
    """Read the output of `write_truth`. Labels such as `NA` and `01` remain text."""
    dtypes = defaultdict(lambda: "str", row="int", scored="bool", has_rna="bool", has_atac="bool")
    return pd.read_csv(path, index_col="cell", dtype=dtypes, na_filter=False)
