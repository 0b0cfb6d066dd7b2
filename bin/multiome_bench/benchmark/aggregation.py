"""Aggregating the records of all tasks into tables.

Every planned run and metric gets a row, even if its task wrote no record.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict, cast

import pandas as pd

from multiome_bench import __version__
from multiome_bench.assay import MULTIOME
from multiome_bench.benchmark.sampling import DrawSpec
from multiome_bench.io.files import read_json
from multiome_bench.io.results import (
    FORMAT_VERSION,
    RUN_COLUMNS,
    SCORE_COLUMNS,
    EmbeddingSummary,
    Results,
    RunInfo,
    RunPortrait,
    WorkflowInfo,
)

if TYPE_CHECKING:
    from multiome_bench.benchmark.plan_record import PlannedDraw, PlannedRun, PlanRecord
    from multiome_bench.execution.evaluation import ScoreRow
    from multiome_bench.execution.runner import RunRecord

MISSING_RECORD_REASON = (
    "its task was killed or could not start, most often for lack of memory; "
    "pipeline_info/trace.tsv has its exit status and work directory"
)
INTEGER_RUN_COLUMNS = ["peak_memory_mb", "n_clusters_wanted", "n_clusters", "n_clusters_own"]


class ClusteringRecord(TypedDict):
    """One of the `clusterings` in `<id>.clusters.json`."""

    clustering: str
    resolution: float
    n_clusters: int
    # The cluster of each row of the result.
    clusters: NotRequired[list[int]]


class RunKey(TypedDict):
    """The columns `RUN_KEY`, which identify a run in every table."""

    dataset: str
    scenario: str
    condition: str
    replicate: int
    method: str
    setting: str
    mode: str


class TaskRecords(NamedTuple):
    """The records that the tasks wrote, each by run id. A task that was killed has none."""

    runs: Mapping[str, RunRecord]
    clusterings: Mapping[str, list[ClusteringRecord]]
    clustering_errors: Mapping[str, str]
    scores: Mapping[str, list[ScoreRow]]
    embedding_summaries: Mapping[str, EmbeddingSummary]


def read_task_records(directory: Path) -> TaskRecords:
    """Read the records of INTEGRATE, CLUSTER, SCORE and SUMMARIZE_EMBEDDING in `directory`."""
    runs = {record["id"]: record for record in map(read_json, directory.glob("*.run.json"))}
    clusterings = {}
    for record in map(read_json, directory.glob("*.clusters.json")):
        # Memory would otherwise grow with cells × runs.
        for clustering in record["clusterings"]:
            del clustering["clusters"]
        clusterings[record["id"]] = record["clusterings"]
    clustering_errors = {
        record["id"]: record["reason"]
        for record in map(read_json, directory.glob("*.unclustered.json"))
    }
    scores = defaultdict(list)
    for path in sorted(directory.glob("*.scores.json")):
        for row in read_json(path):
            scores[row["id"]].append(row)
    embedding_summaries: dict[str, EmbeddingSummary] = {}
    for record in map(read_json, sorted(directory.glob("*.portrait.json"))):
        embedding_summaries.setdefault(record["id"], {}).update(record)
    return TaskRecords(runs, clusterings, clustering_errors, scores, embedding_summaries)


def aggregate_records(
    plan: PlanRecord, records: TaskRecords, workflow: WorkflowInfo
) -> tuple[Results, str]:
    """Join the records of the tasks to the planned runs.

    Parameters
    ----------
    plan
        The content of `plan.json`, which determines the rows and their order.
    records
        What the tasks wrote.
    workflow
        Copied to `run_info.json`.

    Returns
    -------
    results
        The tables and records to publish.
    summary_text
        The number of successful runs, and a line for each distinct failure.
    """
    run_rows, portraits = [], []
    score_rows: list[dict[str, object]] = []
    panel_rows: list[dict[str, object]] = []
    methods = {method_id: info.copy() for method_id, info in plan["methods"].items()}
    for run in plan["runs"]:
        draw = plan["draws"][run["draw"]]
        key = _build_run_key(run, draw)
        record = _resolve_run_record(run, records)
        cluster_counts = {
            "n_clusters_wanted": draw["n_clusters"],
            "n_clusters": _get_worst_cluster_count(
                records.clusterings.get(run["id"], []), draw["n_clusters"]
            ),
        }
        run_rows.append({**key, **record, **cluster_counts})
        recorded_rows = records.scores.get(run["id"], [])
        for rows, metric_ids, is_panel in (
            (score_rows, chain(*run["metrics"].values()), False),
            (panel_rows, run["panel_metrics"], True),
        ):
            table_rows = [row for row in recorded_rows if row.get("panel", False) == is_panel]
            rows += [{**key, **row} for row in _list_score_rows(metric_ids, record, table_rows)]
        figure_data = {
            **record.get("details", {}),
            **records.embedding_summaries.get(run["id"], {}),
        }
        if draw["replicate"] == 1 and figure_data:
            portraits.append(cast(RunPortrait, {**figure_data, **key}))
        if "versions" in record:
            methods[run["method"]]["versions"] = record["versions"]
        # A custom method's details may hold anything.
        if isinstance(device := figure_data.get("device"), str):
            method = methods[run["method"]]
            method["devices"] = sorted({*method.get("devices", []), device})

    info: RunInfo = {
        "format": FORMAT_VERSION,
        "version": __version__,
        "workflow": workflow,
        "options": plan["options"],
        "sources": plan["sources"],
        "designs": plan["designs"],
        "notes": plan["notes"],
        "targets": plan["targets"],
        "methods": methods,
        "metrics": plan["metrics"],
    }
    runs = pd.DataFrame(run_rows, columns=RUN_COLUMNS)
    runs = runs.astype(dict.fromkeys(INTEGER_RUN_COLUMNS, "Int64"))
    scores = pd.DataFrame(score_rows, columns=SCORE_COLUMNS)
    conditions = pd.DataFrame(map(_build_condition_row, plan["draws"].values())).drop_duplicates()
    panel_scores = pd.DataFrame(panel_rows, columns=SCORE_COLUMNS)
    results = Results(scores, runs, conditions, info, portraits, panel_scores)
    return results, _format_run_summary(runs, scores)


def _build_run_key(run: PlannedRun, draw: PlannedDraw) -> RunKey:
    return {
        "dataset": draw["dataset"],
        "scenario": draw["scenario"],
        "condition": draw["condition"],
        "replicate": draw["replicate"],
        "method": run["method"],
        "setting": run["setting"],
        "mode": run["mode"],
    }


def _resolve_run_record(run: PlannedRun, records: TaskRecords) -> RunRecord:
    """Return the run's record with its final status. A run without clusters has failed."""
    run_id = run["id"]
    if run["skipped"]:
        return {"status": "skipped", "reason": run["skipped"]}
    if run_id not in records.runs:
        return {"status": "failed", "reason": MISSING_RECORD_REASON}
    record = records.runs[run_id]
    if record["status"] == "ok" and run_id not in records.clusterings:
        cause = records.clustering_errors.get(run_id, MISSING_RECORD_REASON)
        return {**record, "status": "failed", "reason": f"it could not be clustered: {cause}"}
    return record


