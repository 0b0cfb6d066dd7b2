"""SCTransform: regularised negative binomial residuals.

References: Hafemeister and Satija 2019 for v1, and Choudhary and Satija 2022 for v2.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from multiome_bench.algorithms.seurat.count_models import (
    fit_offset_negative_binomial,
    fit_poisson_then_theta,
)
from multiome_bench.blocks.features import select_top_indices
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.interpolation import build_cubic_interpolation
from multiome_bench.numerics.kernels import (
    estimate_density,
    fit_kernel_regression,
    select_sheather_jones_bandwidth,
)
from multiome_bench.numerics.sparse import (
    ENTRIES_PER_BLOCK,
    build_csr_from_rows,
    compute_column_moments,
    count_nonzero_per_column,
    get_row_block,
    iter_chunks,
    repeat_row_values,
    replace_values,
    replace_values_and_prune,
    select_columns,
    select_rows,
    stack_row_blocks,
    sum_columns,
    sum_row_blocks,
    sum_rows,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

MIN_CELLS_PER_GENE = 5
MIN_DISTINCT_GENE_MEANS = 10
# The kernel's standard deviation per unit of bandwidth in R's ksmooth, which puts the quartiles
# at ± bandwidth / 4.
KSMOOTH_SD = 0.3706506
# In v2, genes with a lower mean count get a Poisson model.
MIN_OVERDISPERSED_MEAN = 1e-3
# In v2, a fit is excluded if its θ is over this multiple of the moment estimate.
MAX_THETA_RATIO = 1000
# In v2, the lower bound on a residual's denominator, as a fraction of the median non-zero count.
MIN_SD_FRACTION = 0.2


@dataclass(frozen=True)
class CountModel:
    """Per-gene negative binomial models with ln μ = intercept + slope · log10(cell total).

    Attributes
    ----------
    genes
        Column indices in the count matrix, shape (n_model_genes,).
    intercept, slope, theta
        Each of shape (n_model_genes,). The variance is μ + μ² / θ.
    min_sd
        The lower bound on the standard deviation that residuals are divided by.
    """

    genes: Array
    intercept: Array
    slope: Array
    theta: Array
    min_sd: float = 0

    def select_genes(self, indices: Array) -> Self:
        """Return the model of the genes `genes[indices]`."""
        names = "genes", "intercept", "slope", "theta"
        return replace(self, **{name: getattr(self, name).take(indices) for name in names})

    def expand_to_columns(self, n_columns: int) -> Self:
        """Return a model of all `n_columns` genes, indexed by column.

        A gene without a model gets that of another gene, so its results must be discarded.
        """
        return self.select_genes(
            np.searchsorted(self.genes, np.arange(n_columns)).clip(max=len(self.genes) - 1)
        )

    def compute_moments(self, log_depth: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of the counts, without the bound `min_sd`.

        `log_depth` is log10 of the cells' total counts, and is broadcast against the genes.
        """
        mean = log_depth.astype(np.float32, copy=False) * self.slope
        mean += self.intercept
        np.exp(mean, out=mean)
        variance = mean / self.theta
        variance += 1
        variance *= mean
        return mean, np.sqrt(variance, out=variance)

    def standardize_counts(self, counts: Array, log_depth: Array, limit: float) -> Array:
        """Return the Pearson residuals of dense `counts`, clipped to ± `limit`.

        Both arrays are broadcast against the genes, which are on the last axis.
        """
        mean, sd = self.compute_moments(log_depth)
        residuals = counts - mean
        residuals /= sd.clip(self.min_sd, np.inf, out=sd)
        return residuals.clip(-limit, limit, out=residuals)

    def compute_residuals(self, counts: Sparse, limit: float) -> Array:
        """Return Pearson residuals clipped to ± `limit`, shape (n_cells, n_model_genes).

        `counts` has all genes, shape (n_cells, n_genes), since they define the depth.
        """
        residuals = np.empty((counts.shape[0], len(self.genes)), np.float32)

        def store_residuals(rows: slice) -> None:
            block = get_row_block(counts, rows)
            log_depth = _compute_log_depth(block)[:, None]
            model_counts = block[:, self.genes].toarray()
            residuals[rows] = self.standardize_counts(model_counts, log_depth, limit)

        map_in_threads(store_residuals, iter_chunks(len(residuals), len(self.genes), 1 << 18))
        return residuals


