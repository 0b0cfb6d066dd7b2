"""Validate the whole benchmark before any draw, and list its tasks for the workflow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from multiome_bench.benchmark.plan import PlanOptions
from multiome_bench.benchmark.workflow_plan import plan_workflow
from multiome_bench.genomics.links import build_link_test
from multiome_bench.io.files import read_json, write_json


def main(
    designs: list[str],
    summaries: list[str],
    custom_methods: list[str],
    options: dict[str, Any],
    links: dict[str, Any],
    isolated: bool = False,
    replaced_images: Sequence[str] = (),
) -> None:
    """Write `tasks.json` for the workflow and `plan.json` for the aggregation.

    Parameters
    ----------
    designs, summaries, custom_methods
        The paths of the staged files.
    options
        The fields of `PlanOptions`.
    links
        The arguments of `build_link_test`.
    isolated
        Whether each task runs in a separate container or conda environment.
    replaced_images
        The names in --images.
    """
    tasks, plan_record = plan_workflow(
        [Path(path) for path in designs],
        [read_json(Path(path)) for path in summaries],
        [Path(path) for path in custom_methods],
        PlanOptions(**options),
        build_link_test(**links),
        isolated=isolated,
        replaced_images=replaced_images,
    )
    write_json(Path("tasks.json"), tasks, indent=None)
    write_json(Path("plan.json"), plan_record, indent=None)
