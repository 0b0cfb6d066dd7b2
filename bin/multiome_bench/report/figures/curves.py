"""The panel of all figures that plot each entry's mean against an amount."""

from collections.abc import Sequence

import pandas as pd

from multiome_bench.report.figures.style import (
    MODE_DASH_PATTERNS,
    Spec,
    encode_method_color,
    encode_nominal,
    encode_quantitative,
)
from multiome_bench.report.scenario import PAIRED_REFERENCE, Scenario

# The lines of more methods cannot be told apart, so all but the best are faint until selected.
MAX_OPAQUE_METHODS = 10
HIGHLIGHTED_METHOD_COUNT = 6


def relabel_ceiling_control(scenario: Scenario, scores: pd.DataFrame) -> pd.DataFrame:
    """Label the ceiling control's link scores as the paired reference, and drop its other scores.

    Those would only extend the axis.
    """
    metrics = scenario.info["metrics"]
    is_link_metric = scores["metric"].map(lambda metric: metrics[metric]["family"] == "links")
    is_ceiling = scores["control"] == "ceiling"
    labels = {key: scores[key].mask(is_ceiling, PAIRED_REFERENCE) for key in ("title", "entry")}
    return scores.assign(**labels)[is_link_metric | ~is_ceiling]


def summarize_curves(points: pd.DataFrame, extra_keys: Sequence[str] = ()) -> pd.DataFrame:
    """Return the `mean` and `std` of `value` by measure, entry, title, mode, x and `extra_keys`."""
    keys = ["measure", "entry", "title", "mode", "x", *extra_keys]
    return points.groupby(keys)["value"].agg(["mean", "std"]).fillna(0).reset_index()


def encode_amount(title: str, number_format: str = "~s") -> Spec:
    """Return the channel of the field `x`. `number_format` is a d3 format of its labels."""
    return encode_quantitative(
        "x",
        title,
        axis={"format": number_format, "grid": False, "tickCount": 5},
        scale={"zero": False, "nice": False, "padding": 10},
    )


def build_curve_panel(
    scenario: Scenario, statistics: pd.DataFrame, x_channel: Spec, dash_channel: Spec | None = None
) -> Spec:
    """Return a panel with a line and error bars for each entry, which the legend can select.

    Parameters
    ----------
    scenario
        Supplies the methods' colors.
    statistics
        The result of `summarize_curves`.
    x_channel
        The result of `encode_amount`.
    dash_channel
        The channel of the lines' dash patterns. By default they show the mode. Otherwise the
        shapes of the points do.
    """
    plotted_modes = set(statistics["mode"])
    dashes = {mode: dash for mode, dash in MODE_DASH_PATTERNS.items() if mode in plotted_modes}
    line_encoding: Spec = {}
    point_encoding: Spec = {
        "tooltip": [
            encode_nominal("entry", "Method"),
            encode_quantitative("x", x_channel["title"]),
            encode_quantitative("mean", "Mean"),
            encode_quantitative("std", "SD"),
        ]
    }
    if dash_channel:
        line_encoding["strokeDash"] = dash_channel
        point_encoding["shape"] = encode_nominal("mode", "Mode")
    elif dashes:
        scale = {"domain": list(dashes), "range": list(dashes.values())}
        line_encoding["strokeDash"] = encode_nominal("mode", "Mode", scale=scale)
    legend_selection: Spec = {
        "name": "picked",
        "select": {"type": "point", "fields": ["title"]},
        "bind": "legend",
    }
    color = encode_method_color(scenario.info["methods"], statistics["title"])
    if titles := _select_highlighted_titles(scenario, set(statistics["title"])):
        legend_selection["value"] = [{"title": title} for title in titles]
        color["legend"] = {
            "title": [f"Best {HIGHLIGHTED_METHOD_COUNT} and controls first;", "the rest are faint"],
            "values": list(dict.fromkeys([*titles, *color["scale"]["domain"]])),
        }
    return {
        "width": 205,
        "height": 165,
        "encoding": {
            "x": x_channel,
            "y": encode_quantitative("mean"),
            "color": color,
            "detail": encode_nominal("entry"),
            "opacity": {"condition": {"param": legend_selection["name"], "value": 1}, "value": 0.1},
        },
        "layer": [
            {"mark": "errorbar", "encoding": {"yError": {"field": "std"}}},
            {"mark": {"type": "line", "strokeWidth": 1.6}, "encoding": line_encoding},
            {
                "mark": {"type": "point", "filled": True, "size": 28},
                "params": [legend_selection],
                "encoding": point_encoding,
            },
        ],
    }


def _select_highlighted_titles(scenario: Scenario, plotted_titles: set[str]) -> list[str]:
    """Return the controls and the best methods without labels, or nothing if all are legible."""
    method_titles = plotted_titles & set(
        scenario.entries["title"][scenario.entries["control"] == ""]
    )
    if len(method_titles) <= MAX_OPAQUE_METHODS:
        return []
    scores = scenario.select_overall_scores(scenario.effective_scores)
    scores = scores[scores["title"].isin(method_titles)]
    scores = scores[~scores["method"].map(scenario.needs_labels).astype(bool)]
    if scores.empty:
        return []
    measure, metric = next(iter(scenario.get_measures(scores).items()))
    means = scenario.tabulate_by_draw(scores, measure).mean()
    entries = means.sort_values(ascending=not metric["higher_is_better"]).index
    best_titles = scenario.entries["title"][entries].unique()[:HIGHLIGHTED_METHOD_COUNT]
    return [*best_titles, *sorted(plotted_titles - method_titles)]
