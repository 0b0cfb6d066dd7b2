"""The dimensions and effect sizes of simulated samples."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The parameters of a simulated sample.

    Attributes
    ----------
    n_cells, n_genes, n_peaks
        Dimensions of the count matrices.
    umis, peak_counts
        Mean RNA and ATAC depth per cell.
    n_types, n_sites, n_donors
        Numbers of cell types, sites and donors. Each pair of a site and a donor is a batch.
    n_chromosomes
        Number of chromosomes over which the genes are distributed.
    gene_spread, peak_spread
        SD of the features' log base rates, which determines how many are detected at a depth.
    type_effect, state_effect, site_effect, donor_effect
        SD of the changes in natural-log rate that each class of factor causes.
    linked_genes
        Fraction of the genes that have linked peaks.
    abundance
        Relative size of each cell type. If empty, the sizes span a sixfold range.
    """

    n_cells: int
    n_genes: int
    n_peaks: int
    umis: float
    peak_counts: float
    n_types: int
    n_sites: int = 2
    n_donors: int = 2
    n_chromosomes: int = 8
    gene_spread: float = 1.3
    peak_spread: float = 1.0
    type_effect: float = 1.0
    state_effect: float = 0.5
    site_effect: float = 0.15
    donor_effect: float = 0.1
    linked_genes: float = 0.25
    abundance: tuple[float, ...] = ()


PRESETS = {
    "tiny": Preset(900, 600, 2400, umis=700, peak_counts=900, n_types=5, n_chromosomes=4),
    "demo": Preset(2400, 1500, 6000, umis=800, peak_counts=900, n_types=8),
    "sites": Preset(2700, 600, 2400, 700, 900, n_types=5, n_sites=3, n_donors=3, n_chromosomes=4),
    # The BC paper's simulation, with the dimensions of its text and the group sizes of its script.
    "five_groups": Preset(
        10_000,
        2000,
        7500,
        umis=800,
        peak_counts=900,
        n_types=5,
        n_sites=1,
        n_donors=1,
        type_effect=0.6,
        abundance=(300, 650, 1000, 1350, 1700),
    ),
    # The depths are those of the PBMC sample in Table 1 of Lee et al.
    "tenx": Preset(
        10_000,
        36_000,
        108_000,
        umis=4463,
        peak_counts=11_305,
        n_types=12,
        n_chromosomes=22,
        gene_spread=2.3,
        peak_spread=1.7,
        type_effect=0.6,
        state_effect=0.3,
    ),
}
