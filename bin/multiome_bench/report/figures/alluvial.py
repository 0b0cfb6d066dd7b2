"""Alluvial plots: from cell types to clusters, and between RNA, joint and ATAC clusters."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from multiome_bench.io.results import EmbeddingSummary, RunPortrait
from multiome_bench.numerics.sparse import build_contingency_table
from multiome_bench.report.figures.style import (
    CATEGORY_COLORS,
    DataRow,
    Figure,
    Spec,
    build_entry_selector,
    build_figure,
    encode_nominal,
    encode_quantitative,
)
from multiome_bench.utils.typing import Array

# The methods whose clusters are the outer columns of the cluster flow.
RNA_METHOD, ATAC_METHOD = "rna_only", "atac_only"
# A band with a smaller fraction of the cells is not drawn.
MIN_BAND_FRACTION = 1 / 2000


def list_cluster_labels(summary: EmbeddingSummary) -> list[str]:
    """Return each cluster's name, followed by its main type if there are several types."""
    names = summary["names"]
    if len(names["type"]) < 2:
        return names["cluster"]
    main_types = np.argmax(summary["flows"], 0)
    return [
        f"{cluster}: {names['type'][type_index]}"
        for cluster, type_index in zip(names["cluster"], main_types, strict=True)
    ]


def build_type_flow_figure(
    summaries: Sequence[tuple[str, EmbeddingSummary]], type_color: Spec
) -> Figure:
    """Plot the cells of each (entry, summary) pair from their types to their clusters."""
    rows = []
    for entry, summary in summaries:
        counts, names = np.array(summary["flows"]), summary["names"]
        # Ordering the clusters by their most frequent type reduces the crossings of bands.
        order = np.argsort(counts.argmax(0), kind="stable")
        columns = [names["type"], [names["cluster"][index] for index in order]]
        rows += [{"entry": entry, **row} for row in _iter_rows(columns, [counts[:, order]])]
    spec = {
        **build_entry_selector(entry for entry, _ in summaries),
        "width": 560,
        "height": 460,
        "layer": _build_layers(["Cell type", "Cluster"], {**type_color, "field": "source"}),
    }
    return build_figure("alluvial", "From cell types, on the left, to clusters.", rows, spec)


def build_cluster_flow_figures(portraits: Sequence[tuple[str, RunPortrait]]) -> Iterator[Figure]:
    """Yield the plot from RNA clusters through each other entry's clusters to ATAC clusters.

    Parameters
    ----------
    portraits
        A scenario's (entry, portrait) pairs, in the order of the menu. There is no figure unless
        `RNA_METHOD`, `ATAC_METHOD` and another method ran on the same paired cells.
    """
    paired = [pair for pair in portraits if pair[1]["mode"] == "paired" and "cells" in pair[1]]
    # Of several settings of an outer method, the default comes last and so is retained.
    by_run = {
        (portrait["method"], portrait["condition"]): portrait
        for _, portrait in sorted(paired, key=lambda pair: pair[1]["setting"] == "default")
    }
    rows: list[DataRow] = []
    for entry, portrait in paired:
        rna, atac = (
            by_run.get((name, portrait["condition"])) for name in (RNA_METHOD, ATAC_METHOD)
        )
        if rna and atac and portrait["method"] not in (RNA_METHOD, ATAC_METHOD):
            rows += [{"entry": entry, **row} for row in _iter_cluster_rows(rna, portrait, atac)]
            cell_count = len(portrait["cells"]["cluster"])
    if not rows:
        return
    selector = build_entry_selector(row["entry"] for row in rows)
    middle_cluster = {"calculate": "datum.column ? datum.source : datum.target", "as": "middle"}
    color = encode_nominal("middle", scale={"range": CATEGORY_COLORS})
    spec = {
        "params": selector["params"],
        "transform": [*selector["transform"], middle_cluster],
        "width": 760,
        "height": 520,
        "layer": _build_layers(["RNA clusters", "Joint clusters", "ATAC clusters"], color),
    }
    caption = (
        f"{cell_count:,} cells of one run, from the clusters of their RNA alone, through a "
        "method's clusters of both modalities, to the clusters of their ATAC alone."
    )
    yield build_figure("cluster_flow", caption, rows, spec)


def _iter_cluster_rows(*summaries: EmbeddingSummary) -> Iterator[DataRow]:
    """Yield the rows for the clusters of `summaries`, whose `cells` are the same cells."""
    columns, codes = [], []
    # The first column is ordered by cell type, and each other by the previous column.
    previous_codes = np.array(summaries[0]["cells"]["type"])
    for summary in summaries:
        clusters, cluster_codes = np.unique(summary["cells"]["cluster"], return_inverse=True)
        main_sources = build_contingency_table(previous_codes, cluster_codes).argmax(0)
        order = np.argsort(main_sources, kind="stable")
        labels = list_cluster_labels(summary)
        columns.append([labels[cluster] for cluster in clusters[order]])
        codes.append(previous_codes := np.argsort(order)[cluster_codes])
    return _iter_rows(columns, [build_contingency_table(*pair) for pair in pairwise(codes)])


