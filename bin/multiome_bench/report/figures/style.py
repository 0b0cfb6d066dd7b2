"""The palettes and Vega-Lite fragments that all figures share.

The page draws each specification in the browser, and `render.save_figures` converts it to a file.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from multiome_bench.io.results import MethodInfo
from multiome_bench.report.figures.palette import INITIAL_COLORS, build_palette
from multiome_bench.report.scenario import PAIRED_REFERENCE, get_method_titles

# A Vega-Lite specification, or a part of one.
type Spec = dict[str, Any]
# A row of a figure's inline data, whose fields the specification names.
type DataRow = dict[str, Any]

# From the palettes of Okabe and Ito and of Tol, which suit readers with color blindness.
METHOD_COLORS = {
    "seurat_v3": "#0072B2",
    "seurat_v4": "#D55E00",
    "liger": "#009E73",
    "figr": "#CC79A7",
    "bindsc": "#56B4E9",
    "seurat_v4_integrate": "#E69F00",
    "glue": "#999933",
    "bridge": "#332288",
    "multivi": "#882255",
    "cobolt": "#44AA99",
    "scmomat": "#DDCC77",
    "bc_scanpy": "#0077BB",
    "bc_signac": "#33BBEE",
    "wnn": "#CC3311",
    "mofa": "#EE7733",
    "multigrate": "#AA4499",
    "scbfa": "#117733",
    "rna_only": "#CC6677",
    "atac_only": "#666633",
    "binary_pca": "#997700",
    "seurat_v5": "#EE3377",
    "stabmap": "#225555",
    "uinmf": "#88BB22",
    "mojitoo": "#7755EE",
    "harmony": "#663311",
    "maxfuse": "#AA99FF",
    "midas": "#FF9999",
    "scjoint": "#CC22CC",
    "type_mean": "#667788",
    "random": "#BBBBBB",
    "no_integration": "#888888",
    "oracle": "#333333",
}
# For clusters and data types.
CATEGORY_COLORS = build_palette(40)
# These names are not cell types, and have the same color in every report.
PLACEHOLDER_TYPE_COLORS = {"Unknown": "#222222", "no label": "#BBBBBB"}
FEATURE_TYPE_SCALE = {"domain": ["gene", "peak"], "range": ["#D55E00", "#0072B2"]}
MODE_DASH_PATTERNS = {"unpaired": [2, 2], "multiome-split": [6, 3], "multiome-guided": [1, 0]}
VEGA_LITE_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelSeparation": 6,
        "gridColor": "#eceff3",
        "labelFontSize": 11,
        "titleFontWeight": "normal",
        "labelLimit": 260,
    },
    "header": {"labelFontSize": 13, "labelFontWeight": "bold", "labelPadding": 4, "title": None},
    "legend": {"labelFontSize": 12, "labelLimit": 220, "symbolLimit": 60},
}


class Figure(NamedTuple):
    """A complete specification with its caption. `name` is part of the names of its files."""

    name: str
    caption: str
    spec: Spec
    formats: tuple[Literal["svg", "pdf"], ...] = ("svg",)


def build_figure(name: str, caption: str, data: pd.DataFrame | list[DataRow], spec: Spec) -> Figure:
    """Complete `spec` with the shared configuration and with `data`.

    The numbers of a DataFrame are rounded to 4 decimal places.
    """
    if isinstance(data, list):
        rows = data
    else:
        rows = json.loads(data.to_json(orient="records", double_precision=4))
    return Figure(name, caption, {"data": {"values": rows}, "config": VEGA_LITE_CONFIG, **spec})


def assign_method_colors(methods: Mapping[str, MethodInfo]) -> dict[str, str]:
    """Return a distinct color by method title. Those of `METHOD_COLORS` are the same everywhere."""
    extra_count = len(methods.keys() - METHOD_COLORS.keys())
    palette = build_palette(len(INITIAL_COLORS) + extra_count, list(METHOD_COLORS.values()))
    extra_colors = iter(palette[len(INITIAL_COLORS) :])
    colors = {
        title: METHOD_COLORS.get(name) or next(extra_colors)
        for name, title in get_method_titles(methods).items()
    }
    return colors | {PAIRED_REFERENCE: "#000000"}


def encode_method_color(
    methods: Mapping[str, MethodInfo], titles: Iterable[str], **properties: Any
) -> Spec:
    """Return the color channel for the field `title`, with a scale limited to `titles`."""
    plotted_titles = set(titles)
    colors = {
        title: color
        for title, color in assign_method_colors(methods).items()
        if title in plotted_titles
    }
    scale = {"domain": list(colors), "range": list(colors.values())}
    return {"field": "title", "title": "Method", "scale": scale, **properties}


def assign_type_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct color for each cell type. `names` are the types of a whole report."""
    type_names = sorted(set(names) - PLACEHOLDER_TYPE_COLORS.keys())
    palette = build_palette(len(type_names), list(PLACEHOLDER_TYPE_COLORS.values()))
    return dict(zip(type_names, palette, strict=True)) | PLACEHOLDER_TYPE_COLORS


def encode_type_color(
    field: str, type_colors: Mapping[str, str], plotted_names: Iterable[str], **properties: Any
) -> Spec:
    """Return the color channel for the cell types in `field`, limited to `plotted_names`."""
    names = set(plotted_names)
    colors = {name: color for name, color in type_colors.items() if name in names}
    scale = {"domain": list(colors), "range": list(colors.values())}
    return encode_nominal(field, scale=scale, **properties)


def encode_quantitative(field: str, title: str | None = None, **properties: Any) -> Spec:
    """Return a quantitative channel for `field`. By default, its scale need not include 0."""
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": {"zero": False},
        **properties,
    }


def encode_nominal(field: str, title: str | None = None, **properties: Any) -> Spec:
    """Return a nominal channel for `field`."""
    return {"field": field, "type": "nominal", "title": title, **properties}


def encode_ordinal(field: str, title: str, **properties: Any) -> Spec:
    """Return an ordinal channel for `field`."""
    return {"field": field, "type": "ordinal", "title": title, **properties}


def build_facets(
    field: str, order: Iterable[str], spec: Spec, *, columns: int, independent_scale: str = "y"
) -> Spec:
    """Repeat `spec` in one panel for each value of `field`.

    Parameters
    ----------
    field, order
        The field, and its values in the order of the panels.
    spec
        The specification of one panel.
    columns
        The number of panels in a row.
    independent_scale
        The channel whose scale the panels do not share.
    """
    return {
        "facet": encode_nominal(field, sort=list(order)),
        "columns": columns,
        "spec": spec,
        "resolve": {"scale": {independent_scale: "independent"}, "axis": {"x": "independent"}},
    }


def build_entry_selector(entries: Iterable[str]) -> Spec:
    """Return the `params` and `transform` that limit a figure to one value of the field `entry`.

    The first of `entries` is selected. If there are several, a menu offers the others.
    """
    options = list(dict.fromkeys(entries))
    parameter: Spec = {"name": "chosen", "value": options[0]}
    if len(options) > 1:
        parameter["bind"] = {"input": "select", "options": options, "name": "Show "}
    return {"params": [parameter], "transform": [{"filter": "datum.entry === chosen"}]}
