"""Every built-in design, run by Nextflow."""

from dataclasses import replace

import pandas as pd
import pytest
from mudata import MuData

from benchmarks.in_process import run_design
from multiome_bench.benchmark.design import read_design
from multiome_bench.benchmark.sampling import ASSAY_NAMES
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.io.files import read_json

SHORT_RUN = "--replicates", 1, "--controls", "false"
LEE_DESIGNS = (
    "depth,budget,technical_batch,biological_batch,complex_batch_1,complex_batch_2,missing_types"
)


def test_the_plan_gives_the_scores_of_the_in_process_executor(checkout):
    options = "--design", "plan", "--methods", "bridge", "--metrics", "transfer"
    workflow_run = checkout.run(*SHORT_RUN, "--simulate", "tiny", *options)
    results = workflow_run.results
    assert results.runs["status"].tolist() == ["ok"] * 21
    assert len(workflow_run.executed_tasks["DRAW"]) == 1
    assert results.panel_scores.empty
    columns = ["multiome_depth", "multiome_rna_depth", "multiome_atac_depth"]
    columns += ["multiome_cells", "extra_cells", "pilot_half", "panel_fraction"]
    conditions = results.conditions.set_index("condition")[columns]
    assert conditions.tail(5).T.to_dict("list") == {
        "less RNA": [1, 0.25, 1, 180, 0, 0, 0.2],
        "less ATAC": [1, 1, 0.25, 180, 0, 0, 0.2],
        "extra cells": [1, 1, 1, 45, 134, 0, 0.2],
        "half 1": [1, 1, 1, 180, 0, 1, 0.2],
        "half 2": [1, 1, 1, 180, 0, 2, 0.2],
    }

    (summary_path,) = [
        path for path in checkout.directory.glob("work/*/*/summary.json") if not path.is_symlink()
    ]
    assays = {name: read_assay(summary_path.parent / "source", name) for name in ASSAY_NAMES}
    design = read_design(checkout.directory / "assets/designs/plan.yaml")
    design = design.model_copy(update={"replicates": 1, "series": design.series[2:]})
    actual = run_design(
        assays, read_json(summary_path), design, ["bridge"], 0, metrics=["transfer"], controls=False
    ).scores
    expected = results.scores[results.scores["condition"].isin(conditions.index[-5:])]
    pd.testing.assert_frame_equal(actual, expected.reset_index(drop=True))


@pytest.mark.slow
def test_the_designs_of_lee_et_al(checkout, render_page):
    workflow_run = checkout.run(
        *SHORT_RUN,
        "--simulate",
        "sites",
        "--design",
        LEE_DESIGNS,
        "--methods",
        "bridge",
        "--metrics",
        "ari,bras,type_f1",
    )
    scores, runs, conditions, *_ = workflow_run.results
    assert set(runs["status"]) == {"ok"}
    assert conditions.groupby("scenario", sort=False).size().tolist() == [8, 20, 3, 3, 3, 1, 13]
    panel_scores = workflow_run.results.panel_scores
    # Mixing by sample is undefined where the whole panel is from one sample.
    assert set(panel_scores.query("batch_by != 'sample'")["status"]) == {"ok"}
    assert set(panel_scores["scenario"]) == {
        design["name"]
        for design in workflow_run.results.info["designs"]
        if design["scored"] == "all"
    }
    by_sample = scores.query("batch_by == 'sample'")
    assert set(by_sample["scenario"]) == {
        name for name in LEE_DESIGNS.split(",") if "batch" in name
    }

    ari = scores.query("scenario == 'budget' and metric == 'ari'")
    ari = ari.pivot(index="clustering", columns="condition", values="value")
    assert (ari["depth, multiome depth=10%"] < ari["depth, multiome depth=100%"] - 0.1).all()
    (target,) = workflow_run.results.info["targets"]["simulated"]["missing_types"]
    target_scores = scores[(scores["group"] == target) & (scores["scenario"] == "missing_types")]
    assert set(target_scores.query("condition == 'only in snATAC'")["batch_by"]) == {"snATAC"}
    assert "Should more money buy cells or depth?" in render_page(
        workflow_run.output_directory / "report.html"
    )


@pytest.mark.slow
def test_the_designs_of_the_bc_paper(checkout, render_page):
    designs = "--design", "paired,features,ratio,binary_rna,markers"
    workflow_run = checkout.run(
        *SHORT_RUN,
        "--simulate",
        "tiny",
        *designs,
        "--methods",
        "bc_scanpy",
        "--label_key",
        "cell_type,site",
    )
    scores, runs, *_ = workflow_run.results
    assert set(runs["status"]) == {"ok"}
    assert runs.groupby("scenario", sort=False).size().tolist() == [5, 5, 22, 2, 1]
    ari = scores.query("scenario == 'paired' and metric == 'ari'")
    assert set(ari["clustering"]) == {"own", "leiden", "louvain", "leiden_fixed", "louvain_fixed"}
    assert set(ari.query("clustering == 'leiden_fixed'")["resolution"]) == {0.5, 1, 1.5}
    means = ari.groupby("label_key")["value"].mean()
    assert means["cell_type"] > 0.5 > 0.1 > means["site"]
    assert len(list(workflow_run.output_directory.glob("markers/*.tsv.gz"))) == 1
    body = render_page(workflow_run.output_directory / "report.html")
    for phrase in (
        "depend on which modality",
        "From cell types",
        "tree of clusters",
        "accuracy of each cluster",
        "marker genes",
        "log depth",
    ):
        assert phrase in body


@pytest.fixture(params=["simulated", "real"])
def unlabelled_sample(request, tmp_path):
    """The paths of a multiome sample without labels, and of its fragments."""
    if request.param == "real":
        directory = request.getfixturevalue("shared") / "data/pbmc_fragments"
        return directory / "test_rna_atac.h5mu", directory / "test_rna_atac_fragments.tsv.gz"
    tiny = request.getfixturevalue("tiny")
    modalities = {
        name: replace(assay, cells=assay.cells[[]]).to_anndata()
        for name, assay in (("rna", tiny.rna), ("atac", tiny.atac))
    }
    MuData(modalities).write(tmp_path / "unlabelled.h5mu")
    return tmp_path / "unlabelled.h5mu", request.getfixturevalue("tiny_files") / "fragments.tsv.gz"


def test_unlabelled_cells_with_fragments_get_the_internal_metrics(checkout, unlabelled_sample):
    data = "--input", unlabelled_sample[0], "--fragments", unlabelled_sample[1]
    scores = checkout.run(
        *SHORT_RUN, *data, "--design", "paired", "--methods", "atac_only"
    ).results.scores
    assert set(scores["metric"]) == {"silhouette"}
    assert set(scores.query("resolution == 1.5")["status"]) == {"ok"}
    assert "Unknown label column" in checkout.run(*data, "-resume").output
