"""Figures of a leaderboard: its summary for a publication, and the gains beyond cell type."""

from collections.abc import Iterator
from itertools import groupby

from multiome_bench.report.figures.style import (
    DataRow,
    Figure,
    Spec,
    build_facets,
    build_figure,
    encode_nominal,
    encode_quantitative,
)
from multiome_bench.report.leaderboard import (
    CATEGORY_TITLES,
    Leaderboard,
    LeaderboardColumn,
    LeaderboardRow,
)

ROW_HEIGHT = 16
CELL_WIDTH = 31
FONT_SIZE = 11
# An upper estimate of a character's mean width at `FONT_SIZE`, in pixels.
CHARACTER_WIDTH = 5.6
MAX_NAME_LENGTH = 56
COLOR_BY_CATEGORY = {"unsupervised": "#0072B2", "supervised": "#D55E00"}
UNRANKED_COLOR = "#777777"


def build_summary_figure(leaderboard: Leaderboard, design_name: str) -> Figure:
    """Plot each entry's rank and first measure with its interval, beside its other scores."""
    first_column, *other_columns = leaderboard["columns"]
    is_overall = len(first_column["datasets"]) > 1
    data: list[DataRow] = []
    index = 0
    for category, rows in groupby(leaderboard["rows"], lambda row: row["category"]):
        data.append({"kind": "heading", "row": index, "text": CATEGORY_TITLES[category]})
        index += 1
        for row in rows:
            data += ({"row": index, **item} for item in _list_marks(row, leaderboard))
            index += 1

    name_length = max(len(item["text"]) for item in data if item["kind"] in ("name", "heading"))
    panels = [
        _build_name_panel(round(CHARACTER_WIDTH * name_length) + 30),
        _build_interval_panel(_get_label(first_column)),
        _build_cell_panel("range", 44, data),
        _build_cell_panel("dataset", CELL_WIDTH, data),
        _build_cell_panel("measure", CELL_WIDTH, data),
    ]
    y_channel: Spec = {"field": "row", "type": "ordinal", "axis": None}
    y_channel["scale"] = {"type": "band", "domain": list(range(index)), "padding": 0}
    shared = {"height": index * ROW_HEIGHT, "encoding": {"y": y_channel}}

    notes = ["Bars and rank ranges are 95% intervals. “1=” marks a tie for the first rank."]
    if is_overall:
        notes[0] += " A missing result (–) counts as the worst score."
    if other_columns:
        notes.append(
            "Cells hold mean scores, shaded from the worst control to the best. Bold: the best of "
            "its group, or tied with it."
        )
    if not all(column["higher_is_better"] for column in leaderboard["columns"]):
        notes.append("↓ Lower is better.")
    if any(column["is_flagged"] for column in leaderboard["columns"]):
        notes.append("* Cannot tell the controls apart.")
    if any(item.get("text", "").endswith("†") for item in data):
        notes.append("† Taken on a 2-D UMAP, and not ranked.")
    datasets = first_column["datasets"]
    title = f"{design_name}: " + (
        f"mean of {len(datasets)} data sets" if is_overall else datasets[0]
    )
    spec = {
        "title": {"text": title, "subtitle": notes, "anchor": "start", "subtitleColor": "#555"},
        "hconcat": [panel | shared for panel in panels if panel],
        "spacing": 10,
        "resolve": {"scale": {"y": "shared"}},
    }
    caption = "The ranking as one figure, which figures/ has as SVG and as PDF."
    name = "overall_summary" if is_overall else "summary"
    return build_figure(name, caption, data, spec)._replace(formats=("svg", "pdf"))


def build_gain_figures(leaderboard: Leaderboard) -> Iterator[Figure]:
    """Yield the figure of each method's gains over the reference control, if there are any."""
    data: list[DataRow] = [
        {
            "entry": row["entry"],
            "measure": column["name"],
            "color": COLOR_BY_CATEGORY.get(row["category"], UNRANKED_COLOR),
            **_round_interval(gain.mean, gain.interval),
        }
        for row in leaderboard["rows"]
        for column, cell in zip(leaderboard["columns"], row["cells"], strict=True)
        if cell and (gain := cell["reference_gain"])
    ]
    if not data:
        return
    entries = list(dict.fromkeys(item["entry"] for item in data))
    x_channel = encode_quantitative("mean", scale={"zero": True}, axis={"tickCount": 4})
    zero_line = {"mark": {"type": "rule", "color": "#111"}, "encoding": {"x": {"datum": 0}}}
    intervals = {
        "encoding": {"y": encode_nominal("entry", scale={"domain": entries})},
        "layer": _build_interval_layers(x_channel),
    }
    panel = {"width": 140, "height": len(entries) * ROW_HEIGHT, "layer": [intervals, zero_line]}
    caption = (
        "What each method adds beyond cell type: its score less that of the control “Type mean” in "
        "the same draws, with the 95% interval. That control knows the true types, so a method "
        "falls left of 0 if it loses more by confusing types than it gains within them."
    )
    order = [column["name"] for column in leaderboard["columns"]]
    spec = build_facets("measure", order, panel, columns=6, independent_scale="x")
    yield build_figure("gain_over_type_mean", caption, data, spec)


