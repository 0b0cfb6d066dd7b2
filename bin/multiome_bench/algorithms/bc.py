"""Binarisation and concatenation (BC): binarised genes and peak counts under one TF-IDF.

Reference: Misra, Ferrena and Zheng 2025, doi:10.1038/s41467-025-60899-8. The two matrices are
never copied into one, since together they may occupy half of the memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypedDict

import numpy as np

from multiome_bench.blocks.normalize import Binarization, binarize_counts, compute_zscores
from multiome_bench.blocks.reduce import compute_truncated_svd
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.entries import scale_entries
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import (
    compute_reciprocal,
    count_nonzero_per_column,
    map_row_blocks,
    replace_values,
    stack_row_blocks,
    sum_column_squares,
    sum_columns,
    sum_row_blocks,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse

# The negative binomial θ of the analytic Pearson residuals.
RESIDUAL_THETA = 100
# Keeps the residual finite where the mean is 0.
TINY = np.float32(1e-30)


class LsiDetails(TypedDict):
    """Diagnostics of an LSI for the report. The lists include the dropped first component.

    Attributes
    ----------
    genes, peaks
        Numbers of non-zero columns.
    variance
        Each component's fraction of the total sum of squares.
    depth_correlation
        Each component's Pearson correlation with ln(1 + depth).
    """

    genes: int
    peaks: int
    variance: list[float]
    depth_correlation: list[float]


class ConcatenatedTfidf:
    """The TF-IDF of the column-wise concatenation of binarised genes and peak counts.

    Parameters
    ----------
    genes, peaks
        Counts of the same cells, shapes (n_cells, n_genes) and (n_cells, n_peaks).
    formula
        "muon" is ln(1 + TF) · ln(1 + IDF), and "signac" is ln(1 + TF · IDF). TF is scaled by 10⁴.
    binarization
        The rule that `binarize_counts` applies to `genes`.
    """

    def __init__(
        self,
        genes: Sparse,
        peaks: Sparse,
        formula: Literal["muon", "signac"],
        binarization: Binarization = "zero",
    ) -> None:
        # The rule "zero" is applied per row block, which avoids a copy of the gene counts.
        if binarization != "zero":
            genes = binarize_counts(genes, binarization)
        self.matrices = genes, peaks
        self.formula = formula
        self.binarization = binarization
        self.depth = np.zeros(genes.shape[0], np.float32)

        def sum_counts(modality_index: int, rows: slice, raw_block: Sparse) -> Array:
            block = self._binarize_gene_block(modality_index, raw_block)
            self.depth[rows] += sum_rows(block)
            return sum_columns(block)

        feature_totals = [
            sum_row_blocks(matrix, partial(sum_counts, modality_index))
            for modality_index, matrix in enumerate(self.matrices)
        ]
        idf = [len(self.depth) * compute_reciprocal(totals) for totals in feature_totals]
        self._idf_weights = [np.log1p(values) for values in idf] if formula == "muon" else idf

    def compute_tfidf(
        self, modality_index: int, columns: Array | None = None, *, overwrite: bool = False
    ) -> Sparse:
        """Compute the TF-IDF of one modality.

        Parameters
        ----------
        modality_index
            0 for the genes, 1 for the peaks.
        columns
            Indices of the selected columns, or None for all.
        overwrite
            Whether the result may reuse the modality's array of counts, which invalidates them.

        Returns
        -------
        Sparse
            Shape (n_cells, len(columns)) if the selected columns hold under a third of the
            non-zero entries. Otherwise it has all columns, and the unselected ones are 0.
        """
        counts = self.matrices[modality_index]
        n_features = counts.shape[1]
        is_selected = (
            np.ones(n_features, bool) if columns is None else np.isin(range(n_features), columns)
        )
        idf_weights = self._idf_weights[modality_index] * is_selected
        compute_block = partial(self._compute_block_tfidf, modality_index, idf_weights)
        if columns is not None and count_nonzero_per_column(counts) @ is_selected < counts.nnz / 3:
            return stack_row_blocks(counts, lambda *block: compute_block(*block)[:, columns])
        out = counts.data if overwrite else None
        values = map_row_blocks(counts, lambda *block: compute_block(*block).data, out)
        return replace_values(counts, values)

    def compute_residual_variances(self) -> list[Array]:
        """Compute the variance of each feature's analytic Pearson residuals (Lause et al. 2021).

        The residuals are those of the TF-IDF values, clipped to ± √n_cells.

        Returns
        -------
        list of Array
            Shapes (n_genes,) and (n_peaks,). An all-zero feature has variance 0.
        """
        n_cells = len(self.depth)
        cell_totals = np.zeros(n_cells)

        def sum_values(rows: slice, block: Sparse) -> Array:
            cell_totals[rows] += sum_rows(block)
            return sum_columns(block).astype(np.float64)

        feature_totals = [self._sum_tfidf_blocks(index, sum_values) for index in (0, 1)]
        cell_fractions = (cell_totals / cell_totals.sum()).astype(np.float32)
        limit = np.float32(n_cells**0.5)

        def sum_corrections(totals: Array, rows: slice, block: Sparse) -> Array:
            means = scale_entries(binarize_counts(block), cell_fractions[rows], totals)
            corrections = np.empty((2, block.nnz), np.float32)
            _compute_residual_corrections(block.data, means, limit, *corrections)
            sums = [sum_columns(replace_values(block, values)) for values in corrections]
            return np.array(sums, np.float64)

        # If all values were 0, a feature's moments would be a smooth function of its total. That
        # function is interpolated on a grid, and then corrected for the stored entries.
        all_totals = np.concatenate(feature_totals)
        grid = np.geomspace(all_totals[all_totals > 0].min(), all_totals.max() * 1.001, 400)
        grid_moments = []
        for total in grid:
            means = np.float32(total) * cell_fractions
            zero_residuals = np.maximum(-np.sqrt(means / (1 + means / RESIDUAL_THETA)), -limit)
            grid_moments.append((-zero_residuals.sum(), zero_residuals @ zero_residuals))
        log_negated_sums, log_squared_sums = np.log(grid_moments).T

        variances = []
        for modality_index, totals in enumerate(feature_totals):
            log_totals = np.log(np.maximum(totals, grid[0]))
            negated_sums = np.exp(np.interp(log_totals, np.log(grid), log_negated_sums))
            squared_sums = np.exp(np.interp(log_totals, np.log(grid), log_squared_sums))
            corrections = self._sum_tfidf_blocks(modality_index, partial(sum_corrections, totals))
            mean = (corrections[0] - negated_sums) / n_cells
            variance = (corrections[1] + squared_sums) / n_cells - mean**2
            variances.append(variance * (totals > 0))
        return variances

    def compute_lsi(
        self, tfidf_matrices: Sequence[Sparse], n_comps: int, rng: np.random.Generator
    ) -> tuple[Array, LsiDetails]:
        """Compute the LSI of the concatenated matrices, without its first component.

        Parameters
        ----------
        tfidf_matrices
            The results of `compute_tfidf` for the genes and for the peaks. They are invalidated.
        n_comps
            Number of components to return.

        Returns
        -------
        embedding
            Components 2 to `n_comps` + 1, z-scored, shape (n_cells, n_comps).
        details
            Diagnostics for the report.

        Raises
        ------
        UnsuitableDataError
            If both matrices are empty.
        """
        gene_squares, peak_squares = map(sum_column_squares, tfidf_matrices)
        squared_norm = gene_squares.sum(dtype=np.float64) + peak_squares.sum(dtype=np.float64)
        if not squared_norm:
            raise UnsuitableDataError(
                "LSI requires a gene or peak with non-zero counts, but none was selected. "
                "Select more features, for example with a larger gene_share or peak_share."
            )
        matrices = [TiledMatrix(matrix, overwrite=True) for matrix in tfidf_matrices]
        eigenvalues, left_vectors = compute_truncated_svd(matrices, n_comps + 1, rng)
        components = compute_zscores(left_vectors)
        depth_zscores = compute_zscores(np.log1p(self.depth))
        depth_correlation = depth_zscores @ components / (len(depth_zscores) - 1)
        details: LsiDetails = {
            "genes": int(np.count_nonzero(gene_squares)),
            "peaks": int(np.count_nonzero(peak_squares)),
            "variance": (eigenvalues / squared_norm).astype(float).round(5).tolist(),
            "depth_correlation": depth_correlation.astype(float).round(3).tolist(),
        }
        return components[:, 1:], details

    def _binarize_gene_block(self, modality_index: int, block: Sparse) -> Sparse:
        """Apply the deferred rule "zero" to a block of genes; return other blocks unchanged."""
        if modality_index == 0 and self.binarization == "zero":
            return binarize_counts(block)
        return block

    def _compute_block_tfidf(
        self, modality_index: int, idf_weights: Array, rows: slice, raw_block: Sparse
    ) -> Sparse:
        """Return the TF-IDF of `raw_block`, which holds the counts of the cells `rows`."""
        block = self._binarize_gene_block(modality_index, raw_block)
        cell_factors = 1e4 * compute_reciprocal(self.depth[rows])
        if self.formula == "signac":
            return replace_values(
                block, scale_entries(block, cell_factors, idf_weights, log1p=True)
            )
        log_tf = replace_values(block, scale_entries(block, cell_factors, log1p=True))
        return replace_values(block, scale_entries(log_tf, column_factors=idf_weights))

    def _sum_tfidf_blocks(
        self, modality_index: int, compute_term: Callable[[slice, Sparse], Array]
    ) -> Array:
        """Apply `sum_row_blocks` to a modality's TF-IDF, without storing that."""
        idf_weights = self._idf_weights[modality_index]
        return sum_row_blocks(
            self.matrices[modality_index],
            lambda rows, block: compute_term(
                rows, self._compute_block_tfidf(modality_index, idf_weights, rows, block)
            ),
        )


@compile_kernel
def _compute_residual_corrections(
    values: Array, means: Array, limit: np.float32, differences: Array, square_differences: Array
) -> None:
    """Compute by how much each value's residual, and its square, exceed those of a zero."""
    for index in range(len(values)):
        mean = means[index]
        scale = np.float32(1) / np.sqrt(mean + mean * mean / np.float32(RESIDUAL_THETA) + TINY)
        residual = max(min((values[index] - mean) * scale, limit), -limit)
        zero_residual = max(-mean * scale, -limit)
        differences[index] = residual - zero_residual
        square_differences[index] = residual * residual - zero_residual * zero_residual
