"""Each question's answer, on scenarios whose correct answer is known."""

import numpy as np
import pytest

from multiome_bench.report.advice.costs import CostModel, Library
from multiome_bench.report.advice.endpoints import EndpointScores
from multiome_bench.report.advice.planner import Planner

BUDGET_LEVELS = [("cells", count, 1) for count in (500, 750, 1000)]
BUDGET_LEVELS += [("depth", 1000, depth) for depth in (0.5, 0.75, 1)]
PLAN_LEVELS = [("", count, depth) for count in (500, 1000, 2000, 4000) for depth in (0.25, 0.5, 1)]
PLAN = {"levels": [("", 0, 1), *PLAN_LEVELS], "nested": True, "noise_sd": 0.002}


def build_curves(scores_by_method):
    return lambda method, count, _: scores_by_method[method][(1000, 2000, 4000).index(count)]


@pytest.mark.parametrize(
    ("scores", "expected_verdict", "expected_phrase"),
    [
        ((0.3, 0.5, 0.5), 2000, "2,000 cells are enough"),
        ((0.5, 0.5, 0.5), 1000, "the least that was tried"),
        ((0.3, 0.4, 0.5), "undetermined", "still rising"),
        ((0.5, 0.52, 0.54), "undetermined", "still rising"),
        ((0.5, 0.508, 0.516), "undetermined", "still rising"),
        ((0.6, 0.45, 0.3), "undetermined", "worsens"),
        ((0, 0, 0), "undetermined", "not shown to score better than chance"),
        ((0.5, 0.5, np.nan), "undetermined", "largest amount"),
    ],
)
def test_cell_count_is_enough_only_on_a_plateau(
    build_noisy_scenario, advise, scores, expected_verdict, expected_phrase
):
    scenario = build_noisy_scenario(build_curves({"a": scores}), noise_sd=0.001)
    answer = advise(scenario)["cell_count"]
    assert answer["verdict"] == expected_verdict
    assert expected_phrase in answer["text"]


def test_failed_runs_are_not_scores(build_noisy_scenario, advise):
    curves = {"a": (0.6, 0.6, np.nan), "a:unpaired": (0.5,) * 3, "random": (0,) * 3}
    answers = advise(build_noisy_scenario(build_curves(curves), methods=curves))
    assert {answer["verdict"] for answer in answers.values()} == {"undetermined"}
    assert "Runs of a, guided failed" in " ".join(answers["method"]["notes"])


def test_one_failed_replicate_removes_its_condition(build_scenario, advise):
    def compute_score(method, count, _depth, seed):
        return np.nan if seed == 28 else {"a": 0.9, "b": 0.7}[method]

    answer = advise(build_scenario(compute_score, methods=("a", "b")))["method"]
    assert (answer["verdict"], answer["method"]) == ("undetermined", "b")


def test_method_does_not_tie_with_its_own_other_mode(build_noisy_scenario, advise):
    curves = {"a": (0.7,) * 3, "a:split": (0.7,) * 3, "b": (0.5,) * 3}
    answer = advise(build_noisy_scenario(build_curves(curves), methods=curves))["method"]
    assert answer["verdict"] == "a"
    assert "It leads b" in answer["text"]


def test_method_is_the_best_with_the_most_cells_and_the_crossover_is_named(
    build_noisy_scenario, advise
):
    curves = {"a:split": (0.5, 0.52, 0.54), "b": (0.3, 0.52, 0.66)}
    answers = advise(build_noisy_scenario(build_curves(curves), methods=curves))
    assert answers["method"]["verdict"] == answers["cell_count"]["method"] == "b"
    assert "With 1,000 multiome cells, a (split) is the best instead" in answers["method"]["text"]
    assert "best guided method leads with 4,000" in answers["pairing_benefit"]["text"]


@pytest.mark.parametrize(("lead", "expected_verdict"), [(0.001, "undetermined"), (0.05, "a")])
def test_a_winner_must_lead_by_the_minimum_effect(
    build_noisy_scenario, advise, lead, expected_verdict
):
    scenario = build_noisy_scenario(
        lambda method, *_: 0.5 + lead * (method == "a"), methods=("a", "b"), noise_sd=0.0001
    )
    assert advise(scenario)["method"]["verdict"] == expected_verdict
    assert advise(scenario, min_effect=0.1)["method"]["verdict"] == "undetermined"


def test_advice_needs_a_method_that_exceeds_no_integration(build_noisy_scenario, advise):
    means = {"a": 0.5, "b": 0.3, "no_integration": 0.5, "random": 0}
    answers = advise(build_noisy_scenario(lambda method, *_: means[method], methods=means))
    assert {answer["verdict"] for answer in answers.values()} == {"undetermined"}


