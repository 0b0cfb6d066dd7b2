"""The table of entries × measures of one scenario, or of one design over several datasets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from multiome_bench.io.results import MetricInfo
from multiome_bench.report.advice.endpoints import SCORE_BOUNDS
from multiome_bench.report.ranking import DrawScores, RankedEntry, estimate_scores, rank_entries
from multiome_bench.report.scenario import DRAW_KEY, Scenario

# A smaller mean difference is never significant, so controls that are closer define no scale.
MIN_DIFFERENCE = 0.02

# The first two are ranked, each on its own.
type Category = Literal["unsupervised", "supervised", "unranked", "control"]

CATEGORY_TITLES: dict[Category, str] = {
    "unsupervised": "Methods without labels",
    "supervised": "Methods with labels, ranked apart",
    "unranked": "Not ranked",
    "control": "Controls",
}


class ScenarioScores(NamedTuple):
    """A scenario and its overall scores, with one clustering for each run."""

    scenario: Scenario
    scores: pd.DataFrame


class Gain(NamedTuple):
    """A paired difference in score. Its interval is None if it is unknown."""

    mean: float
    interval: tuple[float, float] | None


class LeaderboardCell(TypedDict):
    """The mean of one measure for one entry. An interval that is unknown is None."""

    raw: float
    interval: tuple[float, float] | None
    population_interval: tuple[float, float] | None
    # 0 at the worst control and 1 at the best; None if the controls define no scale.
    scaled: float | None
    # The entry's position in its category by this measure; None if it is not ranked.
    ranked: RankedEntry | None
    # A method's score less that of the control that imputes each type's mean, if that has one.
    reference_gain: Gain | None
    is_umap_silhouette: bool


class LeaderboardRow(TypedDict):
    """One entry, with a cell for each column (None where it has no score)."""

    entry: str
    method: str
    title: str
    setting: str
    mode: str
    control: str
    needs_labels: bool
    category: Category
    # "1=" in a tie for the first rank, and "" for an entry that is not ranked.
    rank: int | str
    has_method_clusters: bool
    run_count: int
    failure_count: int
    cells: list[LeaderboardCell | None]
    # By dataset: the mean of the first measure, or None if the entry has no score there.
    dataset_scores: dict[str, float | None]


class LeaderboardColumn(MetricInfo):
    """One measure. It is flagged if its worst and best controls do not differ significantly."""

    name: str
    metric: str
    batch_by: str
    is_flagged: bool
    # The datasets on which it was scored, and over which it is averaged.
    datasets: list[str]


class Leaderboard(TypedDict):
    """The table of entries × measures. The first measure orders the rows."""

    columns: list[LeaderboardColumn]
    rows: list[LeaderboardRow]


class _ControlRange(NamedTuple):
    """The mean scores of the worst and the best control."""

    worst: float
    best: float
    is_significant: bool


def build_leaderboard(scenario: Scenario, scores: pd.DataFrame) -> Leaderboard | None:
    """Build the table of entries × measures, ranked by the first measure.

    Parameters
    ----------
    scenario
        The scenario that `scores` belongs to.
    scores
        Overall scores, with one clustering for each run.

    Returns
    -------
    The entries in the order of `CATEGORY_TITLES`, and then by rank. None if no metric of `scores`
    has a `family`, since such metrics do not rank.
    """
    return _build_table([ScenarioScores(scenario, scores)])


def build_overall_leaderboard(parts: Sequence[ScenarioScores]) -> Leaderboard | None:
    """Build the leaderboard of one design over several datasets, which have equal weights.

    Parameters
    ----------
    parts
        The design's scenario on each dataset.

    Returns
    -------
    The table, ranked by the measure that ranks most of `parts`. A dataset on which no entry has
    that measure is omitted. None if fewer than 2 datasets remain.
    """
    measures = [_get_ranking_measures(part) for part in parts]
    first_counts = Counter(next(iter(names)) for names in measures if names)
    if not first_counts:
        return None
    first_measure = first_counts.most_common(1)[0][0]
    parts = [part for part, names in zip(parts, measures, strict=True) if first_measure in names]
    return _build_table(parts, first_measure) if len(parts) > 1 else None


def _get_ranking_measures(part: ScenarioScores) -> dict[str, MetricInfo]:
    measures = part.scenario.get_measures(part.scores)
    return {measure: metric for measure, metric in measures.items() if metric["family"]}


def _build_table(parts: Sequence[ScenarioScores], first_measure: str = "") -> Leaderboard | None:
    scores = pd.concat(part.scores for part in parts)
    measures = _get_ranking_measures(ScenarioScores(parts[0].scenario, scores))
    if not measures:
        return None
    entries = _list_entries(parts)
    columns: list[LeaderboardColumn] = []
    cells_by_column, tables_by_column = [], []
    for measure in sorted(measures, key=lambda name: name != first_measure):
        metric = measures[measure]
        first_score = scores[scores["measure"] == measure].iloc[0]
        tables = _tabulate_datasets(parts, measure, metric)
        datasets = list(tables.values())
        control_range = _compute_control_range(datasets, entries, metric)
        column: LeaderboardColumn = {
            **metric,
            "name": measure,
            "metric": first_score["metric"],
            "batch_by": first_score["batch_by"],
            "is_flagged": control_range is not None and not control_range.is_significant,
            "datasets": list(tables),
        }
        columns.append(column)
        tables_by_column.append(tables)
        cells_by_column.append(_build_cells(datasets, entries, column, control_range))

    first_scores = scores[scores["measure"] == columns[0]["name"]]
    scored_pairs = set(zip(first_scores["dataset"], first_scores["entry"], strict=True))
    dataset_means = {
        dataset: estimate_scores([table], entries.index).mean
        for dataset, table in tables_by_column[0].items()
    }
    entries["dataset_scores"] = [
        {
            dataset: means[index] if (dataset, entry) in scored_pairs else None
            for dataset, means in dataset_means.items()
        }
        for index, entry in enumerate(entries.index)
    ]
    return {"columns": columns, "rows": _build_rows(entries, cells_by_column)}


def _list_entries(parts: Sequence[ScenarioScores]) -> pd.DataFrame:
    """Return the attributes of each entry that was attempted on any dataset, indexed by entry."""
    runs = pd.concat(part.scenario.runs for part in parts)
    runs = runs[runs["status"] != "skipped"]
    entries = runs.drop_duplicates("entry").set_index("entry")
    scenario = parts[0].scenario
    incomparable = {entry for part in parts for entry in part.scenario.incomparable_entries}
    clustered = {
        entry for _, scores in parts for entry in scores["entry"][scores["clustering"] == "own"]
    }
    methods = scenario.info["methods"]
    return entries[["method", "title", "setting", "mode", "control"]].assign(
        needs_labels=[scenario.needs_labels(name) for name in entries["method"]],
        embeds_in_umap=[methods[name]["embeds_in_umap"] for name in entries["method"]],
        is_comparable=(entries["control"] == "") & ~entries.index.isin(incomparable),
        has_method_clusters=entries.index.isin(clustered),
        run_count=runs.groupby("entry").size(),
        failure_count=(runs["status"] != "ok").groupby(runs["entry"]).sum(),
    )


def _tabulate_datasets(
    parts: Sequence[ScenarioScores], measure: str, metric: MetricInfo
) -> dict[str, DrawScores]:
    """Tabulate `measure` on each dataset that has it. Among several, no method lacks a score."""
    measure_parts = [(scenario, rows[rows["measure"] == measure]) for scenario, rows in parts]
    method_entries = sorted(
        {entry for _, rows in measure_parts for entry in rows["entry"][rows["control"] == ""]}
    )
    datasets = {}
    for scenario, scores in measure_parts:
        if scores.empty:
            continue
        observed = scores.groupby([*DRAW_KEY, "entry"])["value"].mean().unstack()
        if len(parts) == 1:
            table = scenario.tabulate_by_draw(scores, measure)
        else:
            table = _fill_missing_results(scenario, observed, method_entries, metric)
        datasets[scenario.dataset] = DrawScores(table, observed, scenario.panel_fraction)
    return datasets


def _fill_missing_results(
    scenario: Scenario, table: pd.DataFrame, method_entries: Sequence[str], metric: MetricInfo
) -> pd.DataFrame:
    """Give each of `method_entries` the worst score wherever `table` has none for it.

    The worst score is the worst mean of any entry, controls included. It is at most 0 (at least 1
    if lower is better) where no floor control shows the score of noise.
    """
    candidates = list(table.mean())
    if metric["family"] == "mixing" or "floor" not in set(
        scenario.entries["control"][table.columns]
    ):
        candidates.append(0 if metric["higher_is_better"] else 1)
    worst_score = min(candidates) if metric["higher_is_better"] else max(candidates)

    # A mode that a condition excludes, as one without multiome cells does, has not failed there.
    conditions = table.index.get_level_values("condition")
    runs = scenario.runs[scenario.runs["status"] != "skipped"]
    runs = runs[runs["entry"].isin([*table.columns, *method_entries])]
    entry_counts = conditions.map(runs.groupby("condition")["entry"].nunique())
    table = table[entry_counts == entry_counts.max()]
    table = table.reindex(columns=table.columns.union(method_entries))
    return table.fillna(dict.fromkeys(method_entries, worst_score))


def _compute_control_range(
    datasets: Sequence[DrawScores], entries: pd.DataFrame, metric: MetricInfo
) -> _ControlRange | None:
    """Return the range of the controls that all `datasets` have; None with fewer than 2."""
    controls = entries.index[~entries["control"].isin(["", "reference"])]
    means = pd.Series(estimate_scores(datasets, controls).mean, controls).dropna()
    if len(means) < 2:
        return None
    (difference,), (margin,), _ = estimate_scores(datasets, [means.idxmax()], means.idxmin())
    is_significant = difference >= MIN_DIFFERENCE and not difference <= margin < np.inf
    worst, best = sorted((means.min(), means.max()), reverse=not metric["higher_is_better"])
    return _ControlRange(worst, best, bool(is_significant))


def _build_cells(
    datasets: Sequence[DrawScores],
    entries: pd.DataFrame,
    column: LeaderboardColumn,
    control_range: _ControlRange | None,
) -> dict[str, LeaderboardCell]:
    """Return the cell of each of `entries` that has a score in `column`."""
    estimates = pd.DataFrame(estimate_scores(datasets, entries.index)._asdict(), entries.index)
    is_umap_silhouette = entries["embeds_in_umap"] & column["is_silhouette"]
    is_ranked = entries["is_comparable"] & estimates["mean"].notna() & ~is_umap_silhouette
    ranking: dict[str, RankedEntry] = {}
    for _, rivals in entries[is_ranked].groupby("needs_labels"):
        ranking |= rank_entries(datasets, rivals.index, higher_is_better=column["higher_is_better"])

    gains = _estimate_reference_gains(datasets, entries)
    minimum, maximum = SCORE_BOUNDS.get(column["metric"], (-np.inf, np.inf))

    def get_interval(mean: float, margin: float) -> tuple[float, float] | None:
        interval = max(mean - margin, minimum), min(mean + margin, maximum)
        return interval if np.isfinite(margin) else None

    cells: dict[str, LeaderboardCell] = {}
    for entry, mean, margin, population_margin in estimates.dropna(subset="mean").itertuples():
        scaled = None
        if control_range is not None and control_range.is_significant:
            scaled = (mean - control_range.worst) / (control_range.best - control_range.worst)
        cells[entry] = {
            "raw": mean,
            "interval": get_interval(mean, margin),
            "population_interval": get_interval(mean, population_margin),
            "scaled": scaled,
            "ranked": ranking.get(entry),
            "reference_gain": gains.get(entry),
            "is_umap_silhouette": bool(is_umap_silhouette[entry]),
        }
    return cells


def _estimate_reference_gains(
    datasets: Sequence[DrawScores], entries: pd.DataFrame
) -> dict[str, Gain]:
    """Return each method's gain over the reference control, if both have scores."""
    references = entries.index[entries["control"] == "reference"]
    if references.empty:
        return {}
    methods = entries.index[entries["control"] == ""]
    means, margins, _ = estimate_scores(datasets, methods, references[0])
    return {
        entry: Gain(mean, (mean - margin, mean + margin) if np.isfinite(margin) else None)
        for entry, mean, margin in zip(methods, means, margins, strict=True)
        if not np.isnan(mean)
    }


