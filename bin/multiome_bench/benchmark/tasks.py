"""Converting a plan to the tasks of the workflow.

A task's `arguments` hold only what its result depends on, because `-resume` hashes them.
Short operations share a task, since each task starts Python anew.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import batched
from math import inf
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from multiome_bench.benchmark.conditions import Draw
from multiome_bench.benchmark.costs import (
    Cost,
    TaskEstimate,
    TaskResources,
    estimate_cost,
    estimate_method_cost,
    estimate_task,
    select_cpu_count,
    sum_costs,
)
from multiome_bench.benchmark.design import Design
from multiome_bench.benchmark.objectives import list_objectives
from multiome_bench.benchmark.plan import Plan
from multiome_bench.benchmark.runs import DEFAULT_SETTING, Run
from multiome_bench.benchmark.sampling import DrawSpecRecord
from multiome_bench.benchmark.workloads import (
    estimate_embedding_workload,
    estimate_input_workload,
    estimate_paired_workload,
    estimate_scoring_workload,
)
from multiome_bench.execution.method_script import MethodRequirements
from multiome_bench.execution.registry import load_metric_script
from multiome_bench.genomics.links import LinkTest
from multiome_bench.utils.identifiers import build_file_name, derive_seed, is_swept

if TYPE_CHECKING:
    from multiome_bench.benchmark.preparation import PreparedSummary

# The predicted CPU time up to which operations share a task.
MAX_SHARED_SECONDS = 30
# Nextflow passes all output files of a remote task to one `ls`, whose arguments are limited.
MAX_RUNS_PER_GROUP = 1000
MAX_DRAWS_PER_TASK = 100


class DrawArguments(TypedDict):
    """The arguments of the stage `draw`."""

    id: str
    n_clusters: int | None
    spec: DrawSpecRecord
    other_specs: dict[str, DrawSpecRecord]


class DrawTask(TypedDict):
    """One task of DRAW."""

    dataset: str
    requirements: TaskResources
    arguments: DrawArguments


class LinksArguments(TypedDict):
    """The arguments of the stage `links`. `test` holds the fields of `LinkTest`."""

    id: str
    units: list[int]
    test: dict[str, Any]
    seed: int


class LinksTask(TypedDict):
    """One task of LINKS."""

    dataset: str
    requirements: TaskResources
    arguments: LinksArguments


class IntegrateArguments(TypedDict):
    """One item of the argument `runs` of the stage `integrate`."""

    id: str
    inputs_name: str
    n_clusters: int | None
    parameters: dict[str, Any]
    seed: int


class ClusterArguments(TypedDict):
    """One item of the argument `runs` of the stage `cluster`."""

    id: str
    n_clusters: int | None
    algorithms: Sequence[str]
    resolutions: Sequence[str | float]
    seed: int


class ExternalMethod(TypedDict):
    """The fields of a `MethodManifest` that the workflow reads."""

    container: str | None
    command: str | None
    files: list[str]
    embeddings: str | None


class RunRequirements(MethodRequirements, TaskResources):
    """A method's requirements, with the resources of one of its tasks."""


class RunTask(TypedDict):
    """One run, which passes through EXTERNAL, INTEGRATE, CLUSTER and SUMMARIZE_EMBEDDING.

    The runs of a `group` differ only in their draw, and are clustered and scored together. The
    runs of a `batch` share a task of INTEGRATE, whose `requirements` each of them has.
    """

    id: str
    dataset: str
    inputs_name: str
    method: str
    custom_method_file: str | None
    external: ExternalMethod | None
    reads_truth: bool
    reads_labels: bool
    requirements: RunRequirements
    integrate: IntegrateArguments
    cluster: ClusterArguments
    cluster_requirements: TaskResources
    batch: str
    batch_size: int
    group: str
    group_size: int
    summarize_embedding: bool
    # Whether its tables of links and markers are published.
    publish: bool


class ScoreArguments(TypedDict):
    """The arguments of the stage `score`, except for `runs`."""

    id: str
    metrics: dict[str, list[str]]
    label_keys: list[str]
    mixing: Sequence[str]
    score_panel: bool
    link_test: NotRequired[dict[str, Any]]
    seed: NotRequired[int]


class ScoreRequirements(TaskResources):
    """The resources of a task of SCORE, with the name of its image and its environment."""

    name: str
    environment: str


class ScoreTask(TypedDict):
    """One task of SCORE: some metric scripts on one group of runs.

    The workflow adds the group's successful runs to `arguments`, except for `excluded_run_ids`.
    `links_id` is the id of a `LinksTask`, or empty if the scripts need no true links.
    """

    group: str
    reads_counts: bool
    links_id: str
    requirements: ScoreRequirements
    excluded_run_ids: list[str]
    arguments: ScoreArguments


