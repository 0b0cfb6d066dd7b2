from pathlib import Path

import pytest

from multiome_bench.benchmark.plan import PlanOptions, build_plan


@pytest.fixture(scope="session")
def design_directory():
    """The directory of the built-in designs."""
    return Path(__file__).parents[2] / "assets/designs"


@pytest.fixture(scope="session")
def marrow_batch_sizes():
    """The cell counts of the bone marrow samples of Lee et al."""
    return {"s1d1": 6224, "s1d2": 6740, "s1d3": 4279, "s2d1": 4220, "s4d1": 8023, "s2d4": 6111}


@pytest.fixture(scope="session")
def build_summary():
    """A function that builds a prepared summary with one unit for each batch.

    Each unit has three cell types, and 5% NK cells. The default is one batch of 7,000 cells.
    """

    def build_summary(batch_sizes=None, get_attributes=lambda _batch: {}, **overrides):
        units = [
            {
                "names": {"sample": "pilot", "batch": batch, **get_attributes(batch)},
                "has_rna": True,
                "has_atac": True,
                "types": {"a": size - size // 20 - size // 3, "NK": size // 20, "b": size // 3},
            }
            for batch, size in (batch_sizes or {"only": 7000}).items()
        ]
        return {
            "dataset": "pilot",
            "entries_per_cell": 1000,
            "entries_by_assay": {"rna": 300, "atac": 500, "activity": 200},
            "label_keys": ["cell_type"],
            "units": units,
            "types": {},
            "excluded": [],
            "lacks": {},
            **overrides,
        }

    return build_summary


@pytest.fixture
def write_design(tmp_path):
    """A function that writes YAML text to a design file, and returns its path."""

    def write_design(text):
        path = tmp_path / "custom.yaml"
        path.write_text(text)
        return path

    return write_design


@pytest.fixture
def build_planned_runs(write_design, build_summary):
    """A function that plans a design, from a path or from YAML text, without controls."""

    def build_planned_runs(design, methods=("seurat_v3", "seurat_v4"), summary=None, **options):
        path = design if isinstance(design, Path) else write_design(design)
        plan_options = PlanOptions(methods, controls=False, **options)
        return build_plan([path], [summary or build_summary()], [], plan_options).runs

    return build_planned_runs
