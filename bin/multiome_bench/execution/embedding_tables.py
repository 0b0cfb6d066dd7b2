"""Reading an embedding that another program saved as a table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.contract import Inputs, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.tables import normalize_column_name, read_user_table

# The names that Seurat and scanpy give to clusters.
CLUSTER_COLUMN_PATTERN = re.compile(r"(seurat_)?clusters?|leiden|louvain")


def read_embedding(path: Path, data: Inputs) -> Result:
    """Read a table of cell ids, coordinates and an optional column of clusters.

    Title rows and the header are optional, and the rows may be in any order. The result follows
    `data.cells`.

    Raises
    ------
    UnsuitableDataError
        If a cell is missing or repeated, or if a column is neither clusters nor a coordinate.
    """
    if not path.exists():
        raise UnsuitableDataError(f"there is no {path.name}")
    with prefix_errors_with_path(path):
        table = _select_cell_rows(read_user_table(path), data.cells.index, path.name)

    cluster_columns = [name for name in table if CLUSTER_COLUMN_PATTERN.fullmatch(name)]
    if len(cluster_columns) > 1:
        raise UnsuitableDataError(
            f"{path.name} has several columns of clusters: {cluster_columns}. Keep one"
        )
    clusters = table.pop(cluster_columns[0]).to_numpy() if cluster_columns else None
    coordinates = table.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce")
    _check_coordinates(coordinates, path.name)
    return Result(coordinates.to_numpy(np.float64), clusters)


def _select_cell_rows(table: pd.DataFrame, cell_ids: pd.Index, file_name: str) -> pd.DataFrame:
    """Return the rows of `cell_ids` in their order, with a name for each column but the ids."""
    match_counts = [column.isin(cell_ids).sum() for _, column in table.items()]
    id_index = int(np.argmax(match_counts))
    row_ids = pd.Index(table.iloc[:, id_index])
    if missing_ids := cell_ids.difference(row_ids).tolist():
        raise UnsuitableDataError(
            f"{file_name} lacks {len(missing_ids)} of {len(cell_ids)} cells, such as "
            f"{missing_ids[0]!r}, and ends with {row_ids[-1]!r}. Is it of another draw?"
        )
    is_cell = row_ids.isin(cell_ids)
    if (is_repeated := row_ids.duplicated() & is_cell).any():
        raise UnsuitableDataError(f"{file_name} lists {row_ids[is_repeated][0]!r} twice")

    # The header is the row above the first cell, and any rows above it are a title.
    first_row = int(is_cell.argmax())
    header = list(table.iloc[first_row - 1]) if first_row else [""] * table.shape[1]
    if header[0] and not header[-1]:
        # R writes no header field above the row names.
        header = ["", *header[:-1]]
    names = [normalize_column_name(name) or f"number {i}" for i, name in enumerate(header, 1)]
    table = table.set_axis(names, axis=1).set_axis(row_ids)[is_cell]
    return table.iloc[:, np.arange(len(names)) != id_index].loc[cell_ids]


def _check_coordinates(coordinates: pd.DataFrame, file_name: str) -> None:
    """Refuse text, row numbers and integer codes, which would distort every distance."""
    has_fractions = (coordinates % 1 > 0).any(axis=None)
    for name, values in coordinates.items():
        distinct_count = values.nunique()
        is_whole = distinct_count > 1 and (values % 1 == 0).all()
        span = values.max() - values.min() + 1
        if values.isna().all():
            content = "no numbers"
        elif is_whole and span == distinct_count == len(values):
            content = "row numbers"
        elif is_whole and has_fractions and span <= 2 * distinct_count:
            content = "integer codes"
        else:
            continue
        raise UnsuitableDataError(
            f"the column {name!r} of {file_name} holds {content}, and cannot be a coordinate. "
            "Remove it, or name it `cluster` if it holds the method's clusters"
        )
