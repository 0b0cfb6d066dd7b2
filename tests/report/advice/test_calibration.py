"""How often the advice is wrong: on known response surfaces, and on negative controls."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.planner_surfaces import SURFACES, check_surfaces, simulate_table
from benchmarks.reference import get_labels, read_result
from multiome_bench.report.advice.method_choice import recommend_method
from multiome_bench.report.scenario import Scenario

TRIAL_COUNT = 40
BUDGET_LEVELS = [("cells", count, 1) for count in (800, 1600, 2400, 3200, 4400)]
BUDGET_LEVELS += [("depth", 4000, depth) for depth in (0.2, 0.5, 0.75, 1)]
PLAN_LEVELS = [("", 0, 1)]
PLAN_LEVELS += [("", count, depth) for count in (500, 1000, 2000, 4000) for depth in (0.25, 0.5, 1)]
CONFIDENT_GAINS = ("cells", "depth", "yes", "a", "b")


def test_advice_on_known_surfaces_meets_its_error_rates():
    rates = check_surfaces(60)

    overall = rates["All"]
    assert overall.filter(like="wrong").max() <= 0.05
    assert overall.filter(like="coverage").min() >= 0.93
    assert overall["true best in the tie"] >= 0.94
    # Advice that always declines would never be wrong.
    for surface, question in [
        ("crossing", "method"),
        ("crossing", "allocation"),
        ("depth-limited", "allocation"),
        ("saturating", "multiome_benefit"),
        ("saturating", "purchase"),
        ("flat", "cell_count"),
    ]:
        assert rates[surface][f"decisive: {question}"] >= 0.8, (surface, question)


def test_adding_replicates_until_a_method_wins_rarely_names_one_of_two_equal_methods():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(200):
        table = simulate_table(SURFACES["flat"], 2, 20, rng)

        def truncate(entries, count):
            return [replace(entry, scores=entry.scores[:, :count]) for entry in entries]

        # With a small minimum effect, it is mostly the interval that guards the verdict.
        tables = [
            replace(
                table,
                entries=truncate(table.entries, count),
                baselines=truncate(table.baselines, count),
                min_effect=0.01,
            )
            for count in (3, 5, 10, 20)
        ]
        verdicts.append(any(recommend_method(table).is_decisive for table in tables))
    assert np.mean(verdicts) <= 0.05


def simulate_frozen_clustering(rng):
    """Return labels, clusters and data types, with the multiome cells clustered the best."""
    data_types = np.repeat(["scRNA", "snATAC", "multiome"], [1500, 1500, 4500])
    labels = rng.integers(12, size=len(data_types))
    is_correct = rng.random(len(labels)) < np.where(data_types == "snATAC", 0.25, 0.75)
    return labels, np.where(is_correct, labels, rng.integers(12, size=len(labels))), data_types


def read_frozen_clustering(_rng):
    result = read_result("seurat_v4")
    data_types = result.index.get_level_values("data_type").to_numpy()
    return get_labels(result.index), result["cluster"].to_numpy(), data_types


@pytest.mark.parametrize("get_clustering", [simulate_frozen_clustering, read_frozen_clustering])
def test_frozen_clustering_does_not_benefit_from_more_cells(
    get_clustering, build_scenario, advise, request
):
    if get_clustering is read_frozen_clustering:
        request.getfixturevalue("shared")
    rng = np.random.default_rng(0)
    labels, clusters, data_types = get_clustering(rng)
    labels, clusters = (np.unique(values, return_inverse=True)[1] for values in (labels, clusters))
    panel_rows, multiome_rows = (
        np.flatnonzero((data_types == "multiome") == flag) for flag in (0, 1)
    )

    def compute_ari(multiome_count):
        rows = np.r_[rng.choice(panel_rows, 2000), rng.choice(multiome_rows, multiome_count)]
        return adjusted_rand_score(labels[rows], clusters[rows])

    verdicts, all_cell_verdicts = [], []
    for _ in range(TRIAL_COUNT):
        scenario = build_scenario(
            lambda _method, count, *_: compute_ari(count),
            compute_panel_score=lambda *_: compute_ari(0),
            levels=BUDGET_LEVELS,
        )
        verdicts.append(advise(scenario)["allocation"]["verdict"])
        scenario.design["scored"] = "single-modality"
        scenario = Scenario(scenario.results, scenario.dataset, scenario.name)
        all_cell_verdicts.append(advise(scenario)["cell_count"]["estimates"]["more_than"])
    assert np.isin(verdicts, CONFIDENT_GAINS).mean() <= 0.05
    # The control is effective: the scores of all cells do rise with the multiome cells.
    assert np.mean([count is not None for count in all_cell_verdicts]) > 0.8


@pytest.mark.parametrize("levels", [BUDGET_LEVELS, PLAN_LEVELS], ids=["budget", "plan"])
@pytest.mark.parametrize(
    ("methods", "failing_count"),
    [
        (("a", "a:split", "a:unpaired"), None),
        (("a", "b"), None),
        (("a", "b", "a:unpaired"), 800),
        (("a", "b", "a:unpaired"), 4000),
    ],
    ids=["ignores multiome cells", "entered twice", "fails at few cells", "fails at many cells"],
)
def test_negative_control_gives_no_confident_gain(
    methods, failing_count, levels, build_scenario, advise
):
    rng = np.random.default_rng(0)

    def compute_score(method, count, *_):
        has_failed = (
            method == "a" and failing_count and 0.6 * failing_count <= count <= 1.1 * failing_count
        )
        return np.nan if has_failed else rng.normal(0.5, 0.02)

    outcomes = []
    for _ in range(TRIAL_COUNT):
        scenario = build_scenario(
            compute_score,
            levels=levels,
            methods=methods,
            replicates=3,
            nested=levels is PLAN_LEVELS,
        )
        answers = advise(scenario)
        outcome = {name: answer["verdict"] in CONFIDENT_GAINS for name, answer in answers.items()}
        if "purchase" in answers and answers["purchase"]["verdict"] == "buy":
            outcome["purchase"] = answers["purchase"]["estimates"]["cells"] > 1000
        outcomes.append(outcome)
    assert pd.DataFrame(outcomes).mean().max() <= 0.05
