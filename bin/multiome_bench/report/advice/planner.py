"""The candidate experiments of a nested design, and the order that each one stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from multiome_bench.report.advice.costs import MAX_READ_FRACTION, CostModel
from multiome_bench.report.advice.curves import estimate_grid_trend
from multiome_bench.report.advice.layout import Grid
from multiome_bench.report.advice.quantities import describe_depth
from multiome_bench.report.advice.recommendation import (
    CANNOT_TELL,
    UNDETERMINED,
    disclose_authorship,
    estimate_replicates_for_gains,
    estimate_required_replicates,
)
from multiome_bench.report.advice.score_table import Entry, ScoreTable
from multiome_bench.report.advice.surface import Prediction, predict_scores
from multiome_bench.report.confidence_intervals import Estimate
from multiome_bench.utils.typing import Array

CELL_STEPS_PER_DOUBLING = 8
DEPTH_STEPS_PER_DOUBLING = 2
# The fraction of the minimum effect that twice the molecules must gain to be preferred.
MIN_GAIN_PER_DOUBLING = 0.1
# In an order's headline, this stands for its cost, which depends on the prices.
COST_PLACEHOLDER = "\N{OBJECT REPLACEMENT CHARACTER}"
OVER_BUDGET = "The budget is below the cost of the smallest experiment that the pilot tested."


@dataclass(frozen=True)
class Order:
    """The advice for a budget within which `candidate` scores best. It does not depend on prices.

    Attributes
    ----------
    candidate, purchase
        Multiome cells, RNA depth and ATAC depth. `purchase` is smaller if that scores as well.
    verdict
        "buy", "none" if no multiome cells are needed, or "undetermined".
    score
        The `estimate`, `lower` and `upper` of the purchase.
    """

    candidate: tuple[int, float, float]
    purchase: tuple[int, float, float]
    verdict: str
    entry: Entry
    score: dict[str, float]
    headline: str
    detail: str
    required_replicates: float | None = None


@dataclass(frozen=True)
class Planner:
    """The possible purchases of a nested design, in the order of preference."""

    table: ScoreTable
    costs: CostModel

    @property
    def grid(self) -> Grid:
        """The measured cell counts and depths."""
        assert self.table.layout.grid is not None
        return self.table.layout.grid

    @cached_property
    def points(self) -> Array:
        """The candidates' cells, RNA depths and ATAC depths, with shape (3, n_candidates).

        The first is the smallest experiment.
        """
        grid = self.grid
        cells = _subdivide_levels(grid.cells, CELL_STEPS_PER_DOUBLING)
        depths = _subdivide_levels(grid.depths, DEPTH_STEPS_PER_DOUBLING)
        is_attainable = depths <= 1
        if None not in (self.costs.rna.saturation, self.costs.atac.saturation):
            is_attainable = np.all(
                [
                    library.compute_read_fraction(depths) <= MAX_READ_FRACTION
                    for library in (self.costs.rna, self.costs.atac)
                ],
                0,
            )
        depth_pairs = [(depth, depth) for depth in depths[is_attainable]]
        for library in self.table.layout.library_arms:
            depth_pairs += [
                (depth, 1) if library == "rna" else (1, depth) for depth in depths[depths < 1]
            ]
        return np.array(
            [(count, *pair) for count, pair in product(np.unique(cells.round()), depth_pairs)]
        ).T

    @cached_property
    def entries(self) -> list[Entry]:
        """The entries that use multiome cells."""
        return [entry for entry in self.table.entries if entry.uses_multiome]

    @cached_property
    def predictions(self) -> list[Prediction]:
        """The `Prediction` of each of `entries` at `points`."""
        return [predict_scores(self.table, entry, *self.points) for entry in self.entries]

    @cached_property
    def means(self) -> Array:
        """The expected scores, with shape (n_entries, n_candidates), or -inf without support."""
        means = [prediction.score.mean for prediction in self.predictions]
        limited_means = np.minimum(means, self.table.endpoint.ceiling)
        return np.nan_to_num(limited_means.reshape(-1, self.points.shape[1]), nan=-np.inf)

    @cached_property
    def preference(self) -> Array:
        """The indices of the candidates that have a prediction, most preferred first."""
        penalty = MIN_GAIN_PER_DOUBLING * self.table.min_effect * np.log2(self._sizes)
        utilities = self.means.max(0, initial=-np.inf) - penalty
        return np.argsort(-utilities, kind="stable")[: np.isfinite(utilities).sum()]

    @property
    def default_budget(self) -> float:
        """The cost of the largest measured experiment."""
        grid = self.grid
        return self.compute_cost((grid.cells[-1], grid.depths[-1], grid.depths[-1]))

    def compute_cost(self, purchase: tuple[float, float, float]) -> float:
        """Return the cost of multiome cells at an RNA depth and an ATAC depth."""
        return float(self.costs.compute_cost(*map(np.asarray, purchase)))

    def find_order(self, budget: float) -> Order | None:
        """Return the order for `budget`, or None if no candidate is affordable."""
        # The tolerance admits a candidate whose cost is the budget, whatever the rounding.
        is_affordable = self.costs.compute_cost(*self.points) <= budget * (1 + 1e-9)
        indices = self.preference[is_affordable[self.preference]]
        return self.build_order(indices[0]) if len(indices) else None

    def build_order(self, index: int) -> Order:
        """Decide whether the candidate `index` is shown to be worth more than a cheaper option."""
        table = self.table
        entry_index = int(self.means[:, index].argmax())
        entry, prediction = self.entries[entry_index], self.predictions[entry_index]
        weights = prediction.weights[index]
        tie_count = self._count_ties(entry_index, index, self.means[:, index])
        order = self._describe_purchase(entry_index, index, index)

        def withhold(reason: str, references: Sequence[Entry] = ()) -> Order:
            gains = [
                table.estimate(entry, weights, other).correct_for_selection(tie_count)
                for other in references
            ]
            return replace(
                order,
                verdict=UNDETERMINED,
                headline=CANNOT_TELL,
                detail=f"{reason} The best estimate would be this: {order.headline}",
                required_replicates=estimate_replicates_for_gains(table, gains),
            )

        if table.replicate_count < 2:
            return replace(withhold("One replicate gives no interval."), required_replicates=3)
        if unpaired := self._unpaired_entry:
            gain = table.estimate(entry, weights, unpaired).correct_for_selection(tie_count)
            if gain.upper_bound + prediction.extrapolation_error[index] < table.min_effect:
                if not np.isfinite(self._grid_means).all():
                    return withhold(f"{unpaired.name} scores as well as the runs that succeeded.")
                return self._describe_no_purchase(order, unpaired, gain)
            if not gain.is_relevant_gain(table.min_effect):
                reason = f"No affordable experiment is shown to improve on {unpaired.name}."
                return withhold(reason, [unpaired])
        if obstacle := table.find_obstacle(entry, weights, tie_count):
            return withhold(obstacle, table.baselines)

        smaller = self._list_smaller_measured_points(entry_index, index)
        if len(smaller) == 1:
            return order
        gains = table.estimate(entry, weights - prediction.weights[smaller])
        gains = gains.correct_for_selection(self._grid_means.size)
        trend = estimate_grid_trend(table, entry).correct_for_selection(tie_count)
        if trend.lower_bound > 0 or gains.is_relevant_gain(table.min_effect)[0]:
            similar_index = smaller[np.argmax(gains.mean < table.min_effect)]
            return replace(
                order, detail=(order.detail + self._describe_saving(index, similar_index)).strip()
            )
        if trend.upper_bound < table.min_effect:
            detail = f"Over all tested amounts, more data gains {trend.format_with_interval()}."
            return replace(self._describe_purchase(entry_index, index, smaller[0]), detail=detail)
        order = withhold("The smallest experiment that was tested may score as well.")
        return replace(order, required_replicates=estimate_required_replicates(table, trend))

    def _describe_saving(self, index: int, smaller_index: int) -> str:
        """Return a sentence on a candidate that scores about as well, if it is much smaller."""
        if 2 * self._sizes[smaller_index] > self._sizes[index]:
            return ""
        cell_count, *depths = self.points[:, smaller_index]
        return (
            f" As few as {cell_count:,.0f} cells at {describe_depth(self.costs, *depths)} are "
            f"estimated to score within {self.table.min_effect:g} of this."
        )

    @cached_property
    def _sizes(self) -> Array:
        """Each candidate's molecules, in arbitrary units."""
        cells, rna_depths, atac_depths = self.points
        return cells * (rna_depths + atac_depths)

    @cached_property
    def _unpaired_entry(self) -> Entry | None:
        """The best entry without multiome cells, if it exceeds the baselines."""
        table = self.table
        entries = [entry for entry in table.entries if not entry.uses_multiome]
        ranking = table.rank_entries(entries, table.largest_weights)
        for entry in ranking.entries[:1]:
            # The other entries' failures are judged where they matter, in `build_order`.
            if not replace(table, entries=[entry]).find_obstacle(
                entry, table.largest_weights, len(ranking.tied)
            ):
                return entry
        return None

    def _list_smaller_measured_points(self, entry_index: int, index: int) -> Array:
        """List `index` and the measured candidates that are nowhere larger, the smallest first."""
        cells, rna_depths, atac_depths = self.points
        is_listed = np.isin(cells, self.grid.cells) & np.isin(rna_depths, self.grid.depths)
        is_listed &= (rna_depths == atac_depths) & np.isfinite(self.means[entry_index])
        is_listed &= (self.points <= self.points[:, [index]]).all(0)
        is_listed[index] = True
        indices = np.flatnonzero(is_listed)
        return indices[np.argsort(self._sizes[indices], kind="stable")]

    def _describe_no_purchase(self, order: Order, entry: Entry, gain: Estimate) -> Order:
        table = self.table
        score = table.estimate(entry, table.largest_weights)
        return Order(
            order.candidate,
            (0, 1, 1),
            "none",
            entry,
            dict(table.to_interval(score.mean, score.margin)),
            f"Buy no multiome cells with this budget. Without them, {entry.name} has an expected "
            f"{table.endpoint.title} of {table.format_score(score.mean, score.margin)}.",
            f"The best affordable experiment would gain {gain.format_with_interval()}.",
        )

    @cached_property
    def _grid_means(self) -> Array:
        """The mean score of each entry in each measured condition."""
        return np.array([entry.scores[self.grid.indices].mean(-1) for entry in self.entries])

    def _count_ties(self, entry_index: int, index: int, rival_means: Array) -> int:
        """Count the `rival_means` that may have lost to an entry's candidate `index` by chance."""
        errors = self.predictions[entry_index].score.standard_error
        gaps = self.means[entry_index, index] - rival_means
        is_tied = (gaps >= 0) & (gaps <= 2 * np.broadcast_to(errors, self.points.shape[1])[index])
        return max(int(is_tied.sum()), 1)

    def _describe_purchase(self, entry_index: int, candidate_index: int, index: int) -> Order:
        table, grid = self.table, self.grid
        entry, prediction = self.entries[entry_index], self.predictions[entry_index]
        candidate, purchase = (
            (int(cells), float(rna_depth), float(atac_depth))
            for cells, rna_depth, atac_depth in self.points.T[[candidate_index, index]]
        )
        tie_count = self._count_ties(entry_index, index, self.means[:, index])
        rival_count = self._count_ties(entry_index, index, self._grid_means)
        mean = self.means[entry_index, index]
        margin = prediction.get_margin(max(tie_count, rival_count))[index]
        headline = (
            f"Sequence {purchase[0]:,} multiome cells to "
            f"{describe_depth(self.costs, *purchase[1:])}, "
            f"at a cost of {COST_PLACEHOLDER}, and integrate them with {entry.name}, for an "
            f"expected {table.endpoint.title} of {table.format_score(mean, margin)}."
            f"{disclose_authorship(entry.method)}"
        )
        detail = ""
        if purchase[0] > grid.cells[-1] or min(purchase[1:]) > grid.depths[-1]:
            detail = (
                "This lies beyond the pilot, so the interval spans everything from no further gain "
                "to the gain of the last measured step."
            )
        if purchase[0] == self.points[0, np.isfinite(self.means[entry_index])].max():
            detail += " The pilot supports no prediction for more cells."
        if tie_count > 1:
            detail += " Another method may score as well."
        score = dict(table.to_interval(mean, margin))
        return Order(candidate, purchase, "buy", entry, score, headline, detail.strip())


def _subdivide_levels(levels: Array, steps_per_doubling: int) -> Array:
    """Return `levels`, and round values between them and up to twice the largest, if several."""
    if len(levels) == 1:
        return levels
    end = 2 * levels[-1]
    values = np.geomspace(levels[0], end, round(steps_per_doubling * np.log2(end / levels[0])) + 1)
    rounded = np.array([float(f"{value:.2g}") for value in values])
    is_new = abs(np.log(rounded[:, None] / [*levels, end])).min(1) > 0.04
    return np.union1d([*levels, end], rounded[is_new & (rounded > levels[0]) & (rounded < end)])
