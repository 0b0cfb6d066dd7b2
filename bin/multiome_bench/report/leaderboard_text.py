"""The sentences that state the result of a ranking over several datasets."""

from collections.abc import Iterator, Sequence

from multiome_bench.report.advice.method_choice import format_entry_names
from multiome_bench.report.advice.recommendation import disclose_authorship
from multiome_bench.report.confidence_intervals import format_interval
from multiome_bench.report.leaderboard import Leaderboard, LeaderboardCell, LeaderboardRow

SUBJECT_BY_CATEGORY = {"unsupervised": "", "supervised": "Among the methods with labels, "}


def describe_overall_ranking(leaderboard: Leaderboard) -> Iterator[str]:
    """Yield a paragraph for each ranked category: its best entry, and the ties with it."""
    column = leaderboard["columns"][0]
    sign = 1 if column["higher_is_better"] else -1
    scored_rows = [(row, cell) for row in leaderboard["rows"] if (cell := row["cells"][0])]
    for category, subject in SUBJECT_BY_CATEGORY.items():
        rows = [(row, cell) for row, cell in scored_rows if row["category"] == category]
        if not rows:
            continue
        (best, best_cell), *others = rows
        score = format_interval(best_cell["raw"], *best_cell["interval"] or (-1, float("inf")))
        sentences = [
            f"{subject}{best['entry']} has the best mean {column['name']} over "
            f"{len(column['datasets'])} data sets: {score}.",
            *(_describe_ties(best_cell, others) if others else ()),
            *(
                f"It does not score better than the control “{row['entry']}”."
                for row, cell in scored_rows
                if row["control"] in ("floor", "baseline")
                and column["family"] != "mixing"
                and sign * cell["raw"] >= sign * best_cell["raw"]
            ),
        ]
        yield " ".join(sentences) + disclose_authorship(best["method"])


def _describe_ties(
    best_cell: LeaderboardCell, others: Sequence[tuple[LeaderboardRow, LeaderboardCell]]
) -> Iterator[str]:
    ranking = {row["entry"]: ranked for row, cell in others if (ranked := cell["ranked"])}
    if best_cell["interval"] is None:
        yield "One replicate cannot show whether it leads on these data sets."
    elif tied := [entry for entry, ranked in ranking.items() if ranked.is_tied]:
        yield f"On these data sets, it ties with {format_entry_names(tied)}."
    else:
        yield "On these data sets, it leads every other significantly."
    rivals = [
        entry
        for entry, ranked in ranking.items()
        if ranked.population_rank_range is None or ranked.population_rank_range[0] == 1
    ]
    if rivals:
        yield f"Over other data sets like them, the best may also be {format_entry_names(rivals)}."
    else:
        yield "Its lead is consistent enough to hold, on average, for other data sets like them."
