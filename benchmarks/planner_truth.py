"""Pilots for the planner's calibration, and the true scores that their plans should predict.

Scores are cached in benchmarks/work/planner. Delete that directory after changing a method.
"""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.in_process import prepare_simulation, run_design
from benchmarks.measure import ROOT, WORK_DIRECTORY
from benchmarks.reference import load_cortex_libraries
from multiome_bench.benchmark.design import Design
from multiome_bench.blocks.downsample import downsample_counts
from multiome_bench.report.scenario import Scenario, list_scenarios
from multiome_bench.simulation.counts import Simulation, simulate_sample
from multiome_bench.simulation.presets import PRESETS
from multiome_bench.utils.identifiers import derive_seed
from multiome_bench.utils.typing import Array

METHOD_IDS = ("seurat_v3", "bridge")
METRIC_IDS = ("transfer_f1",)
PILOT_CELL_COUNT = 2000
PILOT_COUNT = 12
# A population is sequenced this much deeper than its pilots, so that more depth has a truth too.
DEPTH_MULTIPLE = 2
PRESET_CHANGES: dict[str, dict[str, float]] = {
    "development": {"n_types": 8, "umis": 300, "peak_counts": 400},
    "many types": {"n_types": 12, "type_effect": 0.8},
    "shallow": {"umis": 80, "peak_counts": 250},
    "distinct types": {"type_effect": 2, "state_effect": 0.2},
}

# Multiome cells, and their RNA and ATAC depths as fractions of a pilot's.
type Point = tuple[int, float, float]
NO_MULTIOME: Point = (0, 1, 1)


@dataclass(frozen=True)
class Population:
    """The cells of a tissue, of which each of `pilot_rows` is a pilot.

    Attributes
    ----------
    depth_multiple
        The depth of `sample`, as a multiple of the pilots' depth.
    truth_rows, replicate_count
        The cells from which the true scores are drawn, and the number of draws for each.
    """

    name: str
    sample: Simulation
    pilot_rows: Sequence[Array]
    depth_multiple: float
    truth_rows: Array
    replicate_count: int

    def run_pilot(self, index: int) -> Scenario:
        """Run `--design plan` on one pilot."""
        path = self._get_cache_path(f"pilot {index}")
        if not path.exists():
            rows = self.pilot_rows[index]
            rna, atac = self.sample.rna.copy_cells(rows), self.sample.atac.copy_cells(rows)
            rng = np.random.default_rng(index)
            for assay in (rna, atac) if self.depth_multiple > 1 else ():
                fraction = 1 / self.depth_multiple
                downsample_counts(
                    assay.counts, np.arange(len(rows)), fraction, pooled=True, rng=rng
                )
            pilot = prepare_simulation(self.sample._replace(rna=rna, atac=atac))
            design = ROOT / "assets/designs/plan.yaml"
            results = run_design(*pilot, design, METHOD_IDS, index, metrics=METRIC_IDS)
            path.write_bytes(pickle.dumps(results))
        return list_scenarios(pickle.loads(path.read_bytes()))[0]

    def get_true_scores(self, points: Iterable[Point], panel_size: int) -> dict[Point, pd.Series]:
        """Return each method's mean score over fresh draws. All points share their panels."""
        path = self._get_cache_path(f"truth {panel_size}")
        scores = pickle.loads(path.read_bytes()) if path.exists() else {}
        if new_points := sorted(set(points) - set(scores)):
            scores |= self._run_fresh_draws(sorted({NO_MULTIOME, *new_points}), panel_size)
            path.write_bytes(pickle.dumps(scores))
        return scores

    def _run_fresh_draws(self, points: Sequence[Point], panel_size: int) -> dict[Point, pd.Series]:
        def format_depth(depth: float) -> str:
            return f"{100 * depth / self.depth_multiple:g}%"

        panel = {"cells": panel_size, "depth": format_depth(1)}
        series = [
            {
                "name": f"point {index}",
                "multiome": {
                    "cells": cell_count,
                    "rna_depth": format_depth(rna_depth),
                    "atac_depth": format_depth(atac_depth),
                },
            }
            for index, (cell_count, rna_depth, atac_depth) in enumerate(points)
        ]
        design = Design.model_validate(
            {"name": "truth", "nested": True, "replicates": self.replicate_count}
            | {"scRNA": panel, "snATAC": panel, "series": series}
        )
        prepared = prepare_simulation(self.sample, self.truth_rows)
        seed = derive_seed("truth")
        results = run_design(
            *prepared, design, METHOD_IDS, seed, metrics=METRIC_IDS, controls=False
        )
        means = results.scores.groupby(["condition", "method"])["value"].mean()
        return {point: means[f"point {index}"] for index, point in enumerate(points)}

    def _get_cache_path(self, key: str) -> Path:
        path = WORK_DIRECTORY / "planner" / self.name / f"{key}.pickle"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def simulate_population(name: str) -> Population:
    """Simulate a population that consists of `PILOT_COUNT` disjoint pilots."""
    preset = replace(
        PRESETS["tiny"], n_cells=PILOT_COUNT * PILOT_CELL_COUNT, **PRESET_CHANGES[name]
    )
    preset = replace(
        preset, umis=DEPTH_MULTIPLE * preset.umis, peak_counts=DEPTH_MULTIPLE * preset.peak_counts
    )
    rows = np.arange(preset.n_cells)
    sample = simulate_sample(preset, derive_seed(name))
    return Population(name, sample, np.split(rows, PILOT_COUNT), DEPTH_MULTIPLE, rows, 12)


def list_cortex_populations() -> list[Population]:
    """Split the cortex's libraries into thirds. Each is a pilot, and the others are its truth."""
    assays = load_cortex_libraries()
    cells = assays["rna"].cells.assign(cell_type=assays["rna"].cells["label"])
    sample = Simulation(replace(assays["rna"], cells=cells), assays["atac"], pd.DataFrame())
    # Dealing the libraries back and forth by size gives thirds of similar size.
    libraries = cells["batch"].value_counts().index
    thirds = cells["batch"].map(dict(zip(libraries, [0, 1, 2, 2, 1, 0, 0, 1, 2], strict=True)))
    return [
        Population(
            f"cortex {third + 1}",
            sample,
            [np.flatnonzero(thirds == third)],
            1,
            np.flatnonzero(thirds != third),
            6,
        )
        for third in range(3)
    ]
