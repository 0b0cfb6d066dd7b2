"""Products of a sparse and a dense matrix, which dominate the run time of every LSI."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy.sparse import issparse

from multiome_bench.numerics.sparse import get_row_block, iter_chunks, split_rows
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

ENTRIES_PER_TILE = 1 << 22
CACHE_LINE_BYTES = 64
# A transposed product with fewer panels than this is also split by rows, to occupy the threads.
MIN_TASK_COUNT = 16


class TiledMatrix:
    """A sparse matrix X, stored for products with dense matrices in single precision.

    Within each tile of rows, the entries are ordered by panels of columns, so a product accesses
    only a part of the dense matrix that fits in the CPU cache. Stored zeros are dropped.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns).
    overwrite
        Whether to reuse `matrix.data`, which saves 4 of 6 bytes per entry and invalidates `matrix`.
    """

    def __init__(self, matrix: Sparse, *, overwrite: bool = False) -> None:
        from multiome_bench.numerics.product_kernels import PANEL_WIDTH, sort_entries_by_panel

        matrix = matrix.tocsr()
        self.shape: tuple[int, int] = matrix.shape
        self._tiles = split_rows(matrix, ENTRIES_PER_TILE)
        panel_count = -(-self.shape[1] // PANEL_WIDTH)
        self._segments = np.empty((panel_count, self.shape[0], 2), np.uint64)
        self._indices = np.empty(matrix.nnz, np.uint16)
        is_reused = overwrite and matrix.dtype == np.float32
        self._data = matrix.data if is_reused else np.empty(matrix.nnz, np.float32)

        def store_tile(rows: slice) -> None:
            tile, offset = get_row_block(matrix, rows), int(matrix.indptr[rows.start])
            segments = np.zeros((panel_count, tile.shape[0], 2), np.uint64)
            data = tile.data.astype(np.float32, copy=is_reused)
            outputs = self._indices[offset:], self._data[offset:]
            sort_entries_by_panel(tile.indptr, tile.indices, data, segments, *outputs)
            self._segments[:, rows] = segments + offset

        map_in_threads(store_tile, self._tiles)

    def __matmul__(self, dense: Array) -> Array:
        """Return X·`dense`, for `dense` of shape (n_columns, k)."""
        return _apply_to_column_groups(self._multiply_group, self.shape, dense)

    def multiply_transposed(self, dense: Array) -> Array:
        """Return Xᵀ·`dense`, for `dense` of shape (n_rows, k)."""
        return _apply_to_column_groups(self._multiply_group_transposed, self.shape[::-1], dense)

    def multiply_gram(self, dense: Array) -> Array:
        """Return X·Xᵀ·`dense`, for `dense` of shape (n_rows, k)."""
        return _apply_to_column_groups(
            lambda group: self._multiply_group(self._multiply_group_transposed(group)),
            (self.shape[0], self.shape[0]),
            dense,
        )

    def _multiply_group(self, group: Array) -> Array:
        from multiome_bench.numerics.product_kernels import add_product

        out = allocate_aligned_zeros(self.shape[0], group.shape[1])
        arrays = self._segments, self._indices, self._data, group, out
        map_in_threads(lambda rows: add_product(*arrays, rows.start, rows.stop), self._tiles)
        return out

    def _multiply_group_transposed(self, group: Array) -> Array:
        from multiome_bench.numerics.product_kernels import PANEL_WIDTH, add_transposed_product

        panel_count = len(self._segments)
        part_count = max(1, min(len(self._tiles), -(-MIN_TASK_COUNT // max(panel_count, 1))))
        row_bounds = np.linspace(0, self.shape[0], part_count + 1).astype(int)
        outputs = [allocate_aligned_zeros(self.shape[1], group.shape[1]) for _ in range(part_count)]

        def add_panel(task: tuple[int, int]) -> None:
            part, panel = task
            rows, out = slice(*row_bounds[part : part + 2]), outputs[part][panel * PANEL_WIDTH :]
            segments = self._segments[panel, rows]
            add_transposed_product(segments, self._indices, self._data, group[rows], out)

        map_in_threads(add_panel, product(range(part_count), range(panel_count)))
        for partial_sums in outputs[1:]:
            outputs[0] += partial_sums
        return outputs[0]


def convert_to_tiled(matrix: Sparse | TiledMatrix) -> TiledMatrix:
    """Return a tiled copy of a sparse array, or else `matrix`, which must have these products."""
    return TiledMatrix(matrix) if issparse(matrix) else matrix


def multiply(matrix: Sparse, dense: Array) -> Array:
    """Return `matrix @ dense` in single precision. For repeated products, use a `TiledMatrix`.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns), CSR or CSC. Only a part of it is copied at a time.
    dense
        Shape (n_columns, k).
    """
    check_product_shapes(matrix.shape, dense.shape)
    out = np.zeros((matrix.shape[0], dense.shape[1]), np.float32)
    is_transposed = matrix.format == "csc"
    matrix = matrix.T if is_transposed else matrix.tocsr()
    for rows in split_rows(matrix, MIN_TASK_COUNT * ENTRIES_PER_TILE):
        part = TiledMatrix(get_row_block(matrix, rows))
        if is_transposed:
            out += part.multiply_transposed(dense[rows])
        else:
            out[rows] = part @ dense
    return out


def _apply_to_column_groups(
    function: Callable[[Array], Array], shape: tuple[int, int], dense: Array
) -> Array:
    """Apply the operator `function`, of `shape`, to `VECTOR_WIDTH` columns of `dense` at a time."""
    check_product_shapes(shape, dense.shape)
    out = np.empty((shape[0], dense.shape[1]), np.float32)
    for columns, group in iter_column_groups(dense):
        out[:, columns] = function(group)[:, : columns.stop - columns.start]
    return out


def iter_column_groups(dense: Array) -> Iterator[tuple[slice, Array]]:
    """Yield each range of `VECTOR_WIDTH` columns, and its zero-padded copy for the kernels."""
    from multiome_bench.numerics.product_kernels import VECTOR_WIDTH

    for columns in iter_chunks(dense.shape[1], 1, VECTOR_WIDTH):
        group = allocate_aligned_zeros(len(dense), VECTOR_WIDTH)
        group[:, : columns.stop - columns.start] = dense[:, columns]
        yield columns, group


def check_product_shapes(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    """Raise ValueError unless the shapes can be multiplied, since the kernels check no bounds."""
    if len(right) != 2 or right[0] != left[1]:
        raise ValueError(f"Cannot multiply matrices of the shapes {left} and {right}")


def allocate_aligned_zeros(n_rows: int, n_columns: int) -> Array:
    """Return float32 zeros that start at a cache line, which NumPy does not guarantee."""
    byte_count = 4 * n_rows * n_columns
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(np.float32).reshape(n_rows, n_columns)
