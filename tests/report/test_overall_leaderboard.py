"""The ranking over several datasets, on scenarios whose correct ranking is known."""

import numpy as np
import pandas as pd
import pytest

from multiome_bench.report.leaderboard import ScenarioScores, build_overall_leaderboard
from multiome_bench.report.leaderboard_text import describe_overall_ranking
from multiome_bench.report.scenario import list_scenarios


@pytest.fixture
def rank_datasets(build_results):
    """A function that returns the overall leaderboard of the arguments of `build_results`."""

    def rank_datasets(*means_by_dataset, edit_results=None, **options):
        results = build_results(*means_by_dataset, **options)
        results = edit_results(results) if edit_results else results
        return build_overall_leaderboard(
            [
                ScenarioScores(scenario, scenario.select_overall_scores(scenario.effective_scores))
                for scenario in list_scenarios(results)
            ]
        )

    return rank_datasets


def get_ranks(leaderboard):
    return [(row["method"], row["rank"]) for row in leaderboard["rows"]]


def get_scores(leaderboard):
    return {row["method"]: row["cells"][0]["raw"] for row in leaderboard["rows"]}


def test_a_lead_on_these_datasets_is_not_claimed_for_others(rank_datasets):
    leaderboard = rank_datasets({"b": 0.3, "a": 0.6}, {"b": 0.5, "a": 0.4})
    assert get_ranks(leaderboard) == [("a", 1), ("b", 2)]
    assert get_scores(leaderboard) == pytest.approx({"a": 0.5, "b": 0.4}, abs=0.01)
    ranked = leaderboard["rows"][1]["cells"][0]["ranked"]
    assert (ranked.rank_range, ranked.population_rank_range) == ((2, 2), (1, 2))
    (text,) = describe_overall_ranking(leaderboard)
    assert "it leads every other" in text
    assert text.endswith("the best may also be b.")


def test_ties_and_a_better_control_are_named(rank_datasets):
    means = {"a": 0.5, "b": 0.5, "c": 0.2, "no_integration": 0.6}
    leaderboard = rank_datasets(means, means)
    assert dict(get_ranks(leaderboard)) == {"a": "1=", "b": "1=", "c": 3, "no_integration": ""}
    (text,) = describe_overall_ranking(leaderboard)
    assert f"it ties with {leaderboard['rows'][1]['entry']}." in text
    assert "not score better than the control “no_integration”" in text


@pytest.mark.parametrize("missing_result", [{"partial": np.nan}, {}], ids=["failed", "not run"])
@pytest.mark.parametrize(("controls", "worst_score"), [({"random": 0.05}, 0.05), ({}, 0)])
def test_missing_the_hard_dataset_does_not_pay(
    rank_datasets, missing_result, controls, worst_score
):
    leaderboard = rank_datasets(
        {"partial": 0.8, "a": 0.7, **controls}, {**missing_result, "a": 0.3, **controls}
    )
    assert get_ranks(leaderboard)[:2] == [("a", 1), ("partial", 2)]
    assert get_scores(leaderboard)["partial"] == pytest.approx((0.8 + worst_score) / 2, abs=0.01)
    assert leaderboard["rows"][1]["dataset_scores"]["dataset1"] is None


def test_a_failed_replicate_does_not_turn_a_deficit_into_a_tie(rank_datasets):
    def fail_first_replicate(results):
        for table in (results.scores, results.runs):
            is_failed = (table["method"] == "b") & (table["replicate"] == 0)
            table.loc[is_failed, ["status", "value"]] = "failed", np.nan
        return results

    means = {"a": 0.65, "b": 0.6, "random": 0}
    leaderboard = rank_datasets(means, means, edit_results=fail_first_replicate)
    assert get_ranks(leaderboard)[:2] == [("a", 1), ("b", 2)]
    assert get_scores(leaderboard)["b"] == pytest.approx(0.6 * 4 / 5, abs=0.01)


def test_a_condition_that_excludes_a_mode_is_no_failure(rank_datasets):
    def skip_smallest_condition(results):
        scores, runs = results.scores, results.runs
        condition = results.conditions["condition"].iloc[0]
        runs.loc[(runs["method"] == "a") & (runs["condition"] == condition), "status"] = "skipped"
        is_skipped = (scores["method"] == "a") & (scores["condition"] == condition)
        return results._replace(scores=scores[~is_skipped])

    means = {"a": 0.6, "b": 0.5}
    leaderboard = rank_datasets(means, means, edit_results=skip_smallest_condition)
    assert get_scores(leaderboard) == pytest.approx(means, abs=0.01)


def test_methods_with_labels_are_ranked_apart(rank_datasets):
    means = {"supervised": 0.9, "a": 0.5, "b": 0.3, "random": 0}
    leaderboard = rank_datasets(means, means)
    assert get_ranks(leaderboard) == [("a", 1), ("b", 2), ("supervised", 1), ("random", "")]
    without_labels, with_labels = describe_overall_ranking(leaderboard)
    assert "supervised" not in without_labels
    assert with_labels.startswith("Among the methods with labels, supervised with labels has")


def test_a_dataset_without_scores_is_omitted(rank_datasets):
    means, failures = {"a": 0.5}, {"a": np.nan}
    assert rank_datasets(means, failures) is None
    leaderboard = rank_datasets(means, failures, means)
    assert leaderboard["columns"][0]["datasets"] == ["dataset0", "dataset2"]


def test_datasets_have_equal_weights_whatever_their_draws(rank_datasets):
    def drop_replicates(results):
        scores, runs = (
            table[(table["dataset"] == "dataset0") | (table["replicate"] < 2)]
            for table in (results.scores, results.runs)
        )
        return results._replace(scores=scores, runs=runs)

    leaderboard = rank_datasets({"a": 0.8}, {"a": 0.2}, edit_results=drop_replicates)
    dataset_scores = pd.Series(leaderboard["rows"][0]["dataset_scores"])
    assert dataset_scores.tolist() == pytest.approx([0.8, 0.2], abs=0.01)
    assert get_scores(leaderboard)["a"] == pytest.approx(dataset_scores.mean())
