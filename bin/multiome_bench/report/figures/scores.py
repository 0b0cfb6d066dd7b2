"""Figures of scores by cell count, depth, condition and cell type, and of resource usage."""

from collections.abc import Iterator

import pandas as pd

from multiome_bench.report.figures.curves import (
    build_curve_panel,
    encode_amount,
    relabel_ceiling_control,
    summarize_curves,
)
from multiome_bench.report.figures.style import (
    Figure,
    Spec,
    build_facets,
    build_figure,
    encode_method_color,
    encode_nominal,
    encode_quantitative,
)
from multiome_bench.report.scenario import PAIRED_REFERENCE, Scenario

# A design with more series gets one heatmap instead.
MAX_CURVE_FIGURES = 2


def build_score_figures(scenario: Scenario) -> Iterator[Figure]:
    """Yield the figures of scores and resource usage that suit the scenario's design.

    A scenario without scores has no figures.
    """
    scores = relabel_ceiling_control(
        scenario, scenario.select_overall_scores(scenario.effective_scores)
    )
    if scores.empty:
        return
    if scenario.design["nested"]:
        # The planner draws its curves, and a mean over its grid would describe no experiment.
        yield _build_resource_figure(scenario)
        return
    varied_amounts = scenario.find_varied_amounts()
    varies_single_amounts = all(len(columns) == 1 for columns in varied_amounts.values())
    if len(varied_amounts) <= MAX_CURVE_FIGURES and varies_single_amounts:
        for series, (amount_column,) in varied_amounts.items():
            yield _build_curve_figure(scenario, scores, series, amount_column)
    elif len(scenario.conditions) > 1:
        first_measure = next(iter(scenario.get_measures(scores)))
        yield _build_heatmap(
            "scores_by_condition",
            f"{first_measure} in each condition",
            scores[scores["measure"] == first_measure],
            "condition",
        )
    if "sample" in scenario.design["mixing"] or (
        len(scenario.conditions) == 1 and not scores["swept"].all()
    ):
        yield _build_box_plot(scenario)
    yield from _build_cell_type_heatmaps(scenario)
    yield _build_resource_figure(scenario)


def _build_curve_figure(
    scenario: Scenario, scores: pd.DataFrame, series: str, amount_column: str
) -> Figure:
    conditions = scenario.conditions[scenario.conditions["series"] == series]
    points = scores.assign(
        x=scores["condition"].map(conditions[amount_column]),
        # Controls get this mode's solid line.
        mode=scores["mode"].mask(scores["control"] != "", "multiome-guided"),
    )
    statistics = summarize_curves(points)
    data_type, _, quantity = amount_column.partition("_")
    x_channel = encode_amount(f"{data_type} {quantity}", ".0%" if quantity == "depth" else "~s")
    panel = build_curve_panel(scenario, statistics, x_channel)

    series_suffix = f" ({series})" if series else ""
    caption = (
        f"Scores against {data_type} {quantity}{series_suffix}: mean ± SD over "
        "replicates. Click a method in the legend to pick it out."
    )
    if any(map(scenario.embeds_in_umap, set(scores["entry"]) - {PAIRED_REFERENCE})):
        caption += " Silhouettes that are marked † in the table were taken on a UMAP."
    spec = build_facets("measure", scenario.get_measures(points), panel, columns=4)
    return build_figure(f"scores_by_{amount_column} {series}", caption, statistics, spec)


def _build_box_plot(scenario: Scenario) -> Figure:
    """Plot the spread over draws; with a single condition, also over settings and clusterings."""
    pools_settings = len(scenario.conditions) == 1 and "sample" not in scenario.design["mixing"]
    scores = scenario.select_overall_scores(
        scenario.scores if pools_settings else scenario.effective_scores
    )
    scores = relabel_ceiling_control(scenario, scores)
    if pools_settings and len(scenario.design["modes"]) == 1:
        row_field, keys = "title", ["measure", "title"]
    else:
        row_field, keys = "entry", ["measure", "title", "entry"]
    # Quartiles are computed here, so that the page need not hold every score.
    quartiles = scores.groupby(keys)["value"].quantile([0, 0.25, 0.5, 0.75, 1]).unstack()
    quartiles = quartiles.set_axis(["min", "q1", "median", "q3", "max"], axis=1).reset_index()
    panel = {
        "width": 195,
        "height": {"step": 16},
        "encoding": {
            "y": encode_nominal(row_field),
            "color": encode_method_color(scenario.info["methods"], quartiles["title"], legend=None),
            "tooltip": _build_range_tooltip(row_field),
        },
        "layer": [
            {"mark": "rule", "encoding": {"x": encode_quantitative("min"), "x2": {"field": "max"}}},
            {
                "mark": {"type": "bar", "size": 10},
                "encoding": {"x": encode_quantitative("q1"), "x2": {"field": "q3"}},
            },
            {
                "mark": {"type": "tick", "size": 13, "thickness": 2},
                "encoding": {"x": encode_quantitative("median"), "color": {"value": "#111"}},
            },
        ],
    }
    pooled_factors = (
        "replicates, settings and clusterings" if pools_settings else "conditions and replicates"
    )
    caption = f"Range, quartiles and median over {pooled_factors}."
    measures = scenario.get_measures(scores)
    spec = build_facets("measure", measures, panel, columns=4, independent_scale="x")
    return build_figure("score_ranges", caption, quartiles, spec)


