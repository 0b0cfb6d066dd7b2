"""The assembly of a workflow run's output directory: results, report, summary and versions."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import yaml

from multiome_bench import __version__
from multiome_bench.io.files import read_json, write_json
from multiome_bench.io.results import (
    FORMAT_VERSION,
    IntegrationInfo,
    IntegrationRunInfo,
    Results,
    WorkflowInfo,
    read_results,
)
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.questions import build_records
from multiome_bench.report.benchmark_page import write_benchmark_report
from multiome_bench.report.file_names import assign_table_stems
from multiome_bench.report.methods_text import describe_derived_labels
from multiome_bench.report.scenario import get_method_titles

if TYPE_CHECKING:
    from multiome_bench.report.analysis_record import AnalysisRecord

# These files are inputs of the report, and are not published.
ANALYSIS_RECORD_PATTERN = "*.analysis.json"
PLAN_NAME = "plan.json"
# main.nf publishes the results and then exits with an error if this file exists.
FAILURE_MARKER_NAME = "all_methods_failed"
# A file that matches no pattern is published at the top level.
SUBDIRECTORY_BY_PATTERN = {
    "*links.tsv.gz": "links",
    "*links.bedpe.gz": "links",
    "*.markers.tsv.gz": "markers",
    "*.embedding.csv.gz": "cell_embeddings",
    "*.h5mu": "integrated",
    "*.cells.csv": "integrated",
}


def copy_result_files(input_directory: Path, output_directory: Path) -> None:
    """Copy the files of `input_directory` to their published paths, except the report's inputs.

    If it has a benchmark's plan, a readable stem replaces the task's id in each table's name.
    """
    plan_path = input_directory / PLAN_NAME
    stems_by_id = assign_table_stems(read_json(plan_path)) if plan_path.exists() else {}
    for path in input_directory.iterdir():
        if path == plan_path or path.match(ANALYSIS_RECORD_PATTERN):
            continue
        directory = output_directory / _get_subdirectory(path)
        directory.mkdir(exist_ok=True)
        # A table is named <id>.<content>.<format>.gz.
        task_id = path.name.rsplit(".", 3)[0]
        for stem in stems_by_id.get(task_id, [task_id]):
            shutil.copyfile(path, directory / (stem + path.name.removeprefix(task_id)))


def write_benchmark_outputs(
    output_directory: Path, workflow: WorkflowInfo, options: AdviceOptions
) -> None:
    """Write a benchmark's report, recommendations and software versions, and extend summary.txt.

    Parameters
    ----------
    output_directory
        A directory that holds the files that `read_results` reads.
    workflow
        The Nextflow version to record.
    options
        The objective, the budget and the prices.
    """
    results = read_results(output_directory)
    all_advice, overall_sections = write_benchmark_report(output_directory, results, options)
    records = [record for advice in all_advice for record in build_records(advice)]
    write_json(output_directory / "recommendations.json", records)
    with (output_directory / "summary.txt").open("a", encoding="utf-8") as summary_file:
        summary_file.writelines(
            f"{source['dataset']}: {note}\n"
            for source in results.info["sources"]
            if (note := describe_derived_labels(source))
        )
        summary_file.writelines(
            f"Overall, {section['design']['name']}: {conclusion}\n"
            for section in overall_sections
            for conclusion in section["conclusions"]
        )
        summary_file.writelines(
            f"{advice.scenario.dataset}, {advice.scenario.name}: {answer.title} "
            f"{answer.recommendation.headline}\n"
            for advice in all_advice
            # The purchase order is the last line that the console shows.
            for answer in sorted(advice.answers, key=lambda answer: answer.question == "purchase")
        )
    if has_only_failed_methods(results):
        (output_directory / FAILURE_MARKER_NAME).touch()
    versions_by_method = {
        name: method["versions"]
        for name, method in results.info["methods"].items()
        if "versions" in method
    }
    _write_software_versions(output_directory, workflow, versions_by_method)


def has_only_failed_methods(results: Results) -> bool:
    """Return whether no attempted run succeeded. Controls count only if nothing else ran."""
    runs = results.runs[results.runs["status"] != "skipped"]
    control_ids = [name for name, method in results.info["methods"].items() if method["control"]]
    method_runs = runs[~runs["method"].isin(control_ids)]
    statuses = (runs if method_runs.empty else method_runs)["status"]
    return not statuses.empty and bool((statuses != "ok").all())


def write_integration_outputs(
    output_directory: Path, workflow: WorkflowInfo, records: Sequence[AnalysisRecord]
) -> None:
    """Write the report, run_info.json, summary.txt and software versions of integrations.

    Parameters
    ----------
    output_directory
        The directory that receives the files.
    workflow
        The Nextflow version and container engine to record.
    records
        One result of `describe_analysis` for each dataset and method.
    """
    # This imports anndata, which a benchmark's report does not need.
    from multiome_bench.report.integration_page import write_integration_report

    write_integration_report(
        output_directory / "report.html", records, output_directory / "figures"
    )
    run_info: IntegrationRunInfo = {
        "format": FORMAT_VERSION,
        "version": __version__,
        "workflow": workflow,
        "integrations": [_drop_figure_data(record) for record in records],
    }
    write_json(output_directory / "run_info.json", run_info)
    summary = "".join(
        f"{record['method']['title']} integrated {record['source']['n_cells']:,} cells of "
        f"{record['source']['dataset']}.\n"
        for record in records
    )
    (output_directory / "summary.txt").write_text(summary, encoding="utf-8")
    titles = get_method_titles({record["method_id"]: record["method"] for record in records})
    versions_by_method = {titles[record["method_id"]]: record["versions"] for record in records}
    _write_software_versions(output_directory, workflow, versions_by_method)


def _get_subdirectory(path: Path) -> str:
    for pattern, subdirectory in SUBDIRECTORY_BY_PATTERN.items():
        if path.match(pattern):
            return subdirectory
    return "."


def _drop_figure_data(record: AnalysisRecord) -> IntegrationInfo:
    return cast(IntegrationInfo, {key: value for key, value in record.items() if key != "portrait"})


def _write_software_versions(
    output_directory: Path, workflow: WorkflowInfo, versions_by_method: Mapping[str, dict[str, str]]
) -> None:
    versions = {
        "multiome-bench": __version__,
        "nextflow": workflow["nextflow"],
        "methods": versions_by_method,
    }
    path = output_directory / "pipeline_info" / "software_versions.yml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(versions, sort_keys=False))
