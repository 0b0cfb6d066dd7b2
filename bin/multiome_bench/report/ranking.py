"""Mean scores and ranks over one or several datasets, with their 95% intervals.

Each quantity has two intervals. The first treats the datasets as fixed, and covers the draws and
the sampling of each dataset's cells. The second, for the population, treats them as a sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.report.confidence_intervals import (
    Estimate,
    average_estimates,
    estimate_population_mean,
    estimate_replicate_means,
)
from multiome_bench.utils.typing import Array


class DrawScores(NamedTuple):
    """One measure on one dataset.

    Attributes
    ----------
    table
        Shape (n_draws, n_entries), with the index level `replicate`. NaN is omitted.
    observed
        The same, without the penalties that `table` has in place of missing results.
    panel_fraction
        The fraction of the dataset's cells that one draw scores.
    """

    table: pd.DataFrame
    observed: pd.DataFrame
    panel_fraction: float


class MeanScores(NamedTuple):
    """Means over datasets of equal weight, and their margins, which are infinite if unknown.

    Each field has the shape (n_entries,).
    """

    mean: Array
    margin: Array
    population_margin: Array


@dataclass(frozen=True)
class RankedEntry:
    """An entry's position among the entries that it is ranked with.

    Attributes
    ----------
    rank
        1 plus the number of entries with a better mean.
    gap_to_best, gap_margin
        Its paired difference from the best entry, and the margin, which is infinite if unknown.
    is_tied
        Whether it is the best or may be. Without a margin, only an equal mean is a tie.
    rank_range, population_rank_range
        The best and the worst rank of its 95% interval, or None if there is no interval.
    """

    rank: int
    gap_to_best: float
    gap_margin: float
    is_tied: bool
    rank_range: tuple[int, int] | None
    population_rank_range: tuple[int, int] | None

    @property
    def has_margin(self) -> bool:
        """Whether `gap_margin` is known."""
        return bool(np.isfinite(self.gap_margin))


def estimate_scores(
    datasets: Sequence[DrawScores], entries: Sequence[str], reference: str | None = None
) -> MeanScores:
    """Estimate the mean score of each of `entries`, less that of `reference` in the same draws."""
    matrices = _select_matrices(datasets, entries)
    if reference is not None:
        references = _select_matrices(datasets, [reference])
        matrices = [matrix - other for matrix, other in zip(matrices, references, strict=True)]
    return _estimate_means(datasets, matrices, 1)


def rank_entries(
    datasets: Sequence[DrawScores], entries: Sequence[str], *, higher_is_better: bool
) -> dict[str, RankedEntry]:
    """Rank `entries` by their mean over `datasets`, and return them from best to worst.

    The range of an entry's rank leaves out the entries that are significantly better or worse, by
    paired differences with Bonferroni's correction for its `len(entries) - 1` comparisons.
    """
    sign = 1 if higher_is_better else -1
    matrices = [sign * matrix for matrix in _select_matrices(datasets, entries)]
    means = _estimate_means(datasets, matrices, 1).mean
    order = np.argsort(-means, kind="stable")
    ranking = {}
    for index in order:
        differences = [matrix - matrix[..., [index]] for matrix in matrices]
        gaps, margins, population_margins = _estimate_means(datasets, differences, len(entries) - 1)
        gap, margin = gaps[order[0]], margins[order[0]]
        is_tied = bool(gap <= (margin if np.isfinite(margin) else 0))
        rank = 1 + int((means > means[index]).sum())
        # An entry that ties with the best can be first, even if a third entry exceeds it.
        best_rank = 1 if is_tied else rank
        ranking[entries[index]] = RankedEntry(
            rank,
            gap,
            margin,
            is_tied,
            _find_rank_range(gaps, margins, best_rank, rank),
            _find_rank_range(gaps, population_margins, best_rank, rank),
        )
    return ranking


def _select_matrices(datasets: Sequence[DrawScores], entries: Sequence[str]) -> list[Array]:
    """Return each dataset's `table` and `observed`, with the shape (2, n_draws, len(entries))."""
    return [
        np.array(
            [scores.reindex(table.index, columns=entries) for scores in (table, observed)], float
        )
        for table, observed, _ in datasets
    ]


def _estimate_dataset_means(dataset: DrawScores, matrix: Array, comparison_count: int) -> Estimate:
    """Estimate the means with penalties, and take the failures as given.

    A penalty must not widen an interval, since an entry could then tie with the best by failing.
    """
    replicates = dataset.table.index.get_level_values("replicate").to_numpy()
    penalized, observed = (
        estimate_replicate_means(values, replicates, dataset.panel_fraction).correct_for_selection(
            comparison_count
        )
        for values in matrix
    )
    is_narrower = observed.margin < penalized.margin
    return Estimate(
        penalized.mean,
        np.where(is_narrower, observed.standard_error, penalized.standard_error),
        np.where(is_narrower, observed.degrees_of_freedom, penalized.degrees_of_freedom),
    )


def _estimate_means(
    datasets: Sequence[DrawScores], matrices: Sequence[Array], comparison_count: int
) -> MeanScores:
    """Estimate the column means of `matrices`, each of which has the rows of one of `datasets`."""
    estimates = [
        _estimate_dataset_means(dataset, matrix, comparison_count)
        for dataset, matrix in zip(datasets, matrices, strict=True)
    ]
    fixed = average_estimates(estimates).correct_for_selection(comparison_count)
    population = estimate_population_mean(estimates).correct_for_selection(comparison_count)
    # A few datasets may agree by chance, which says no more about others than about themselves.
    min_margin = np.where(np.isfinite(fixed.margin), fixed.margin, 0)
    return MeanScores(fixed.mean, fixed.margin, np.maximum(population.margin, min_margin))


def _find_rank_range(
    gaps: Array, margins: Array, best_rank: int, worst_rank: int
) -> tuple[int, int] | None:
    """Return the ranks that all entries' `gaps` allow, extended to `best_rank` and `worst_rank`."""
    if not np.isfinite(margins).any():
        return None
    better_count, worse_count = int((gaps > margins).sum()), int((gaps < -margins).sum())
    return min(1 + better_count, best_rank), max(len(gaps) - worse_count, worst_rank)
