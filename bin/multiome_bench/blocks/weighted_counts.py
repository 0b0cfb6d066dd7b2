"""Log-normalised counts with a weight for each feature, as a linear operator."""

from copy import copy
from typing import Self

import numpy as np

from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.numerics.block_products import prepare_products
from multiome_bench.numerics.entries import compute_log1p_in_place, scale_entries
from multiome_bench.numerics.packed import BlockMatrix, Matrix, Rows, TransformedMatrix
from multiome_bench.numerics.sparse import (
    compute_column_moments,
    compute_reciprocal,
    repeat_row_values,
    replace_values,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse


class WeightedCounts:
    """The matrix X of `counts` that are log-normalised to the median depth and then weighted.

    It has the products of `TiledMatrix`. The weights are applied to the dense operand, so changing
    them costs no pass over the counts.

    Attributes
    ----------
    shape
        (n_cells, n_features), as for `counts`, which is a CSR array or packed.
    depths
        Shape (n_cells,): each cell's total count.
    weights
        Shape (n_features,), initially 1.
    means, variances
        Shape (n_features,): the moments of the columns of X.
    """

    def __init__(self, counts: Matrix) -> None:
        self._counts, self.shape, self.depths = counts, counts.shape, sum_rows(counts)
        median_depth = np.median(self.depths[self.depths > 0]) if self.depths.any() else 1
        self._cell_factors = np.float32(median_depth) * compute_reciprocal(self.depths)
        if isinstance(counts, BlockMatrix):
            values = TransformedMatrix(counts, self._normalize_block)
        else:
            values = log_normalize(counts, median_depth)
        self.means, self.variances = np.array(compute_column_moments(values), np.float32)
        self.weights = np.ones(self.shape[1], np.float32)
        self._products = prepare_products(values)

    def scale_features(self, factors: Array) -> Self:
        """Return the matrix with its weights multiplied by `factors`."""
        scaled = copy(self)
        scaled.weights, scaled.means = self.weights * factors, self.means * factors
        scaled.variances = self.variances * np.square(factors)
        return scaled

    def apply_damped_idf(self) -> Self:
        """Return a TF-IDF: each feature divided by √(its variance + the median variance).

        In sparse counts, a feature's variance approximates its document frequency. Adding the
        median prevents features that are detected in very few cells from dominating a component.
        """
        variances = self.variances
        median_variance = np.median(variances[variances > 0]) if variances.any() else 1
        return self.scale_features(1 / np.sqrt(variances + median_variance))

    def compute_squared_row_norms(self) -> Array:
        """Return the sum of each cell's squared values, with shape (n_cells,)."""

        def square_block(rows: Rows, block: Sparse) -> Sparse:
            values = self._normalize_block(rows, block)
            scale_entries(values, column_factors=self.weights, out=values.data)
            np.square(values.data, out=values.data)
            return values

        return sum_rows(TransformedMatrix(self._counts, square_block))

    def __matmul__(self, dense: Array) -> Array:
        """Return X·`dense`, for `dense` of shape (n_features, k)."""
        return self._products @ (self.weights[:, None] * dense)

    def multiply_transposed(self, dense: Array) -> Array:
        """Return Xᵀ·`dense`, for `dense` of shape (n_cells, k)."""
        return self.weights[:, None] * self._products.multiply_transposed(dense)

    def multiply_gram(self, dense: Array) -> Array:
        """Return X·Xᵀ·`dense`, for `dense` of shape (n_cells, k)."""
        return self @ self.multiply_transposed(dense)

    def _normalize_block(self, rows: Rows, block: Sparse) -> Sparse:
        """Apply `log_normalize` with the known depths, since each product repeats this."""
        values = repeat_row_values(block, self._cell_factors[rows])
        values *= block.data
        compute_log1p_in_place(values)
        return replace_values(block, values)