def _get_worst_cluster_count(
    clusterings: Sequence[ClusteringRecord], target_count: int | None
) -> int | None:
    """Of the clusterings that searched for `target_count`, return the count furthest from it."""
    if target_count is None:
        return None
    counts = [record["n_clusters"] for record in clusterings if "fixed" not in record["clustering"]]
    return max(counts, key=lambda count: abs(count - target_count), default=None)


def _list_score_rows(
    metric_ids: Iterable[str], record: RunRecord, recorded_rows: Sequence[ScoreRow]
) -> list[Mapping[str, object]]:
    """Return the rows of each planned metric, or one row with the status if it has none."""
    status = f"failed: {MISSING_RECORD_REASON}" if record["status"] == "ok" else record["status"]
    rows: list[Mapping[str, object]] = []
    for metric_id in metric_ids:
        metric_rows = [row for row in recorded_rows if row["metric"] == metric_id]
        rows += metric_rows or [{"metric": metric_id, "status": status}]
    return rows


def _build_condition_row(draw: PlannedDraw) -> dict[str, object]:
    draw_spec = DrawSpec.from_json(draw["spec"])
    sampling = draw_spec.sampling
    return {
        "dataset": draw["dataset"],
        "scenario": draw["scenario"],
        "condition": draw["condition"],
        "series": draw["series"],
        **{f"{data_type}_cells": spec.cells for data_type, spec in sampling.items()},
        **{f"{data_type}_depth": spec.depth for data_type, spec in sampling.items()},
        **{
            f"{MULTIOME}_{modality}_depth": depth
            for modality, depth in sampling[MULTIOME].depth_by_modality.items()
        },
        "extra_cells": sum(spec.extra_cells for spec in sampling.values()),
        "pilot_half": draw_spec.pilot_half,
        "panel_fraction": draw["panel_fraction"],
    }


def _format_run_summary(runs: pd.DataFrame, scores: pd.DataFrame) -> str:
    """Return the text of `summary.txt`."""
    success_count = (runs["status"] == "ok").sum()
    attempt_count = (runs["status"] != "skipped").sum()
    problem_counts: Counter[tuple[str, str, str]] = Counter()
    for run in runs[runs["status"] != "ok"].itertuples():
        problem_counts[run.status, run.method, run.reason] += 1
    for score in scores.itertuples():
        status, _, reason = score.status.partition(": ")
        if reason:
            problem_counts[status, f"{score.metric} of {score.method}", reason] += 1
    lines = [f"{success_count} of {attempt_count} method runs succeeded."]
    for (status, subject, reason), count in problem_counts.items():
        lines.append(f"{status.upper()}: {subject} ({count}x): {reason}")
    return "\n".join(lines) + "\n"
