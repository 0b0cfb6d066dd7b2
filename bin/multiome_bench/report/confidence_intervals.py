"""95% confidence intervals for the tissue's scores, from replicates that share one pilot sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from multiome_bench.utils.typing import Array

# A condition's variance is pooled with that of similar conditions, up to these degrees of freedom.
POOLED_DEGREES_OF_FREEDOM = 10
# Draws of a larger fraction overlap too much to say anything about another sample.
MAX_PANEL_FRACTION = 0.5
# Without this, the rounding error of constant scores would be a significant difference.
ROUNDING_VARIANCE = 1e-18

# A float, or an array with one value for each of several estimates.
type Number = Any


class Estimate(NamedTuple):
    """A point estimate with Student's t interval, which is infinite without replication.

    Attributes
    ----------
    pilot_variance
        The part of the squared standard error that more replicates cannot reduce.
    comparison_count
        The number of candidates from which the estimate was selected. The interval is widened by
        the Bonferroni correction.
    """

    mean: Number
    standard_error: Number
    degrees_of_freedom: Number
    pilot_variance: Number = 0
    comparison_count: Number = 1

    @property
    def margin(self) -> Number:
        """Half the width of the interval."""
        quantile = stdtrit(
            self.degrees_of_freedom, 1 - 0.025 / np.maximum(self.comparison_count, 1)
        )
        return np.where(self.degrees_of_freedom >= 1, quantile * self.standard_error, np.inf)[()]

    @property
    def lower_bound(self) -> Number:
        """The lower bound of the interval."""
        return self.mean - self.margin

    @property
    def upper_bound(self) -> Number:
        """The upper bound of the interval."""
        return self.mean + self.margin

    def correct_for_selection(self, comparison_count: Number) -> Estimate:
        """Return the estimate as the best of `comparison_count` candidates."""
        return self._replace(comparison_count=comparison_count)

    def is_relevant_gain(self, min_effect: float) -> Number:
        """Return whether the interval lies above 0 and the mean reaches `min_effect`."""
        return (self.lower_bound > 0) & (self.mean >= min_effect)

    @property
    def is_positive(self) -> bool:
        """Whether a one-sided test at 5%, corrected for `comparison_count`, shows it above 0."""
        quantile = stdtrit(self.degrees_of_freedom, 1 - 0.05 / max(self.comparison_count, 1))
        return bool(self.mean > quantile * self.standard_error)

    def format_with_interval(self, sign: str = "+") -> str:
        """Format the mean and its interval. `sign` is the format specification's sign option."""
        return format_interval(self.mean, self.lower_bound, self.upper_bound, sign=sign)


def format_interval(mean: float, lower_bound: float, upper_bound: float, *, sign: str = "") -> str:
    """Format a value with its interval, as in "0.500 (95% interval 0.450 to 0.550)"."""
    if not np.isfinite(upper_bound - lower_bound):
        return f"{mean:{sign}z.3f} (too few replicates for an interval)"
    return f"{mean:{sign}z.3f} (95% interval {lower_bound:{sign}z.3f} to {upper_bound:{sign}z.3f})"


def estimate_contrast(
    scores: Array,
    weights: Array,
    panel_fraction: float,
    half_differences: Array | None = None,
) -> Estimate:
    """Estimate weighted sums of the conditions' mean scores.

    A score is its condition's mean, plus an effect of its replicate, plus noise. All replicates
    come from one pilot, whose own sampling error follows Nadeau and Bengio (2003). If disjoint
    halves of the pilot differ by more than that implies, they determine it instead.

    Parameters
    ----------
    scores
        Shape (n_conditions, n_replicates). A condition with a NaN counts as not measured.
    weights
        Shape (n_conditions,) or (n_estimates, n_conditions). An estimate that has a weight on a
        condition that was not measured is NaN.
    panel_fraction
        The fraction of the pilot's cells that one draw scores.
    half_differences
        For some replicates, the score in one half of the pilot minus that in the other.
    """
    is_measured = np.isfinite(scores).all(1)
    is_undefined = np.where((weights[..., ~is_measured] != 0).any(-1), np.nan, 0)
    scores, weights = scores[is_measured], weights[..., is_measured]
    condition_count, replicate_count = scores.shape
    mean = weights @ scores.mean(1) + is_undefined
    if replicate_count < 2 or not condition_count:
        return Estimate(mean, np.inf, 0)

    noise_variances, noise_df = _estimate_noise_variances(scores)
    replicate_df = replicate_count - 1
    squared_sum = weights.sum(-1) ** 2
    # The replicates' means hold some of the noise, which must not count twice.
    shared_noise = noise_variances.mean() / condition_count
    replicate_variance = max(scores.mean(0).var(ddof=1), shared_noise)
    replicate_part = squared_sum * replicate_variance
    noise_part = np.maximum(weights**2 @ noise_variances - squared_sum * shared_noise, 0)
    draw_variance = replicate_part + noise_part

    pilot_ratio = _get_pilot_ratio(panel_fraction)
    pilot_variance = pilot_ratio * draw_variance
    scale = 1 / replicate_count + pilot_ratio
    parts = [(scale * replicate_part, replicate_df), (scale * noise_part, noise_df)]
    if half_differences is not None and len(half_differences):
        score_variance = replicate_variance + noise_variances.mean() - shared_noise
        # A half has twice the pilot's variance, and a difference twice a half's.
        halves_variance = (np.mean(half_differences**2) / 2 - score_variance) / 2
        excess = squared_sum * max(halves_variance - pilot_ratio * score_variance, 0)
        pilot_variance = pilot_variance + excess
        parts.append((excess, len(half_differences)))

    parts.append((ROUNDING_VARIANCE, replicate_df))
    variance = sum(part for part, _ in parts)
    # Satterthwaite's approximation.
    degrees_of_freedom = variance**2 / sum(part**2 / df for part, df in parts)
    return Estimate(mean, np.sqrt(variance), np.maximum(degrees_of_freedom, 1), pilot_variance)


