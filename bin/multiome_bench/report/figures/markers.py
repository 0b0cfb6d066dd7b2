"""Figures of the clusters' marker genes and marker peaks, as in the BC paper."""

from collections.abc import Iterator

from multiome_bench.report.figures.style import (
    CATEGORY_COLORS,
    FEATURE_TYPE_SCALE,
    DataRow,
    Figure,
    Spec,
    build_entry_selector,
    build_facets,
    build_figure,
    encode_nominal,
    encode_ordinal,
    encode_quantitative,
)
from multiome_bench.report.scenario import Scenario


def build_marker_figures(scenario: Scenario) -> Iterator[Figure]:
    """Yield a dot plot of markers and a bar plot of their scores, if replicate 1 has markers."""
    rows = list(_iter_detection_rows(scenario))
    if not rows:
        return
    selector = build_entry_selector(row["entry"] for row in rows)
    yield _build_dot_plot(rows, selector)
    yield _build_ratio_figure(scenario, selector)


def _iter_detection_rows(scenario: Scenario) -> Iterator[DataRow]:
    """Yield the detection fraction of each marker in each cluster of each run."""
    for entry, portrait in scenario.portraits:
        if not (markers := portrait.get("markers")):
            continue
        for cluster, fractions in zip(markers["clusters"], markers["shares"], strict=True):
            features = zip(markers["name"], markers["kind"], fractions, strict=True)
            for name, feature_type, fraction in features:
                yield {
                    "entry": entry,
                    "cluster": cluster,
                    "name": name,
                    "kind": feature_type,
                    "share": fraction,
                }


def _build_dot_plot(rows: list[DataRow], selector: Spec) -> Figure:
    panel = {
        "width": 950,
        "height": {"step": 16},
        "mark": {"type": "circle", "tooltip": True},
        "encoding": {
            "x": encode_nominal("name", sort=None, axis={"labelFontSize": 9}),
            "y": encode_ordinal("cluster", "Cluster"),
            "size": encode_quantitative(
                "share", "Cells with it", scale={"range": [0, 200]}, legend={"format": ".0%"}
            ),
            "color": encode_nominal("kind", scale=FEATURE_TYPE_SCALE, legend=None),
        },
    }
    spec = {
        **selector,
        "facet": {"row": encode_nominal("kind")},
        "spec": panel,
        "resolve": {"scale": {"x": "independent"}},
    }
    caption = "Each cluster's two strongest marker genes and marker peaks."
    return build_figure("marker dots", caption, rows, spec)


def _build_ratio_figure(scenario: Scenario, selector: Spec) -> Figure:
    scores = scenario.scores
    scores = scores[
        scores["metric"].str.startswith("marker_")
        & (scores["replicate"] == 1)
        & (scores["group"] != "")
    ]
    panel = {
        "width": 175,
        "height": 110,
        "mark": {"type": "bar", "tooltip": True, "color": CATEGORY_COLORS[0]},
        "encoding": {
            "x": encode_ordinal("cluster", "Cluster", axis={"labelAngle": 0, "labelOverlap": True}),
            "y": encode_quantitative("value", scale={}),
        },
    }
    spec = {**selector, **build_facets("measure", scenario.get_measures(scores), panel, columns=5)}
    scores = scores.assign(cluster=scores["group"].astype(int))
    caption = (
        "Each cluster's markers, their ratios, and the share of peaks over 50 kb from their gene."
    )
    return build_figure(
        "marker ratios", caption, scores[["entry", "measure", "cluster", "value"]], spec
    )
