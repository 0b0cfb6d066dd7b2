"""The inputs of the speed benchmarks, which the workflow's stages write on first use."""

from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import WORK_DIRECTORY
from benchmarks.reference import SHARED_DIRECTORY
from multiome_bench.benchmark.design import MODES
from multiome_bench.io.files import read_json
from multiome_bench.simulation.export import export_simulation
from multiome_bench.simulation.presets import PRESETS
from multiome_bench.stages import draw, prepare

CELL_COUNTS = {"scRNA": 1000, "snATAC": 1000, "multiome": 3000}
# The code was developed on other seeds.
SEED = 2027


class PreparedDraw(NamedTuple):
    """The directory with one mode's inputs, and the data set's number of cell types."""

    directory: Path
    n_types: int


def list_datasets() -> list[str]:
    """Return "tenx", which is simulated, and "cortex" if the real data is present."""
    return ["tenx", "cortex"] if SHARED_DIRECTORY.is_dir() else ["tenx"]


def get_input_paths(dataset: str) -> tuple[Path, Path]:
    """Return the paths of the counts and of the gene annotation of "cortex" or of a preset."""
    if dataset in PRESETS:
        return WORK_DIRECTORY / dataset / "multiome.h5mu", WORK_DIRECTORY / dataset / "genes.bed"
    return SHARED_DIRECTORY / "data/snare_cortex", SHARED_DIRECTORY / "data/genes/mm10.bed.gz"


def run_prepare_stage(
    dataset: str, counts_path: Path, genes_path: Path, exclude_labels: list[str]
) -> None:
    """Run the prepare stage on one paired sample, in the working directory."""
    prepare.main(
        dataset,
        [{"name": dataset, "files": {"rna": 0, "atac": 0, "genes": 1}, "attributes": {}}],
        [str(counts_path), str(genes_path)],
        {"exclude_labels": exclude_labels},
    )


def prepare_dataset(dataset: str) -> Path:
    """Write the data set's assays unless they exist, and return their directory."""
    directory = WORK_DIRECTORY / dataset
    if not (directory / "summary.json").exists():
        directory.mkdir(parents=True, exist_ok=True)
        if dataset in PRESETS:
            export_simulation(dataset, SEED, directory)
        with chdir(directory):
            run_prepare_stage(dataset, *get_input_paths(dataset), exclude_labels=["Mis"])
    return directory / "source"


def prepare_draw(dataset: str, mode: str) -> PreparedDraw:
    """Write a draw of `CELL_COUNTS` cells unless it exists, and return its inputs for `mode`."""
    directory = prepare_dataset(dataset).parent
    summary = read_json(directory / "summary.json")
    if not (directory / f"truth/draw.{mode}.csv").exists():
        units = list(range(len(summary["units"])))
        with chdir(directory):
            draw.main(
                "draw",
                None,
                {
                    "sampling": {
                        data_type: {"cells": cell_count, "depth": 1, "units": units, "quotas": {}}
                        for data_type, cell_count in CELL_COUNTS.items()
                    },
                    "modes": list(MODES) if mode in MODES else [mode],
                    "score_all_cells": False,
                    "groups": {},
                    "seed": SEED,
                },
            )
    return PreparedDraw(directory / f"inputs/draw.{mode}", len(summary["types"]))
