"""Products of a `BlockMatrix` and a dense matrix, which build each block of rows anew."""

import numpy as np

from multiome_bench.numerics.packed import BlockMatrix, Matrix
from multiome_bench.numerics.products import (
    TiledMatrix,
    allocate_aligned_zeros,
    check_product_shapes,
    iter_column_groups,
)
from multiome_bench.numerics.sparse import split_rows
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

ENTRIES_PER_BLOCK = 1 << 21
# It bounds the memory and the threads of a transposed product.
MAX_PARTIAL_SUM_COUNT = 8


class BlockProducts:
    """The products of `TiledMatrix`, for a `matrix` X that is too large to be tiled.

    Tiling a block for a single product would cost more than it saves.
    """

    def __init__(self, matrix: BlockMatrix) -> None:
        self._matrix, self.shape = matrix, matrix.shape
        self._blocks = split_rows(matrix, ENTRIES_PER_BLOCK)

    def __matmul__(self, dense: Array) -> Array:
        """Return X·`dense`, for `dense` of shape (n_columns, k)."""
        from multiome_bench.numerics.product_kernels import add_product

        groups = _split_columns(self.shape, dense)
        outputs = [allocate_aligned_zeros(self.shape[0], group.shape[1]) for group in groups]

        def multiply_block(rows: slice) -> None:
            segments, indices, data = _get_arrays(self._matrix[rows])
            for group, out in zip(groups, outputs, strict=True):
                add_product(segments[None], indices, data, group, out[rows], 0, len(segments))

        map_in_threads(multiply_block, self._blocks)
        return np.hstack(outputs)[:, : dense.shape[1]]

    def multiply_transposed(self, dense: Array) -> Array:
        """Return Xᵀ·`dense`, for `dense` of shape (n_rows, k)."""
        from multiome_bench.numerics.product_kernels import add_transposed_product

        groups = _split_columns(self.shape[::-1], dense)

        def compute_partial_sum(start: int) -> Array:
            outputs = [allocate_aligned_zeros(self.shape[1], group.shape[1]) for group in groups]
            for rows in self._blocks[start::MAX_PARTIAL_SUM_COUNT]:
                arrays = _get_arrays(self._matrix[rows])
                for group, out in zip(groups, outputs, strict=True):
                    add_transposed_product(*arrays, group[rows], out)
            return np.hstack(outputs)[:, : dense.shape[1]]

        return np.sum(map_in_threads(compute_partial_sum, range(MAX_PARTIAL_SUM_COUNT)), 0)


def prepare_products(matrix: Matrix) -> TiledMatrix | BlockProducts:
    """Return `matrix` in its form for products. The values of a CSR array are overwritten."""
    if isinstance(matrix, BlockMatrix):
        return BlockProducts(matrix)
    return TiledMatrix(matrix, overwrite=True)


def _split_columns(shape: tuple[int, int], dense: Array) -> list[Array]:
    """Copy `dense`, which a matrix of `shape` multiplies, into the operands of the kernels."""
    check_product_shapes(shape, dense.shape)
    return [group for _, group in iter_column_groups(dense)]


def _get_arrays(block: Sparse) -> tuple[Array, Array, Array]:
    """Return the segments, indices and data that describe `block` as a single panel."""
    segments = np.column_stack([block.indptr[:-1], block.indptr[1:]]).astype(np.uint64)
    return segments, block.indices.astype(np.int32, copy=False).view(np.uint32), block.data
