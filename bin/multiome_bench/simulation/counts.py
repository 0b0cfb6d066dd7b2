"""Sampling of paired counts from a log-linear model of the population and the genome."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.simulation.genome import simulate_genome
from multiome_bench.simulation.population import simulate_population
from multiome_bench.simulation.presets import Preset
from multiome_bench.utils.typing import Array, Sparse

# The probability that a biological factor affects a feature.
NONZERO_LOADING_PROBABILITY = 0.15
# The SD of transcriptional bursts: independent noise on the log rate of each gene in each cell.
BURST_SD = 0.5
# The ratio of a promoter peak's loadings to its gene's.
PROMOTER_COUPLING = 0.6


class Simulation(NamedTuple):
    """A simulated multiome sample.

    Attributes
    ----------
    rna, atac
        Counts of the same cells, of shapes (n_cells, n_genes) and (n_cells, n_peaks).
    links
        The true peak-gene links, with the columns `gene` and `peak`.
    """

    rna: Assay
    atac: Assay
    links: pd.DataFrame


def simulate_sample(preset: Preset, seed: int) -> Simulation:
    """Simulate paired RNA and ATAC counts with the dimensions and effect sizes of `preset`.

    A feature's log rate is linear in the cell's factors, and each biological factor affects a
    sparse set of features. A linked peak has the loadings and the transcriptional bursts of its
    gene. The result depends only on `preset` and `seed`.
    """
    rng = np.random.default_rng(seed)
    gene_intercepts = rng.normal(0, preset.gene_spread, preset.n_genes)
    genome = simulate_genome(preset, gene_intercepts, rng)
    population = simulate_population(preset, rng)
    promoter_genes, promoter_peaks = genome.promoters.T
    linked_genes, linked_peaks = genome.links.T

    # Promoters and linked peaks are more accessible than the average peak.
    peak_sd = preset.peak_spread
    peak_intercepts = rng.normal(0, peak_sd, preset.n_peaks)
    peak_intercepts[promoter_peaks] = 1.5 * peak_sd + 0.5 * peak_intercepts[promoter_peaks]
    peak_intercepts[linked_peaks] = peak_sd + 0.5 * peak_intercepts[linked_peaks]
    n_factors = population.biological_factors.shape[1]
    gene_loadings = _sample_loadings(n_factors, preset.n_genes, rng)
    peak_loadings = _sample_loadings(n_factors, preset.n_peaks, rng)
    peak_loadings[:, promoter_peaks] = PROMOTER_COUPLING * gene_loadings[:, promoter_genes]
    peak_loadings[:, linked_peaks] = gene_loadings[:, linked_genes]

    n_batch_factors = population.batch_factors.shape[1]
    gene_coefficients = _build_coefficients(gene_intercepts, gene_loadings, n_batch_factors, rng)
    peak_coefficients = _build_coefficients(peak_intercepts, peak_loadings, n_batch_factors, rng)
    design_matrix = np.hstack(
        [np.ones((preset.n_cells, 1)), population.biological_factors, population.batch_factors],
        dtype=np.float32,
    )
    log_cell_sizes = rng.standard_normal(preset.n_cells)
    rna_depths = _sample_depths(preset.umis, log_cell_sizes, rng)
    atac_depths = _sample_depths(preset.peak_counts, log_cell_sizes, rng)

    rna, atac = (
        _CountSampler(rna_depths, preset.n_genes),
        _CountSampler(atac_depths, preset.n_peaks),
    )
    for rows in iter_chunks(preset.n_cells, preset.n_peaks, 1 << 22):
        log_expression = design_matrix[rows] @ gene_coefficients
        log_accessibility = design_matrix[rows] @ peak_coefficients
        bursts = BURST_SD * rng.standard_normal(log_expression.shape, np.float32)
        log_accessibility[:, linked_peaks] += bursts[:, linked_genes]
        rna.sample_rows(rows, log_expression + bursts, rng)
        atac.sample_rows(rows, log_accessibility, rng)
    links = {"gene": genome.genes.index[linked_genes], "peak": genome.peaks.index[linked_peaks]}
    return Simulation(
        Assay(rna.build_matrix(), population.cells, genome.genes),
        Assay(atac.build_matrix(), population.cells, genome.peaks),
        pd.DataFrame(links),
    )


def _sample_loadings(n_factors: int, n_features: int, rng: np.random.Generator) -> Array:
    shape = n_factors, n_features
    return rng.standard_normal(shape) * (rng.random(shape) < NONZERO_LOADING_PROBABILITY)


def _build_coefficients(
    intercepts: Array, loadings: Array, n_batch_factors: int, rng: np.random.Generator
) -> Array:
    """Stack `intercepts`, `loadings` and random batch loadings in the design matrix's order."""
    batch_loadings = rng.standard_normal((n_batch_factors, len(intercepts)))
    return np.vstack([intercepts, loadings, batch_loadings], dtype=np.float32)


def _sample_depths(mean_depth: float, log_cell_sizes: Array, rng: np.random.Generator) -> Array:
    """Sample log-normal depths. The term in `log_cell_sizes` correlates the two modalities."""
    depths = np.exp(0.3 * log_cell_sizes + rng.normal(0, 0.35, len(log_cell_sizes)))
    return np.ceil(mean_depth * depths / depths.mean()).astype(int)


class _CountSampler:
    """Samples a count matrix row by row, into arrays that have room for every molecule."""

    def __init__(self, depths: Array, n_features: int) -> None:
        self.depths, self.n_features = depths, n_features
        self.data = np.empty(depths.sum(), np.float32)
        self.indices = np.empty(depths.sum(), np.int32)
        self.indptr = np.zeros(len(depths) + 1, np.int32)

    def sample_rows(self, rows: slice, log_rates: Array, rng: np.random.Generator) -> None:
        """Sample multinomial counts by inverse CDF, with one variate per molecule."""
        for row, rates in enumerate(np.exp(log_rates), rows.start):
            cumulative = rates.cumsum(dtype=np.float64)
            quantiles = np.sort(rng.random(self.depths[row])) * cumulative[-1]
            features, counts = np.unique(np.searchsorted(cumulative, quantiles), return_counts=True)
            start = self.indptr[row]
            stop = self.indptr[row + 1] = start + len(features)
            self.indices[start:stop], self.data[start:stop] = features, counts

    def build_matrix(self) -> Sparse:
        """Return the counts, of shape (n_cells, n_features)."""
        arrays = self.data[: self.indptr[-1]], self.indices[: self.indptr[-1]], self.indptr
        return csr_array(arrays, (len(self.depths), self.n_features))
