"""`multiome-bench validate`: check a run's parameters and inputs, and print what would run."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

from multiome_bench.benchmark.costs import Prediction, predict_run
from multiome_bench.benchmark.objectives import check_objective
from multiome_bench.benchmark.plan import Plan, PlanOptions, build_plan
from multiome_bench.benchmark.preparation import prepare_dataset
from multiome_bench.cli.arguments import parse_options
from multiome_bench.cli.prediction import (
    describe_prediction,
    estimate_analysis,
    measure_workload,
    predict_benchmark,
)
from multiome_bench.cli.run import WORKFLOW_DIRECTORY
from multiome_bench.datasets.dataset import Dataset, load_dataset
from multiome_bench.datasets.summary import DatasetSummary, summarize_dataset
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_built_in_method
from multiome_bench.integration.inputs import LAYOUT_DESCRIPTIONS, select_layout
from multiome_bench.integration.options import (
    build_load_options,
    list_datasets,
    resolve_integrations,
    resolve_local_path,
)
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.parameters import COLUMN_BY_FILE_PARAMETER, AdviceParameters, Parameters
from multiome_bench.report.advice.costs import build_cost_model
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.simulation.export import export_simulation

DESIGN_DIRECTORY = WORKFLOW_DIRECTORY / "assets/designs"


def main(args: Namespace) -> None:
    """Print the datasets, the plan and its cost, or raise the InputError that a run would."""
    for name, field in Parameters.model_fields.items():
        # The workflow cannot tell this text from an option without a value, and refuses both.
        if field.annotation is not bool and getattr(args, name, None) == "true":
            raise InputError(f"--{name} needs a value other than 'true'.")
    prediction = validate_run(parse_options(args, *Parameters.model_fields))
    print("", *describe_prediction(prediction), sep="\n")


def validate_run(parameters: Parameters) -> Prediction:
    """Print the datasets and the plan, and return the predicted cost of a local run."""
    _check_paths(parameters)
    design_paths = [_find_design(name) for name in parameters.design]
    if parameters.workflow == "integrate":
        return _validate_integration(parameters)
    return _validate_benchmark(parameters, design_paths)


def _validate_integration(parameters: Parameters) -> Prediction:
    integrations = resolve_integrations(parameters)
    estimates = []
    for name, samples, dataset in _load_datasets(parameters):
        print(name, *summarize_dataset(name, dataset)["lines"], sep="\n  ")
        for script, method_parameters in integrations:
            layout = select_layout(dataset, script.method)
            print(f"  {script.id}: runs on {LAYOUT_DESCRIPTIONS[layout]}.")
            estimates.append(estimate_analysis(samples, dataset, script, method_parameters))
    return predict_run([estimates])


def _validate_benchmark(parameters: Parameters, design_paths: list[Path]) -> Prediction:
    custom_paths = [*map(Path, parameters.custom_methods)]
    # The plan checks this too, but a typo should not wait until the data is read.
    for method_id in parameters.methods:
        if method_id not in {path.stem for path in custom_paths}:
            load_built_in_method(method_id)
    advice = AdviceOptions(**parameters.model_dump(include=set(AdviceParameters.model_fields)))
    summaries, workloads = [], []
    for name, _, dataset in _load_datasets(parameters):
        workloads.append(measure_workload(dataset))
        summaries.append(prepare_dataset(name, dataset, parameters.label_key)[1])
        print(name, *summaries[-1]["lines"], sep="\n  ")
        build_cost_model(summaries[-1], advice)
    options = PlanOptions(
        **parameters.model_dump(include={key.name for key in fields(PlanOptions)})
    )
    plan = build_plan(design_paths, summaries, custom_paths, options)
    check_objective(parameters.objective, plan, summaries)
    for method_id in dict.fromkeys(run.method for run in plan.scheduled_runs):
        _check_manifest_paths(plan.methods[method_id])
    for summary in summaries:
        for design in plan.designs:
            lines = _describe_scenario(plan, summary, design.name)
            print(f"\n{design.name} on {summary['dataset']}", *lines, sep="\n  ")
    return predict_benchmark(plan, summaries, workloads)


def _check_paths(parameters: Parameters) -> None:
    """The workflow stages every file parameter, so each must exist even if it is not used."""
    locations = [(name, getattr(parameters, name)) for name in ("input", *COLUMN_BY_FILE_PARAMETER)]
    locations += [("custom_methods", path) for path in parameters.custom_methods]
    for name, location in locations:
        if location is not None:
            resolve_local_path(f"--{name}", location)


def _check_manifest_paths(script: MethodScript) -> None:
    """The plan cannot check these, since PLAN stages a manifest without the files that it names."""
    if script.manifest is None or script.path is None:
        return
    embeddings = script.manifest.embeddings
    for location in script.manifest.files if embeddings is None else [embeddings]:
        resolve_local_path(f"The method {script.path.name}", location, script.path.parent)


def _find_design(name: str) -> Path:
    built_in_paths = {
        path.relative_to(DESIGN_DIRECTORY).with_suffix("").as_posix(): path
        for path in DESIGN_DIRECTORY.rglob("*.yaml")
    }
    if name not in built_in_paths and not Path(name).is_file():
        raise build_unknown_name_error("design file or built-in design", name, built_in_paths)
    return built_in_paths.get(name, Path(name))


def _load_datasets(parameters: Parameters) -> Iterator[tuple[str, list[Sample], Dataset]]:
    """Yield each dataset's name, samples and content. Without `input`, one is simulated."""
    options = build_load_options(parameters)
    if parameters.input is not None:
        for name, samples in list_datasets(parameters).items():
            yield (
                name,
                samples,
                load_dataset(samples, options, allow_packed=parameters.workflow == "integrate"),
            )
        return
    with TemporaryDirectory() as directory:
        export_simulation(parameters.simulate, parameters.seed, Path(directory))
        counts, genes = Path(directory, "multiome.h5mu"), Path(directory, "genes.bed")
        metrics = Path(directory, "per_barcode_metrics.csv")
        files = {"rna": counts, "atac": counts, "genes": genes, "cellranger_metrics": metrics}
        sample = Sample("simulated", files)
        yield sample.name, [sample], load_dataset([sample], options)


def _describe_scenario(plan: Plan, summary: DatasetSummary, design_name: str) -> Iterator[str]:
    """Yield the lines on one design and dataset: its notes, draws and runs."""
    key = summary["dataset"], design_name
    yield from plan.notes[summary["dataset"]][design_name]

    draw_counts = Counter[tuple[str, str]]()
    for draw in plan.draws:
        if (draw.dataset, draw.scenario) == key:
            sampling = draw.spec.sampling.items()
            sizes = " + ".join(f"{spec.cells:,} {name}" for name, spec in sampling if spec.cells)
            draw_counts[draw.condition, sizes] += 1
    for (condition, sizes), draw_count in draw_counts.items():
        yield f"{condition}: {draw_count} draws of {sizes} cells"

    runs = [run for run in plan.runs if (run.draw.dataset, run.draw.scenario) == key]
    for (method, reason), run_count in Counter((run.method, run.skipped) for run in runs).items():
        if reason:
            yield f"{method}: skipped {run_count} times, since {reason}"
        else:
            modes = dict.fromkeys(run.mode for run in runs if run.method == method and run.mode)
            yield f"{method}: {run_count} runs, in {' and '.join(modes)} mode"