def _build_cell_type_heatmaps(scenario: Scenario) -> Iterator[Figure]:
    scores = scenario.effective_scores
    scores = scores[
        (scores["group"] != "")
        & (scores["control"] == "")
        & (scores["label_key"] == scenario.label_keys[0])
    ]
    f1_scores = scores[scores["metric"] == "type_f1"]
    target_types = scenario.info["targets"][scenario.dataset][scenario.name]
    target_scores = f1_scores[f1_scores["group"].isin(target_types)]
    for cell_type, type_scores in target_scores.groupby("group"):
        caption = f"F1 of {cell_type} within each data type"
        yield _build_heatmap(f"f1_of_{cell_type}", caption, type_scores, "condition", "batch_by")
    if len(f1_scores) and target_scores.empty:
        caption = "F1 of each cell type's best cluster"
        yield _build_heatmap("f1_by_type", caption, f1_scores, "group", "batch_by")
    congregated_scores = scores[(scores["metric"] == "congregated") & ~scores["swept"]]
    if len(congregated_scores):
        caption = "Which types depend on which modality: the share of each type in its main cluster"
        yield _build_heatmap("congregated_by_type", caption, congregated_scores, "group")


def _build_heatmap(
    name: str, caption: str, scores: pd.DataFrame, x_field: str, facet_field: str | None = None
) -> Figure:
    """Plot the mean of `scores` for entries × `x_field`, in one panel for each `facet_field`."""
    keys = ["entry", x_field, facet_field] if facet_field else ["entry", x_field]
    means = scores.groupby(keys, sort=False)["value"].mean().reset_index()
    facet_count = means[facet_field].nunique() if facet_field else 1
    column_width = min(40, max(900 // (means[x_field].nunique() * facet_count), 1))
    spec: Spec = {
        "width": {"step": column_width},
        "height": {"step": 18},
        "mark": "rect",
        "encoding": {
            "x": encode_nominal(
                x_field,
                sort=sorted(means[x_field].unique()) if x_field == "group" else None,
                axis={"labelAngle": -45},
            ),
            "y": encode_nominal("entry"),
            "color": encode_quantitative("value", scale={"scheme": "cividis"}),
            "tooltip": [
                encode_nominal("entry", "Method"),
                encode_nominal(x_field, " "),
                encode_quantitative("value", "Mean"),
            ],
        },
    }
    if facet_field:
        spec = {"facet": {"column": encode_nominal(facet_field)}, "spec": spec}
    return build_figure(name, f"{caption}, as a mean over draws.", means, spec)


def _build_resource_figure(scenario: Scenario) -> Figure:
    runs = scenario.runs[(scenario.runs["status"] == "ok") & (scenario.runs["control"] == "")]
    runs = runs.assign(entry=runs["entry"].mask(runs["swept"], runs["title"] + " [sweeps]"))
    panel_titles = {"cpu_seconds": "CPU seconds", "peak_memory_mb": "Peak memory, MB"}
    runs = runs.rename(columns=panel_titles)
    costs = runs.melt(["entry", "title"], list(panel_titles.values()), "cost").dropna()
    statistics = (
        costs.groupby(["cost", "entry", "title"])["value"]
        .agg(["min", "median", "max"])
        .reset_index()
    )
    panel = {
        "width": 340,
        "height": {"step": 18},
        "encoding": {
            "y": encode_nominal("entry"),
            "color": encode_method_color(
                scenario.info["methods"], statistics["title"], legend=None
            ),
            "tooltip": _build_range_tooltip("entry"),
        },
        "layer": [
            {
                "mark": "bar",
                "encoding": {"x": encode_quantitative("median", scale={"type": "sqrt"})},
            },
            {
                "mark": "rule",
                "encoding": {
                    "x": encode_quantitative("min", scale={"type": "sqrt"}),
                    "x2": {"field": "max"},
                    "color": {"value": "#111"},
                },
            },
        ],
    }
    caption = "What a run costs, with its start-up: median and range, on a square-root scale."
    spec = build_facets("cost", panel_titles.values(), panel, columns=2, independent_scale="x")
    return build_figure("time_and_memory", caption, statistics, spec)


def _build_range_tooltip(method_field: str) -> list[Spec]:
    return [
        encode_nominal(method_field, "Method"),
        *(encode_quantitative(field, field) for field in ("min", "median", "max")),
    ]
