"""Simulated cells: their types on a lineage tree, their batches and their latent factors."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.simulation.presets import Preset
from multiome_bench.utils.typing import Array

N_STATE_FACTORS = 6
# Branch lengths shrink by this factor at each level, so sibling types are the most similar.
BRANCH_DECAY = 0.75


class Population(NamedTuple):
    """The cells of a simulated sample.

    Attributes
    ----------
    cells
        The columns `cell_type`, `batch`, `site` and `donor`, indexed by barcode.
    biological_factors
        Shape (n_cells, n_branches + N_STATE_FACTORS), scaled by the type and state effects.
    batch_factors
        Shape (n_cells, n_sites + n_donors), scaled by the site and donor effects.
    """

    cells: pd.DataFrame
    biological_factors: Array
    batch_factors: Array


def simulate_population(preset: Preset, rng: np.random.Generator) -> Population:
    """Sample the site, donor, cell type and latent factors of each of `preset.n_cells` cells."""
    n_cells = preset.n_cells
    sites = rng.integers(preset.n_sites, size=n_cells)
    donors = rng.integers(preset.n_donors, size=n_cells)
    abundance = rng.permutation(np.geomspace(1, 6, preset.n_types))
    abundance_by_donor = abundance * rng.lognormal(0, 0.2, (preset.n_donors, preset.n_types))
    if preset.abundance:
        abundance_by_donor[:] = preset.abundance
    gumbel_noise = rng.gumbel(size=(n_cells, preset.n_types))
    cell_types = (np.log(abundance_by_donor[donors]) + gumbel_noise).argmax(1)

    # Cells of one type vary in their position along each of its branches.
    lineage_factors = _sample_lineage_tree(preset.n_types, rng)[cell_types]
    lineage_factors *= preset.type_effect * rng.normal(1, 0.2, lineage_factors.shape)
    state_factors = preset.state_effect * rng.normal(0, 0.7, (n_cells, N_STATE_FACTORS))
    site_factors = preset.site_effect * np.eye(preset.n_sites)[sites]
    donor_factors = preset.donor_effect * np.eye(preset.n_donors)[donors]
    cells = pd.DataFrame(
        {
            "cell_type": [f"type{cell_type + 1:02d}" for cell_type in cell_types],
            "batch": [
                f"s{site + 1}d{donor + 1}" for site, donor in zip(sites, donors, strict=True)
            ],
            "site": [f"site{site + 1}" for site in sites],
            "donor": [f"donor{donor + 1}" for donor in donors],
        },
        index=_sample_barcodes(n_cells, rng),
    )
    return Population(
        cells,
        np.hstack([lineage_factors, state_factors]),
        np.hstack([site_factors, donor_factors]),
    )


def _sample_lineage_tree(n_types: int, rng: np.random.Generator) -> Array:
    """Return a random binary tree as a matrix of shape (n_types, n_branches).

    An entry is the length of the branch if the type descends from it, and 0 otherwise.
    """
    columns = []
    clades = [(np.arange(n_types), 1.0)]
    while clades:
        members, branch_length = clades.pop()
        if len(members) > 1:
            split_index = 1 + rng.binomial(len(members) - 2, 0.5)
            for clade in np.split(members, [split_index]):
                columns.append(branch_length * np.isin(np.arange(n_types), clade))
                clades.append((clade, branch_length * BRANCH_DECAY))
    return np.column_stack(columns)


def _sample_barcodes(n_cells: int, rng: np.random.Generator) -> list[str]:
    """Return distinct barcodes of 16 bases, with Cell Ranger's suffix."""
    digits = rng.choice(4**16, n_cells, replace=False)[:, None] // 4 ** np.arange(16) % 4
    return ["".join(bases) + "-1" for bases in np.array(list("ACGT"))[digits]]
