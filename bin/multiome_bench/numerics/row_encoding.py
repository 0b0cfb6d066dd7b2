"""A lossless encoding of CSR rows, which takes little more than one byte for each count.

An entry's byte holds the distance from the previous entry's column in its upper 6 bits, and the
value in its lower 2. A field is 0 if its number does not fit. The column, or the bits of the
float32 value, are then the next element of the array `overflow`.
"""

import numpy as np

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.utils.typing import Array, Sparse

MAX_DISTANCE = 63
SMALL_VALUE_BITS = np.arange(4, dtype=np.float32).view(np.uint32)


def encode_rows(matrix: Sparse) -> tuple[Array, Array, Array]:
    """Encode the entries of `matrix`.

    Returns
    -------
    codes
        Shape (nnz,), uint8.
    overflow
        uint32, with at most 2 elements for each entry.
    overflow_stops
        Shape (n_rows,), int64: the end of each row's elements in `overflow`.
    """
    codes, overflow = np.empty(matrix.nnz, np.uint8), np.empty(2 * matrix.nnz + 1, np.uint32)
    overflow_stops = np.empty(matrix.shape[0], np.int64)
    _encode_entries(
        np.ascontiguousarray(matrix.data, np.float32).view(np.uint32),
        np.ascontiguousarray(matrix.indices, np.int32),
        matrix.indptr.astype(np.int64),
        codes,
        overflow,
        overflow_stops,
    )
    return codes, overflow[: overflow_stops.max(initial=0)].copy(), overflow_stops


def decode_rows(
    codes: Array,
    overflow: Array,
    starts: Array,
    stops: Array,
    overflow_starts: Array,
    data: Array,
    indices: Array,
) -> None:
    """Decode rows into consecutive elements of the float32 `data` and the int32 `indices`.

    Parameters
    ----------
    codes, overflow
        As `encode_rows` returns them. `overflow` must end with one further, unused element.
    starts, stops, overflow_starts
        Shape (n_rows,), int64: each row's range in `codes`, and its start in `overflow`.
    """
    _decode_entries(codes, overflow, starts, stops, overflow_starts, data.view(np.uint32), indices)


@compile_kernel
def _encode_entries(
    bits: Array, indices: Array, indptr: Array, codes: Array, overflow: Array, overflow_stops: Array
) -> None:
    # Writing each number, and advancing only if it overflows, avoids unpredictable branches.
    one, two, three = SMALL_VALUE_BITS[1], SMALL_VALUE_BITS[2], SMALL_VALUE_BITS[3]
    position = np.uint64(0)
    for row in range(len(overflow_stops)):
        previous_column = -1
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column, value = indices[entry], bits[entry]
            distance, previous_column = column - previous_column, column
            distance *= (distance > 0) & (distance <= MAX_DISTANCE)
            overflow[position] = column
            position += np.uint64(distance == 0)
            small_value = (value == one) + 2 * (value == two) + 3 * (value == three)
            overflow[position] = value
            position += np.uint64(small_value == 0)
            codes[entry] = distance << 2 | small_value
        overflow_stops[row] = position


@compile_kernel
def _decode_entries(
    codes: Array,
    overflow: Array,
    starts: Array,
    stops: Array,
    overflow_starts: Array,
    bits: Array,
    indices: Array,
) -> None:
    target = np.uint64(0)
    for row in range(len(starts)):
        column, position = np.int64(-1), np.uint64(overflow_starts[row])
        for entry in range(np.uint64(starts[row]), np.uint64(stops[row])):
            distance, small_value = np.int64(codes[entry] >> 2), np.uint64(codes[entry] & 3)
            if distance:
                column += distance
            else:
                column = np.int64(overflow[position])
                position += np.uint64(1)
            indices[target] = column
            # Values overflow too often for a branch.
            is_overflow = np.uint64(small_value == 0)
            bits[target] = SMALL_VALUE_BITS[small_value] + is_overflow * overflow[position]
            position += is_overflow
            target += np.uint64(1)
