"""Measurement of the CPU time and peak memory of a command."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from multiome_bench.cli.runtime import DEFAULT_ENVIRONMENT, THREAD_COUNT_VARIABLES

ROOT = Path(__file__).parents[1]
WORK_DIRECTORY = ROOT / "benchmarks/work"
# The interpreter that tasks run in, which lacks the test packages.
TASK_PYTHON = ROOT / ".tools/bin/python3"
COMPARISON_HEADER = "| Task | CPU s | Peak MB | Peer | CPU s | Peak MB | Times faster |"
# A shorter run is repeated, because the machine's speed drifts.
MAX_REPEATED_SECONDS = 300

# A child inherits its parent's peak memory, so a small intermediate process starts the command.
LAUNCHER = """
import os, subprocess, sys, time
start_time = time.time()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(f"\\nprocess {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss} {time.time() - start_time}")
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    """The resources that a process used, and its standard output."""

    cpu_seconds: float
    peak_mb: float
    output: str = ""
    wall_seconds: float = 0


def measure_command(command: Sequence[object], cwd: Path = ROOT, thread_count: int = 1) -> Cost:
    """Measure a process. Output lines `cpu_seconds` and `wall_seconds` override its totals."""
    search_path = [str(ROOT), str(ROOT / "bin"), os.environ.get("PYTHONPATH")]
    environment = {
        **DEFAULT_ENVIRONMENT,
        **os.environ,
        **dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count)),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    launcher = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    process = subprocess.run(
        launcher, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise RuntimeError(f"The command {command} failed:\n{process.stderr[-3000:]}")
    _, cpu_seconds, max_rss, wall_seconds = process.stdout.splitlines()[-1].split()
    seconds = {"cpu": cpu_seconds, "wall": wall_seconds}
    seconds.update(re.findall(r"^(cpu|wall)_seconds (\S+)", process.stdout, re.MULTILINE))
    peak_mb = int(max_rss) / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(float(seconds["cpu"]), peak_mb, process.stdout, float(seconds["wall"]))


def measure_function(
    module: str,
    function: str,
    *arguments: object,
    python: str | Path = TASK_PYTHON,
    thread_count: int = 1,
) -> Cost:
    """Measure a function of `benchmarks.<module>` in a new process. It receives strings."""
    code = f"import sys; from benchmarks.{module} import {function}; {function}(*sys.argv[1:])"
    return measure_command([python, "-c", code, *arguments], thread_count=thread_count)


def measure_median(measure: Callable[[], Cost], run_count: int = 3) -> Cost:
    """Return the run of median CPU time, or the first if it exceeds `MAX_REPEATED_SECONDS`."""
    first_cost = measure()
    if first_cost.cpu_seconds > MAX_REPEATED_SECONDS:
        return first_cost
    return median_low([first_cost, *(measure() for _ in range(run_count - 1))])


@contextmanager
def exclude_loading_time[T](load: Callable[[], T]) -> Iterator[T]:
    """Yield `load()`, then print the process's times without that call, as the peers do."""
    start_time = time.process_time()
    data = load()
    loading_seconds = time.process_time() - start_time
    loaded_time = time.perf_counter()
    yield data
    # The imports before `load` ran on one thread.
    print("wall_seconds", start_time + time.perf_counter() - loaded_time)
    print("cpu_seconds", time.process_time() - loading_seconds)


def format_cost(cost: Cost) -> str:
    """Format CPU seconds and peak memory as two cells of a Markdown table."""
    return f"{cost.cpu_seconds:.1f} | {cost.peak_mb:,.0f}"


def format_comparison(task: str, cost: Cost, peer: str, peer_cost: Cost) -> str:
    """Format a row of the table that `COMPARISON_HEADER` starts."""
    speedup = peer_cost.cpu_seconds / cost.cpu_seconds
    return f"| {task} | {format_cost(cost)} | {peer} | {format_cost(peer_cost)} | {speedup:.1f} |"
