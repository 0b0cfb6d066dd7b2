"""Figures of sweeps over one parameter, as in the BC paper."""

from collections.abc import Iterator

import pandas as pd

from multiome_bench.report.figures.style import (
    CATEGORY_COLORS,
    FEATURE_TYPE_SCALE,
    DataRow,
    Figure,
    Spec,
    build_facets,
    build_figure,
    encode_method_color,
    encode_nominal,
    encode_ordinal,
    encode_quantitative,
)
from multiome_bench.report.scenario import Scenario
from multiome_bench.utils.identifiers import get_sweep_name

# A shorter sweep only spans a range, which the box plot shows.
MIN_SWEEP_LENGTH = 4


def build_sweep_figures(scenario: Scenario) -> Iterator[Figure]:
    """Yield the figures of each sweep over one numeric parameter.

    They show the overall scores, the accuracy of each cluster, the `congregated` score of each
    cell type and, for a sweep of `n_features`, the numbers of selected genes and peaks.
    """
    for (method, sweep), values in _find_numeric_sweeps(scenario).items():
        scores = scenario.effective_scores
        scores = scores[(scores["method"] == method) & scores["setting"].isin(values.index)]
        scores = scores.assign(x=scores["setting"].map(values)).dropna(subset="value")
        if len(values) < MIN_SWEEP_LENGTH or scores.empty:
            continue
        name = f"{method} {sweep}"
        x_channel = encode_quantitative("x", str(values.name), axis={"tickCount": 3})
        yield _build_overall_figure(
            scenario, name, sweep, scenario.select_overall_scores(scores), x_channel
        )

        cluster_scores = scores[(scores["metric"] == "cluster_accuracy") & (scores["group"] != "")]
        for label_key, label_scores in cluster_scores.groupby("label_key"):
            yield _build_cluster_accuracy_figure(
                f"{name} {label_key} cluster_accuracy",
                f"{label_scores['title'].iloc[0]}, {sweep}, by the types of {label_key}",
                label_scores,
                str(values.name),
            )
        type_scores = scores[(scores["metric"] == "congregated") & (scores["group"] != "")]
        for label_key, label_scores in type_scores.groupby("label_key"):
            description = f"{sweep}, by the types of {label_key}"
            yield _build_cell_type_figure(
                f"{name} {label_key}", description, label_scores, x_channel
            )
        if values.name == "n_features" and (rows := _list_feature_counts(scenario, method, values)):
            yield _build_composition_figure(name, rows)


def _find_numeric_sweeps(scenario: Scenario) -> dict[tuple[str, str], pd.Series]:
    """Return the sweeps that vary exactly one parameter, if it is numeric, by method and sweep.

    Each Series has the parameter's name, and its values indexed by setting.
    """
    sweeps = {}
    for method, method_info in scenario.info["methods"].items():
        settings = pd.DataFrame.from_dict(method_info["settings"][scenario.name], "index")
        for sweep, parameters in settings.groupby(get_sweep_name):
            varied = parameters.loc[
                :, parameters.astype(str).nunique(dropna=False) > 1
            ].infer_objects()
            if varied.shape[1] == 1 and pd.api.types.is_numeric_dtype(varied.iloc[:, 0]):
                sweeps[method, str(sweep)] = varied.iloc[:, 0]
    return sweeps


def _build_overall_figure(
    scenario: Scenario, name: str, sweep: str, scores: pd.DataFrame, x_channel: Spec
) -> Figure:
    statistics = (
        scores.groupby(["measure", "title", "x"])["value"]
        .agg(["mean", "std"])
        .fillna(0)
        .reset_index()
    )
    panel = {
        "width": 225,
        "height": 130,
        "encoding": {
            "x": x_channel,
            "y": encode_quantitative("mean"),
            "color": encode_method_color(
                scenario.info["methods"], statistics["title"], legend=None
            ),
        },
        "layer": [
            {"mark": "errorbar", "encoding": {"yError": {"field": "std"}}},
            {"mark": {"type": "line", "point": True, "tooltip": True}},
        ],
    }
    caption = f"{statistics['title'].iloc[0]}, {sweep}: mean ± SD over replicates."
    spec = build_facets("measure", scenario.get_measures(scores), panel, columns=4)
    return build_figure(name, caption, statistics, spec)


