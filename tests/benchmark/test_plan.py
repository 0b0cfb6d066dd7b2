from pathlib import Path

import pytest

from multiome_bench.errors import InputError

# A constant, because parametrisation cannot use the fixture `design_directory`.
DESIGN_DIRECTORY = Path(__file__).parents[2] / "assets/designs"
VALID_DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\nmultiome: {cells: 100}\n"


def test_default_design_scales_to_the_dataset(build_planned_runs):
    runs = build_planned_runs(DESIGN_DIRECTORY / "multiome_cells.yaml")
    assert len(runs) == len({run.id for run in runs}) == 3 * 5 * 3
    assert {run.draw.spec.sampling["multiome"].cells for run in runs} == {1050, 2100, 4200}
    assert len({run.draw.spec.seed for run in runs}) == 15
    assert {(run.method, run.mode) for run in runs} == {
        ("seurat_v3", "unpaired"),
        ("seurat_v3", "multiome-split"),
        ("seurat_v4", "multiome-guided"),
    }


@pytest.mark.parametrize(
    "path",
    sorted(DESIGN_DIRECTORY.rglob("*.yaml")),
    ids=lambda path: str(path.relative_to(DESIGN_DIRECTORY)),
)
def test_built_in_design_is_valid_for_a_dataset_of_the_published_size(
    build_planned_runs, build_summary, marrow_batch_sizes, path
):
    summary = build_summary({"pbmc": 10_085} if "pbmc10k" in str(path) else marrow_batch_sizes)
    runs = build_planned_runs(path, methods=(), summary=summary)
    assert runs
    assert not any(run.skipped for run in runs)
    assert len(runs) == len({run.id for run in runs})


def test_unknown_metric_is_rejected_with_a_suggestion(build_planned_runs):
    with pytest.raises(InputError, match="Did you mean 'ari'"):
        build_planned_runs(VALID_DESIGN + "metrics: [arri]")


def test_missing_input_rejects_only_the_designs_that_need_it(build_planned_runs, build_summary):
    missing_inputs = {"labels": "There are no labels.", "genes": "There are no genes."}
    unlabelled_summary = build_summary({"only": 500}, lacks=missing_inputs)
    unlabelled_summary["units"][0]["types"] = {"": 500}
    run = build_planned_runs(DESIGN_DIRECTORY / "paired.yaml", ["bc_scanpy"], unlabelled_summary)[0]
    assert (run.metrics, run.draw.n_clusters) == ({"silhouette": ["silhouette"]}, None)
    with pytest.raises(InputError, match="no labels"):
        build_planned_runs(VALID_DESIGN, summary=unlabelled_summary)
    unannotated_summary = build_summary(lacks={"genes": missing_inputs["genes"]})
    with pytest.raises(InputError, match="Seurat v3: There are no genes"):
        build_planned_runs(VALID_DESIGN, summary=unannotated_summary)
