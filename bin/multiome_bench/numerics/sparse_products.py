"""The product of two sparse matrices, about five times faster than SciPy's with sorting."""

import numpy as np
from scipy.sparse import csr_array

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.products import check_product_shapes
from multiome_bench.numerics.sparse import stack_row_blocks
from multiome_bench.utils.typing import Array, Sparse

# A row of the result is collected from the groups of this many columns that it has entries in.
GROUP_WIDTH = 16


def multiply_sparse(left: Sparse, right: Sparse) -> Sparse:
    """Return `left @ right` for two float32 CSR arrays, in the form of `canonicalize_csr`."""
    check_product_shapes(left.shape, right.shape)
    n_columns, max_row_size = right.shape[1], int(np.diff(right.indptr).max(initial=0))
    group_count = -(-n_columns // GROUP_WIDTH)
    right_arrays = _get_arrays(right)

    def multiply_block(_: slice, block: Sparse) -> Sparse:
        capacity = min(block.nnz * max_row_size, block.shape[0] * n_columns) + 1
        data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
        indptr = np.zeros(block.shape[0] + 1, np.int64)
        buffers = np.zeros(group_count * GROUP_WIDTH, np.float32), np.zeros(group_count, np.bool_)
        _multiply_rows(*_get_arrays(block), *right_arrays, *buffers, indptr, indices, data)
        arrays = data[: indptr[-1]], indices[: indptr[-1]], indptr.astype(np.int32)
        return csr_array(arrays, (block.shape[0], n_columns))

    return stack_row_blocks(left, multiply_block)


def multiply_to_dense(left: Sparse, right: Sparse) -> Array:
    """Return `left @ right` for two sparse matrices, as a float32 array."""
    check_product_shapes(left.shape, right.shape)
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _add_product(*_get_arrays(left.tocsr()), *_get_arrays(right.tocsr()), out)
    return out


def _get_arrays(matrix: Sparse) -> tuple[Array, Array, Array]:
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), indices, matrix.data.astype(np.float32, copy=False)


@compile_kernel
def _multiply_rows(
    left_indptr: Array,
    left_indices: Array,
    left_data: Array,
    right_indptr: Array,
    right_indices: Array,
    right_data: Array,
    sums: Array,
    is_group_used: Array,
    indptr: Array,
    indices: Array,
    data: Array,
) -> None:
    target, one = np.uint64(0), np.uint64(1)
    for row in range(len(indptr) - 1):
        for entry in range(left_indptr[row], left_indptr[row + 1]):
            inner, factor = left_indices[entry], left_data[entry]
            for other in range(right_indptr[inner], right_indptr[inner + one]):
                column = right_indices[other]
                sums[column] += factor * right_data[other]
                is_group_used[column // np.uint64(GROUP_WIDTH)] = True
        for group in range(len(is_group_used)):
            if is_group_used[group]:
                is_group_used[group] = False
                for offset in range(GROUP_WIDTH):
                    index = np.uint64(group * GROUP_WIDTH + offset)
                    indices[target], data[target] = index, sums[index]
                    target += np.uint64(sums[index] != 0)
                    sums[index] = 0
        indptr[row + 1] = target


@compile_kernel
def _add_product(
    left_indptr: Array,
    left_indices: Array,
    left_data: Array,
    right_indptr: Array,
    right_indices: Array,
    right_data: Array,
    out: Array,
) -> None:
    for row in range(len(out)):
        totals = out[row]
        for left_entry in range(left_indptr[row], left_indptr[row + 1]):
            inner, weight = left_indices[left_entry], left_data[left_entry]
            for entry in range(right_indptr[inner], right_indptr[inner + 1]):
                totals[right_indices[entry]] += weight * right_data[entry]