@dataclass(frozen=True)
class SCTransform:
    """The result of `fit_sctransform` or `fit_sctransform_v2`.

    Attributes
    ----------
    model
        The regularised parameters, with `model.genes` in ascending order.
    residual_mean, residual_variance
        Moments of the residuals clipped to ± √n_cells, each of shape (n_model_genes,).
    n_cells
        Number of cells in the training counts.
    median_log_depth
        Median log10 total count of those cells.
    """

    model: CountModel
    residual_mean: Array
    residual_variance: Array
    n_cells: int
    median_log_depth: float

    def select_variable_genes(self, n_genes: int) -> Array:
        """Return at most `n_genes` column indices, in descending order of residual variance."""
        return self.model.genes[select_top_indices(self.residual_variance, n_genes)]

    def scale_residuals(self, counts: Sparse, genes: Array) -> Array:
        """Return the residuals of the training cells, clipped to ± √(n_cells / 30), then centred.

        Parameters
        ----------
        counts
            Shape (n_cells, n_genes).
        genes
            Column indices, all of which are in `model.genes`.

        Returns
        -------
        Array
            Shape (n_cells, len(genes)).
        """
        indices = np.searchsorted(self.model.genes, genes)
        residuals = self.model.select_genes(indices).compute_residuals(counts, self._clip_limit)
        residuals -= residuals.mean(0)
        return residuals

    def scale_query_residuals(self, counts: Sparse, genes: Array) -> Array:
        """Return the residuals of query cells, with the training cells' mean and clipping limit.

        Parameters
        ----------
        counts
            Shape (n_query, n_genes), with the columns of the training counts.
        genes
            Column indices, all of which are in `model.genes`.

        Returns
        -------
        Array
            Shape (n_query, len(genes)).
        """
        indices = np.searchsorted(self.model.genes, genes)
        model = self.model.select_genes(indices)
        if model.min_sd:
            # Seurat takes the query's median non-zero count to be 1.
            model = replace(model, min_sd=MIN_SD_FRACTION)
        residuals = model.compute_residuals(counts, counts.shape[0] ** 0.5)
        residuals -= self.residual_mean[indices]
        return residuals.clip(-self._clip_limit, self._clip_limit, out=residuals)

    def correct_counts(self, counts: Sparse) -> Sparse:
        """Return ln(1 + x) of the counts corrected to the median depth.

        `counts` and the result have shape (n_cells, n_genes). Genes without a model are 0.
        """
        genes, n_genes = self.model.genes, counts.shape[1]
        model = self.model.expand_to_columns(n_genes)
        mean, sd = np.zeros((2, n_genes), np.float32)
        mean[genes], sd[genes] = self.model.compute_moments(np.array(self.median_log_depth))
        # A zero is corrected to less than the mean, so it can round to 1 only in these genes.
        abundant_genes = np.flatnonzero(mean > 0.5)

        def correct_block(_: slice, block: Sparse) -> Sparse:
            columns = np.tile(abundant_genes, (block.shape[0], 1))
            # Adding a negligible value makes their zeros stored entries.
            padded = block + build_csr_from_rows(
                columns, np.full(columns.shape, 1e-20, np.float32), n_genes
            )
            indices = padded.indices.astype(np.intp)
            log_depth = repeat_row_values(padded, _compute_log_depth(block).astype(np.float32))
            values = model.select_genes(indices).standardize_counts(padded.data, log_depth, np.inf)
            values = np.rint(values * sd.take(indices) + mean.take(indices)).clip(0, np.inf)
            return replace_values_and_prune(padded, np.log(values + 1))

        return stack_row_blocks(counts, correct_block, ENTRIES_PER_BLOCK)

    @property
    def _clip_limit(self) -> float:
        return (self.n_cells / 30) ** 0.5


def fit_sctransform(
    counts: Sparse,
    *,
    rng: np.random.Generator,
    fit_regression: Callable[[Sparse, Array], Array] = fit_poisson_then_theta,
    max_cells: int = 5000,
    max_genes: int = 2000,
) -> SCTransform:
    """Fit v1: per-gene models on a subsample, with parameters smoothed over mean expression.

    Parameters
    ----------
    counts
        Shape (n_cells, n_genes). Genes detected in at least `MIN_CELLS_PER_GENE` cells get a model.
    rng
        Samples the cells and the genes.
    fit_regression
        The per-gene regression: `fit_poisson_then_theta` or `fit_negative_binomial`.
    max_cells, max_genes
        Size of the subsample. Genes are sampled in inverse proportion to the density of their log
        geometric means.

    Raises
    ------
    UnsuitableDataError
        If the genes detected in the subsample have fewer than `MIN_DISTINCT_GENE_MEANS` distinct
        geometric means.
    """
    genes, log_means = _select_detected_genes(counts)
    subsample, fit_indices = _sample_cells_and_genes(
        counts, genes, log_means, rng, max_cells, max_genes
    )
    fitted = fit_regression(
        select_columns(subsample, genes[fit_indices]), _compute_log_depth(subsample)
    )
    model = CountModel(genes, *_regularize_parameters(log_means, fit_indices, fitted))
    return _summarize_residuals(model, counts)