@pytest.mark.parametrize(
    ("means", "expected_multiome", "expected_pairing"),
    [
        ({"a:unpaired": 0.4, "a:split": 0.5, "a": 0.5}, "yes", "no"),
        ({"a:unpaired": 0.4, "a:split": 0.4, "a": 0.6}, "yes", "yes"),
        ({"a:unpaired": 0.4, "a:split": 0.4, "a": 0.4}, "no", "no"),
        # Another method's lead is no evidence that multiome cells help, nor that they do not.
        ({"a:unpaired": 0.4, "a:split": 0.4, "b": 0.7}, "undetermined", "yes"),
    ],
)
def test_benefits_compare_a_method_with_itself(
    build_noisy_scenario, advise, means, expected_multiome, expected_pairing
):
    answers = advise(build_noisy_scenario(lambda method, *_: means[method], methods=means))
    assert answers["multiome_benefit"]["verdict"] == expected_multiome
    assert answers["pairing_benefit"]["verdict"] == expected_pairing
    assert answers["pairing_benefit"]["estimates"]["is_within_methods"] == ("b" not in means)


@pytest.mark.parametrize(
    ("cell_slope", "depth_slope", "options", "expected_verdict"),
    [
        (0, 0, {}, "neither"),
        (0.1, 0.05, {}, "cells"),
        (0.01, 0.15, {}, "depth"),
        (0.1, 0.08, {"price_cell": 9, "rna_saturation": 0.01, "atac_saturation": 0.01}, "depth"),
        # The same gain per molecule is not worth the reads in saturated libraries.
        (0.05, 0.15, {"rna_saturation": 0.7, "atac_saturation": 0.7}, "cells"),
        # Depth would win only if the libraries were far from saturation, which is not known.
        (0.08, 0.1, {}, "undetermined"),
    ],
)
def test_allocation_follows_slopes_prices_and_saturation(
    build_noisy_scenario, advise, cell_slope, depth_slope, options, expected_verdict
):
    scenario = build_noisy_scenario(
        lambda _, count, depth: (
            0.5 + cell_slope * np.log2(count / 1000) + depth_slope * np.log2(depth)
        ),
        levels=BUDGET_LEVELS,
        noise_sd=0.002,
    )
    assert advise(scenario, **options)["allocation"]["verdict"] == expected_verdict


def test_break_even_price_of_a_cell_is_where_the_gains_are_equal(build_noisy_scenario, advise):
    scenario = build_noisy_scenario(
        lambda _, count, depth: 0.1 * np.log2(count) + 0.05 * np.log2(depth) - 0.4,
        levels=BUDGET_LEVELS,
        noise_sd=0,
    )
    answer = advise(scenario)["allocation"]
    # At a price of 2, doubling the cells costs as much as 4 times the reads.
    assert answer["estimates"]["break_even_cell_price"] == pytest.approx(2)
    assert answer["text"].startswith("Buy cells, if preparing one costs less than 2 times")


def test_other_endpoints_that_reverse_the_advice_are_named(build_scenario, advise):
    def compute_scores(method, count, *_):
        is_a = method == "a"
        rare_recall = 0.3 + 0.15 * np.log2(count / 1000)
        return {
            "transfer_f1": 0.6 + 0.1 * is_a,
            "ari": 0.5 - 0.1 * is_a,
            "recall:rare": rare_recall,
        }

    scenario = build_scenario(compute_scores, methods=("a", "b"))
    answers = advise(scenario)
    assert (answers["method"]["objective"], answers["method"]["verdict"]) == ("transfer_f1", "a")
    assert "The advice differs for the ARI: Use b." in answers["method"]["text"]
    assert answers["cell_count"]["verdict"] == 1000
    assert (
        "differs for the recall of rare: The score is still rising" in answers["cell_count"]["text"]
    )
    assert advise(scenario, objective="ari")["method"]["verdict"] == "b"
    assert advise(scenario, objective="recall:rare")["cell_count"]["verdict"] == "undetermined"


def test_only_the_questions_of_the_design_are_asked(build_noisy_scenario, advise):
    def list_questions(**options):
        return list(advise(build_noisy_scenario(lambda *_: 0.5, **options)))

    assert list_questions() == ["cell_count"]
    assert list_questions(levels=BUDGET_LEVELS[3:], methods="ab") == ["method", "depth"]
    assert list_questions(levels=BUDGET_LEVELS) == ["cell_count", "depth", "allocation"]


def test_scores_of_all_cells_give_no_advice(build_noisy_scenario, advise):
    scenario = build_noisy_scenario(lambda _, count, __: count / 5000, levels=BUDGET_LEVELS)
    scenario.design["scored"] = "all"
    assert {answer["verdict"] for answer in advise(scenario).values()} == {"undetermined"}


