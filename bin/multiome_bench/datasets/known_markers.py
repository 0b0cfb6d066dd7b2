"""The counts of the genes of --marker_genes, for the report's dot plot."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.io.readers.labels import read_markers
from multiome_bench.numerics.sparse import sum_rows

# The dot plot has one column for each gene.
MAX_PLOTTED_GENES = 80


def load_known_markers(
    path: Path | None, symbols: pd.Index, notes: list[str]
) -> pd.DataFrame | None:
    """Read the markers to plot: the first genes of each type, and each gene only once.

    Parameters
    ----------
    path
        The table of --marker_genes, if there is one.
    symbols
        The unique symbol of each column of the RNA counts.
    notes
        Receives a sentence if `symbols` has none of the table's genes.

    Returns
    -------
    At most `MAX_PLOTTED_GENES` rows, indexed by symbol and grouped by `cell_type`, with the
    gene's index in `symbols` as `column`. None if there is no gene to plot.
    """
    if path is None:
        return None
    markers = read_markers(path)
    markers = markers.assign(
        column=symbols.get_indexer(markers["gene"]),
        type_index=pd.factorize(markers["cell_type"])[0],
    )
    markers = markers[markers["column"] >= 0].drop_duplicates("gene")
    if markers.empty:
        notes.append("The data has none of the genes of --marker_genes, so they are not plotted.")
        return None
    ranks = markers.groupby("cell_type").cumcount()
    markers = markers.loc[ranks.sort_values(kind="stable").index[:MAX_PLOTTED_GENES]]
    markers = markers.sort_values("type_index", kind="stable")
    return markers.set_index("gene")[["cell_type", "column"]]


def extract_marker_counts(rna: Assay, known_markers: pd.DataFrame) -> Assay:
    """Return the counts of the result of `load_known_markers`, with each cell's `total` count."""
    return replace(
        rna.take_features(known_markers["column"].to_numpy()),
        cells=pd.DataFrame({"total": sum_rows(rna.counts)}, rna.cells.index),
        features=known_markers[["cell_type"]].rename_axis(None),
    )
