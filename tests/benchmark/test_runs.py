import pytest

from multiome_bench.benchmark.plan import PlanOptions, build_plan
from multiome_bench.errors import InputError
from multiome_bench.utils.identifiers import get_sweep_name, is_swept

UNPAIRED_DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\n"
VALID_DESIGN = UNPAIRED_DESIGN + "multiome: {cells: 100}\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (VALID_DESIGN + "modes: unpaired", "design lacks"),
        (UNPAIRED_DESIGN + "multiome: {cells: 0}", "no multiome"),
    ],
)
def test_inapplicable_method_is_skipped_with_a_reason(build_planned_runs, text, reason):
    runs = build_planned_runs(text)
    assert {reason in run.skipped for run in runs if run.method == "seurat_v4"} == {True}
    assert {(run.mode, run.skipped) for run in runs if run.method == "seurat_v3"} == {
        ("unpaired", "")
    }


def test_control_that_needs_genes_is_omitted_without_annotation(build_summary, design_directory):
    summary = build_summary(lacks={"genes": "No genes."})
    design_path = design_directory / "multiome_cells.yaml"
    plan = build_plan([design_path], [summary], [], PlanOptions(["bridge"]))
    assert {run.method for run in plan.scheduled_runs} == {
        "bridge",
        "random",
        "type_mean",
        "oracle",
    }


def test_layout_that_needs_genes_is_omitted_without_annotation(build_summary, design_directory):
    def list_modes(lacks):
        paths, options = [design_directory / "multiome_cells.yaml"], PlanOptions(["bridge"])
        plan = build_plan(paths, [build_summary(lacks=lacks)], [], options)
        return {run.mode for run in plan.runs if run.method == "bridge"}

    assert list_modes({}) == {"unpaired", "multiome-split", "multiome-guided"}
    assert list_modes({"genes": "No genes."}) == {"multiome-guided"}


def test_method_runs_with_each_of_its_settings(build_planned_runs):
    settings = "settings: {seurat_v4: {default: {}, small: {n_comps: 20}}}"
    runs = build_planned_runs(VALID_DESIGN + settings, ["seurat_v4"])
    assert {run.setting: run.parameters for run in runs} == {
        "default": {},
        "small": {"n_comps": 20},
    }


def test_list_of_values_expands_to_a_sweep(build_planned_runs):
    settings = "settings: {seurat_v4: {small: {n_comps: [10, 20], k_anchor: 3}}}"
    runs = build_planned_runs(VALID_DESIGN + settings, ["seurat_v4"])
    assert {run.setting: run.parameters["n_comps"] for run in runs} == {
        "small: n_comps=10": 10,
        "small: n_comps=20": 20,
    }


def test_colon_in_a_setting_name_does_not_mark_a_sweep(build_planned_runs):
    settings = "settings: {seurat_v3: {'small: fast': {n_comps: 5}, 'a: b': {n_comps: [5, 6]}}}"
    names = {run.setting for run in build_planned_runs(VALID_DESIGN + settings, ["seurat_v3"])}
    assert {(get_sweep_name(name), is_swept(name)) for name in names} == {
        ("small: fast", False),
        ("a: b", True),
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{seurat3: {}}", "Did you mean 'seurat_v3'"),
        ("{seurat_v3: {a: {n_comp: 5}}}", "Did you mean 'n_comps'"),
        ("{seurat_v3: {a: {n_comps: many}}}", "valid integer"),
        ("{seurat_v3: {default: {n_comps: 5}}}", "cannot change"),
    ],
)
def test_invalid_setting_is_rejected_with_its_cause(build_planned_runs, settings, message):
    with pytest.raises(InputError, match=message):
        build_planned_runs(f"{VALID_DESIGN}settings: {settings}")


def list_metric_ids(run):
    return {metric_id for metric_ids in run.metrics.values() for metric_id in metric_ids}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", {"multiome-split"}), ("held_out: 25%", {"multiome-split", "multiome-guided"})],
)
def test_foscttm_applies_where_pairs_are_hidden(build_planned_runs, text, expected):
    runs = build_planned_runs(VALID_DESIGN + text)
    assert {run.mode for run in runs if "foscttm" in list_metric_ids(run)} == expected


@pytest.mark.parametrize(
    ("text", "expected", "expected_panel"),
    [
        ("modes: multiome-guided", {"ari_scrna", "ari_snatac"}, set()),
        ("modes: paired", set(), set()),
        ("modes: unpaired\nscored: all", *[{"ari_scrna", "ari_snatac"}] * 2),
        (
            "modes: multiome-guided\nscored: all",
            {"ari_scrna", "ari_snatac", "ari_multiome"},
            {"ari_scrna", "ari_snatac"},
        ),
    ],
)
def test_each_of_several_scored_data_types_has_an_ari(
    build_planned_runs, text, expected, expected_panel
):
    (run,) = build_planned_runs(VALID_DESIGN + text, ["random"], replicates=1)
    assert {name for name in list_metric_ids(run) if name.startswith("ari_")} == expected
    assert {name for name in run.panel_metrics if name.startswith("ari_")} == expected_panel


def test_type_mean_runs_only_for_metrics_of_imputation(build_planned_runs):
    assert not build_planned_runs(VALID_DESIGN, ["type_mean"], metrics=["ari"])
    (run,) = build_planned_runs(VALID_DESIGN, ["type_mean"], replicates=1)
    assert set(run.metrics) == {"imputed_atac", "imputed_rna", "links"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targets: auto", "draws no cells"),
        (VALID_DESIGN + "held_out: 100%", "below 100%"),
        (VALID_DESIGN + "held_out: 10%\nmodes: unpaired", "requires the mode multiome-guided"),
    ],
)
def test_design_without_usable_cells_is_refused(build_planned_runs, text, message):
    with pytest.raises(InputError, match=message):
        build_planned_runs(text)