def estimate_replicate_means(values: Array, replicates: Array, panel_fraction: float) -> Estimate:
    """Estimate the mean of each column of `values`, as `estimate_contrast` does for one condition.

    Conditions are fixed and not sampled, so each replicate counts once, as its mean over them.

    Parameters
    ----------
    values
        Shape (n_draws, n_estimates). A NaN is omitted, and a column of NaN has the mean NaN.
    replicates
        The replicate of each draw, shape (n_draws,).
    panel_fraction
        The fraction of the pilot's cells that one draw scores.
    """
    is_member = (np.unique(replicates)[:, None] == replicates).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = is_member @ np.nan_to_num(values) / (is_member @ np.isfinite(values))
        counts = np.isfinite(means).sum(0)
        mean = np.nansum(means, 0) / counts
        draw_variance = np.nansum((means - mean) ** 2, 0) / np.maximum(counts - 1, 1)
        pilot_variance = _get_pilot_ratio(panel_fraction) * draw_variance
        variance = draw_variance / counts + pilot_variance + ROUNDING_VARIANCE
    standard_error = np.where(counts > 1, np.sqrt(variance), np.inf)
    return Estimate(mean, standard_error, np.maximum(counts - 1, 0), pilot_variance)


def average_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Estimate the mean of independent `estimates`, which are fixed and not sampled."""
    variances = np.array([estimate.standard_error for estimate in estimates]) ** 2
    part_df = np.array([estimate.degrees_of_freedom for estimate in estimates])
    with np.errstate(invalid="ignore"):
        # Satterthwaite's approximation, which is at least the smallest part's but for rounding.
        degrees_of_freedom = variances.sum(0) ** 2 / (variances**2 / part_df).sum(0)
    return Estimate(
        np.mean([estimate.mean for estimate in estimates], axis=0),
        np.sqrt(variances.sum(0)) / len(estimates),
        np.where(part_df.min(0) >= 1, np.maximum(degrees_of_freedom, part_df.min(0)), 0),
    )


def estimate_population_mean(estimates: Sequence[Estimate]) -> Estimate:
    """Estimate the mean of the population from which independent `estimates` were sampled."""
    means, count = np.array([estimate.mean for estimate in estimates]), len(estimates)
    variance = means.var(0, ddof=1) / count if count > 1 else np.full_like(means[0], np.inf)
    return Estimate(means.mean(0), np.sqrt(variance + ROUNDING_VARIANCE), count - 1)


def _get_pilot_ratio(panel_fraction: float) -> float:
    """Return the pilot's sampling variance as a multiple of the variance between draws."""
    fraction = min(panel_fraction, MAX_PANEL_FRACTION)
    return fraction / (1 - fraction)


def _estimate_noise_variances(scores: Array) -> tuple[Array, int]:
    """Return each condition's variance beyond the replicates' effect, and its degrees of freedom.

    Noise is small near a score's floor and ceiling, so conditions with similar means are pooled.
    """
    condition_count, replicate_count = scores.shape
    if condition_count == 1:
        return np.zeros(1), replicate_count - 1
    variances = (scores - scores.mean(0)).var(1, ddof=1) * condition_count / (condition_count - 1)
    pool_size = -(-POOLED_DEGREES_OF_FREEDOM // (replicate_count - 1))
    means = scores.mean(1)
    distances = abs(means[:, None] - means) - np.eye(condition_count)
    pools = np.argsort(distances, kind="stable")[:, :pool_size]
    return variances[pools].mean(1), min(pool_size, condition_count - 1) * (replicate_count - 1)
