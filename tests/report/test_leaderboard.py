"""The leaderboard, on scenarios whose correct ranking is known."""

import numpy as np
import pytest

from multiome_bench.report.figures.style import assign_method_colors
from multiome_bench.report.leaderboard import build_leaderboard


def build_default_leaderboard(scenario):
    return build_leaderboard(scenario, scenario.select_overall_scores(scenario.effective_scores))


def test_entries_scored_on_other_cells_are_not_ranked(build_noisy_scenario):
    scenario = build_noisy_scenario(
        lambda method, *_: 0.4 + 0.2 * (method == "unpaired"), methods=("a", "unpaired")
    )
    scenario.design["scored"] = "all"
    rows = build_default_leaderboard(scenario)["rows"]
    assert [(row["entry"], row["rank"]) for row in rows] == [
        ("a, guided", 1),
        ("unpaired, unpaired", ""),
    ]


def test_lowest_control_scales_to_one_if_lower_is_better(build_noisy_scenario):
    means = {"a": 0.1, "random": 0.5, "oracle": 0}
    scenario = build_noisy_scenario(lambda method, *_: means[method], noise_sd=0, methods=means)
    scenario.info["metrics"]["ari"]["higher_is_better"] = False
    rows = build_default_leaderboard(scenario)["rows"]
    scaled_scores = {row["entry"]: row["cells"][0]["scaled"] for row in rows}
    assert scaled_scores == pytest.approx({"a": 0.8, "random": 0, "oracle": 1})


def test_failed_runs_score_as_the_floor_control(build_noisy_scenario):
    def compute_mean(method, cell_count, _depth):
        failing_mean = 0.55 if cell_count > 1000 else np.nan
        return {"a": 0.5, "failing": failing_mean, "random": 0, "oracle": 1}[method]

    scenario = build_noisy_scenario(compute_mean, methods=("failing", "a", "random", "oracle"))
    leaderboard = build_default_leaderboard(scenario)
    top_rows = [
        (row["entry"], row["rank"], row["failure_count"]) for row in leaderboard["rows"][:2]
    ]
    assert top_rows == [("a", 1, 0), ("failing", 2, 5)]
    assert not leaderboard["columns"][0]["is_flagged"]


def test_metric_is_flagged_if_its_controls_do_not_differ(build_noisy_scenario):
    scenario = build_noisy_scenario(lambda *_: 0.9, methods=("a", "random", "oracle"))
    assert build_default_leaderboard(scenario)["columns"][0]["is_flagged"]


def test_without_a_floor_control_a_failed_run_gets_the_worst_score(build_scenario):
    def compute_score(method, cell_count, _depth, _seed):
        # The first entry's first draw fails, so the table starts with a missing value.
        return {"a": np.nan if cell_count == 1000 else 0.6, "b": 0.5}[method]

    scenario = build_scenario(compute_score, methods=("a", "b"))
    scores = scenario.select_overall_scores(scenario.effective_scores)
    table = scenario.tabulate_by_draw(scores, next(iter(scenario.get_measures(scores))))
    assert set(table["a"]) == {0.5, 0.6}


def test_ties_allow_for_the_selection_of_the_best_entry(build_scenario):
    rng = np.random.default_rng(0)
    excluded_counts = []
    for _ in range(40):
        scenario = build_scenario(lambda *_: rng.normal(0.5, 0.02), methods="abcdefghijklmn")
        rows = build_default_leaderboard(scenario)["rows"]
        excluded_counts.append(sum(row["rank"] != "1=" for row in rows))
    assert np.mean(excluded_counts) / 14 <= 0.05


def test_type_mean_does_not_define_the_scale(build_noisy_scenario):
    means = {"a": 0.3, "random": 0, "oracle": 0.6, "type_mean": 0.9}
    scenario = build_noisy_scenario(lambda method, *_: means[method], noise_sd=0, methods=means)
    cell = build_default_leaderboard(scenario)["rows"][0]["cells"][0]
    assert (cell["scaled"], cell["reference_gain"].mean) == pytest.approx((0.5, -0.6))


def test_a_method_that_always_failed_is_listed_without_a_rank(build_scenario):
    scenario = build_scenario(lambda method, *_: {"a": np.nan, "b": 0.5}[method], methods="ab")
    rows = build_default_leaderboard(scenario)["rows"]
    assert [(row["entry"], row["rank"], row["failure_count"]) for row in rows] == [
        ("b", 1, 0),
        ("a", "", 15),
    ]


def test_methods_with_colliding_titles_have_their_own_rows_and_colors(build_noisy_scenario):
    titles = {
        "a": "Same",
        "b": "Same",
        "c": "Same (a)",
        "d": "Paired reference",
        "e": "Same, split",
    }
    titles |= {f"custom{index}": f"Custom {index}" for index in range(10)}
    scenario = build_noisy_scenario(lambda *_: 0.5, methods=titles, replicates=1)
    for name, title in titles.items():
        scenario.info["methods"][name]["title"] = title
    assert {row["method"] for row in build_default_leaderboard(scenario)["rows"]} == set(titles)
    assert len(set(assign_method_colors(scenario.info["methods"]).values())) == len(titles) + 1
