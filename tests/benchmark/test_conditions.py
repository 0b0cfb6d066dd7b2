import pytest

from multiome_bench.errors import InputError

UNPAIRED_DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\n"
VALID_DESIGN = UNPAIRED_DESIGN + "multiome: {cells: 100}\n"


def test_draw_seed_is_independent_of_names_methods_and_other_conditions(
    build_planned_runs, build_summary
):
    def list_seeds(runs):
        return [
            run.draw.spec.seed
            for run in runs
            if run.draw.spec.sampling["multiome"].cells == 100 and run.mode == "unpaired"
        ]

    expected_seeds = list_seeds(build_planned_runs(VALID_DESIGN, ["seurat_v3"]))
    larger_design = UNPAIRED_DESIGN + "name: other\nmultiome: {cells: [50, 100]}"
    renamed_runs = build_planned_runs(larger_design, summary=build_summary(dataset="renamed"))
    assert list_seeds(renamed_runs) == expected_seeds
    assert not set(list_seeds(build_planned_runs(VALID_DESIGN, seed=1))) & set(expected_seeds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UNPAIRED_DESIGN + "multiome: {cells: 6900}", "7,100 cells from samples that have 7,000"),
        ("multiome: {cells: 5}", "needs scRNA and snATAC cells"),
        (UNPAIRED_DESIGN + "multiome: {cells: 5, without: N}", "Did you mean 'NK'"),
        (
            VALID_DESIGN + "targets: {NK: 60%}\nreplicates: 1\nseries: [{multiome: {cells: 600}}]",
            "NK cells from",
        ),
        (
            UNPAIRED_DESIGN + f"replicates: 1000\nmultiome: {{cells: {list(range(20))}}}",
            "over 10,000 draws",
        ),
    ],
)
def test_unsatisfiable_design_is_rejected_with_its_cause(build_planned_runs, text, message):
    with pytest.raises(InputError, match=message):
        build_planned_runs(text)


def test_both_series_of_the_budget_design_have_equal_read_counts(
    build_planned_runs, design_directory
):
    read_counts = {"cells": set(), "depth": set()}
    for run in build_planned_runs(design_directory / "budget.yaml"):
        multiome = run.draw.spec.sampling["multiome"]
        read_counts[run.draw.series].add(round(multiome.cells * multiome.depth))
    assert len(read_counts["cells"] & read_counts["depth"]) == 9


def test_target_type_has_zero_quota_where_excluded_and_its_fraction_elsewhere(
    build_planned_runs, design_directory
):
    runs = build_planned_runs(design_directory / "missing_types.yaml")
    sampling_by_condition = {run.draw.condition: run.draw.spec.sampling for run in runs}
    quotas = [spec.quotas["NK"] for spec in sampling_by_condition["only in snATAC"].values()]
    assert quotas == [0, int(0.05 * 2030), 0]


def test_single_modality_samples_count_as_available_cells(build_planned_runs, build_summary):
    summary = build_summary({"rna": 200, "atac": 200, "paired": 500})
    summary["units"][0]["has_atac"] = False
    summary["units"][1]["has_rna"] = False
    design = "scRNA: {cells: 200}\nsnATAC: {cells: 200}\nmultiome: {cells: %d}"
    assert build_planned_runs(design % 500, summary=summary)
    with pytest.raises(InputError, match="have 500 usable"):
        build_planned_runs(design % 501, summary=summary)
