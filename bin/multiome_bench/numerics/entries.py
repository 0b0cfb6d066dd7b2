"""Compiled passes over the stored entries of a CSR matrix, which need no temporary arrays."""

import numpy as np

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import get_row_block, split_rows
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse

LN_2 = float(np.log(2))


def scale_entries(
    matrix: Sparse,
    row_factors: Array | None = None,
    column_factors: Array | None = None,
    *,
    log1p: bool = False,
    out: Array | None = None,
) -> Array:
    """Multiply each stored entry by the factors of its row and its column.

    Parameters
    ----------
    matrix
        Shape (n_rows, n_columns).
    row_factors, column_factors
        Shapes (n_rows,) and (n_columns,); by default 1.
    log1p
        Whether to return ln(1 + product). The products must then be finite and above −1.
    out
        Shape (nnz,): the output array, which may be `matrix.data`. By default it is float32.

    Returns
    -------
    Shape (nnz,), in the order of `matrix.data`.
    """
    row_scale, column_scale = (
        np.broadcast_to(1 if factors is None else factors, length).astype(np.float32)
        for factors, length in zip((row_factors, column_factors), matrix.shape, strict=True)
    )
    values = np.empty(matrix.nnz, np.float32) if out is None else out

    def scale_block(rows: slice) -> None:
        block = get_row_block(matrix, rows)
        products = block.data.astype(np.float32)
        _scale_in_place(block.indptr, block.indices, products, row_scale[rows], column_scale)
        if log1p:
            compute_log1p_in_place(products)
        values[matrix.indptr[rows.start] : matrix.indptr[rows.stop]] = products

    map_in_threads(scale_block, split_rows(matrix))
    return values


@compile_kernel
def _scale_in_place(
    indptr: Array, indices: Array, data: Array, row_factors: Array, column_factors: Array
) -> None:
    for row in range(len(row_factors)):
        row_factor = row_factors[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            data[entry] *= row_factor * column_factors[np.uint32(indices[entry])]


@compile_kernel
def compute_log1p_in_place(values: Array) -> None:
    """Replace each float32 x > −1 of a 1-D array with ln(1 + x), to a relative error below 10⁻⁶.

    Without AVX-512, NumPy's log1p is not vectorised and takes ten times as long.
    """
    for index in range(len(values)):
        x = values[index]
        # 1 + x = m · 2ᵉ with m in [√½, √2), by the bits of a float32. 0x3F3504F3 is √½.
        bits = np.float32(x + np.float32(1)).view(np.int32)
        exponent = np.int32(bits - 0x3F3504F3) >> np.int32(23)
        mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
        fraction = x if exponent == 0 else mantissa - np.float32(1)
        # ln m = 2 · artanh(s) for s = (m − 1) / (m + 1).
        s = fraction / (fraction + np.float32(2))
        z = s * s
        series = np.float32(2 / 3) + z * (np.float32(2 / 5) + z * np.float32(2 / 7))
        values[index] = s * (np.float32(2) + z * series) + np.float32(exponent) * np.float32(LN_2)