def _iter_rows(columns: Sequence[Sequence[str]], tables: Sequence[Array]) -> Iterator[DataRow]:
    """Yield the labels of each column, and the bands between adjacent columns.

    Parameters
    ----------
    columns
        The names of each column's groups, from top to bottom.
    tables
        For each pair of adjacent columns, the cell counts of shape (n_left_groups, n_right_groups).
    """
    for index, (names, counts) in enumerate(zip(columns, [*tables, tables[-1].T], strict=True)):
        centers, _ = _stack_bands(counts)
        for name, center, size in zip(names, centers, counts.sum(1), strict=True):
            yield {"column": index, "name": name, "at": round(center, 1), "size": int(size)}
    for index, counts in enumerate(tables):
        (_, left_offsets), (_, right_offsets) = _stack_bands(counts), _stack_bands(counts.T)
        for source, target in np.argwhere(counts > MIN_BAND_FRACTION * counts.sum()):
            yield {
                "column": index,
                "source": columns[index][source],
                "target": columns[index + 1][target],
                "n": int(counts[source, target]),
                "left": round(left_offsets[source, target]),
                "right": round(right_offsets[target, source]),
            }


def _stack_bands(counts: Array) -> tuple[Array, Array]:
    """Stack the rows of `counts` with gaps; return each row's center and each element's offset."""
    sizes = counts.sum(1)
    starts = sizes.cumsum() - sizes + np.linspace(0, 0.35 * counts.sum(), len(counts))
    return starts + sizes / 2, starts[:, None] + counts.cumsum(1) - counts


def _build_layers(column_titles: Sequence[str], color: Spec) -> list[Spec]:
    """Return the layers that draw the rows of `_iter_rows`, with bands in the channel `color`."""
    last_column = len(column_titles) - 1
    y_channel = {"type": "quantitative", "axis": None, "scale": {"reverse": True, "nice": False}}
    x_axis = {
        "orient": "top",
        "values": list(range(len(column_titles))),
        "labelExpr": f"{list(column_titles)}[datum.value]",
        "labelFontWeight": "bold",
        "labelFlush": False,
        "labelPadding": 10,
        "title": None,
        **dict.fromkeys(["domain", "grid", "ticks"], False),
    }
    x_channel = {"type": "quantitative", "axis": x_axis, "scale": {"domain": [0, last_column]}}
    smoothstep = "(datum.t * datum.t * (3 - 2 * datum.t))"
    band_layer = {
        "transform": [
            {"filter": "datum.n > 0"},
            {"calculate": "sequence(0, 1.01, 0.05)", "as": "t"},
            {"flatten": ["t"]},
            {"calculate": "datum.column + datum.t", "as": "x"},
            {"calculate": f"datum.left + (datum.right - datum.left) * {smoothstep}", "as": "top"},
            {"calculate": "datum.top + datum.n", "as": "bottom"},
        ],
        "mark": {"type": "area", "opacity": 0.75},
        "encoding": {
            "x": {"field": "x", **x_channel},
            "y": {"field": "top", **y_channel},
            "y2": {"field": "bottom"},
            "color": {**color, "legend": None},
            "detail": [encode_nominal(field) for field in ("column", "source", "target")],
            "tooltip": [
                encode_nominal("source", "From"),
                encode_nominal("target", "To"),
                encode_quantitative("n", "Cells"),
            ],
        },
    }
    group_layer = {
        "transform": [
            {"filter": "isValid(datum.name)"},
            {"calculate": "datum.at - datum.size / 2", "as": "top"},
            {"calculate": "datum.at + datum.size / 2", "as": "bottom"},
        ],
        "mark": {"type": "rule", "strokeWidth": 3, "color": "#333"},
        "encoding": {
            "x": {"field": "column", **x_channel},
            "y": {"field": "top", **y_channel},
            "y2": {"field": "bottom"},
        },
    }
    right_label = {"align": "left", "dx": 5}
    label_marks: list[tuple[str, Spec]] = [
        ("datum.column === 0", {"align": "right", "dx": -5}),
        ("datum.column > 0", right_label),
    ]
    if last_column > 1:
        # An inner column's labels lie on the bands, so a white outline is drawn below them.
        outline = {**right_label, "stroke": "white", "strokeWidth": 3, "strokeJoin": "round"}
        label_marks.insert(0, (f"datum.column > 0 && datum.column < {last_column}", outline))
    return [
        band_layer,
        group_layer,
        *(
            {
                "transform": [{"filter": f"isValid(datum.name) && {condition}"}],
                "mark": {"type": "text", **properties},
                "encoding": {
                    "x": {"field": "column", **x_channel},
                    "y": {"field": "at", **y_channel},
                    "text": encode_nominal("name"),
                },
            }
            for condition, properties in label_marks
        ),
    ]