def fit_sctransform_v2(
    counts: Sparse, *, rng: np.random.Generator, max_cells: int = 5000, max_genes: int = 2000
) -> SCTransform:
    """Fit v2, which is Seurat 5's default.

    Unlike in v1, the mean is proportional to depth, genes without overdispersion get a Poisson
    model, and the standard deviation in the residuals has a lower bound.

    Parameters
    ----------
    counts, rng, max_cells, max_genes
        As in `fit_sctransform`.

    Raises
    ------
    UnsuitableDataError
        If the overdispersed genes have fewer than `MIN_DISTINCT_GENE_MEANS` distinct geometric
        means.
    """
    genes, log_means = _select_detected_genes(counts)
    model_counts = select_columns(counts, genes)
    mean, variance = compute_column_moments(model_counts)
    candidates = np.flatnonzero(variance > mean)
    subsample, sampled_indices = _sample_cells_and_genes(
        counts, genes[candidates], log_means[candidates], rng, max_cells, max_genes
    )
    fit_indices = candidates[sampled_indices]
    moment_theta = mean[fit_indices] ** 2 / (variance - mean)[fit_indices]
    fitted = fit_offset_negative_binomial(
        select_columns(subsample, genes[fit_indices]),
        _compute_log_depth(subsample),
        MAX_THETA_RATIO * moment_theta,
    )

    is_poisson = (variance <= mean) | (mean < MIN_OVERDISPERSED_MEAN)
    is_excluded = is_poisson[fit_indices] | np.isinf(fitted[2])
    intercept, slope, theta = _regularize_parameters(log_means, fit_indices, fitted, is_excluded)
    intercept[is_poisson] = np.log(mean[is_poisson] / mean.sum())
    theta[is_poisson] = np.inf
    min_sd = MIN_SD_FRACTION * float(np.median(model_counts.data))
    model = CountModel(genes, intercept, slope, theta, min_sd)
    return _summarize_residuals(model, counts)


def _select_detected_genes(counts: Sparse) -> tuple[Array, Array]:
    """Return the column indices of the genes that get a model, and their log10 geometric means."""
    genes = np.flatnonzero(count_nonzero_per_column(counts) >= MIN_CELLS_PER_GENE)

    def sum_logarithms(_: slice, block: Sparse) -> Array:
        return sum_columns(replace_values(block, np.log(block.data + 1).astype(np.float64)))

    log_totals = sum_row_blocks(counts, sum_logarithms)
    return genes, np.log10(np.expm1(log_totals[genes] / counts.shape[0]))


def _sample_cells_and_genes(
    counts: Sparse,
    genes: Array,
    log_means: Array,
    rng: np.random.Generator,
    max_cells: int,
    max_genes: int,
) -> tuple[Sparse, Array]:
    """Return the rows of `counts` of the sampled cells, and sorted indices into `genes`."""
    n_cells = counts.shape[0]
    rows = np.sort(rng.permutation(n_cells)[:max_cells])
    subsample = select_rows(counts, rows) if n_cells > max_cells else counts
    fit_indices = np.flatnonzero(count_nonzero_per_column(subsample)[genes] >= MIN_CELLS_PER_GENE)
    _require_distinct_means(log_means[fit_indices])
    if len(fit_indices) > max_genes:
        inverse_density = 1 / estimate_density(log_means[fit_indices])
        probabilities = inverse_density / inverse_density.sum()
        fit_indices = np.sort(rng.choice(fit_indices, max_genes, replace=False, p=probabilities))
    return subsample, fit_indices


