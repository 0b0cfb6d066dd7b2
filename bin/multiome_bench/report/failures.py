"""A scenario's failures and missed cluster counts, counted by entry and cause."""

from typing import TypedDict

import pandas as pd

from multiome_bench.report.scenario import Scenario

CLUSTERING_BY_COUNT_COLUMN = {
    "n_clusters": "the common clustering",
    "n_clusters_own": "its own clustering",
}


class CauseCount(TypedDict):
    """The number of occurrences of one cause for one entry, and the affected conditions."""

    entry: str
    cause: str
    count: int
    conditions: list[str]


def summarize_failures(scenario: Scenario) -> list[CauseCount]:
    """Count the runs whose status is not "ok", and the scores that failed or are undefined."""
    runs = scenario.runs
    # A score's status has a reason only if the run itself succeeded.
    missing_scores = scenario.scores[scenario.scores["status"].str.contains(": ")]
    return _count_causes(
        runs.assign(cause=runs["status"] + ": " + runs["reason"])[runs["status"] != "ok"],
        missing_scores.assign(cause=missing_scores["metric"] + " " + missing_scores["status"]),
    )


def summarize_missed_cluster_counts(scenario: Scenario) -> list[CauseCount]:
    """Count the clusterings whose number of clusters differs from `n_clusters_wanted`."""
    runs = scenario.runs.dropna(subset="n_clusters_wanted")
    tables = []
    for column, clustering in CLUSTERING_BY_COUNT_COLUMN.items():
        mismatches = runs[runs[column].notna() & (runs[column] != runs["n_clusters_wanted"])]
        actual_counts = mismatches.groupby("entry")[column].transform(_format_distinct_counts)
        causes = [
            f"{clustering} reached {actual}, not {expected:.0f}"
            for actual, expected in zip(actual_counts, mismatches["n_clusters_wanted"], strict=True)
        ]
        tables.append(mismatches.assign(cause=causes))
    return _count_causes(*tables)


def _format_distinct_counts(counts: pd.Series) -> str:
    return ", ".join(f"{count:.0f}" for count in sorted(set(counts)))


def _count_causes(*tables: pd.DataFrame) -> list[CauseCount]:
    occurrences = pd.concat(table[["entry", "cause", "condition"]].astype(str) for table in tables)
    return [
        {
            "entry": entry,
            "cause": cause,
            "count": len(rows),
            "conditions": list(rows["condition"].unique()),
        }
        for (entry, cause), rows in occurrences.groupby(["entry", "cause"])
    ]