class WorkflowTasks(TypedDict):
    """The content of `tasks.json`. `objectives` are the valid values of `--objective`."""

    draws: list[DrawTask]
    links: list[LinksTask]
    runs: list[RunTask]
    scores: list[ScoreTask]
    objectives: list[str]


def build_tasks(
    plan: Plan,
    summaries: Sequence[PreparedSummary],
    link_test: LinkTest,
    seed: int,
    replaced_images: Collection[str] = (),
) -> tuple[WorkflowTasks, list[TaskEstimate]]:
    """Build the tasks that execute `plan`, and estimate each of them.

    Parameters
    ----------
    plan
        The plan. Its skipped runs get no task.
    summaries
        The summary of each dataset, from which costs are estimated.
    link_test, seed
        The test and the seed with which both true and predicted links are called.
    replaced_images
        The names of the images that the user replaces. Such a metric script shares no task.
    """
    summary_by_dataset = {summary["dataset"]: summary for summary in summaries}
    design_by_name = {design.name: design for design in plan.designs}
    builder = _TaskBuilder(plan, link_test, seed, replaced_images, _select_summarized_run_ids(plan))
    for draws in _group_draws(plan.draws):
        builder.add_draws(draws, summary_by_dataset[draws[0].dataset])
    for group, runs in _group_runs(plan.scheduled_runs).items():
        design = design_by_name[runs[0].draw.scenario]
        summary = summary_by_dataset[runs[0].draw.dataset]
        builder.add_runs(group, runs, design, summary)
        builder.add_scores(group, runs, design, summary)
    tasks: WorkflowTasks = {
        "draws": builder.draws,
        "links": list(builder.links.values()),
        "runs": builder.runs,
        "scores": builder.scores,
        "objectives": list_objectives(plan, summaries),
    }
    return tasks, builder.estimates


def build_true_links_id(dataset: str, paired_units: Sequence[int]) -> str:
    """Return the id of the task of LINKS that calls the true links of a draw's `paired_units`."""
    return build_file_name(dataset, "truth", derive_seed(paired_units))


def _group_draws(draws: Sequence[Draw]) -> list[Sequence[Draw]]:
    """Return the draws of each task: a replicate of a nested design, or else a single draw."""
    draws_by_key = defaultdict(list)
    for draw in draws:
        key = (draw.dataset, draw.scenario, draw.replicate) if draw.spec.nested else draw.id
        draws_by_key[key].append(draw)
    return [
        task_draws
        for key_draws in draws_by_key.values()
        for task_draws in batched(key_draws, MAX_DRAWS_PER_TASK, strict=False)
    ]


def _group_runs(runs: Sequence[Run]) -> dict[str, Sequence[Run]]:
    """Return named groups of at most `MAX_RUNS_PER_GROUP` runs that differ only in their draw."""
    runs_by_key = defaultdict(list)
    for run in runs:
        key = run.draw.dataset, run.draw.scenario, run.method, run.setting, run.mode
        runs_by_key[key].append(run)
    return {
        build_file_name(*key, *([index] if index else [])): group_runs
        for key, key_runs in runs_by_key.items()
        for index, group_runs in enumerate(batched(key_runs, MAX_RUNS_PER_GROUP, strict=False))
    }


def _pack_operations(costs: Mapping[str, Cost]) -> Iterator[list[str]]:
    """Split the keys of `costs`, in order, into tasks of at most `MAX_SHARED_SECONDS`.

    An operation that takes longer, or whose time is unknown, has a task to itself.
    """
    keys: list[str] = []
    total_seconds = 0.0
    for key, cost in costs.items():
        seconds = inf if cost.unpredicted else cost.cpu_seconds
        if keys and total_seconds + seconds > MAX_SHARED_SECONDS:
            yield keys
            keys, total_seconds = [], 0
        keys.append(key)
        total_seconds += seconds
    yield keys


def _select_group_cpu_count(runs: Sequence[Run]) -> int:
    return select_cpu_count(max(run.draw.spec.cell_count for run in runs))


