"""Running one method and validating its result."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Literal, TypedDict

from multiome_bench.contract import Inputs, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.numerics.devices import is_gpu_required, select_device


class RunRecord(TypedDict, total=False):
    """The content of `<id>.run.json`. A failed run has a `reason`, and no `details`."""

    id: str
    status: Literal["ok", "failed", "timeout", "skipped"]
    reason: str
    seconds: float | None
    cpu_seconds: float | None
    peak_memory_mb: int | None
    n_clusters_own: int | None
    details: Mapping[str, Any]
    versions: dict[str, str]


def run_method(
    script: MethodScript, data: Inputs, *, seed: int, parameters: Mapping[str, Any]
) -> Result:
    """Call the method with `parameters`, and return its result once it passes `validate_result`."""
    if script.method.can_use_gpu and is_gpu_required() and find_spec("torch"):
        # Raises before any preprocessing, and for custom methods too.
        select_device()
    return validate_result(script, data, script.run(data, seed=seed, **parameters))


def validate_result(script: MethodScript, data: Inputs, result: object) -> Result:
    """Return `result`, or raise UnsuitableDataError if its type, shape or imputations are wrong."""
    if not isinstance(result, Result):
        raise UnsuitableDataError(
            f"the method returns a {type(result).__name__}, not Result(embedding)"
        )
    result.check(len(data.cells))
    result.check_imputations(data, script.method.imputes)
    try:
        json.dumps({**result.details}, default=str)
    except (TypeError, ValueError) as error:
        raise UnsuitableDataError(f"`details` must be a mapping for JSON: {error}") from error
    if script.path is not None and result.details:
        # The report interprets the top-level keys, and only those of built-in methods are known.
        return replace(result, details={"details": {**result.details}})
    return result
