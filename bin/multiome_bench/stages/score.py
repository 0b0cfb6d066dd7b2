"""Score the results of one method with one or more metric scripts."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from multiome_bench.execution.child_process import OUT_OF_MEMORY_STATUS, run_in_child
from multiome_bench.execution.evaluation import ScoreRow, score_case, score_run_output
from multiome_bench.execution.registry import load_metric_script
from multiome_bench.io.artifacts.run_output import read_run_output
from multiome_bench.io.files import write_json


class ScoredRun(TypedDict):
    """The name of a run's inputs and truth, and whether its tables are published."""

    inputs_name: str
    publish: bool


def main(
    id: str,
    metrics: dict[str, list[str]],
    runs: dict[str, ScoredRun],
    label_keys: list[str],
    mixing: list[str],
    score_panel: bool = False,
    link_test: dict[str, Any] | None = None,
    seed: int = 0,
    is_last_attempt: bool = False,
) -> None:
    """Write `<id>.<script>.scores.json`, with the scores of each of `runs`, which are keyed by id.

    `metrics` has the ids of the metrics by script. The scripts share one process and one file, and
    get one each if that process crashes. `is_last_attempt` is whether Nextflow would discard the
    other scripts' scores if one ran out of memory.
    """

    def score_run(
        scripts: Iterable[str], run_id: str, inputs_name: str, publish: bool
    ) -> Iterator[ScoreRow]:
        output = read_run_output(run_id, inputs_name)
        metrics_by_module = {load_metric_script(name): metrics[name] for name in scripts}
        if all(module.SCRIPT.per != "run" for module in metrics_by_module):
            yield from score_run_output(
                metrics_by_module, output, label_keys, mixing, score_panel=score_panel
            )
            return

        from multiome_bench.genomics.links import LinkTest
        from multiome_bench.metrics._run_context import RunContext

        context = RunContext(
            run_id,
            Path(inputs_name),
            output.truth,
            output.effective_clusters,
            publish,
            LinkTest(**link_test or {}),
            seed,
        )
        for module, metric_ids in metrics_by_module.items():
            yield from score_case(module, metric_ids, context)

    def write_scores(*scripts: str) -> None:
        rows = [
            {"id": run_id, **row}
            for run_id, run in runs.items()
            for row in score_run(scripts, run_id, **run)
        ]
        write_json(Path(f"{id}.{scripts[0]}.scores.json"), rows, None)

    if len(metrics) == 1:
        write_scores(*metrics)
    elif run_in_child(partial(write_scores, *metrics)).code:
        for script in metrics:
            child = run_in_child(partial(write_scores, script))
            if child.is_out_of_memory and not is_last_attempt:
                sys.exit(OUT_OF_MEMORY_STATUS)
