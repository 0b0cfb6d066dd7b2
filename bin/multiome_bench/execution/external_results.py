"""Reading the result of a method that ran outside this package."""

from pathlib import Path

from multiome_bench.contract import Inputs, Result
from multiome_bench.errors import InputError, UnsuitableDataError, format_error
from multiome_bench.execution.embedding_tables import read_embedding
from multiome_bench.execution.runner import RunRecord
from multiome_bench.io.files import read_json

# The exit status of coreutils' `timeout` when the time limit is reached.
TIMEOUT_STATUS = 124
MAX_LOG_CHARACTERS = 300


def read_external_result(directory: Path, data: Inputs) -> tuple[Result | None, RunRecord]:
    """Read the files that EXTERNAL wrote, or an embedding that was computed elsewhere.

    Returns
    -------
    result
        None if the command failed, or if its embedding is missing or unreadable.
    record
        The command's run time, and for a failure its `status` and `reason`.
    """
    record: RunRecord = {"seconds": None, "cpu_seconds": None, "peak_memory_mb": None}
    if (status_path := directory / "exit_status.txt").exists():
        exit_status, timing = int(status_path.read_text()), read_json(directory / "timing.json")
        record["seconds"] = round(timing["seconds"], 2)
        record["cpu_seconds"] = round(timing["user"] + timing["system"], 2)
        if exit_status == TIMEOUT_STATUS:
            reason = f"stopped after {timing['seconds']:.0f} seconds"
            return None, record | {"status": "timeout", "reason": reason}
        if exit_status:
            log = " ".join((directory / "log.txt").read_text(errors="replace").split())
            reason = f"exited with status {exit_status}: {log[-MAX_LOG_CHARACTERS:]}"
            return None, record | {"status": "failed", "reason": reason}
    if (embedding_path := next(directory.glob("*.csv"), None)) is None:
        return None, record | {"status": "failed", "reason": "there is no embedding for this draw"}
    try:
        return read_embedding(embedding_path, data), record
    except (InputError, UnsuitableDataError) as error:
        return None, record | {"status": "failed", "reason": format_error(error)}
