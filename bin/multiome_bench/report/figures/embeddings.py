"""Figures of single embeddings: UMAPs, alluvial plots, dendrograms and LSI components."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from multiome_bench.io.results import EmbeddingSummary
from multiome_bench.report.figures.alluvial import build_type_flow_figure, list_cluster_labels
from multiome_bench.report.figures.style import (
    CATEGORY_COLORS,
    DataRow,
    Figure,
    Spec,
    assign_type_colors,
    build_entry_selector,
    build_facets,
    build_figure,
    encode_nominal,
    encode_ordinal,
    encode_quantitative,
    encode_type_color,
)

# Pairs of an entry and a summary. An entry occurs once for each condition that has a summary.
type EntrySummaries = Sequence[tuple[str, EmbeddingSummary]]

UMAP_PANEL_TITLES = {"type": "Cell type", "cluster": "Cluster", "data_type": "Data type"}


def list_type_names(summaries: Iterable[EmbeddingSummary]) -> list[str]:
    """Return the cell types of all `summaries`, with repeats."""
    return [
        name for summary in summaries if "cells" in summary for name in summary["names"]["type"]
    ]


def build_embedding_figures(
    summaries: EntrySummaries,
    *,
    max_cells: int,
    include_cluster_figures: bool,
    type_colors: Mapping[str, str] | None = None,
) -> Iterator[Figure]:
    """Yield the figures of single embeddings, each with a menu that selects the entry.

    Parameters
    ----------
    summaries
        (entry, summary) pairs in the order of the menus. Those without `cells` are ignored.
    max_cells
        The maximum number of cells in each UMAP.
    include_cluster_figures
        Whether to add the alluvial plot and the dendrogram.
    type_colors
        The result of `assign_type_colors` for the whole report. By default, the report has no
        other types than those of `summaries`.
    """
    summaries = [(entry, summary) for entry, summary in summaries if "cells" in summary]
    if not summaries:
        return
    type_names = list_type_names(summary for _, summary in summaries)
    type_color = encode_type_color(
        "type", type_colors or assign_type_colors(type_names), type_names
    )
    yield _build_umap_figure(summaries, max_cells, type_color["scale"])
    if include_cluster_figures:
        _, first_summary = summaries[0]
        if len(first_summary["names"]["type"]) > 1:
            yield build_type_flow_figure(summaries, type_color)
        if tree_summaries := [(entry, summary) for entry, summary in summaries if summary["tree"]]:
            yield _build_dendrogram_figure(tree_summaries)
    lsi_summaries = [
        (entry, summary) for entry, summary in summaries if "depth_correlation" in summary
    ]
    if lsi_summaries:
        yield _build_component_figure(lsi_summaries)


def _build_umap_figure(summaries: EntrySummaries, max_cells: int, type_scale: Spec) -> Figure:
    # One row of arrays for each run, which the browser flattens, keeps the page small.
    rows: list[DataRow] = [
        {
            "entry": entry,
            "names": summary["names"],
            **{key: values[:max_cells] for key, values in summary["cells"].items()},
        }
        for entry, summary in summaries
    ]
    selector = build_entry_selector(entry for entry, _ in summaries)
    name_lookups = [
        {"calculate": f"datum.names.{key}[datum.{key}]", "as": f"{key}_name"}
        for key in UMAP_PANEL_TITLES
    ]
    spec = {
        "params": selector["params"],
        "transform": [
            *selector["transform"],
            {"flatten": ["x", "y", *UMAP_PANEL_TITLES]},
            *name_lookups,
        ],
        "spacing": 45,
        "hconcat": [
            _build_umap_panel(key, type_scale if key == "type" else {"range": CATEGORY_COLORS})
            for key in UMAP_PANEL_TITLES
            if key == "cluster" or any(len(summary["names"][key]) > 1 for _, summary in summaries)
        ],
        "resolve": {"scale": {"color": "independent"}},
    }
    cell_count = max(len(row["x"]) for row in rows)
    return build_figure("umap", f"UMAP of up to {cell_count:,} cells of one run.", rows, spec)


def _build_umap_panel(color_key: str, scale: Spec) -> Spec:
    legend = {
        "orient": "bottom",
        "columns": {"cluster": 7, "type": 3}.get(color_key, 2),
        "labelLimit": 95,
    }
    return {
        "title": UMAP_PANEL_TITLES[color_key],
        "width": 340,
        "height": 320,
        "mark": {"type": "circle", "size": 12, "opacity": 0.85},
        "encoding": {
            "x": encode_quantitative("x", axis=None),
            "y": encode_quantitative("y", axis=None),
            "color": encode_nominal(
                f"{color_key}_name",
                scale=scale,
                legend=legend,
                sort={"field": color_key, "op": "min"},
            ),
            "tooltip": [
                encode_nominal(f"{key}_name", title) for key, title in UMAP_PANEL_TITLES.items()
            ],
        },
    }


def _build_dendrogram_figure(summaries: EntrySummaries) -> Figure:
    rows = [
        {"entry": entry, **row}
        for entry, summary in summaries
        for row in _iter_dendrogram_rows(summary)
    ]
    spec = {
        **build_entry_selector(entry for entry, _ in summaries),
        "width": 420,
        "height": 18 * max(len(summary["tree"]["leaves"]) for _, summary in summaries),
        "encoding": {
            "x": encode_quantitative("height", "Distance", axis={"grid": False}),
            "y": encode_quantitative("at", axis=None),
        },
        "layer": [
            {
                "transform": [{"filter": "isValid(datum.fork)"}],
                "mark": {"type": "line", "color": "#555"},
                "encoding": {"detail": encode_nominal("fork"), "order": {"field": "step"}},
            },
            {
                "transform": [{"filter": "isValid(datum.name)"}],
                "mark": {"type": "text", "align": "right", "dx": -5},
                "encoding": {"text": encode_nominal("name")},
            },
        ],
    }
    caption = "The tree of clusters, by complete linkage of their centres, each with its main type."
    return build_figure("tree", caption, rows, spec)


def _iter_dendrogram_rows(summary: EmbeddingSummary) -> Iterator[DataRow]:
    """Yield the four vertices of each merge, then the label of each leaf."""
    tree = summary["tree"]
    merges = zip(tree["across"], tree["height"], strict=True)
    for merge_index, (positions, heights) in enumerate(merges):
        for vertex_index, (position, height) in enumerate(zip(positions, heights, strict=True)):
            yield {"fork": merge_index, "step": vertex_index, "at": position, "height": height}

    labels = list_cluster_labels(summary)
    for leaf_index, cluster in enumerate(tree["leaves"]):
        # SciPy positions the leaves at 5, 15, 25 and so on.
        yield {"name": labels[cluster], "at": 10 * leaf_index + 5, "height": 0}


def _build_component_figure(summaries: EntrySummaries) -> Figure:
    panel_titles = ["Share of the sum of squares", "Correlation with log depth"]
    rows = []
    for entry, summary in summaries:
        panel_values = summary["variance"], summary["depth_correlation"]
        for title, values in zip(panel_titles, panel_values, strict=True):
            rows += [
                {"entry": entry, "panel": title, "component": component, "value": value}
                for component, value in enumerate(values, start=1)
            ]
    panel = {
        "width": 420,
        "height": 150,
        "mark": {"type": "bar", "tooltip": True, "color": CATEGORY_COLORS[0]},
        "encoding": {
            "x": encode_ordinal(
                "component", "LSI component", axis={"labelAngle": 0, "labelOverlap": True}
            ),
            "y": encode_quantitative("value", scale={}),
        },
    }
    spec = {
        **build_entry_selector(entry for entry, _ in summaries),
        **build_facets("panel", panel_titles, panel, columns=2),
    }
    caption = "The components. The first follows depth, and is left out of the embedding."
    return build_figure("components", caption, rows, spec)
