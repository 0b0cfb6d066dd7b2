"""Validating and planning nested designs."""

from collections import Counter

import pytest

from multiome_bench.benchmark.design import read_design
from multiome_bench.benchmark.objectives import check_objective
from multiome_bench.benchmark.plan import PlanOptions, build_plan
from multiome_bench.benchmark.tasks import build_tasks
from multiome_bench.errors import InputError
from multiome_bench.genomics.links import LinkTest

PANEL = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\n"
NESTED_DESIGN = PANEL + "nested: true\nmultiome: {cells: [0, 100]}\n"


@pytest.fixture
def plan_pilot(design_directory, build_summary):
    """A function that plans `--design plan`, or another file, on one batch of cells."""

    def plan_pilot(cell_count=4000, path=design_directory / "plan.yaml", **options):
        summary = build_summary({"only": cell_count}, types={"a": 1, "NK": 1})
        return build_plan([path], [summary], [], PlanOptions(**options)), [summary]

    return plan_pilot


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PANEL + "multiome: {cells: 9, rna_depth: 50%}", "`rna_depth` requires `nested: true`"),
        (PANEL + "series: [{scRNA: {extra: 5}}]", "`extra` requires `nested: true`"),
        (PANEL + "pilot_half: 1", "`pilot_half` requires `nested: true`"),
        (PANEL + "max_base_cells: 500", "`max_base_cells` requires `nested: true`"),
        (PANEL + "nested: true\nmultiome: {cells: 9}", "a condition with 0 multiome cells"),
        (NESTED_DESIGN + "pilot_half: 3", "less than or equal to 2"),
        (NESTED_DESIGN + "series: [{multiome: {extra: 5}}]", "does not apply to multiome"),
        (NESTED_DESIGN + "series: [{scRNA: {rna_depth: 5%}}]", "does not apply to scRNA"),
        (NESTED_DESIGN + "series: [{scRNA: {cells: [60, 70]}}]", "one value of `cells`"),
        (NESTED_DESIGN + "series: [{name: a}, {snATAC: {depth: 5%}}]", "one value of `cells`"),
        (NESTED_DESIGN + "series: [{multiome: {samples: x}}]", "the same `samples`"),
        (NESTED_DESIGN + "series: [{scRNA: {without: NK}}]", "all cell types"),
        (NESTED_DESIGN + "targets: NK", "all cell types"),
        (NESTED_DESIGN + "scored: all", "`scored: single-modality`"),
        (NESTED_DESIGN + "modes: [unpaired, paired]", "the `modes` unpaired and"),
        (NESTED_DESIGN + "modes: multiome-guided", "the `modes` unpaired and"),
    ],
)
def test_design_that_cannot_be_nested_is_rejected(write_design, text, message):
    with pytest.raises(InputError, match=message):
        read_design(write_design(text))


def test_unpaired_mode_and_controls_run_only_without_multiome_cells(plan_pilot):
    plan, summaries = plan_pilot()
    counts = Counter(
        (run.method, run.mode, run.draw.spec.sampling["multiome"].cells > 0) for run in plan.runs
    )
    assert counts == {
        **{(name, "unpaired", False): 3 for name in ("random", "no_integration", "oracle")},
        ("seurat_v3", "unpaired", False): 3,
        ("seurat_v3", "multiome-split", True): 60,
        ("seurat_v4", "multiome-guided", True): 60,
        ("bridge", "unpaired", False): 3,
        ("bridge", "multiome-guided", True): 60,
    }
    assert {draw.panel_fraction for draw in plan.draws} == {0.2}
    draw_tasks = build_tasks(plan, summaries, LinkTest(), 0)[0]["draws"]
    assert [len(task["arguments"]["other_specs"]) for task in draw_tasks] == [20] * 3


@pytest.mark.parametrize(("cell_count", "note_count"), [(5000, 0), (10_000, 1)])
def test_max_base_cells_limits_the_multiome_and_extra_cells_but_not_the_panel(
    plan_pilot, cell_count, note_count
):
    plan, _ = plan_pilot(cell_count)
    scrna, multiome = (
        [draw.spec.sampling[data_type] for draw in plan.draws]
        for data_type in ("scRNA", "multiome")
    )
    assert {spec.cells for spec in multiome} == {0, 250, 500, 1000, 2000, 4000}
    assert {spec.extra_cells for spec in scrna} == {0, 375}
    assert {spec.cells for spec in scrna} == {cell_count // 10}
    assert sum("max_base_cells" in note for note in plan.notes["pilot"]["plan"]) == note_count


def test_all_depths_of_0_multiome_cells_are_one_condition(plan_pilot, write_design):
    text = PANEL + "nested: true\nreplicates: 1\nmultiome: {cells: [0, 50], depth: [50%, 100%]}"
    assert len(plan_pilot(path=write_design(text))[0].draws) == 3


def test_pilot_that_is_too_small_is_rejected(plan_pilot, write_design):
    with pytest.raises(InputError, match=r"49 scRNA cells of 499 paired cells.* at least 50"):
        plan_pilot(499)
    with pytest.raises(InputError, match="300 paired cells, but half of the samples have 299"):
        plan_pilot(599, write_design(NESTED_DESIGN + "pilot_half: 2"))


@pytest.mark.parametrize(("cell_count", "has_note"), [(1500, True), (1600, False)])
def test_note_names_types_that_cannot_win_the_vote(plan_pilot, cell_count, has_note):
    notes = plan_pilot(cell_count)[0].notes["pilot"]["plan"]
    assert [note.endswith("any method: NK.") for note in notes] == [True] * has_note


def test_only_paired_cells_are_drawn(design_directory, build_summary):
    summary = build_summary({"paired": 2000, "rna": 3000})
    summary["units"][1]["has_atac"] = False
    plan = build_plan([design_directory / "plan.yaml"], [summary], [], PlanOptions())
    for draw in plan.draws:
        assert [spec.units for spec in draw.spec.sampling.values()] == [[0]] * 3
        assert draw.spec.sampling["scRNA"].cells == 200
    assert plan.notes["pilot"]["plan"] == ["Only the 2,000 paired cells are drawn from."]


def test_objective_must_be_scored(plan_pilot):
    plan, summaries = plan_pilot()
    for objective in (None, "ari", "transfer_f1", "recall:NK"):
        check_objective(objective, plan, summaries)
    with pytest.raises(InputError, match="--metrics default,kbet"):
        check_objective("kbet", plan, summaries)
    with pytest.raises(InputError, match=r"recall:NK, recall:a\.$"):
        check_objective("recall:nk", plan, summaries)
    with pytest.raises(InputError, match="--metrics default,transfer_recall"):
        check_objective("recall:NK", *plan_pilot(metrics=["ari"]))