def test_one_replicate_decides_nothing(build_noisy_scenario, advise):
    scenario = build_noisy_scenario(
        lambda method, count, _: count / 5000,
        methods=("a", "a:split", "a:unpaired"),
        replicates=1,
        **PLAN,
    )
    answers = advise(scenario)
    assert len(answers) == 7
    assert {answer["verdict"] for answer in answers.values()} == {"undetermined"}


def compute_surface(_method, count, depth):
    return 0.9 - 8 / np.sqrt(count) - 0.04 / depth if count else 0.2


@pytest.mark.parametrize(
    "prices",
    [{"price_cell": 0}, {"price_cell": 5}, {"price_channel": 900, "cells_per_channel": 2000}],
)
def test_purchase_is_the_best_affordable_experiment(build_noisy_scenario, advise, prices):
    scenario = build_noisy_scenario(compute_surface, methods=("bridge", "unpaired"), **PLAN)
    budget = 3000 + 1500 * prices.get("price_cell", 0)
    answer = advise(scenario, budget=budget, **prices)["purchase"]

    def compute_cost(count, depth):
        channel_cost = prices.get("price_channel", 0) * np.ceil(count / 2000)
        return channel_cost + count * (prices.get("price_cell", 0) + depth)

    order = answer["estimates"]
    purchase = order["cells"], order["rna_depth"]
    assert order["cost"] == pytest.approx(compute_cost(*purchase))
    assert order["cost"] <= budget
    best_score = max(
        compute_surface("", count, depth)
        for count in range(500, 8001, 20)
        for depth in np.linspace(0.25, 1, 31)
        if compute_cost(count, depth) <= budget
    )
    true_score = compute_surface("", *purchase)
    assert true_score > best_score - 0.015
    assert order["score"]["lower"] < true_score < order["score"]["upper"]
    assert order["half_budget"]["score"]["estimate"] < order["score"]["estimate"]
    assert "bridge was designed by this benchmark's authors" in answer["text"]


def test_purchase_is_nothing_if_multiome_cells_gain_nothing(build_noisy_scenario, advise):
    scenario = build_noisy_scenario(lambda *_: 0.6, methods=("a", "unpaired"), **PLAN)
    answer = advise(scenario)["purchase"]
    assert (answer["verdict"], answer["method"], answer["estimates"]["cost"]) == (
        "none",
        "unpaired",
        0,
    )


def test_budget_below_the_smallest_experiment_is_declined(build_noisy_scenario, advise):
    answer = advise(build_noisy_scenario(compute_surface, **PLAN), budget=100)["purchase"]
    assert answer["verdict"] == "undetermined"
    assert "below the cost of the smallest" in answer["text"]


@pytest.mark.parametrize(
    ("scores", "expected_max_count"),
    [
        ((0.3, 0.5, 0.6, 0.65), 8000),
        # The largest count is not predicted from the smaller ones.
        ((0.3, 0.32, 0.34, 0.6), 4000),
        ((0.3, 0.5, 0.6, 0.4), 4000),
        ((0.3, 0.5, 0.6, np.nan), 2000),
    ],
)
def test_extrapolation_requires_a_successful_held_out_test(
    build_noisy_scenario, scores, expected_max_count
):
    scenario = build_noisy_scenario(lambda _, count, __: scores[int(np.log2(count / 500))], **PLAN)
    table = EndpointScores(scenario, 0.03).build_table("ari")
    planner = Planner(table, CostModel(Library(), Library()))
    cells, rna_depths, _ = planner.points[:, planner.preference]
    assert cells.max() == expected_max_count
    # Without the saturation, the reads of a greater depth are unknown.
    assert rna_depths.max() == 1


def test_recall_is_declined_if_even_the_oracle_misses_the_type(build_scenario, advise):
    def build_answer(oracle_recall):
        def compute_scores(method, *_):
            return {"recall:rare": oracle_recall * {"a": 0.8, "random": 0, "oracle": 1}[method]}

        scenario = build_scenario(compute_scores, methods=("a", "random", "oracle"))
        return advise(scenario, objective="recall:rare")["cell_count"]

    assert build_answer(1)["verdict"] == 1000
    assert "draws more scRNA cells" in build_answer(0.5)["text"]


def test_method_that_notices_a_missing_type_is_named(build_scenario, advise):
    def compute_scores(method, count, *_):
        scores = {"transfer_f1": {"a": 0.8, "b": 0.6, "random": 0.1}[method]}
        # The metric is defined only in the condition that lacks a type.
        novelty = {"novelty_auroc": {"a": 0.6, "b": 0.9, "random": 0.5}[method]}
        return scores | novelty if count == 2000 else scores

    answer = advise(build_scenario(compute_scores, methods=("a", "b", "random")))["method"]
    assert answer["verdict"] == "a"
    assert "For noticing a missing type: Use b." in answer["text"]


