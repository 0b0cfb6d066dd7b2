"""The file leaderboard.csv. docs/results.md describes its columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from multiome_bench.io.tables import write_table
from multiome_bench.report.leaderboard import Leaderboard, LeaderboardCell

LEADERBOARD_COLUMNS = [
    *("scope", "dataset", "scenario", "clustering", "method", "setting", "mode", "title"),
    *("needs_labels", "control", "metric", "batch_by", "is_primary", "value", "lower", "upper"),
    *("rank", "rank_best", "rank_worst", "tied_with_best"),
    *("population_lower", "population_upper", "population_rank_best", "population_rank_worst"),
    *("scaled", "gain_over_type_mean", "gain_lower", "gain_upper"),
    *("n_datasets", "n_runs", "n_failed"),
]


def write_leaderboard_table(path: Path, records: Sequence[dict[str, object]]) -> None:
    """Write the `records` of `list_leaderboard_records` to `path`."""
    table = pd.DataFrame(records, columns=LEADERBOARD_COLUMNS)
    rank_dtypes = {name: "Int64" for name in LEADERBOARD_COLUMNS if "rank" in name}
    write_table(path, table.astype(rank_dtypes), float_format="%.6g")


def list_leaderboard_records(
    leaderboard: Leaderboard, *, dataset: str | None, scenario: str, clustering: str
) -> Iterator[dict[str, object]]:
    """Yield a record for each measure and each entry that has a score of it.

    The first measure also lists a method without a score. `dataset` is None for an overall ranking.
    """
    for index, column in enumerate(leaderboard["columns"]):
        for row in leaderboard["rows"]:
            cell = row["cells"][index]
            if cell is None and (index > 0 or row["control"]):
                continue
            yield {
                "scope": "overall" if dataset is None else "dataset",
                "dataset": dataset,
                "scenario": scenario,
                "clustering": clustering,
                "method": row["method"],
                "setting": row["setting"],
                "mode": row["mode"],
                "title": row["entry"],
                "needs_labels": row["needs_labels"],
                "control": row["control"],
                "metric": column["metric"],
                "batch_by": column["batch_by"],
                "is_primary": index == 0,
                **(_flatten_cell(cell) if cell else {}),
                "n_datasets": len(column["datasets"]),
                "n_runs": row["run_count"],
                "n_failed": row["failure_count"],
            }


def _flatten_cell(cell: LeaderboardCell) -> dict[str, object]:
    record: dict[str, object] = {"value": cell["raw"], "scaled": cell["scaled"]}
    ranges: dict[tuple[str, str], tuple[float, float] | None] = {
        ("lower", "upper"): cell["interval"],
        ("population_lower", "population_upper"): cell["population_interval"],
    }
    if ranked := cell["ranked"]:
        record |= {"rank": ranked.rank, "tied_with_best": ranked.is_tied}
        ranges["rank_best", "rank_worst"] = ranked.rank_range
        ranges["population_rank_best", "population_rank_worst"] = ranked.population_rank_range
    if gain := cell["reference_gain"]:
        record["gain_over_type_mean"] = gain.mean
        ranges["gain_lower", "gain_upper"] = gain.interval
    for names, bounds in ranges.items():
        if bounds:
            record |= zip(names, bounds, strict=True)
    return record