def _require_distinct_means(log_means: Array) -> None:
    """Raise `UnsuitableDataError` if `log_means` has too few distinct values to smooth over."""
    n_distinct_means = len(np.unique(log_means))
    if n_distinct_means < MIN_DISTINCT_GENE_MEANS:
        raise UnsuitableDataError(
            f"SCTransform requires at least {MIN_DISTINCT_GENE_MEANS} genes that are detected in "
            f"{MIN_CELLS_PER_GENE} or more cells and have distinct means (and, in v2, more "
            f"variance than Poisson counts), but found {n_distinct_means}. Use more cells or a "
            "higher RNA depth."
        )


def _summarize_residuals(model: CountModel, counts: Sparse) -> SCTransform:
    """Compute the moments of the training cells' residuals under `model`.

    The residual of a zero is a smooth function of depth, so its sums over all cells are
    interpolated. They are then corrected at the stored entries.
    """
    n_cells, n_genes = counts.shape
    limit = n_cells**0.5
    log_depth = _compute_log_depth(counts)
    expanded_model = model.expand_to_columns(n_genes)

    def sum_corrections(rows: slice, block: Sparse) -> Array:
        indices = block.indices.astype(np.intp)
        residuals, zero_residuals = expanded_model.select_genes(indices).standardize_counts(
            np.stack([block.data, np.zeros_like(block.data)]),
            repeat_row_values(block, log_depth[rows].astype(np.float32)),
            limit,
        )
        corrections = residuals - zero_residuals, residuals**2 - zero_residuals**2
        return np.array(
            [sum_columns(replace_values(block, values)) for values in corrections], float
        )

    nodes, interpolation = build_cubic_interpolation(log_depth)
    node_residuals = model.standardize_counts(np.zeros(1, np.float32), nodes[:, None], limit)
    node_weights = interpolation.sum(0)
    sums, squared_sums = sum_row_blocks(counts, sum_corrections, ENTRIES_PER_BLOCK)[:, model.genes]
    sums += np.einsum("i,ij->j", node_weights, node_residuals)
    squared_sums += np.einsum("i,ij->j", node_weights, node_residuals**2)
    variance = (squared_sums - sums**2 / n_cells) / (n_cells - 1)
    return SCTransform(model, sums / n_cells, variance, n_cells, float(np.median(log_depth)))


def _regularize_parameters(
    log_means: Array, fit_indices: Array, fitted: Array, is_excluded: Array | bool = False
) -> Array:
    """Smooth the parameters of the genes `fit_indices` over log10 geometric mean.

    `fitted` and the result have rows of intercept, slope and θ, with shapes (3, len(fit_indices))
    and (3, len(log_means)). The fits in the mask `is_excluded` only take part in finding outliers.
    """
    intercept, slope, theta = fitted
    fit_means = log_means[fit_indices]
    parameters = np.column_stack([intercept, slope, np.log10(1 + 10**fit_means / theta)])
    is_inlier = ~(_compute_outlier_mask(fit_means, parameters) | is_excluded)
    fit_means, parameters = fit_means[is_inlier], parameters[is_inlier]
    if np.any(is_excluded):
        _require_distinct_means(fit_means)
    kernel_sd = KSMOOTH_SD * 3 * select_sheather_jones_bandwidth(fit_means)
    clipped_means = log_means.clip(fit_means.min(), fit_means.max())
    smoothed = fit_kernel_regression(fit_means, parameters, clipped_means, kernel_sd).T
    smoothed[2] = 10**log_means / np.maximum(10 ** smoothed[2] - 1, 1e-12)
    return smoothed.astype(np.float32)


def _compute_outlier_mask(log_means: Array, parameters: Array) -> Array:
    """Mark the genes with a parameter over 10 MADs from its bin's median in two offset binnings."""
    bin_width = np.ptp(log_means) * select_sheather_jones_bandwidth(log_means) / 2
    scaled_means = (log_means - log_means.min()) / bin_width
    scores = np.empty((2, *parameters.shape))
    binnings = np.floor(scaled_means), np.floor(scaled_means + 0.5)
    for binning_scores, gene_bins in zip(scores, binnings, strict=True):
        for bin_index in np.unique(gene_bins):
            is_member = gene_bins == bin_index
            deviations = np.abs(parameters[is_member] - np.median(parameters[is_member], axis=0))
            mad = 1.4826 * np.median(deviations, axis=0)
            binning_scores[is_member] = deviations / (mad + np.finfo(float).eps)
    return (scores.min(0) > 10).any(1)


def _compute_log_depth(counts: Sparse) -> Array:
    return np.log10(np.maximum(sum_rows(counts), 1), dtype=np.float64)