@pytest.mark.parametrize(
    ("failing_name", "has_failed", "expected_phrase"),
    [
        # It would have been the best with more cells.
        ("a", lambda count, _: count > 500, "scores as well as the runs that succeeded"),
        ("a", lambda *_: True, "scores as well as the runs that succeeded"),
        ("no_integration:unpaired", lambda _, seed: seed == 3, "failed, so"),
    ],
)
def test_failures_do_not_lead_to_an_order(
    build_scenario, advise, failing_name, has_failed, expected_phrase
):
    means = {"a": 0.45, "b": 0.5, "unpaired": 0.5, "no_integration:unpaired": 0.1}

    def compute_score(method, count, _depth, seed):
        return np.nan if method == failing_name and has_failed(count, seed) else means[method]

    scenario = build_scenario(compute_score, methods=means, levels=PLAN["levels"], nested=True)
    answer = advise(scenario)["purchase"]
    assert answer["verdict"] == "undetermined"
    assert expected_phrase in answer["text"]


def test_a_better_method_that_fails_once_in_each_condition_blocks_the_advice(
    build_scenario, advise
):
    def compute_score(method, _count, _depth, seed):
        return {"a": np.nan if seed % 15 == 0 else 0.9, "b": 0.5, "c": 0.3}[method]

    answers = advise(
        build_scenario(compute_score, methods="abc", levels=PLAN["levels"], nested=True)
    )
    assert {answer["verdict"] for answer in answers.values()} == {"undetermined"}
    assert "a scored higher than b, but also failed" in answers["purchase"]["text"]


def test_no_gain_is_promised_beyond_the_best_possible_score(build_noisy_scenario, advise):
    scenario = build_noisy_scenario(
        lambda _, count, depth: 0.995 + 0.08 * np.log2(count / 1000),
        levels=BUDGET_LEVELS,
        noise_sd=0.001,
    )
    assert advise(scenario)["allocation"]["verdict"] == "neither"


def test_more_paired_cells_that_gain_nothing_do_not_show_that_pairing_is_useless(
    build_noisy_scenario, advise
):
    levels = [*PLAN["levels"], ("extra", 500, 1)]
    scenario = build_noisy_scenario(
        lambda method, *_: {"a": 0.8, "b:split": 0.4}[method],
        methods=("a", "b:split"),
        **PLAN | {"levels": levels},
    )
    scenario.results.conditions.loc[len(levels) - 1, "extra_cells"] = 1500
    answer = advise(scenario)["pairing_benefit"]
    assert answer["text"].startswith("Yes. But this compares different methods")


@pytest.mark.parametrize(
    ("half_difference", "expected_verdict"), [(0, "buy"), (0.7, "undetermined")]
)
def test_halves_that_disagree_withhold_the_order(
    build_noisy_scenario, advise, half_difference, expected_verdict
):
    def compute_mean(method, count, depth):
        return (
            0.6 + half_difference * (count - 901.5)
            if count in (901, 902)
            else compute_surface(method, count, depth)
        )

    levels = [*PLAN["levels"], ("half 1", 901, 1), ("half 2", 902, 1)]
    scenario = build_noisy_scenario(
        compute_mean, methods=("a", "unpaired"), replicates=3, **PLAN | {"levels": levels}
    )
    scenario.results.conditions.loc[len(levels) - 2 :, "pilot_half"] = [1, 2]
    assert advise(scenario)["purchase"]["verdict"] == expected_verdict


def test_a_method_with_labels_is_not_advised_over_the_others(build_noisy_scenario, advise):
    curves = {"supervised": (0.9,) * 3, "a": (0.6,) * 3, "b": (0.4,) * 3, "random": (0,) * 3}
    answers = advise(build_noisy_scenario(build_curves(curves), methods=curves))
    assert answers["method"]["verdict"] == "a"
    assert not any("supervised" in answer["text"] for answer in answers.values())
    note = answers["method"]["notes"][-1]
    assert "leave out supervised with labels" in note
    assert float(note.partition("labels: ")[2][:5]) == pytest.approx(0.9, abs=0.01)


def test_methods_with_labels_are_advised_if_no_other_ran(build_noisy_scenario, advise):
    curves = {"supervised": (0.9,) * 3, "random": (0,) * 3}
    answers = advise(build_noisy_scenario(build_curves(curves), methods=curves))
    assert answers["cell_count"]["method"] == "supervised"
