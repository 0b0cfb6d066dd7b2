"""A workflow run under the sampling profiler, which attributes each task's time and memory."""

import os
import resource
import subprocess
import time
from contextlib import redirect_stdout
from io import StringIO
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from benchmarks.measure import ROOT, WORK_DIRECTORY
from multiome_bench.benchmark.costs import Prediction
from multiome_bench.io.results import Results, read_results

# The fields that sampler/sitecustomize.py writes.
SAMPLE_COLUMNS = ["stage", "task_directory", "category", "function", "seconds", "peak_mb"]
PREDICTION_HEADER = (
    "| Run | Wall s | Predicted | CPU s | Predicted | Peak MB of a task | Predicted |"
)


class WorkflowProfile(NamedTuple):
    """`samples` has `SAMPLE_COLUMNS` and the task's `tag`. `cpu_seconds` includes Nextflow's.

    An integration has no `results`.
    """

    results: Results | None
    samples: pd.DataFrame
    wall_minutes: float
    cpu_seconds: float
    disk_gb: float

    def summarize_tasks(self) -> pd.DataFrame:
        """Return each task's total CPU seconds and peak memory."""
        samples_by_task = self.samples.groupby(["stage", "tag", "task_directory"], sort=False)
        return samples_by_task.agg({"seconds": "sum", "peak_mb": "max"}).reset_index()


def profile_workflow(*arguments: str | Path, design: str | None = None) -> WorkflowProfile:
    """Run the workflow in a temporary directory. `design` is the text of a design file."""
    WORK_DIRECTORY.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK_DIRECTORY) as directory_name:
        directory = Path(directory_name)
        command: list[str | Path] = ["nextflow", "-q", "run", ROOT, *arguments]
        if design:
            (directory / "design.yaml").write_text(design)
            command += ["--design", "design.yaml"]
        environment = os.environ | {
            "PYTHONPATH": str(ROOT / "benchmarks/sampler"),
            "SAMPLES": str(directory / "samples"),
        }
        start_time, start_cpu_seconds = time.monotonic(), get_child_cpu_seconds()
        subprocess.run(command, cwd=directory, env=environment, check=True)
        wall_minutes = (time.monotonic() - start_time) / 60
        cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds

        trace = pd.read_csv(directory / "results/pipeline_info/trace.tsv", sep="\t")
        samples = pd.read_csv(directory / "samples", sep="\t", names=SAMPLE_COLUMNS)
        tag_by_directory = trace["tag"].set_axis(trace["workdir"].map(os.path.basename))
        samples["tag"] = samples["task_directory"].map(tag_by_directory)
        paths = (path for path in (directory / "work").rglob("*") if not path.is_symlink())
        # As for `du`, the hard links of a file count once.
        disk_gb = sum({stat.st_ino: stat.st_size for stat in map(Path.stat, paths)}.values()) / 1e9
        is_benchmark = (directory / "results/runs.csv").exists()
        results = read_results(directory / "results") if is_benchmark else None
        return WorkflowProfile(results, samples, wall_minutes, cpu_seconds, disk_gb)


def predict_workflow(*arguments: str | Path) -> Prediction:
    """Return what `validate` predicts for `arguments`, which are pairs of an option and a value."""
    from multiome_bench.cli.validate import validate_run
    from multiome_bench.parameters import parse_parameters

    values = {option[2:]: value for option, value in batched(map(str, arguments), 2, strict=True)}
    with redirect_stdout(StringIO()):
        return validate_run(parse_parameters(values))


def format_prediction(name: str, profile: WorkflowProfile, *arguments: str | Path) -> str:
    """Format the row under `PREDICTION_HEADER` of the run that `arguments` started."""
    cost, wall_seconds, _ = predict_workflow(*arguments)
    values = [60 * profile.wall_minutes, wall_seconds, profile.cpu_seconds, cost.cpu_seconds]
    values += [profile.samples["peak_mb"].max(), cost.peak_mb]
    return " | ".join([f"| {name}", *(f"{value:,.0f}" for value in values)]) + " |"


def get_child_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
