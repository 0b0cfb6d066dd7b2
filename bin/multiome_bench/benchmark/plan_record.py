"""The record of a plan, `plan.json`, from which aggregation builds its rows and `run_info.json`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, TypedDict, cast

from multiome_bench.benchmark.plan import Plan, PlanOptions
from multiome_bench.benchmark.runs import expand_settings
from multiome_bench.benchmark.sampling import DrawSpecRecord
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.genomics.links import LinkTest
from multiome_bench.io.results import DesignInfo, MethodInfo, MetricInfo, OptionsInfo

if TYPE_CHECKING:
    from multiome_bench.benchmark.preparation import PreparedSummary
    from multiome_bench.io.results import BenchmarkDatasetInfo


class PlannedDraw(TypedDict):
    """The fields of a `Draw` that aggregation and the report read."""

    dataset: str
    scenario: str
    series: str
    condition: str
    replicate: int
    spec: DrawSpecRecord
    n_clusters: int | None
    paired_units: list[int]
    panel_fraction: float


class PlannedRun(TypedDict):
    """The fields of a `Run` that aggregation reads, with `draw` as the id of its draw."""

    id: str
    draw: str
    method: str
    setting: str
    mode: str
    metrics: dict[str, list[str]]
    panel_metrics: list[str]
    skipped: str


class PlanRecord(TypedDict):
    """The content of `plan.json`. All keys except `draws` and `runs` are those of `RunInfo`."""

    options: OptionsInfo
    sources: list[BenchmarkDatasetInfo]
    designs: list[DesignInfo]
    notes: dict[str, dict[str, list[str]]]
    targets: dict[str, dict[str, list[str]]]
    methods: dict[str, MethodInfo]
    metrics: dict[str, MetricInfo]
    draws: dict[str, PlannedDraw]
    runs: list[PlannedRun]


def build_plan_record(
    plan: Plan, summaries: Sequence[PreparedSummary], options: PlanOptions, link_test: LinkTest
) -> PlanRecord:
    """Convert `plan`, and the summaries and options that it was built from, to JSON values."""
    return {
        "options": cast(OptionsInfo, asdict(options) | {"link_test": asdict(link_test)}),
        "sources": [_drop_planning_keys(summary) for summary in summaries],
        "designs": [cast(DesignInfo, design.model_dump(by_alias=True)) for design in plan.designs],
        "notes": plan.notes,
        "targets": {
            dataset: {name: _list_quota_labels(plan, dataset, name) for name in notes_by_design}
            for dataset, notes_by_design in plan.notes.items()
        },
        "methods": {
            method_id: _build_method_info(script, plan)
            for method_id, script in plan.methods.items()
        },
        "metrics": {
            metric_id: cast(MetricInfo, asdict(script.metrics[metric_id]))
            for metric_id, script in plan.scheduled_metrics.items()
        },
        "draws": {draw.id: cast(PlannedDraw, asdict(draw)) for draw in plan.draws},
        "runs": [cast(PlannedRun, vars(run) | {"draw": run.draw.id}) for run in plan.runs],
    }


def _drop_planning_keys(summary: PreparedSummary) -> BenchmarkDatasetInfo:
    planning_keys = "units", "entries_by_assay"
    dataset_info = {key: value for key, value in summary.items() if key not in planning_keys}
    return cast("BenchmarkDatasetInfo", dataset_info)


def _list_quota_labels(plan: Plan, dataset: str, design_name: str) -> list[str]:
    """Return the cell types that a design fixes or excludes in any of its draws."""
    labels: set[str] = set()
    for draw in plan.draws:
        if (draw.dataset, draw.scenario) == (dataset, design_name):
            for spec in draw.spec.sampling.values():
                labels.update(spec.quotas)
    return sorted(labels)


def _build_method_info(script: MethodScript, plan: Plan) -> MethodInfo:
    settings = {design.name: expand_settings(design, script) for design in plan.designs}
    parameters = {"defaults": script.get_defaults(), "settings": settings}
    return cast(MethodInfo, asdict(script.method) | parameters)
