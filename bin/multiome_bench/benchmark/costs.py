"""The cost model, which sizes the workflow's tasks and predicts a run's time and memory.

The CPU time and the peak memory of each stage, core method and core metric script are linear in
its cells and its stored entries. `benchmarks/estimates.py` fits the coefficients in costs.json.
"""

import os
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from multiome_bench.execution.method_script import MethodScript
from multiome_bench.io.files import read_json

type CostKind = Literal["stage", "method", "metric"]

COEFFICIENTS_PATH = Path(__file__).with_name("costs.json")
# Python's imports, numba's start-up and Nextflow's wrapper.
TASK_OVERHEAD_SECONDS = 1.3
# Nextflow's start-up, the plan and the report, which run in sequence.
RUN_OVERHEAD_SECONDS = 15
# The memory of an operation without coefficients: a base, and five copies of a CSR entry.
DEFAULT_MEMORY_MB = 1500
DEFAULT_BYTES_PER_ENTRY = 40
MIN_REQUESTED_MB = 1000
MEMORY_SAFETY_FACTOR = 1.5
# A task's CPUs double at each of these sizes of its draw. Small tasks gain more from running side
# by side.
CELL_COUNT_THRESHOLDS = 20_000, 50_000, 150_000
# workflows/integration.nf applies these too.
INPUT_BYTES_PER_CPU = 200_000_000
MAX_CPU_COUNT = 8
PARALLEL_FRACTION = 0.85


class Workload(NamedTuple):
    """The size of an operation. A cell counts once for each modality that is read."""

    cell_count: float
    entry_count: float = 0


class Cost(NamedTuple):
    """The cost of an operation. `unpredicted` names the parts that `cpu_seconds` omits."""

    cpu_seconds: float
    peak_mb: float
    unpredicted: frozenset[str] = frozenset()


class TaskResources(TypedDict):
    """What a task requests in its first attempt."""

    cpus: int
    memory_mb: int


class TaskEstimate(NamedTuple):
    """A task's cost without its start-up, and its resources."""

    cost: Cost
    resources: TaskResources


class Prediction(NamedTuple):
    """The cost of a run on `core_count` cores. Its `peak_mb` is that of its largest task."""

    cost: Cost
    wall_seconds: float
    core_count: int


def estimate_cost(kind: CostKind, name: str, workload: Workload) -> Cost:
    """Estimate the cost of a stage, a built-in method or a metric script, on one thread."""
    coefficients = _load_coefficients().get(f"{kind} {name}")
    if coefficients is None:
        return _estimate_unmeasured_cost(name, workload, DEFAULT_MEMORY_MB)
    cpu_seconds, peak_mb = (
        constant + per_cell * workload.cell_count + per_entry * workload.entry_count
        for constant, per_cell, per_entry in (coefficients["cpu_seconds"], coefficients["peak_mb"])
    )
    return Cost(cpu_seconds, peak_mb)


def estimate_method_cost(script: MethodScript, workload: Workload) -> Cost:
    """Estimate one run of a method. Outside the core, it has only its declared memory to go by."""
    if script.path is None and script.method.environment == "core":
        return estimate_cost("method", script.id, workload)
    return _estimate_unmeasured_cost(script.id, workload, script.method.memory_mb)


def sum_costs(costs: Iterable[Cost]) -> Cost:
    """Return the cost of operations that run one after another."""
    costs = list(costs)
    return Cost(
        sum(cost.cpu_seconds for cost in costs),
        max(cost.peak_mb for cost in costs),
        frozenset().union(*(cost.unpredicted for cost in costs)),
    )


def select_cpu_count(cell_count: int) -> int:
    """Return the CPUs of a task on a draw of `cell_count` cells."""
    return 1 << bisect_right(CELL_COUNT_THRESHOLDS, cell_count)


def select_analysis_cpu_count(input_bytes: int) -> int:
    """Return the CPUs of a task of ANALYZE, whose cell count is unknown before it starts."""
    return min(1 + input_bytes // INPUT_BYTES_PER_CPU, MAX_CPU_COUNT)


def estimate_task(costs: Iterable[Cost], cpu_count: int = 1) -> TaskEstimate:
    """Estimate a task that performs the operations of `costs` one after another."""
    cost = sum_costs(costs)
    # An unmeasured operation's memory is an upper bound already.
    memory_mb = cost.peak_mb * (1 if cost.unpredicted else MEMORY_SAFETY_FACTOR)
    return TaskEstimate(
        cost, {"cpus": cpu_count, "memory_mb": max(round(memory_mb), MIN_REQUESTED_MB)}
    )


def predict_run(
    phases: Sequence[Sequence[TaskEstimate]],
    core_count: int | None = None,
    memory_mb: float | None = None,
) -> Prediction:
    """Predict a local run.

    Parameters
    ----------
    phases
        The tasks of each phase, which start once the previous phase has ended.
    core_count, memory_mb
        What the tasks share. The defaults are this machine's.
    """
    core_count = core_count or os.process_cpu_count() or 1
    memory_mb = memory_mb or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**20
    wall_seconds: float = RUN_OVERHEAD_SECONDS
    costs = [Cost(RUN_OVERHEAD_SECONDS, 0)]
    for tasks in phases:
        total_seconds = longest_seconds = 0.0
        for cost, resources in tasks:
            thread_count = min(resources["cpus"], core_count)
            speedup = 1 / (1 - PARALLEL_FRACTION + PARALLEL_FRACTION / thread_count)
            seconds = TASK_OVERHEAD_SECONDS + cost.cpu_seconds / speedup
            concurrency = min(core_count // thread_count, memory_mb // resources["memory_mb"])
            total_seconds += seconds / max(concurrency, 1)
            longest_seconds = max(longest_seconds, seconds)
            costs += [cost, Cost(TASK_OVERHEAD_SECONDS, 0)]
        wall_seconds += max(total_seconds, longest_seconds)
    return Prediction(sum_costs(costs), wall_seconds, core_count)


@cache
def _load_coefficients() -> dict[str, dict[str, list[float]]]:
    return read_json(COEFFICIENTS_PATH)


def _estimate_unmeasured_cost(name: str, workload: Workload, base_mb: int) -> Cost:
    peak_mb = base_mb + DEFAULT_BYTES_PER_ENTRY * workload.entry_count / 2**20
    return Cost(0, peak_mb, frozenset([name]))
