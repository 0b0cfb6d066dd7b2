"""Wall and CPU time of the demo, and of resuming it with every task cached."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import ROOT
from benchmarks.profiling import get_child_cpu_seconds, predict_workflow

# The parameters of `-profile demo` that determine its tasks.
DEMO_ARGUMENTS = "--design", "plan", "--methods", "seurat_v3,bridge"


def main(_names: list[str]) -> None:
    """Run the demo, resume it, and print what `validate` predicts."""
    with TemporaryDirectory() as directory:
        for options in ([], ["-resume"]):
            command = ["nextflow", "-q", "run", str(ROOT), "-profile", "demo", *options]
            start_time, start_cpu_seconds = time.monotonic(), get_child_cpu_seconds()
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            seconds = time.monotonic() - start_time
            cpu_seconds = get_child_cpu_seconds() - start_cpu_seconds
            trace = Path(directory, "results/pipeline_info/trace.tsv").read_text()
            columns = (
                f"{seconds:.0f} s | {cpu_seconds:.0f} CPU s | {trace.count('COMPLETED')} tasks"
            )
            print(f"| demo {' '.join(options)} | {columns} |")
    cost, wall_seconds, _ = predict_workflow(*DEMO_ARGUMENTS)
    print(f"| demo, predicted | {wall_seconds:.0f} s | {cost.cpu_seconds:.0f} CPU s | |")
