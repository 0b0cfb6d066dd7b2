import json

import pytest

from multiome_bench.benchmark.aggregation import (
    MISSING_RECORD_REASON,
    aggregate_records,
    read_task_records,
)
from multiome_bench.benchmark.plan import PlanOptions
from multiome_bench.benchmark.workflow_plan import plan_workflow
from multiome_bench.genomics.links import LinkTest

DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\nreplicates: 1\nmodes: unpaired\n"
WORKFLOW = {"nextflow": "any", "containers": ""}
RUN_RECORD = {"status": "ok", "seconds": 1.5, "versions": {"numpy": "2"}, "details": {"genes": 7}}
CLUSTERS_RECORD = {
    "clusterings": [
        {"clustering": name, "resolution": 1.0, "n_clusters": count, "clusters": []}
        for name, count in {"louvain": 3, "leiden": 4, "leiden_fixed": 9}.items()
    ]
}


@pytest.fixture
def aggregate_run(tmp_path, write_design, build_summary):
    """A function that writes records of the one run of seurat_v3, by suffix, and aggregates them.

    The plan also has one run of seurat_v4, which is skipped.
    """
    options = PlanOptions(["seurat_v3", "seurat_v4"], ["ari"], controls=False)
    _, plan = plan_workflow(
        [write_design(DESIGN)], [build_summary()], [], options, LinkTest(), isolated=True
    )
    run_id = plan["runs"][0]["id"]

    def aggregate_run(scores=(), **records):
        contents = {suffix: {"id": run_id, **record} for suffix, record in records.items()}
        contents["scores"] = [{"id": run_id, **row} for row in scores]
        for suffix, content in contents.items():
            (tmp_path / f"{run_id}.{suffix}.json").write_text(json.dumps(content))
        return aggregate_records(plan, read_task_records(tmp_path), WORKFLOW)

    return aggregate_run


def test_successful_run_has_its_score_versions_and_worst_cluster_count(aggregate_run):
    score = {"metric": "ari", "value": 0.5, "status": "ok"}
    results, summary_text = aggregate_run([score], run=RUN_RECORD, clusters=CLUSTERS_RECORD)
    assert results.runs["status"].tolist() == ["ok", "skipped"]
    assert results.runs.loc[0, ["n_clusters_wanted", "n_clusters"]].tolist() == [3, 4]
    assert results.scores["status"].tolist() == ["ok", "skipped"]
    assert results.scores.loc[0, "value"] == 0.5
    assert results.info["methods"]["seurat_v3"]["versions"] == {"numpy": "2"}
    assert [portrait["genes"] for portrait in results.portraits] == [7]
    assert summary_text.startswith("1 of 1 method runs succeeded.\nSKIPPED: seurat_v4 (1x): ")


def test_training_device_is_listed_for_its_method_alone(aggregate_run):
    results, _ = aggregate_run(run=RUN_RECORD | {"details": {"device": "cuda (Model 1)"}})
    assert results.info["methods"]["seurat_v3"]["devices"] == ["cuda (Model 1)"]
    assert "devices" not in results.info["methods"]["seurat_v4"]


def test_a_detail_named_device_may_be_any_value(aggregate_run):
    results, _ = aggregate_run(run=RUN_RECORD | {"details": {"device": ["a", "b"]}})
    assert "devices" not in results.info["methods"]["seurat_v3"]


@pytest.mark.parametrize(
    ("records", "expected_reason"),
    [
        ({}, MISSING_RECORD_REASON),
        ({"run": {"status": "failed", "reason": "KeyError"}}, "KeyError"),
        ({"run": RUN_RECORD}, f"it could not be clustered: {MISSING_RECORD_REASON}"),
        ({"run": RUN_RECORD, "unclustered": {"reason": "NaN"}}, "it could not be clustered: NaN"),
    ],
)
def test_failed_run_has_rows_with_its_reason(aggregate_run, records, expected_reason):
    results, summary_text = aggregate_run(**records)
    assert results.runs.loc[0, ["status", "reason"]].tolist() == ["failed", expected_reason]
    assert results.scores.loc[0, ["metric", "status"]].tolist() == ["ari", "failed"]
    assert f"FAILED: seurat_v3 (1x): {expected_reason}" in summary_text


def test_missing_score_of_a_successful_run_is_a_failed_row(aggregate_run):
    results, summary_text = aggregate_run(run=RUN_RECORD, clusters=CLUSTERS_RECORD)
    assert results.scores.loc[0, "status"] == f"failed: {MISSING_RECORD_REASON}"
    assert "FAILED: ari of seurat_v3 (1x)" in summary_text
