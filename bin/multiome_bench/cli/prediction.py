"""The time and memory that `validate` predicts, from the cost model of `benchmark.costs`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from multiome_bench.benchmark.costs import (
    Prediction,
    TaskEstimate,
    Workload,
    estimate_cost,
    estimate_method_cost,
    estimate_task,
    predict_run,
    select_analysis_cpu_count,
)
from multiome_bench.benchmark.plan import Plan
from multiome_bench.benchmark.preparation import PreparedSummary
from multiome_bench.benchmark.sampling import ASSAY_NAMES
from multiome_bench.benchmark.tasks import build_tasks
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import InputError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.genomics.links import LinkTest
from multiome_bench.integration.holdout import MIN_MULTIOME_CELLS
from multiome_bench.integration.inputs import select_layout
from multiome_bench.integration.request import AUTO_SCRIPT, load_candidates
from multiome_bench.integration.selection import list_default_candidates
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.numerics.packed import PackedMatrix


def measure_workload(dataset: Dataset, *, with_activity: bool = True) -> Workload:
    """Return the size of all cells of `dataset`."""
    names = ASSAY_NAMES if with_activity else ("rna", "atac")
    cell_count = dataset.cells["has_rna"].sum() + dataset.cells["has_atac"].sum()
    return Workload(int(cell_count), sum(dataset.assays[name].counts.nnz for name in names))


def predict_benchmark(
    plan: Plan, summaries: Sequence[PreparedSummary], workloads: Sequence[Workload]
) -> Prediction:
    """Predict a local run of `plan`. `workloads` has the size of each dataset as it was loaded."""
    preparations = [
        estimate_task([estimate_cost("stage", "prepare", workload)]) for workload in workloads
    ]
    return predict_run([preparations, build_tasks(plan, summaries, LinkTest(), 0)[1]])


def estimate_analysis(
    samples: Sequence[Sample], dataset: Dataset, script: MethodScript, parameters: Mapping[str, Any]
) -> TaskEstimate:
    """Estimate the task of ANALYZE that loads `samples` as `dataset`, and runs `script`."""
    scripts = [script]
    if script is AUTO_SCRIPT:
        scripts = []
        candidates = load_candidates(parameters.get("candidates", "")) or list_default_candidates()
        for candidate in candidates:
            with suppress(InputError):
                select_layout(dataset, candidate.method)
                scripts.append(candidate)
    # The first candidate stands for the winner. All take the held-out test, if it is possible.
    has_rna, has_atac = dataset.cells["has_rna"], dataset.cells["has_atac"]
    is_tested = not has_rna.all() and (has_rna & has_atac).sum() >= MIN_MULTIOME_CELLS
    is_tested &= script is AUTO_SCRIPT or (dataset.cells["label"] != "").any()
    costs = [
        estimate_method_cost(
            run, measure_workload(dataset, with_activity=run.method.reads_activity)
        )
        for run in scripts[:1] + (scripts if is_tested else [])
    ]
    costs.append(estimate_cost("stage", "analyze", measure_workload(dataset)))
    if isinstance(dataset.assays["rna"].counts, PackedMatrix) and all(
        run.method.accepts_packed_counts and run.path is None for run in scripts
    ):
        # These coefficients cover the method too.
        costs = [estimate_cost("stage", "analyze_packed", measure_workload(dataset))]
    paths = {Path(location) for sample in samples for location in sample.files.values()}
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    cpu_count = select_analysis_cpu_count(sum(file.stat().st_size for file in files))
    return estimate_task(costs, cpu_count)


def describe_prediction(prediction: Prediction) -> Iterator[str]:
    """Yield the sentences on a run's time and memory."""
    cpu_seconds, peak_mb, unpredicted = prediction.cost
    cores = f"{prediction.core_count} core{'s' * (prediction.core_count > 1)}"
    yield (
        f"{'At least' if unpredicted else 'About'} {_format_duration(prediction.wall_seconds)} on "
        f"this machine's {cores} ({_format_duration(cpu_seconds)} of CPU time), and "
        f"{peak_mb / 2**10:,.1f} GiB for the largest task."
    )
    if unpredicted:
        yield (
            f"The time leaves out {', '.join(sorted(unpredicted))}, and may be far longer: only "
            "the core's own methods and metrics have measured costs. The memory of the others is "
            "what their tasks request."
        )


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:,.1f} hours"
