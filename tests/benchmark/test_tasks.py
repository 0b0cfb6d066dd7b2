"""Which operations share a task, and what tasks request."""

from collections import defaultdict
from pathlib import Path

import pytest

from multiome_bench.benchmark import costs
from multiome_bench.benchmark.plan import PlanOptions, build_plan
from multiome_bench.benchmark.tasks import build_tasks
from multiome_bench.genomics.links import LinkTest

CUSTOM_METHOD = Path(__file__).parents[2] / "examples/ridge_map.py"
DESIGN = """
modes: [multiome-guided]
scRNA: {{cells: 500}}
snATAC: {{cells: 500}}
multiome: {{cells: {}}}
"""


@pytest.fixture
def plan_tasks(write_design, build_summary):
    def plan_tasks(cell_counts, replicates=2, custom_paths=(), replaced_images=()):
        summaries = [build_summary({"only": 4_000_000})]
        metrics = ["ari", "kbet", "clisi", "link_f1", "imputed_rna"]
        options = PlanOptions(["bridge"], metrics, controls=False, replicates=replicates)
        design_path = write_design(DESIGN.format(cell_counts))
        plan = build_plan([design_path], summaries, custom_paths, options)
        return build_tasks(plan, summaries, LinkTest(), 0, replaced_images)[0]

    return plan_tasks


def list_batches(tasks, method="bridge"):
    batches = defaultdict(list)
    for run in tasks["runs"]:
        if run["method"] == method:
            batches[run["batch"]].append(run["id"])
    return list(batches.values())


def test_the_short_runs_of_a_replicate_share_a_task_unless_the_method_is_custom(plan_tasks):
    tasks = plan_tasks([100, 200, 300], custom_paths=[CUSTOM_METHOD])
    assert [len(batch) for batch in list_batches(tasks)] == [3, 3]
    assert [len(batch) for batch in list_batches(tasks, "ridge_map")] == [1] * 6
    assert {run["requirements"]["cpus"] for run in tasks["runs"]} == {1}
    assert list_batches(plan_tasks([100, 200, 300], replicates=3))[:2] == list_batches(tasks)


def test_large_draws_fan_out_and_get_more_cpus_and_memory(plan_tasks):
    tasks = plan_tasks([100, 20_000, 1_000_000, 2_000_000], replicates=1)
    assert [len(batch) for batch in list_batches(tasks)] == [1] * 4
    requirements = [run["requirements"] for run in tasks["runs"]]
    assert [resources["cpus"] for resources in requirements] == [1, 2, 8, 8]
    assert requirements[3]["memory_mb"] > 1.8 * requirements[2]["memory_mb"]
    assert all(
        len(task["arguments"]["metrics"]) == 1 for task in tasks["scores"] if task["reads_counts"]
    )


def test_metrics_share_a_task_if_they_have_the_same_inputs_and_image(plan_tasks):
    tasks = plan_tasks([100], replaced_images=["kbet"])["scores"]
    images = {tuple(task["arguments"]["metrics"]): task["requirements"]["name"] for task in tasks}
    assert images == {
        ("clisi", "contingency"): "core",
        ("kbet",): "kbet",
        ("links",): "links",
        ("imputed_rna",): "imputed_rna",
    }


@pytest.mark.parametrize(
    ("task_count", "cpu_count", "core_count", "memory_mb", "expected_seconds"),
    [
        (8, 1, 4, 64_000, 2000),
        (8, 1, 4, 2500, 4000),
        (1, 1, 4, 64_000, 1000),
        (2, 8, 2, 64_000, 2 * 575),
    ],
)
def test_cores_memory_and_the_longest_task_limit_the_predicted_time(
    task_count, cpu_count, core_count, memory_mb, expected_seconds
):
    task = costs.TaskEstimate(costs.Cost(1000, 700), {"cpus": cpu_count, "memory_mb": 1000})
    prediction = costs.predict_run([[task] * task_count], core_count, memory_mb)
    assert prediction.wall_seconds == pytest.approx(expected_seconds, abs=30)
    assert prediction.cost[:2] == (pytest.approx(1000 * task_count, abs=30), 700)
