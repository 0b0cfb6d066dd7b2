"""The intervals of scores and ranks, against planted scores and reference implementations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.ranking import CASES, measure_coverage
from multiome_bench.report.confidence_intervals import estimate_contrast
from multiome_bench.report.ranking import DrawScores, estimate_scores, rank_entries


def build_dataset(values, panel_fraction=0.0):
    table = pd.DataFrame(values).rename_axis("replicate")
    return DrawScores(table, table, panel_fraction)


@pytest.mark.parametrize("name", ["equal", "distinct"])
def test_intervals_cover_the_planted_scores_and_ranks(name):
    *fractions, tie_size = measure_coverage(CASES[name], 100, np.random.default_rng(0))
    # Two standard errors of a proportion of 95% in 100 trials.
    assert min(fractions) >= 0.95 - 0.044
    assert tie_size > 9 if name == "equal" else tie_size < 2


def test_one_dataset_has_the_interval_of_the_advice():
    values = np.random.default_rng(0).normal(size=5)
    (mean,), (margin,), (population_margin,) = estimate_scores(
        [build_dataset({"a": values}, 0.3)], ["a"]
    )
    expected = estimate_contrast(values[None], np.ones(1), 0.3)
    assert (mean, margin) == pytest.approx((expected.mean, expected.margin))
    assert population_margin == np.inf


def test_two_datasets_have_the_intervals_of_welch_and_of_student():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.2, 0.01, 4), rng.normal(0.6, 0.05, 7)
    datasets = [build_dataset({"a": first}), build_dataset({"a": second})]
    (mean,), (margin,), (population_margin,) = estimate_scores(datasets, ["a"])
    welch = stats.ttest_ind(first / 2, -second / 2, equal_var=False).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(welch)
    student = stats.ttest_1samp([first.mean(), second.mean()], 0).confidence_interval()
    assert (mean - population_margin, mean + population_margin) == pytest.approx(student)


def test_datasets_that_agree_by_chance_do_not_narrow_the_population_range():
    dataset = build_dataset({"a": [0.6, 0.4, 0.53], "b": [0.4, 0.6, 0.5]})
    ranking = rank_entries([dataset, dataset], ["a", "b"], higher_is_better=True)
    assert ranking["b"].population_rank_range == (1, 2)


@pytest.mark.parametrize(("higher_is_better", "expected"), [(True, "cab"), (False, "abc")])
def test_one_replicate_gives_ranks_without_ranges(higher_is_better, expected):
    dataset = build_dataset({"a": [0.1], "b": [0.1], "c": [0.3]})
    ranking = rank_entries([dataset], ["a", "b", "c"], higher_is_better=higher_is_better)
    assert "".join(ranking) == expected
    assert ranking["a"].rank == ranking["b"].rank
    assert ranking["b"].is_tied is not higher_is_better
    assert {ranked.rank_range for ranked in ranking.values()} == {None}
