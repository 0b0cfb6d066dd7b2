"""Which method scores best with the most multiome data, and which with each smaller amount."""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Any

from multiome_bench.report.advice.quantities import format_count_range
from multiome_bench.report.advice.recommendation import (
    UNDETERMINED,
    Recommendation,
    decline,
    disclose_authorship,
    estimate_replicates_for_gains,
    estimate_required_replicates,
    record_gain,
)
from multiome_bench.report.advice.score_table import Ranking, ScoreTable
from multiome_bench.utils.typing import Array

MAX_LISTED_TIES = 3


def recommend_method(table: ScoreTable) -> Recommendation:
    """Name one entry if it leads every other, both significantly and by the minimum effect."""
    weights = table.largest_weights
    ranking = _rank_methods(table, weights)
    if not ranking.entries:
        return decline("No method has scores with the most multiome data.")
    best, *others = ranking.entries
    score = table.estimate(best, weights).correct_for_selection(len(ranking.tied))
    winners = _find_winners_by_cell_count(table)
    estimates: dict[str, Any] = {
        "score": table.to_interval(score.mean, score.margin),
        "tied": [entry.name for entry in ranking.tied],
        "best_by_cell_count": winners,
    }
    cell_count = table.largest_cell_count
    amount = f" with {cell_count:,} multiome cells" if cell_count and best.uses_multiome else ""
    detail = (
        f"The {table.endpoint.title} of {best.name}{amount} is "
        f"{table.format_score(score.mean, score.margin)}."
    )
    required_replicates = None
    if table.replicate_count < 2:
        headline = f"{best.name} scores highest, but one replicate cannot rank methods."
        required_replicates = estimate_required_replicates(table, score)
    elif obstacle := table.find_obstacle(best, weights, len(ranking.tied)):
        headline = f"{best.name} scores highest, but no method can be advised."
        detail += f" {obstacle}"
        gains = [table.estimate(best, weights, baseline) for baseline in table.baselines]
        required_replicates = estimate_replicates_for_gains(table, gains)
    elif not others:
        headline = f"Only {best.name} has scores, so there is nothing to compare."
    else:
        lead = ranking.gaps[1]
        estimates["lead"] = record_gain(lead)
        detail += f" It leads {others[0].name} by {lead.format_with_interval()}."
        detail += _describe_crossovers(winners, best.name)
        if _has_winner(ranking, table.min_effect):
            headline = f"Use {best.name}.{disclose_authorship(best.method)}"
            return Recommendation(best.method, headline, detail, best, estimates)
        names = format_entry_names([entry.name for entry in ranking.tied[1:] or others[:1]])
        disclosure = disclose_authorship(best.method)
        headline = f"{best.name} scores highest, in a tie with {names}.{disclosure}"
        if lead.upper_bound < table.min_effect:
            detail += " Its lead is negligible."
        else:
            required_replicates = estimate_required_replicates(table, lead)
    return Recommendation(UNDETERMINED, headline, detail, best, estimates, required_replicates)


def format_entry_names(names: Sequence[str]) -> str:
    """List the first `MAX_LISTED_TIES` of `names`, and count the others."""
    omitted_count = len(names) - MAX_LISTED_TIES
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return "; ".join(names[:MAX_LISTED_TIES]) + suffix


def _rank_methods(table: ScoreTable, weights: Array) -> Ranking:
    """Rank each setting of each method by its best mode, so that none can tie with itself."""
    ranking = table.rank_entries(table.entries, weights)
    best_by_method = {(entry.method, entry.setting): entry for entry in reversed(ranking.entries)}
    # The gaps keep their correction for the comparisons of all modes.
    is_kept = [entry in best_by_method.values() for entry in ranking.entries]
    entries = list(compress(ranking.entries, is_kept))
    tied = [entry for entry in entries if entry in ranking.tied]
    return Ranking(entries, list(compress(ranking.gaps, is_kept)), tied)


def _has_winner(ranking: Ranking, min_effect: float) -> bool:
    return len(ranking.gaps) > 1 and all(
        gap.is_relevant_gain(min_effect) for gap in ranking.gaps[1:]
    )


def _find_winners_by_cell_count(table: ScoreTable) -> list[dict[str, Any]]:
    """List the highest-scoring entry at each multiome cell count, and whether it wins there."""
    winners = []
    for cell_count, index in zip(*table.layout.cell_axis or ((), ()), strict=True):
        ranking = _rank_methods(table, table.layout.identity[index])
        if ranking.entries:
            is_winner = _has_winner(ranking, table.min_effect)
            winners.append(
                {"cells": cell_count, "entry": ranking.entries[0].name, "is_winner": is_winner}
            )
    return winners


def _describe_crossovers(winners: list[dict[str, Any]], best_name: str) -> str:
    """Say with how many multiome cells another entry than the best one wins."""
    text = ""
    for name, group in groupby(winners, lambda item: item["is_winner"] and item["entry"]):
        if name and name != best_name:
            counts = format_count_range([item["cells"] for item in group])
            text += f" With {counts} multiome cells, {name} is the best instead."
    return text
