"""Elementary operations on dense and CSR matrices.

In shapes, nnz is the number of stored entries of a sparse matrix.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse, vstack

from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

# The temporary arrays of a block of this size stay in the CPU cache.
ENTRIES_PER_BLOCK = 1 << 18
# Bounds the memory of a parallel sum.
MAX_PARTIAL_SUM_COUNT = 16


def iter_chunks(n_rows: int, row_size: int, max_elements: int = 1 << 20) -> Iterator[slice]:
    """Split `range(n_rows)` into consecutive slices, by default sized for the CPU cache.

    Parameters
    ----------
    n_rows
        The total number of rows.
    row_size
        The number of elements in each row.
    max_elements
        The maximum number of elements in a chunk. A chunk always has at least one row.
    """
    step = max(1, max_elements // max(1, row_size))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


def replace_values(matrix: Sparse, values: Array) -> Sparse:
    """Return a matrix with the sparsity pattern of `matrix` and the entries `values`.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns). The result shares its index arrays.
    values
        Shape (nnz,), in the order of `matrix.data`. It is not copied.
    """
    return _wrap_arrays(csr_array, matrix.shape, values, matrix.indices, matrix.indptr)


def replace_values_and_prune(matrix: Sparse, values: Array) -> Sparse:
    """Return a matrix with the non-zero `values` in the sparsity pattern of `matrix`.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns). Its index arrays are copied.
    values
        Shape (nnz,), in the order of `matrix.data`. It is compacted in place.
    """
    pruned = csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    pruned.eliminate_zeros()
    return pruned


def compute_row_indptr(indptr: Array, rows: Array) -> Array:
    """Compute the `indptr` of a subset of the rows of a CSR matrix.

    Parameters
    ----------
    indptr
        Shape (n_rows + 1,): that of the whole matrix.
    rows
        Shape (n_selected,): the indices of the selected rows.

    Returns
    -------
    Shape (n_selected + 1,): int32 if the values fit, and otherwise int64.
    """
    subset_indptr = np.append(0, np.diff(indptr)[rows].cumsum(dtype=np.int64))
    return subset_indptr.astype(np.int32) if subset_indptr[-1] < 2**31 else subset_indptr


def split_rows(matrix: Sparse, entries_per_block: int = ENTRIES_PER_BLOCK) -> list[slice]:
    """Split the rows into ranges of about `entries_per_block` stored entries."""
    mean_row_size = matrix.nnz // max(matrix.shape[0], 1)
    return list(iter_chunks(matrix.shape[0], mean_row_size, entries_per_block))


def get_row_block(matrix: Sparse, rows: slice) -> Sparse:
    """Return the consecutive `rows` of a CSR matrix, sharing its `data` and `indices`."""
    if not issparse(matrix):  # a `packed.BlockMatrix` builds the block
        return matrix[rows]
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    shape = len(indptr) - 1, matrix.shape[1]
    arrays = matrix.data[entries], matrix.indices[entries], indptr - indptr[0]
    return _wrap_arrays(csr_array, shape, *arrays)


def _wrap_arrays(
    matrix_class: type, shape: tuple[int, int], data: Array, indices: Array, indptr: Array
) -> Sparse:
    """Build a matrix around the arrays. SciPy's constructor would copy views of larger arrays."""
    if len(data) != len(indices):
        raise ValueError(f"A matrix with {len(indices)} indices cannot hold {len(data)} values")
    matrix = matrix_class(shape, dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def map_row_blocks(
    matrix: Sparse, compute_values: Callable[[slice, Sparse], Array], out: Array | None = None
) -> Array:
    """Compute a new value for each stored entry, for blocks of rows in parallel.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns).
    compute_values
        Maps each `rows` of `split_rows`, and their `block`, to an array of shape (block.nnz,).
    out
        Shape (nnz,): the output array, which may be `matrix.data`. By default it is allocated.

    Returns
    -------
    Shape (nnz,), in the order of `matrix.data`.
    """
    out = np.empty_like(matrix.data) if out is None else out

    def store_block(rows: slice) -> None:
        entries = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
        out[entries] = compute_values(rows, get_row_block(matrix, rows))

    map_in_threads(store_block, split_rows(matrix))
    return out


def sum_row_blocks[T](
    matrix: Sparse, compute_term: Callable[[slice, Sparse], T], entries_per_block: int = 1 << 20
) -> T:
    """Sum `compute_term(rows, block)` over the blocks of `split_rows`, in parallel.

    A matrix without rows is one block.
    """
    blocks = split_rows(matrix, entries_per_block) or [slice(0, 0)]

    def compute_partial_sum(start: int) -> Any:
        ranges = blocks[start::MAX_PARTIAL_SUM_COUNT]
        return reduce(add, (compute_term(rows, get_row_block(matrix, rows)) for rows in ranges))

    partial_sum_count = min(len(blocks), MAX_PARTIAL_SUM_COUNT)
    return reduce(add, map_in_threads(compute_partial_sum, range(partial_sum_count)))


def stack_row_blocks(
    matrix: Sparse, transform: Callable[[slice, Sparse], Sparse], entries_per_block: int = 1 << 21
) -> Sparse:
    """Stack `transform(rows, block)` of the blocks of `split_rows`, computed in parallel."""
    blocks = split_rows(matrix, entries_per_block) or [slice(0, 0)]
    parts = map_in_threads(lambda rows: transform(rows, get_row_block(matrix, rows)), blocks)
    return vstack(parts, "csr")


def select_rows(matrix: Sparse, rows: Array) -> Sparse:
    """Return `matrix[rows]` for indices or a mask, copied in parallel."""
    rows = np.arange(matrix.shape[0])[rows]
    indptr = compute_row_indptr(matrix.indptr, rows)
    data, indices = np.empty(indptr[-1], matrix.dtype), np.empty(indptr[-1], indptr.dtype)
    selection = _wrap_arrays(csr_array, (len(rows), matrix.shape[1]), data, indices, indptr)

    def copy_block(chunk: slice) -> None:
        source, target = matrix[rows[chunk]], get_row_block(selection, chunk)
        target.data[:], target.indices[:] = source.data, source.indices

    map_in_threads(copy_block, split_rows(selection))
    return selection


def select_columns(matrix: Sparse, columns: Array) -> Sparse:
    """Return `matrix[:, columns]`, computed in parallel."""
    return stack_row_blocks(matrix, lambda _, block: block[:, columns])


def repeat_row_values(matrix: Sparse, row_values: Array) -> Array:
    """Repeat each row's value for each of the row's stored entries.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns).
    row_values
        Shape (n_rows,).

    Returns
    -------
    Shape (nnz,), in the order of `matrix.data`.
    """
    return np.repeat(row_values, np.diff(matrix.indptr))


def sum_rows(matrix: Sparse) -> Array:
    """Return the sum of each row, with shape (n_rows,) and the dtype of `matrix`."""
    ones, matrix = np.ones(matrix.shape[1], matrix.dtype), matrix.tocsr()
    blocks = split_rows(matrix, 1 << 22) or [slice(0, 0)]
    return np.concatenate(map_in_threads(lambda rows: get_row_block(matrix, rows) @ ones, blocks))


def sum_columns(matrix: Sparse) -> Array:
    """Return the sum of each column, with shape (n_columns,) and the dtype of `matrix`."""
    matrix = matrix.tocsr()

    def sum_block(_: slice, block: Sparse) -> Array:
        arrays = block.data, block.indices, block.indptr
        transposed = _wrap_arrays(csc_array, block.shape[::-1], *arrays)
        return transposed @ np.ones(block.shape[0], block.dtype)

    return sum_row_blocks(matrix, sum_block, 1 << 22)


def sum_column_squares(matrix: Sparse) -> Array:
    """Return the sum of each column's squared values, with shape (n_columns,)."""
    return sum_row_blocks(
        matrix, lambda _, block: sum_columns(replace_values(block, block.data**2))
    )


def count_nonzero_per_column(matrix: Sparse) -> Array:
    """Return the number of non-zero values in each column, as float32 of shape (n_columns,)."""

    def count_block(_: slice, block: Sparse) -> Array:
        return sum_columns(replace_values(block, (block.data != 0).astype(np.float32)))

    return sum_row_blocks(matrix, count_block)


def compute_column_moments(matrix: Sparse) -> tuple[Array, Array]:
    """Compute the mean and the variance of each column, in double precision.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns).

    Returns
    -------
    mean, variance
        Shape (n_columns,). The variance has the denominator n_rows − 1.
    """

    def sum_powers(_: slice, block: Sparse) -> Array:
        values = block.data.astype(np.float64)
        sums = sum_columns(replace_values(block, values))
        return np.stack([sums, sum_columns(replace_values(block, np.square(values, out=values)))])

    n_rows = matrix.shape[0]
    sums, sums_of_squares = sum_row_blocks(matrix, sum_powers)
    mean = sums / n_rows
    return mean, np.maximum(sums_of_squares - n_rows * mean**2, 0) / max(n_rows - 1, 1)


def compute_reciprocal(values: Array) -> Array:
    """Return 1 / `values` elementwise, with 0 for 0, so that scaled zero rows stay finite."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def build_csr_from_rows(columns: Array, values: Array, n_columns: int) -> Sparse:
    """Build a CSR matrix with k stored entries in each row, as for neighbour lists.

    Parameters
    ----------
    columns, values
        Shape (n_rows, k): the column index and the value of each entry.
    n_columns
        The number of columns of the result.

    Returns
    -------
    Shape (n_rows, n_columns). The indices keep the order of `columns`.
    """
    n_rows, k = columns.shape
    indptr = np.arange(n_rows + 1, dtype=np.int32) * k
    return csr_array(
        (values.flatten(), columns.astype(np.int32).ravel(), indptr), shape=(n_rows, n_columns)
    )


def encode_one_hot(codes: Array, n_codes: int | None = None) -> Sparse:
    """Build the indicator matrix of integer codes.

    Parameters
    ----------
    codes
        Shape (n,), non-negative.
    n_codes
        The number of columns; by default `codes.max() + 1`.

    Returns
    -------
    Shape (n, n_codes), float32.
    """
    ones = np.ones((len(codes), 1), np.float32)
    n_columns = int(codes.max()) + 1 if n_codes is None else n_codes
    return build_csr_from_rows(codes[:, None], ones, n_columns)


def build_contingency_table(row_codes: Array, column_codes: Array) -> Array:
    """Count the occurrences of each pair of integer codes.

    Parameters
    ----------
    row_codes, column_codes
        Shape (n,), non-negative.

    Returns
    -------
    Shape (row_codes.max() + 1, column_codes.max() + 1), float64.
    """
    n_rows = row_codes.max() + 1
    n_columns = column_codes.max() + 1
    counts = np.bincount(row_codes * n_columns + column_codes, minlength=n_rows * n_columns)
    return counts.reshape(n_rows, n_columns).astype(float)


def canonicalize_csr(matrix: Sparse) -> Sparse:
    """Convert to float32 with sorted indices, no duplicate entries and no stored zeros.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns). Its arrays are modified in place unless their dtype changes.

    Returns
    -------
    Shape (n_rows, n_columns), with int32 indices if nnz is below 2³¹.
    """
    index_dtype = np.int32 if matrix.nnz < 2**31 else np.int64
    matrix = csr_array(
        (
            matrix.data.astype(np.float32, copy=False),
            matrix.indices.astype(index_dtype, copy=False),
            matrix.indptr.astype(index_dtype, copy=False),
        ),
        matrix.shape,
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def remap_columns(counts: Sparse, target_columns: Array, n_columns: int) -> Sparse:
    """Move each column to a new index, and sum the columns that have the same index.

    Parameters
    ----------
    counts
        Shape (n_rows, n_source_columns). Its arrays are overwritten, because a data set may
        occupy half of the memory.
    target_columns
        Shape (n_source_columns,): the new index of each column, or −1 to drop the column.
    n_columns
        The number of columns of the result.

    Returns
    -------
    Shape (n_rows, n_columns). It is `counts` itself if the mapping is the identity.
    """
    if np.array_equal(target_columns, np.arange(n_columns)):
        return counts
    for entries in iter_chunks(counts.nnz, 1):
        new_indices = target_columns[counts.indices[entries]]
        counts.data[entries] *= new_indices >= 0
        counts.indices[entries] = new_indices.clip(0)
    return canonicalize_csr(
        csr_array((counts.data, counts.indices, counts.indptr), (counts.shape[0], n_columns))
    )
