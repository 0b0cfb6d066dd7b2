"""The figures of a leaderboard, as they are drawn."""

import re

import pytest
import vl_convert

from multiome_bench.report.figures.summary import build_gain_figures, build_summary_figure
from multiome_bench.report.leaderboard import build_leaderboard
from multiome_bench.report.scenario import list_scenarios


def iter_marks(node, y_offset=0):
    """Yield the text and the absolute y of each text mark of a Vega scene graph."""
    for item in node.get("items", []):
        if node.get("marktype") == "text" and node["role"] == "mark":
            yield item["text"], y_offset + item["y"]
        yield from iter_marks(item, y_offset + item.get("y", 0))


@pytest.fixture
def leaderboard(build_results):
    means = {"supervised": 0.875, "a": 0.625, "b": 0.125, "type_mean": 0.25}
    (scenario,) = list_scenarios(build_results(means, noise_sd=0))
    return build_leaderboard(scenario, scenario.select_overall_scores(scenario.effective_scores))


def test_each_score_is_drawn_beside_its_method(leaderboard):
    spec = build_summary_figure(leaderboard, "design").spec
    y_by_text = dict(iter_marks(vl_convert.vegalite_to_scenegraph(spec)["scenegraph"]))
    names = ["a", "b", "supervised with labels", "type_mean"]
    assert [y_by_text[name] for name in names] == pytest.approx(
        [y_by_text[score] for score in ("0.625", "0.125", "0.875", "0.250")]
    )
    heading_y = y_by_text["Methods with labels, ranked apart"]
    assert y_by_text["b"] < heading_y < y_by_text["supervised with labels"]


def test_an_interval_is_drawn_in_full(build_results):
    (scenario,) = list_scenarios(build_results({"a": 0.5}, noise_sd=0.2))
    leaderboard = build_leaderboard(scenario, scenario.select_overall_scores(scenario.scores))
    svg = vl_convert.vegalite_to_svg(build_summary_figure(leaderboard, "design").spec)
    axis_range = re.search(r"values from (\S+) to ([\d.]+)", svg.replace("\N{MINUS SIGN}", "-"))
    lower, upper = leaderboard["rows"][0]["cells"][0]["interval"]
    assert float(axis_range[1]) <= lower + 0.05
    assert upper - 0.05 <= float(axis_range[2])


def test_gains_are_differences_from_the_type_mean(leaderboard):
    (figure,) = build_gain_figures(leaderboard)
    gains = {item["entry"]: item["mean"] for item in figure.spec["data"]["values"]}
    assert gains == {"a": 0.375, "b": -0.125, "supervised with labels": 0.625}
