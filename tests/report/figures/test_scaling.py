"""The figures of scores by cost and of resources by cells."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import vl_convert

from multiome_bench.report.figures.scaling import build_scaling_figures

BUDGET_LEVELS = [
    *(("cells", cell_count, 1) for cell_count in (1000, 3000)),
    *(("depth", 4000, depth) for depth in (0.25, 0.5)),
]


def add_resources(scenario):
    """Make each run's seconds its multiome cells × depth, and leave the CPU time unrecorded."""
    runs, conditions = scenario.results.runs.drop(columns="value"), scenario.conditions
    seconds = runs["condition"].map(conditions["multiome_cells"] * conditions["multiome_depth"])
    runs = runs.assign(seconds=seconds, cpu_seconds=np.nan, peak_memory_mb=100)
    return replace(scenario, results=scenario.results._replace(runs=runs))


def tabulate_figures(scenario):
    """Return the data of each figure by name, after checking that the figure renders."""
    figures = list(build_scaling_figures(add_resources(scenario)))
    assert all("mark-line" in vl_convert.vegalite_to_svg(figure.spec) for figure in figures)
    return {figure.name: pd.DataFrame(figure.spec["data"]["values"]) for figure in figures}


def test_cells_and_depth_share_an_axis_of_reads_and_score_the_same_cells(build_scenario):
    scenario = build_scenario(
        lambda *_: 0.99,
        levels=BUDGET_LEVELS,
        methods=("a", "random"),
        compute_panel_score=lambda _method, cell_count, depth, _seed: cell_count / 1e4 + depth / 10,
    )
    table = tabulate_figures(scenario)["scores_by_cost"]
    assert set(table["entry"]) == {"a"}
    assert table.set_index(["spending", "x"])["mean"].to_dict() == pytest.approx(
        {
            ("more cells", 1000): 0.2,
            ("more cells", 3000): 0.4,
            ("more depth", 1000): 0.425,
            ("more depth", 2000): 0.45,
        }
    )


def test_resources_are_of_successful_full_depth_runs_by_received_cells(build_scenario):
    def compute_score(method, cell_count, _depth, _seed):
        return np.nan if (method, cell_count) == ("b", 3000) else 0.5

    methods = "a", "b", "unpaired", "random"
    scenario = build_scenario(compute_score, levels=BUDGET_LEVELS, methods=methods)
    table = tabulate_figures(scenario)["resources_by_cells"]
    assert set(table["measure"]) == {"Elapsed seconds", "Peak memory, MB"}
    seconds = table[table["measure"] == "Elapsed seconds"].set_index(["title", "x"])["mean"]
    # Each condition has 1 scRNA and 1 snATAC cell.
    expected = {("a", 1002): 1000, ("a", 3002): 3000, ("b", 1002): 1000, ("unpaired", 2): 2000}
    assert seconds.to_dict() == expected


@pytest.mark.parametrize(
    ("levels", "expected_names"),
    [(BUDGET_LEVELS[:2], ["resources_by_cells"]), (BUDGET_LEVELS[2:], [])],
)
def test_a_figure_needs_its_amounts_to_vary(build_scenario, levels, expected_names):
    assert list(tabulate_figures(build_scenario(lambda *_: 0.5, levels=levels))) == expected_names
