"""How often the intervals of the overall ranking hold, on planted scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.report.ranking import DrawScores, estimate_scores, rank_entries

PANEL_FRACTION = 0.3
TRIAL_COUNT = 400


class Case(NamedTuple):
    """A planted benchmark.

    Attributes
    ----------
    spacing
        The difference between the population means of successive methods.
    interaction_sd
        The SD of a method's true score between datasets, beyond what all methods share.
    """

    method_count: int
    dataset_count: int
    replicate_count: int
    spacing: float
    interaction_sd: float


class Coverage(NamedTuple):
    """The fractions of intervals that contain the truth, and the mean size of the tie for first."""

    score: float
    rank: float
    best_is_tied: float
    population_score: float
    population_rank: float
    tie_size: float


CASES = {
    "equal": Case(10, 2, 3, 1e-6, 0),
    "close": Case(10, 2, 5, 0.01, 0.03),
    "distinct": Case(5, 3, 5, 0.1, 0.03),
    "many_methods": Case(30, 3, 5, 0.01, 0.03),
    "many_datasets": Case(10, 8, 3, 0.02, 0.05),
}


def measure_coverage(case: Case, trial_count: int, rng: np.random.Generator) -> Coverage:
    """Simulate `trial_count` benchmarks, and compare their intervals with the planted scores.

    A score is the sum of its method's mean, effects of the dataset and of the draw that all methods
    share, an interaction, the sampling error of the dataset's cells, and noise. The noise differs
    between methods and datasets, and the sampling error follows Nadeau and Bengio's model.
    """
    entries = [f"method {index}" for index in range(case.method_count)]
    population_means = 0.6 - case.spacing * np.arange(case.method_count)
    shape = case.dataset_count, 1, case.method_count
    replicates = pd.RangeIndex(case.replicate_count, name="replicate")

    def draw_errors(count: int, noise_sd: np.ndarray) -> np.ndarray:
        shared = rng.normal(0, 0.02, (case.dataset_count, count, 1))
        return shared + rng.normal(0, noise_sd, (case.dataset_count, count, case.method_count))

    def count_covered(ranges: list[tuple[int, int] | None], means: np.ndarray) -> float:
        ranks = 1 + (means[:, None] < means).sum(1)
        best_ranks, worst_ranks = np.array(ranges).T
        return float(np.mean((best_ranks <= ranks) & (ranks <= worst_ranks)))

    trials = []
    for _ in range(trial_count):
        true_scores = population_means + rng.normal(0, case.interaction_sd, shape)
        true_scores += rng.normal(0, 0.1, (case.dataset_count, 1, 1))
        noise_sd = rng.uniform(0.005, 0.04, shape)
        pilot_errors = draw_errors(1, noise_sd) * np.sqrt(PANEL_FRACTION / (1 - PANEL_FRACTION))
        scores = true_scores + pilot_errors + draw_errors(case.replicate_count, noise_sd)
        tables = [pd.DataFrame(values, replicates, entries) for values in scores]
        datasets = [DrawScores(table, table, PANEL_FRACTION) for table in tables]

        true_means = true_scores.mean((0, 1))
        means, margins, population_margins = estimate_scores(datasets, entries)
        ranking = rank_entries(datasets, entries, higher_is_better=True)
        ranked = [ranking[entry] for entry in entries]
        trials.append(
            Coverage(
                np.mean(abs(means - true_means) <= margins),
                count_covered([item.rank_range for item in ranked], true_means),
                ranked[true_means.argmax()].is_tied,
                np.mean(abs(means - population_means) <= population_margins),
                count_covered([item.population_rank_range for item in ranked], population_means),
                sum(item.is_tied for item in ranked),
            )
        )
    return Coverage(*np.mean(trials, axis=0))


def main(names: list[str]) -> None:
    """Print a row for each of the `CASES` in `names`, or for all."""
    print("case", *Case._fields, *Coverage._fields, sep=" | ")
    for name in names or CASES:
        *fractions, tie_size = measure_coverage(CASES[name], TRIAL_COUNT, np.random.default_rng(0))
        percentages = (f"{fraction:.1%}" for fraction in fractions)
        print(name, *CASES[name], *percentages, f"{tie_size:.1f}", sep=" | ")