def _build_cluster_accuracy_figure(
    name: str, description: str, scores: pd.DataFrame, parameter_name: str
) -> Figure:
    # Clusters do not correspond between runs, so each value shows those of its first run.
    run_indices = scores.groupby(["x", "replicate", "condition", "mode"]).ngroup()
    scores = scores[run_indices == run_indices.groupby(scores["x"]).transform("min")]
    # The offsets spread the points of one value horizontally, around 0.5.
    groups = scores.groupby("x")["group"]
    offsets = (groups.cumcount() + 0.5) / groups.transform("size")
    points = scores[["x", "group", "value"]].assign(offset=offsets)
    means = [{"op": "mean", "field": field, "as": field} for field in ("value", "offset")]
    tooltip = [encode_nominal("group", "Cluster"), encode_quantitative("value", "Accuracy")]
    spec = {
        "width": min(70 * groups.ngroups, 900),
        "height": 220,
        "encoding": {
            "x": encode_ordinal("x", parameter_name, axis={"labelAngle": 0, "labelOverlap": True}),
            "xOffset": encode_quantitative("offset", scale={"domain": [-0.3, 1.3]}),
            "y": encode_quantitative("value", "Cluster accuracy", scale={"domain": [0, 1]}),
        },
        "layer": [
            {
                "mark": {"type": "circle", "size": 30, "color": CATEGORY_COLORS[0]},
                "encoding": {"tooltip": tooltip},
            },
            {
                "transform": [{"aggregate": means, "groupby": ["x"]}],
                "mark": {"type": "point", "shape": "stroke", "size": 1400, "color": "#111"},
            },
        ],
    }
    caption = (
        f"The accuracy of each cluster ({description}): the share of its cells that are of its "
        "main type. Points are the clusters of one replicate, and bars are their mean."
    )
    return build_figure(name, caption, points, spec)


def _build_cell_type_figure(
    name: str, description: str, scores: pd.DataFrame, x_channel: Spec
) -> Figure:
    means = scores.groupby(["group", "x"])["value"].mean().reset_index()
    panel = {
        "width": 125,
        "height": 85,
        "mark": {"type": "line", "tooltip": True},
        "encoding": {
            "x": x_channel,
            "y": encode_quantitative("value", scale={"domain": [0, 1]}),
            "color": {"value": CATEGORY_COLORS[0]},
        },
    }
    caption = (
        f"Which types depend on which modality ({description}): the share of each in its main "
        "cluster. A rising line is a type that needs what is added."
    )
    spec = {"facet": encode_nominal("group"), "columns": 7, "spec": panel}
    return build_figure(name, caption, means, spec)


def _list_feature_counts(scenario: Scenario, method: str, values: pd.Series) -> list[DataRow]:
    """List the numbers of genes and peaks that `method` selected at each of the swept `values`."""
    rows = []
    for _, portrait in scenario.portraits:
        if portrait["method"] == method and portrait["setting"] in values and "genes" in portrait:
            value = values[portrait["setting"]].item()
            rows.append({"x": value, "kind": "gene", "n": portrait["genes"]})
            rows.append({"x": value, "kind": "peak", "n": portrait["peaks"]})
    return rows


def _build_composition_figure(name: str, rows: list[DataRow]) -> Figure:
    spec = {
        "width": 500,
        "mark": {"type": "bar", "tooltip": True},
        "encoding": {
            "y": encode_ordinal("x", "n_features"),
            "x": encode_quantitative("n", "Features", scale={}),
            "color": encode_nominal("kind", scale=FEATURE_TYPE_SCALE),
        },
    }
    caption = "Genes and peaks among the variable features."
    return build_figure(f"{name} composition", caption, rows, spec)
