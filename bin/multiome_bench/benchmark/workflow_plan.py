"""Planning a benchmark for the workflow: its tasks, and the record of what was planned."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from multiome_bench.benchmark.plan import PlanOptions, build_plan, check_plan_installed
from multiome_bench.benchmark.plan_record import PlanRecord, build_plan_record
from multiome_bench.benchmark.tasks import WorkflowTasks, build_tasks
from multiome_bench.genomics.links import LinkTest

if TYPE_CHECKING:
    from multiome_bench.benchmark.preparation import PreparedSummary


def plan_workflow(
    design_paths: Sequence[Path],
    summaries: Sequence[PreparedSummary],
    custom_method_paths: Sequence[Path],
    options: PlanOptions,
    link_test: LinkTest,
    *,
    isolated: bool,
    replaced_images: Collection[str] = (),
) -> tuple[WorkflowTasks, PlanRecord]:
    """Build a plan, and convert it to the contents of `tasks.json` and `plan.json`.

    Parameters
    ----------
    design_paths, summaries, custom_method_paths, options
        As for `build_plan`. The order of `summaries` does not affect the result.
    link_test
        The test with which links are called.
    isolated
        Whether each task runs in a separate environment. If not, the packages of all scheduled
        methods and metrics must be installed in this one.
    replaced_images
        As for `build_tasks`.
    """
    summaries = sorted(summaries, key=lambda summary: summary["dataset"])
    plan = build_plan(design_paths, summaries, custom_method_paths, options)
    if not isolated:
        check_plan_installed(plan)
    tasks, _ = build_tasks(plan, summaries, link_test, options.seed, replaced_images)
    return tasks, build_plan_record(plan, summaries, options, link_test)
