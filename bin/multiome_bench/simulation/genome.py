"""The coordinates of simulated genes and peaks, and the links between them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.simulation.presets import Preset
from multiome_bench.utils.typing import Array

GENE_REGION_LENGTH = 100_000
PEAK_SLOT_LENGTH = 1000
SLOTS_PER_GENE = GENE_REGION_LENGTH // PEAK_SLOT_LENGTH
LINKS_PER_GENE = 2


class Genome(NamedTuple):
    """The features of a simulated sample.

    Attributes
    ----------
    genes
        The columns `chrom`, `start`, `end`, `strand` and `coding`, indexed by gene name.
    peaks
        The columns `chrom`, `start`, `end` and `gc` (a percentage), indexed by peak name.
    promoters, links
        Shape (n_pairs, 2): the gene index and the peak index of each pair.
    """

    genes: pd.DataFrame
    peaks: pd.DataFrame
    promoters: Array
    links: Array


def simulate_genome(preset: Preset, gene_log_rates: Array, rng: np.random.Generator) -> Genome:
    """Assign each gene a region with its TSS at the centre, and sample peaks in the regions.

    A region consists of `SLOTS_PER_GENE` slots, each of which holds at most one peak. As in real
    tissue, genes with higher `gene_log_rates`, of shape (n_genes,), are more likely to have a
    promoter peak and linked peaks.
    """
    n_genes = preset.n_genes
    genes_per_chromosome = -(-n_genes // preset.n_chromosomes)
    chrom_indices, region_indices = np.divmod(np.arange(n_genes), genes_per_chromosome)
    chroms = np.char.add("chr", (chrom_indices + 1).astype(str))
    tss = region_indices * GENE_REGION_LENGTH + GENE_REGION_LENGTH // 2 + 100
    gene_lengths = rng.lognormal(np.log(15_000), 0.7, n_genes).clip(1000, 45_000).astype(int)
    is_minus_strand = rng.random(n_genes) < 0.5
    genes = pd.DataFrame(
        {
            "chrom": chroms,
            "start": np.where(is_minus_strand, tss - gene_lengths, tss),
            "end": np.where(is_minus_strand, tss + 1, tss + gene_lengths),
            "strand": np.where(is_minus_strand, "-", "+"),
            "coding": True,
        },
        index=[f"GENE{number:05d}" for number in range(1, n_genes + 1)],
    )

    # Slots are numbered across the whole genome.
    gene_order = np.argsort(-(gene_log_rates + rng.gumbel(size=n_genes)))
    promoter_genes = gene_order[: min(int(0.6 * n_genes), preset.n_peaks // 6)]
    linked_gene_count = int(preset.linked_genes * n_genes)
    linked_genes = np.sort(rng.choice(promoter_genes, linked_gene_count, replace=False))
    promoter_slots = promoter_genes * SLOTS_PER_GENE + SLOTS_PER_GENE // 2
    distal_offsets = np.setdiff1d(np.arange(2, SLOTS_PER_GENE - 2), SLOTS_PER_GENE // 2)
    permutations = rng.random((linked_gene_count, len(distal_offsets))).argsort(1)
    link_offsets = distal_offsets[permutations[:, :LINKS_PER_GENE]]
    link_slots = (linked_genes[:, None] * SLOTS_PER_GENE + link_offsets).ravel()
    reserved_slots = np.concatenate([promoter_slots, link_slots])
    free_slots = np.setdiff1d(
        np.arange(n_genes * SLOTS_PER_GENE), reserved_slots, assume_unique=True
    )
    random_slots = rng.choice(free_slots, preset.n_peaks - len(reserved_slots), replace=False)
    peak_slots = np.sort(np.append(reserved_slots, random_slots))

    peak_genes, slot_offsets = np.divmod(peak_slots, SLOTS_PER_GENE)
    peak_chroms = chroms[peak_genes]
    starts = region_indices[peak_genes] * GENE_REGION_LENGTH + slot_offsets * PEAK_SLOT_LENGTH
    peak_lengths = rng.integers(300, 900, len(peak_slots))
    ends = starts + peak_lengths
    names = [
        f"{chrom}:{start}-{end}"
        for chrom, start, end in zip(peak_chroms, starts, ends, strict=True)
    ]
    peaks = pd.DataFrame({"chrom": peak_chroms, "start": starts, "end": ends}, index=names)
    # Promoters are GC-rich.
    is_promoter = np.isin(peak_slots, promoter_slots)
    gc_percent = rng.spawn(1)[0].normal(45, 5, len(peak_slots)) + 15 * is_promoter
    peaks["gc"] = 100 * np.rint(gc_percent / 100 * peak_lengths) / peak_lengths

    def build_gene_peak_pairs(slots: Array) -> Array:
        return np.column_stack([slots // SLOTS_PER_GENE, np.searchsorted(peak_slots, slots)])

    return Genome(
        genes, peaks, build_gene_peak_pairs(promoter_slots), build_gene_peak_pairs(link_slots)
    )
