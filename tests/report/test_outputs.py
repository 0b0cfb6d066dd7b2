"""The assembly of the output directory."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from multiome_bench.io.files import read_json, write_json
from multiome_bench.io.results import read_results
from multiome_bench.io.tables import read_table, write_table
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.outputs import (
    copy_result_files,
    has_only_failed_methods,
    write_benchmark_outputs,
)

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data" / "format_1"


def test_result_files_are_copied_to_their_subdirectories(tmp_path):
    expected_paths = {
        "scores.csv",
        "links/a.links.tsv.gz",
        "links/a.links.bedpe.gz",
        "markers/a.markers.tsv.gz",
        "integrated/a.h5mu",
    }
    input_directory, output_directory = tmp_path / "input", tmp_path / "output"
    input_directory.mkdir()
    output_directory.mkdir()
    for path in (*expected_paths, "a.analysis.json"):
        (input_directory / Path(path).name).touch()

    copy_result_files(input_directory, output_directory)

    copied_paths = [path for path in output_directory.rglob("*") if path.is_file()]
    assert {str(path.relative_to(output_directory)) for path in copied_paths} == expected_paths


def test_report_is_built_from_format_1_results(tmp_path):
    output_directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")
    (output_directory / "summary.txt").write_text("12 of 12 method runs succeeded.\n")

    write_benchmark_outputs(
        output_directory, {"nextflow": "1.2.3", "containers": ""}, AdviceOptions()
    )

    html = (output_directory / "report.html").read_text(encoding="utf-8")
    for phrase in ("12 of 12 method runs succeeded.", "Answers for multiome", "Ridge map, guided"):
        assert phrase in html
    figure_names = {path.name for path in output_directory.glob("figures/*")}
    assert {
        "multiome.deep.summary.pdf",
        "multiome.deep.scores_by_multiome_depth.svg",
    } < figure_names
    assert sum(name.endswith(".svg") for name in figure_names) == html.count("<figure>") == 4

    summary_lines = (output_directory / "summary.txt").read_text(encoding="utf-8").splitlines()
    assert summary_lines[0] == "12 of 12 method runs succeeded."
    assert summary_lines[1].startswith("multiome, deep: Which method? bridge")
    answer = read_json(output_directory / "recommendations.json")[0]
    assert (answer["objective"], answer["method"]) == ("ari", "bridge")

    versions = yaml.safe_load(
        (output_directory / "pipeline_info/software_versions.yml").read_text()
    )
    assert versions["nextflow"] == "1.2.3"
    assert list(versions["methods"]) == ["seurat_v3", "bridge", "ridge_map"]


def test_several_datasets_are_ranked_together_in_every_output(tmp_path):
    output_directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")
    for name in ("scores.csv", "runs.csv", "conditions.csv"):
        table = read_table(output_directory / name, ["value"] if name == "scores.csv" else [])
        second = table.assign(dataset="=second")
        if name == "scores.csv":
            second["value"] /= 2
        write_table(output_directory / name, pd.concat([table, second], ignore_index=True))
    info = read_json(output_directory / "run_info.json")
    info["sources"].append(info["sources"][0] | {"dataset": "=second"})
    for key in ("notes", "targets"):
        info[key]["=second"] = info[key]["multiome"]
    write_json(output_directory / "run_info.json", info)

    write_benchmark_outputs(
        output_directory, {"nextflow": "1.2.3", "containers": ""}, AdviceOptions()
    )

    table = pd.read_csv(output_directory / "leaderboard.csv").fillna({"dataset": ""})
    assert not table.duplicated(
        ["dataset", "scenario", "clustering", "method", "setting", "mode", "metric", "batch_by"]
    ).any()
    rows = table.query("is_primary and clustering == 'common' and method == 'ridge_map'")
    scores = read_results(FORMAT_1_DIRECTORY).scores
    mean = scores.query("method == 'ridge_map' and metric == 'ari'")["value"].mean()
    assert dict(zip(rows["dataset"], rows["value"], strict=True)) == pytest.approx(
        {"": 0.75 * mean, "multiome": mean, "'=second": 0.5 * mean}, rel=1e-5
    )
    assert (rows["rank_best"] <= rows["rank"]).all()
    assert (rows["rank"] <= rows["rank_worst"]).all()
    assert rows["population_lower"].notna().tolist() == [True, False, False]
    documentation = (Path(__file__).parents[2] / "docs/results.md").read_text(encoding="utf-8")
    assert [name for name in table if f"`{name}`" not in documentation] == []

    conclusion = "has the best mean ARI over 2 data sets"
    for name in ("report.html", "summary.txt"):
        assert conclusion in (output_directory / name).read_text(encoding="utf-8")
    assert (output_directory / "figures/deep.overall_summary.pdf").read_bytes().startswith(b"%PDF")
    assert "Ridge map" in (output_directory / "figures/deep.overall_summary.svg").read_text("utf-8")


def test_derived_labels_are_stated_with_the_answers_and_in_the_methods_paragraph(tmp_path):
    output_directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")
    note = "The cell types are model-labelled: clusters of the RNA."
    info = read_json(output_directory / "run_info.json")
    info["sources"][0]["lines"].append(note)
    write_json(output_directory / "run_info.json", info)

    write_benchmark_outputs(
        output_directory, {"nextflow": "1.2.3", "containers": ""}, AdviceOptions()
    )

    html = (output_directory / "report.html").read_text(encoding="utf-8")
    assert note in html.partition("<h2>Answers for")[2].partition("<table")[0]
    assert note in html.partition('<p class="paste">')[2].partition("</p>")[0]
    assert note in (output_directory / "summary.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (("ok", "failed", "timeout"), True),
        (("ok", "failed", "skipped"), True),
        (("failed", "failed", "ok"), False),
        (("ok", "skipped", "skipped"), False),
        (("failed", "skipped", "skipped"), True),
    ],
)
def test_a_successful_control_does_not_count_as_a_successful_method(statuses, expected):
    results = read_results(FORMAT_1_DIRECTORY)
    results.info["methods"]["seurat_v3"]["control"] = "floor"
    status_by_method = dict(zip(("seurat_v3", "bridge", "ridge_map"), statuses, strict=True))
    results.runs["status"] = results.runs["method"].map(status_by_method)
    assert has_only_failed_methods(results) is expected