def _get_label(column: LeaderboardColumn) -> str:
    direction = "" if column["higher_is_better"] else " ↓"
    return column["name"] + direction + (" *" if column["is_flagged"] else "")


def _round_interval(mean: float, interval: tuple[float, float] | None) -> DataRow:
    values = (mean, *(interval or (mean, mean)))
    return {
        name: round(float(value), 4)
        for name, value in zip(("mean", "lower", "upper"), values, strict=True)
    }


def _list_marks(row: LeaderboardRow, leaderboard: Leaderboard) -> Iterator[DataRow]:
    """Yield the data of one entry. `kind` says which panel draws each item."""
    name = row["entry"]
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH // 2]}…{name[-MAX_NAME_LENGTH // 2 :]}"
    failures = f" ({row['failure_count']} failed)" if row["failure_count"] else ""
    yield {"kind": "name", "text": name + failures}
    yield {"kind": "rank", "text": str(row["rank"])}
    first_cell, *other_cells = row["cells"]
    if first_cell:
        color = COLOR_BY_CATEGORY.get(row["category"], UNRANKED_COLOR)
        interval = _round_interval(first_cell["raw"], first_cell["interval"])
        # The ceiling would only extend the axis.
        if row["control"] != "ceiling":
            yield {"kind": "interval", "color": color, **interval}
        label = _get_label(leaderboard["columns"][0])
        yield {"kind": "range", "column": label, "text": f"{first_cell['raw']:z.3f}"}
        if ranked := first_cell["ranked"]:
            for label, ranks in (
                ("Rank range", ranked.rank_range),
                ("…on similar data", ranked.population_rank_range),
            ):
                if ranks:
                    text = "–".join(map(str, dict.fromkeys(ranks)))
                    yield {"kind": "range", "column": label, "text": text}
        if len(row["dataset_scores"]) > 1:
            for dataset, score in row["dataset_scores"].items():
                text = "–" if score is None else f"{score:z.2f}"
                yield {"kind": "dataset", "column": dataset, "text": text}
    for column, cell in zip(leaderboard["columns"][1:], other_cells, strict=True):
        item: DataRow = {"kind": "measure", "column": _get_label(column), "text": ""}
        if cell and cell["is_umap_silhouette"]:
            item["text"] = f"{cell['raw']:z.2f}†"
        elif cell:
            item["text"] = f"{cell['raw']:z.2f}"
            item["is_bold"] = bool(cell["ranked"] and cell["ranked"].is_tied)
            item["shade"] = round(float(cell["scaled"] or 0), 2)
        yield item


def _select(kind: str, condition: str = "true") -> Spec:
    return {"transform": [{"filter": f"datum.kind === '{kind}' && {condition}"}]}


def _build_text_layer(**properties: object) -> Spec:
    mark = {"type": "text", "fontSize": FONT_SIZE, **properties}
    return {"mark": mark, "encoding": {"text": {"field": "text"}}}


def _build_name_panel(width: int) -> Spec:
    layers = [
        _select("heading") | _build_text_layer(x=0, align="left", fontWeight="bold"),
        _select("rank") | _build_text_layer(x=18, align="right"),
        _select("name") | _build_text_layer(x=26, align="left"),
    ]
    return {"width": width, "layer": layers}


def _build_interval_layers(x_channel: Spec) -> list[Spec]:
    color = {"field": "color", "type": "nominal", "scale": None}
    return [
        {
            "mark": {"type": "rule", "strokeWidth": 1.5},
            "encoding": {
                "x": x_channel | {"field": "lower"},
                "x2": {"field": "upper"},
                "color": color,
            },
        },
        {
            "mark": {"type": "circle", "size": 40, "opacity": 1},
            "encoding": {"x": x_channel, "color": color},
        },
    ]


def _build_interval_panel(title: str) -> Spec:
    x_channel = encode_quantitative(
        "mean", title, scale={"nice": False, "padding": 6}, axis={"orient": "top", "tickCount": 5}
    )
    return {"width": 170, **_select("interval"), "layer": _build_interval_layers(x_channel)}


def _build_cell_panel(kind: str, cell_width: int, data: list[DataRow]) -> Spec | None:
    """Return the table of the items of `kind`, or None if there are none."""
    columns = list(dict.fromkeys(item["column"] for item in data if item["kind"] == kind))
    if not columns:
        return None
    axis = {"orient": "top", "labelAngle": -60, "labelAlign": "left", "labelBaseline": "middle"}
    axis |= {"domain": False, "ticks": False, "labelPadding": 4, "labelLimit": 170}
    x_channel = encode_nominal("column", scale={"domain": columns}, axis=axis)
    color_scale = {"domain": [0, 1], "range": ["#FFFFFF", "#8CC8EC"], "clamp": True}
    color_scale["interpolate"] = "rgb"
    color = encode_quantitative("shade", scale=color_scale, legend=None)
    layers = [
        _select(kind, "datum.shade > 0") | {"mark": "rect", "encoding": {"color": color}},
        _select(kind, "!datum.is_bold") | _build_text_layer(),
        _select(kind, "datum.is_bold") | _build_text_layer(fontWeight="bold"),
    ]
    return {
        "width": cell_width * len(columns),
        "layer": [{"encoding": {"x": x_channel}, "layer": layers}],
    }
