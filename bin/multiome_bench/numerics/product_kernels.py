"""The compiled loops of `products.TiledMatrix`. Importing this module imports numba.

A dense operand has shape (n, VECTOR_WIDTH), so that a row is one cache line. numba does not
vectorise a loop that short, so the loops use an LLVM vector type, which every CPU supports. It is
defined here because numba's cache notices changes only in a kernel's own file.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.utils.typing import Array

VECTOR_WIDTH = 16
# The dense rows of one panel of columns fill 256 KB, which stays in the L2 cache.
PANEL_WIDTH = 4096
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)


class _VectorType(types.Type):
    """numba's type for one row of a dense operand, held in registers."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_VECTOR = _VectorType("float32_vector")


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(array.data, _LLVM_VECTOR.as_pointer()), [row])


@intrinsic
def _load_row(_context: Any, dense: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, arguments), align=4)

    return _VECTOR(dense, row), generate_code


@intrinsic
def _store_row(_context: Any, dense: Any, row: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_row_pointer(context, builder, signature, arguments), 4)

    return types.void(dense, row, vector), generate_code


@intrinsic
def _add_scaled(_context: Any, total: Any, factor: Any, vector: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total, factor, vector = arguments
        index_type = ir.IntType(32)
        factors = builder.insert_element(ir.Constant(_LLVM_VECTOR, None), factor, index_type(0))
        zero_indices = ir.Constant(ir.VectorType(index_type, VECTOR_WIDTH), None)
        factors = builder.shuffle_vector(factors, factors, zero_indices)
        product = builder.fmul(factors, vector, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _VECTOR(total, types.float32, vector), generate_code


@intrinsic
def _create_zeros(_context: Any) -> Any:
    return _VECTOR(), lambda *_: ir.Constant(_LLVM_VECTOR, None)


@compile_kernel
def sort_entries_by_panel(
    indptr: Array,
    indices: Array,
    data: Array,
    segments: Array,
    out_indices: Array,
    out_data: Array,
) -> None:
    """Copy the non-zero entries of a CSR matrix in order of panel, then of row.

    `segments` has shape (n_panels, n_rows, 2) and is initially 0. It receives the range of the
    output arrays that holds each row's entries in each panel.
    """
    n_panels, n_rows, _ = segments.shape
    cursors = np.empty(n_panels, np.uint64)
    for row in range(n_rows):
        for panel in range(n_panels):
            cursors[panel] = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            cursors[np.uint32(indices[entry]) // PANEL_WIDTH] += np.uint64(data[entry] != 0)
        for panel in range(n_panels):
            segments[panel, row, 1] = cursors[panel]
    offset = np.uint64(0)
    for panel in range(n_panels):
        for row in range(n_rows):
            segments[panel, row, 0] = offset
            offset += segments[panel, row, 1]
            segments[panel, row, 1] = offset
    for row in range(n_rows):
        for panel in range(n_panels):
            cursors[panel] = segments[panel, row, 0]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if data[entry] != 0:
                column = np.uint32(indices[entry])
                target = cursors[column // PANEL_WIDTH]
                out_indices[target], out_data[target] = column % PANEL_WIDTH, data[entry]
                cursors[column // PANEL_WIDTH] = target + np.uint64(1)


@compile_kernel
def add_product(
    segments: Array, indices: Array, data: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    """Add the rows from `start` to `stop` of the matrix times `dense` to those rows of `out`."""
    for panel in range(len(segments)):
        panel_rows = dense[panel * PANEL_WIDTH :]
        for row in range(start, stop):
            entry, end = segments[panel, row, 0], segments[panel, row, 1]
            # Two sums hide the latency of the additions.
            even_sum, odd_sum = _load_row(out, row), _create_zeros()
            while entry + np.uint64(1) < end:
                odd = entry + np.uint64(1)
                even_sum = _add_scaled(even_sum, data[entry], _load_row(panel_rows, indices[entry]))
                odd_sum = _add_scaled(odd_sum, data[odd], _load_row(panel_rows, indices[odd]))
                entry += np.uint64(2)
            if entry < end:
                even_sum = _add_scaled(even_sum, data[entry], _load_row(panel_rows, indices[entry]))
            _store_row(out, row, _add_scaled(even_sum, 1, odd_sum))


@compile_kernel
def add_transposed_product(
    segments: Array, indices: Array, data: Array, dense: Array, out: Array
) -> None:
    """Add the transpose of one panel times `dense` to `out`. `segments` has shape (n_rows, 2)."""
    for row in range(len(segments)):
        vector = _load_row(dense, row)
        for entry in range(segments[row, 0], segments[row, 1]):
            column = indices[entry]
            _store_row(out, column, _add_scaled(_load_row(out, column), data[entry], vector))