@dataclass
class _TaskBuilder:
    """Collects the tasks of each process, and the estimates of all. See `build_tasks`."""

    plan: Plan
    link_test: LinkTest
    seed: int
    replaced_images: Collection[str]
    summarized_run_ids: set[str]
    draws: list[DrawTask] = field(default_factory=list)
    links: dict[str, LinksTask] = field(default_factory=dict)
    runs: list[RunTask] = field(default_factory=list)
    scores: list[ScoreTask] = field(default_factory=list)
    estimates: list[TaskEstimate] = field(default_factory=list)

    def add_draws(self, draws: Sequence[Draw], summary: PreparedSummary) -> None:
        """Add one task of DRAW."""
        specs = {draw.id: cast(DrawSpecRecord, asdict(draw.spec)) for draw in draws}
        workloads = (estimate_paired_workload(draw.spec.cell_count, summary) for draw in draws)
        costs = [estimate_cost("stage", "draw", workload) for workload in workloads]
        arguments: DrawArguments = {
            "id": draws[0].id,
            "n_clusters": draws[0].n_clusters,
            "spec": specs.pop(draws[0].id),
            "other_specs": specs,
        }
        resources = self._add_estimate(costs)
        self.draws.append(
            {"dataset": draws[0].dataset, "requirements": resources, "arguments": arguments}
        )

    def add_runs(
        self, group: str, runs: Sequence[Run], design: Design, summary: PreparedSummary
    ) -> None:
        """Add the `runs` of `group`, which pass from the method to the summary of its embedding."""
        script = self.plan.methods[runs[0].method]
        external: ExternalMethod | None = None
        if manifest := script.manifest:
            external = {
                "container": manifest.container,
                "command": manifest.command,
                "files": manifest.files,
                "embeddings": manifest.embeddings,
            }
        workloads = {run.id: estimate_embedding_workload(run.draw.spec, run.mode) for run in runs}
        cluster_resources = self._add_estimate(
            [estimate_cost("stage", "cluster", workload) for workload in workloads.values()],
            _select_group_cpu_count(runs),
        )
        for run_id in workloads.keys() & self.summarized_run_ids:
            self._add_estimate([estimate_cost("stage", "summarize_embedding", workloads[run_id])])

        for batch, resources in self._batch_runs(runs, summary):
            for run in batch:
                # DRAW writes the run's inputs and truth under this name.
                inputs_name = f"{run.draw.id}.{run.mode}"
                task: RunTask = {
                    "id": run.id,
                    "dataset": run.draw.dataset,
                    "inputs_name": inputs_name,
                    "method": run.method,
                    "custom_method_file": script.path.name if script.path else None,
                    "external": external,
                    "reads_truth": script.method.reads_truth,
                    "reads_labels": script.method.needs_labels,
                    "requirements": {**script.get_requirements(), **resources},
                    "integrate": {
                        "id": run.id,
                        "inputs_name": inputs_name,
                        "n_clusters": run.draw.n_clusters,
                        "parameters": (manifest.parameters if manifest else {}) | run.parameters,
                        "seed": derive_seed(run.draw.spec.seed, "integrate"),
                    },
                    "cluster": {
                        "id": run.id,
                        "n_clusters": run.draw.n_clusters,
                        "algorithms": design.clustering.algorithms,
                        "resolutions": design.clustering.resolutions,
                        "seed": derive_seed(run.draw.spec.seed, "cluster"),
                    },
                    "cluster_requirements": cluster_resources,
                    "batch": batch[0].id,
                    "batch_size": len(batch),
                    "group": group,
                    "group_size": len(runs),
                    "summarize_embedding": run.id in self.summarized_run_ids,
                    "publish": run.draw.replicate == 1,
                }
                self.runs.append(task)

    def add_scores(
        self, group: str, runs: Sequence[Run], design: Design, summary: PreparedSummary
    ) -> None:
        """Add the tasks of SCORE for the `runs` of `group`, and those of LINKS that they need."""
        costs_by_key: dict[Hashable, dict[str, Cost]] = defaultdict(dict)
        for name in dict.fromkeys(name for run in runs for name in run.metrics):
            script = load_metric_script(name).SCRIPT
            scored_runs = [run for run in runs if name in run.metrics]
            workloads = (
                estimate_scoring_workload(script, run.draw.spec, run.mode, summary)
                for run in scored_runs
            )
            # Scripts can share a task if they have the same image, files and arguments.
            key = (
                name if name in self.replaced_images else script.environment,
                tuple(run.id for run in scored_runs),
                (script.per == "run", script.calls_links, _scores_panel(name, scored_runs[0])),
            )
            costs_by_key[key][name] = sum_costs(
                estimate_cost("metric", name, workload) for workload in workloads
            )
        for costs in costs_by_key.values():
            for names in _pack_operations(costs):
                task_costs = {name: costs[name] for name in names}
                self._add_score_task(group, task_costs, runs, design, summary)

    def _add_estimate(self, costs: Sequence[Cost], cpu_count: int = 1) -> TaskResources:
        self.estimates.append(estimate_task(costs, cpu_count))
        return self.estimates[-1].resources

    def _batch_runs(
        self, runs: Sequence[Run], summary: PreparedSummary
    ) -> Iterator[tuple[list[Run], TaskResources]]:
        """Yield the runs and the resources of each task of INTEGRATE for one group."""
        script = self.plan.methods[runs[0].method]
        run_by_id = {run.id: run for run in runs}
        costs_by_key: dict[Hashable, dict[str, Cost]] = defaultdict(dict)
        for run in runs:
            workload = estimate_input_workload(
                run.draw.spec, run.mode, summary, with_activity=script.method.reads_activity
            )
            # A further replicate must leave the earlier tasks as they are. The labels of all draws
            # have one file name.
            key = run.id if script.method.needs_labels else run.draw.replicate
            cpu_count = select_cpu_count(run.draw.spec.cell_count)
            costs_by_key[key, cpu_count][run.id] = estimate_method_cost(script, workload)
        for costs in costs_by_key.values():
            for run_ids in _pack_operations(costs):
                batch = [run_by_id[run_id] for run_id in run_ids]
                batch_costs = [costs[run_id] for run_id in run_ids]
                yield batch, self._add_estimate(batch_costs, _select_group_cpu_count(batch))

    def _add_score_task(
        self,
        group: str,
        costs: Mapping[str, Cost],
        runs: Sequence[Run],
        design: Design,
        summary: PreparedSummary,
    ) -> None:
        """Add one task for the metric scripts that are the keys of `costs`."""
        first_name, *other_names = costs
        script = load_metric_script(first_name).SCRIPT
        first_run = next(run for run in runs if first_name in run.metrics)
        arguments: ScoreArguments = {
            "id": f"{group}.{first_name}" + (f"+{len(other_names)}" if other_names else ""),
            "metrics": {name: first_run.metrics[name] for name in costs},
            "label_keys": summary["label_keys"],
            "mixing": design.mixing,
            "score_panel": _scores_panel(first_name, first_run),
        }
        if script.calls_links:
            arguments |= {"link_test": asdict(self.link_test), "seed": self.seed}
        task: ScoreTask = {
            "group": group,
            "reads_counts": script.per == "run",
            "links_id": self._add_links_task(runs[0].draw, summary) if script.calls_links else "",
            "requirements": {
                "name": script.environment if other_names else first_name,
                "environment": script.environment,
                **self._add_estimate(list(costs.values()), _select_group_cpu_count(runs)),
            },
            "excluded_run_ids": [run.id for run in runs if first_name not in run.metrics],
            "arguments": arguments,
        }
        self.scores.append(task)

    def _add_links_task(self, draw: Draw, summary: PreparedSummary) -> str:
        """Add the task that calls the true links of `draw` unless it exists, and return its id."""
        links_id = build_true_links_id(draw.dataset, draw.paired_units)
        if links_id not in self.links:
            cell_count = draw.n_paired or draw.spec.cell_count
            workload = estimate_paired_workload(cell_count, summary, ("rna", "atac"))
            cost = estimate_cost("stage", "links", workload)
            self.links[links_id] = {
                "dataset": draw.dataset,
                "requirements": self._add_estimate([cost], select_cpu_count(cell_count)),
                "arguments": {
                    "id": links_id,
                    "units": draw.paired_units,
                    "test": asdict(self.link_test),
                    "seed": self.seed,
                },
            }
        return links_id


def _scores_panel(script_name: str, run: Run) -> bool:
    return not load_metric_script(script_name).SCRIPT.metrics.keys().isdisjoint(run.panel_metrics)


def _select_summarized_run_ids(plan: Plan) -> set[str]:
    """Select the runs whose embeddings the report plots.

    For each scenario, method, setting and mode, this is the first replicate of the condition with
    the most reads. Swept settings are represented by the default setting, or else by the last.
    """
    candidates = defaultdict(list)
    for run in plan.scheduled_runs:
        # The other controls embed noise or the labels themselves.
        if plan.methods[run.method].method.control in (None, "baseline"):
            setting = DEFAULT_SETTING if is_swept(run.setting) else run.setting
            key = run.draw.dataset, run.draw.scenario, run.method, setting, run.mode
            candidates[key].append(run)

    def get_priority(run: Run) -> tuple[float, ...]:
        relative_reads = sum(spec.cells * spec.depth for spec in run.draw.spec.sampling.values())
        return relative_reads, -run.draw.replicate, run.setting == DEFAULT_SETTING

    return {max(reversed(runs), key=get_priority).id for runs in candidates.values()}
