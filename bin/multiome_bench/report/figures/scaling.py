"""Figures of time and memory against cells, and of scores against the reads that they cost."""

from collections.abc import Iterator

import pandas as pd

from multiome_bench.report.advice.layout import Layout
from multiome_bench.report.figures.curves import (
    build_curve_panel,
    encode_amount,
    relabel_ceiling_control,
    summarize_curves,
)
from multiome_bench.report.figures.style import Figure, build_facets, build_figure, encode_nominal
from multiome_bench.report.scenario import Scenario

RESOURCE_TITLES = {
    "seconds": "Elapsed seconds",
    "cpu_seconds": "CPU seconds",
    "peak_memory_mb": "Peak memory, MB",
}
PANEL_COLUMNS = ["scRNA_cells", "snATAC_cells", "scRNA_depth", "snATAC_depth"]
DEPTH_COLUMNS = ["scRNA_depth", "snATAC_depth", "multiome_rna_depth", "multiome_atac_depth"]
SPENDING_DASH_PATTERNS = {"more cells": [1, 0], "more depth": [4, 3]}


def build_scaling_figures(scenario: Scenario) -> Iterator[Figure]:
    """Yield the figures of scores by cost and of resources by cells that suit the design."""
    yield from _build_cost_figure(scenario)
    yield from _build_resource_figure(scenario)


def _build_cost_figure(scenario: Scenario) -> Iterator[Figure]:
    """Yield the series of multiome cell counts and that of depths, on one axis of reads."""
    conditions = scenario.conditions
    layout = Layout(conditions, scenario.panel_fraction, scenario.design["nested"])
    # In a paired design, the two series would score different cells.
    if scenario.is_paired or layout.cell_axis is None or layout.depth_axis is None:
        return
    axes = zip(SPENDING_DASH_PATTERNS, (layout.cell_axis, layout.depth_axis), strict=True)
    levels = pd.concat(
        conditions.iloc[axis.indices].assign(spending=name, x=layout.relative_reads[axis.indices])
        for name, axis in axes
    )
    if len(levels[PANEL_COLUMNS].drop_duplicates()) > 1:
        return
    panel_scenario = scenario.panel_scenario
    scores = panel_scenario.select_overall_scores(panel_scenario.effective_scores)
    is_plotted = ~scores["control"].isin(["floor", "baseline"]) & (scores["mode"] != "unpaired")
    scores = scores[is_plotted]
    if scores.empty:
        return
    points = relabel_ceiling_control(scenario, scores).join(
        levels[["spending", "x"]], on="condition", how="inner"
    )
    if points.empty:
        return
    statistics = summarize_curves(points, ["spending"])
    dash_scale = {
        "domain": list(SPENDING_DASH_PATTERNS),
        "range": list(SPENDING_DASH_PATTERNS.values()),
    }
    panel = build_curve_panel(
        scenario,
        statistics,
        encode_amount("Reads, as multiome cells × depth", ",.0f"),
        encode_nominal("spending", "Reads spent on", scale=dash_scale),
    )
    caption = (
        f"Cells and depth at equal reads: more multiome cells at "
        f"{levels['multiome_depth'].iloc[0]:.0%} depth, or more depth for "
        f"{levels['multiome_cells'].iloc[-1]:,} cells. The price of preparing cells is not "
        "included. Scores are of the scRNA and snATAC cells: mean ± SD over replicates."
    )
    spec = build_facets("measure", scenario.get_measures(points), panel, columns=4)
    yield build_figure("scores_by_cost", caption, statistics, spec)


def _build_resource_figure(scenario: Scenario) -> Iterator[Figure]:
    """Yield the time and memory of the successful runs, if an entry has several cell counts."""
    conditions = scenario.conditions.query("pilot_half == 0 and extra_cells == 0")
    # Depth affects time and memory too, so only the deepest conditions are plotted.
    depths = conditions[DEPTH_COLUMNS].sum(axis=1)
    conditions = conditions[depths == depths.max()]
    runs = scenario.runs.query("status == 'ok' and control == ''")
    runs = runs.join(conditions.filter(like="_cells"), on="condition", how="inner")
    multiome_counts = runs["multiome_cells"].where(~runs["mode"].isin(["unpaired", "rna-only"]), 0)
    scrna_counts = runs["scRNA_cells"].where(runs["mode"] != "paired", 0)
    snatac_counts = runs["snATAC_cells"].where(~runs["mode"].isin(["paired", "rna-only"]), 0)
    runs = runs.assign(x=multiome_counts + scrna_counts + snatac_counts)
    if not (runs.groupby("entry")["x"].nunique() > 1).any():
        return
    points = runs.rename(columns=RESOURCE_TITLES).melt(
        ["entry", "title", "mode", "x"], list(RESOURCE_TITLES.values()), "measure"
    )
    # The logarithmic axis cannot show 0. This also drops the values that were not recorded.
    statistics = summarize_curves(points[points["value"] > 0])
    if statistics.empty:
        return
    panel = build_curve_panel(
        scenario, statistics, encode_amount("Cells that the method received", ",.0f")
    )
    panel["encoding"]["y"] |= {
        "scale": {"type": "log", "nice": False, "padding": 10},
        "axis": {"format": ",~r", "tickCount": 5},
    }
    # A mean minus its SD can be negative, so the layer of error bars is left out.
    panel |= {"width": 270, "height": 200, "layer": panel["layer"][1:]}
    caption = (
        "Time and peak memory against cells, with start-up and at the greatest depth: means of "
        "the successful runs, on a logarithmic scale."
    )
    spec = build_facets("measure", RESOURCE_TITLES.values(), panel, columns=3)
    yield build_figure("resources_by_cells", caption, statistics, spec)
