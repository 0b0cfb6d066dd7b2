"""Run one method in a child process for each draw, and record its results or its failures."""

import signal
import sys
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from multiome_bench.errors import format_error
from multiome_bench.execution.child_process import OUT_OF_MEMORY_STATUS, ChildExit, run_in_child
from multiome_bench.execution.registry import load_method
from multiome_bench.execution.runner import RunRecord, run_method, validate_result
from multiome_bench.io.artifacts import store
from multiome_bench.io.artifacts.packed_counts import load_unpacking_kernel
from multiome_bench.io.artifacts.scrna_labels import read_scrna_labels
from multiome_bench.io.files import read_json, write_json
from multiome_bench.numerics.devices import require_gpu
from multiome_bench.utils.environments import enable_pandas_3_behavior
from multiome_bench.utils.versions import get_imported_versions

if TYPE_CHECKING:
    from multiome_bench.benchmark.tasks import IntegrateArguments

INPUTS_DIRECTORY = Path("inputs")
STAGED_DIRECTORY = Path("staged")


def main(
    method: str,
    runs: list[IntegrateArguments],
    timeout_seconds: float,
    gpu: bool = False,
    is_last_attempt: bool = False,
) -> None:
    """Write `<id>.run.json` for each of `runs`, and its result if there is one.

    Parameters
    ----------
    method
        The id of a built-in method, or the path of a custom one.
    runs
        Each reads `inputs/<inputs_name>`.
    timeout_seconds
        The time limit of each run.
    gpu
        Whether the task was given a GPU, which the method must then use.
    is_last_attempt
        Whether Nextflow would discard the other runs' results if one ran out of memory.
    """
    enable_pandas_3_behavior()
    if gpu:
        require_gpu()
    load_unpacking_kernel()
    if len(runs) > 1:
        # Only methods of the core share a task, and their imports neither fail nor start threads.
        load_method(method)
        # The children inherit its cache.
        get_imported_versions()
    # Every run counts the shared start-up, so that its time does not depend on the other runs.
    startup_seconds = time.process_time()
    for run in runs:
        run_id = run["id"]
        child = run_in_child(partial(_run_and_record, method, run), timeout_seconds)
        if child.is_out_of_memory and not (is_last_attempt and len(runs) > 1):
            sys.exit(OUT_OF_MEMORY_STATUS)
        record = _read_outcome(run_id, child, timeout_seconds)
        if record["status"] != "ok":
            Path(f"{run_id}.result.h5ad").unlink(missing_ok=True)
        costs = {
            "seconds": round(startup_seconds + child.seconds, 2),
            "cpu_seconds": round(startup_seconds + child.cpu_seconds, 2),
            "peak_memory_mb": round(child.peak_mb),
        }
        write_json(Path(f"{run_id}.run.json"), {"id": run_id, **costs, **record})


def _get_outcome_path(run_id: str) -> Path:
    return Path(f"{run_id}.outcome.json")


def _read_outcome(run_id: str, child: ChildExit, timeout_seconds: float) -> RunRecord:
    if child.is_timeout:
        return {"status": "timeout", "reason": f"stopped after {timeout_seconds:g} seconds"}
    if child.is_out_of_memory:
        return {"status": "failed", "reason": "it was killed, most often for lack of memory"}
    if child.code < 0:
        return {"status": "failed", "reason": f"crashed: {signal.strsignal(-child.code)}"}
    if child.code or not _get_outcome_path(run_id).exists():
        return {"status": "failed", "reason": f"exited with status {child.code}"}
    record: RunRecord = read_json(_get_outcome_path(run_id))
    return record


def _run_and_record(method: str, run: IntegrateArguments) -> None:
    record: RunRecord
    try:
        record = {"status": "ok", **_run_and_write(method, **run)}
    except Exception as error:  # any exception of a method becomes the reason in its row
        traceback.print_exc()
        record = {"status": "failed", "reason": format_error(error)}
    write_json(_get_outcome_path(run["id"]), record)


def _run_and_write(
    method: str,
    id: str,
    inputs_name: str,
    parameters: dict[str, Any],
    n_clusters: int | None,
    seed: int,
) -> RunRecord:
    script = load_method(method)
    data = store.read_inputs(
        INPUTS_DIRECTORY / inputs_name,
        with_activity=script.method.reads_activity,
        n_clusters=n_clusters,
    )
    if script.method.reads_truth:
        # The workflow stages the truth for these controls alone.
        truth_path = STAGED_DIRECTORY / f"{inputs_name}.csv"
        data = replace(
            data, truth=store.read_control_truth(truth_path, STAGED_DIRECTORY / "source")
        )
    if script.method.needs_labels:
        data = replace(data, labels=read_scrna_labels(STAGED_DIRECTORY, data.rna.cells.index))

    record: RunRecord
    if script.manifest is None:
        result = run_method(script, data, seed=seed, parameters=parameters)
        record = {"versions": get_imported_versions()}
    else:
        from multiome_bench.execution.external_results import read_external_result

        external_result, record = read_external_result(STAGED_DIRECTORY, data)
        if external_result is None:
            return record
        result = validate_result(script, data, external_result)
    store.write_result(Path(f"{id}.result.h5ad"), result, data.cells)
    for modality, imputation in result.imputed.items():
        path = Path(f"{id}.imputed_{modality}.h5ad")
        store.write_imputation(path, imputation, getattr(data, modality).features.index)
    cluster_count = None if result.clusters is None else len(set(result.clusters))
    return {"n_clusters_own": cluster_count, "details": dict(result.details), **record}
