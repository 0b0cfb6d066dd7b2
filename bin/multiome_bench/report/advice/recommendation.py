"""The answer to one question, and its record in recommendations.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from multiome_bench.report.advice.score_table import Entry, ScoreTable
from multiome_bench.report.confidence_intervals import Estimate

type Question = Literal[
    "method", "multiome_benefit", "pairing_benefit", "cell_count", "depth", "allocation", "purchase"
]

QUESTION_TITLES: dict[Question, str] = {
    "purchase": "What should be sequenced?",
    "method": "Which method?",
    "multiome_benefit": "Do multiome cells help?",
    "pairing_benefit": "Does their pairing help?",
    "cell_count": "How many multiome cells are enough?",
    "depth": "How deeply must they be sequenced?",
    "allocation": "Should more money buy cells or depth?",
}
UNDETERMINED = "undetermined"
CANNOT_TELL = "This run cannot tell."
# The methods whose recommendation is a conflict of interest.
AUTHORS_METHODS = {"bridge"}
MAX_SUGGESTED_REPLICATES = 50


@dataclass(frozen=True)
class Recommendation:
    """The answer to one question by one endpoint.

    Attributes
    ----------
    entry
        The entry that the answer is about.
    estimates
        The numbers behind the answer, as JSON values.
    required_replicates
        For an undetermined answer, about how many replicates would decide it. It is infinite if
        only a larger pilot would, and None if precision is not the cause.
    """

    verdict: str | float
    headline: str
    detail: str
    entry: Entry | None = None
    estimates: Mapping[str, Any] = field(default_factory=dict)
    required_replicates: float | None = None

    @property
    def is_decisive(self) -> bool:
        """Whether there is a verdict."""
        return self.verdict != UNDETERMINED

    @property
    def text(self) -> str:
        """The headline and the detail."""
        return f"{self.headline} {self.detail}".strip()


def decline(reason: str, entry: Entry | None = None) -> Recommendation:
    """Return an undetermined answer with `reason` as its detail."""
    return Recommendation(UNDETERMINED, CANNOT_TELL, reason, entry)


def disclose_authorship(method_id: str) -> str:
    """Return a sentence to append to a recommendation of a method, or "" if none is needed."""
    if method_id not in AUTHORS_METHODS:
        return ""
    return f" The method {method_id} was designed by this benchmark's authors."


def record_gain(gain: Estimate) -> dict[str, float]:
    """Return a difference in score and its interval. A positive value is an improvement."""
    return {"estimate": gain.mean, "lower": gain.lower_bound, "upper": gain.upper_bound}


def estimate_required_replicates(
    table: ScoreTable, gain: Estimate, target_margin: float | None = None
) -> float:
    """Return how many replicates would narrow the interval of `gain` to `target_margin`.

    By default, that is the margin that separates it from 0 or from the minimum effect.
    """
    count = table.replicate_count
    if count < 2:
        return 3
    if target_margin is None:
        is_large = gain.mean >= table.min_effect
        target_margin = gain.mean if is_large else table.min_effect - gain.mean
    counts = np.arange(count + 1, MAX_SUGGESTED_REPLICATES + 1)
    replicate_variance = (gain.standard_error**2 - gain.pilot_variance) * count / counts
    margins = gain._replace(
        standard_error=np.sqrt(replicate_variance + gain.pilot_variance),
        degrees_of_freedom=gain.degrees_of_freedom * (counts - 1) / (count - 1),
    ).margin
    return float(min(counts[margins < target_margin], default=np.inf))


def estimate_replicates_for_gains(table: ScoreTable, gains: Sequence[Estimate]) -> float | None:
    """Return how many replicates would show all `gains`, or None if precision is not the cause."""
    open_gains = [gain for gain in gains if not gain.is_relevant_gain(table.min_effect)]
    if not open_gains or not all(gain.mean >= table.min_effect for gain in open_gains):
        return None
    return max(estimate_required_replicates(table, gain) for gain in open_gains)
