"""The draws on which bridge is compared with the other methods.

bridge was developed on the cortex libraries 09A to 09D, on 500 PBMCs, and on simulations with
seed 0. The sources here are the test set.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.in_process import prepare_simulation
from benchmarks.inputs import SEED
from benchmarks.reference import SHARED_DIRECTORY, load_cortex_libraries
from multiome_bench.assay import MULTIOME, SCRNA, SNATAC, Assay
from multiome_bench.benchmark.design import Mode
from multiome_bench.benchmark.sampling import build_mode_inputs
from multiome_bench.contract import Inputs
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.presets import PRESETS
from multiome_bench.utils.typing import Array

# The directory and the genome of each real source besides the cortex. Those in $BRIDGE_DATA are
# left out unless that directory has them.
OWN_DATA_DIRECTORY = Path(os.environ.get("BRIDGE_DATA", SHARED_DIRECTORY / "data"))
REAL_SOURCES = {
    "marrow": (SHARED_DIRECTORY / "data/bmmc_500", "hg38"),
    "kidney": (OWN_DATA_DIRECTORY / "scicar_kidney", "mm10"),
    "pbmc": (OWN_DATA_DIRECTORY / "pbmc_500", "hg38"),
}


class Case(NamedTuple):
    """`panel_size` scRNA cells, as many snATAC cells, and `multiome_count` multiome cells.

    Attributes
    ----------
    variant
        "batches": the three data types come from different batches. "unequal": the types' shares
        of the snATAC cells are multiplied by log-normal factors. "snATAC only": the target type is
        removed from the other data types. "peaks only": the target type's cells get the RNA of
        other cells of the largest type.
    """

    source: str
    panel_size: int
    multiome_count: int
    replicate_count: int
    variant: Literal["", "batches", "unequal", "snATAC only", "peaks only"] = ""

    @property
    def name(self) -> str:
        return f"{self.source} {self.multiome_count} {self.variant}".strip()


VARIANTS = "batches", "unequal", "snATAC only", "peaks only"
CASES = [
    *(Case("cortex", 576, count, 2) for count in (0, 50, 200, 1000, 2498)),
    *(Case("cortex", 576, 1000, 1, variant) for variant in VARIANTS),
    *(Case("marrow", 150, count, 3) for count in (0, 50, 200)),
    *(Case("kidney", 900, count, 1) for count in (0, 200, 2400)),
    *(Case("pbmc", 170, count, 3) for count in (0, 50, 160)),
    *(Case("deep", 700, count, 1) for count in (0, 200, 1000)),
    *(Case("deep", 700, 1000, 1, variant) for variant in VARIANTS),
]


def is_available(source: str) -> bool:
    """Return whether the files of `source` are present."""
    return source not in REAL_SOURCES or REAL_SOURCES[source][0].is_dir()


@cache
def load_source(source: str) -> Mapping[str, Assay]:
    """Load the assays of a real source, or simulate "deep" with the depth of 10x Multiome."""
    if source == "deep":
        return prepare_simulation(simulate_sample(replace(PRESETS["tenx"], n_cells=4200), SEED))[0]
    if source == "cortex":
        assays = load_cortex_libraries()
        is_held_out = assays["rna"].cells["batch"].str.fullmatch("09[E-I]").to_numpy()
        return {name: assay.take_cells(is_held_out) for name, assay in assays.items()}
    directory, genome = REAL_SOURCES[source]
    files = {name: directory / f"{name}.h5ad" for name in ("rna", "atac")}
    files["genes"] = SHARED_DIRECTORY / f"data/genes/{genome}.bed.gz"
    return load_dataset([Sample(source, files)], LoadOptions()).assays


def get_target_type(source: str) -> str:
    """Return the type whose share of the cells is nearest to 5%."""
    shares = load_source(source)["rna"].cells["label"].value_counts(normalize=True)
    return (shares - 0.05).abs().idxmin()


def draw_case(case: Case, replicate: int, mode: Mode) -> tuple[Inputs, pd.DataFrame]:
    """Return a method's inputs and the truth. The scored cells do not depend on `mode`."""
    assays = dict(load_source(case.source))
    cells = assays["rna"].cells
    labels, target = cells["label"].to_numpy(), get_target_type(case.source)
    rng = np.random.default_rng([SEED, replicate])
    order = rng.permutation(len(cells))
    if case.variant == "peaks only":
        target_rows = np.flatnonzero(labels == target)
        donors = order[labels[order] == cells["label"].mode()[0]][: len(target_rows)]
        rna_rows = np.arange(len(cells))
        rna_rows[target_rows] = donors
        assays["rna"] = replace(assays["rna"], counts=assays["rna"].counts[rna_rows])
        order = order[~np.isin(order, donors)]
    if case.variant == "unequal":
        codes = pd.factorize(labels)[0]
        weights = rng.lognormal(0, 1.2, codes.max() + 1)[codes]
        chosen = rng.choice(len(cells), case.panel_size, replace=False, p=weights / weights.sum())
        order = np.concatenate([chosen, order[~np.isin(order, chosen)]])

    sizes = {SNATAC: case.panel_size, SCRNA: case.panel_size, MULTIOME: case.multiome_count}
    if case.variant == "batches":
        pools = _split_by_batch(order, cells["batch"])
    else:
        pools = np.split(order, [case.panel_size, 2 * case.panel_size])
    blocks = [pool[:size] for pool, size in zip(pools, sizes.values(), strict=True)]
    if case.variant == "snATAC only":
        blocks[1:] = [block[labels[block] != target] for block in blocks[1:]]
    rows = np.concatenate(blocks)
    mode_inputs = build_mode_inputs(
        {name: assay.take_cells(rows) for name, assay in assays.items()},
        np.repeat(list(sizes), [len(block) for block in blocks]),
        mode,
        replicate,
    )
    rna, atac, activity = mode_inputs.to_assays().values()
    return Inputs(rna, atac, activity, cells["label"].nunique()), mode_inputs.truth


def _split_by_batch(order: Array, batches: pd.Series) -> list[Array]:
    """Return the rows of the largest batch, of the second largest, and of all others."""
    size_ranks = np.minimum(batches.value_counts().index.get_indexer(batches), 2)
    return [order[size_ranks[order] == rank] for rank in range(3)]