def _build_rows(
    entries: pd.DataFrame, cells_by_column: Sequence[Mapping[str, LeaderboardCell]]
) -> list[LeaderboardRow]:
    ranking = {entry: cell["ranked"] for entry, cell in cells_by_column[0].items()}
    tie_counts = Counter(
        entries["needs_labels"][entry]
        for entry, ranked in ranking.items()
        if ranked and ranked.is_tied
    )
    rows: list[LeaderboardRow] = []
    for entry, attributes in entries.to_dict("index").items():
        rank: int | str = ""
        category: Category = "control" if attributes["control"] else "unranked"
        if ranked := ranking.get(entry):
            is_tied = ranked.is_tied and tie_counts[attributes["needs_labels"]] > 1
            rank = "1=" if is_tied else ranked.rank
            category = "supervised" if attributes["needs_labels"] else "unsupervised"
        rows.append(
            {
                "entry": entry,
                "method": attributes["method"],
                "title": attributes["title"],
                "setting": attributes["setting"],
                "mode": attributes["mode"],
                "control": attributes["control"],
                "needs_labels": attributes["needs_labels"],
                "category": category,
                "rank": rank,
                "has_method_clusters": attributes["has_method_clusters"],
                "run_count": attributes["run_count"],
                "failure_count": attributes["failure_count"],
                "cells": [cells.get(entry) for cells in cells_by_column],
                "dataset_scores": attributes["dataset_scores"],
            }
        )

    def get_position(row: LeaderboardRow) -> tuple[int, str, int]:
        ranked = ranking.get(row["entry"])
        category_index = list(CATEGORY_TITLES).index(row["category"])
        return category_index, row["control"], ranked.rank if ranked else 0

    return sorted(rows, key=get_position)
