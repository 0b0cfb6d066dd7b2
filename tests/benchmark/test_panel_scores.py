"""The scores of the scRNA and snATAC cells alone, in designs that score all cells."""

import pandas as pd

from benchmarks.in_process import prepare_simulation, run_design

DESIGN = "replicates: 1\nscRNA: {cells: 150}\nsnATAC: {cells: 150}\nmultiome: {cells: 200}\n"
METRICS = ["ari", "asw_batch", "transfer"]


def test_panel_scores_equal_those_of_a_design_that_scores_only_the_panel(tiny, write_design):
    def run_with(scored):
        path = write_design(f"{DESIGN}scored: {scored}")
        return run_design(*prepare_simulation(tiny), path, ["seurat_v3"], 0, metrics=METRICS)

    all_cells, panel = run_with("all"), run_with("single-modality")
    assert panel.panel_scores.empty
    assert set(panel.scores["status"]) == {"ok"}
    pd.testing.assert_frame_equal(all_cells.panel_scores, panel.scores)

    is_split = (panel.scores["mode"] == "multiome-split") & (panel.scores["group"] == "")
    is_equal = all_cells.scores["value"][is_split] == panel.scores["value"][is_split]
    assert set(panel.scores["metric"][is_split][~is_equal]) == {"ari", "asw_batch"}


def test_failed_run_has_panel_rows(tiny, write_design):
    path = write_design(DESIGN.replace("200", "10") + "scored: all")
    results = run_design(
        *prepare_simulation(tiny), path, ["seurat_v5"], 0, metrics=["ari"], controls=False
    )
    assert results.panel_scores[["metric", "status"]].to_numpy().tolist() == [["ari", "failed"]]


def test_metrics_are_planned_only_where_their_cells_or_inputs_exist(build_planned_runs):
    text = DESIGN + "scored: all\nmodes: [multiome-guided, paired, rna-only]"
    runs = build_planned_runs(text, ["bridge", "bc_scanpy"], metrics=["transfer_f1", "link_f1"])
    assert {run.mode: ("transfer" in run.metrics, run.panel_metrics) for run in runs} == {
        "multiome-guided": (True, ["transfer_f1"]),
        "paired": (False, []),
        "rna-only": (False, []),
    }
