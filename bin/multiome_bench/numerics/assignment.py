"""The linear assignment problem, by shortest augmenting paths (Jonker and Volgenant 1987).

SciPy has the same algorithm. On 32-bit integers its inner loops vectorise, and run several times
faster.
"""

import numpy as np

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array

# Costs are rounded to this range, which is finer than float32 and leaves room for sums.
MAX_INTEGER_COST = 1 << 27
VISITED_PENALTY = 1 << 30


def solve_assignment(cost: Array) -> Array:
    """Pair rows with distinct columns, as many as the shorter axis has, at the minimum total cost.

    Parameters
    ----------
    cost
        Shape (n_rows, n_columns), finite.

    Returns
    -------
    (row, column) indices, shape (min(n_rows, n_columns), 2).
    """
    n_rows, n_columns = cost.shape
    if n_rows > n_columns:
        return solve_assignment(cost.T)[:, ::-1]
    lowest, highest = cost.min(), cost.max()
    if not np.isfinite(highest - lowest):
        raise ValueError(f"cost must be finite, but ranges from {lowest} to {highest}")
    integer_cost = np.empty(cost.shape, np.int32)
    for rows in iter_chunks(n_rows, n_columns, 1 << 16):
        integer_cost[rows] = (cost[rows] - lowest) * (MAX_INTEGER_COST / (highest - lowest or 1))
    column_by_row = np.full(n_rows, -1, np.int32)
    row_by_column = np.full(n_columns, -1, np.int32)
    _augment_rows(integer_cost, column_by_row, row_by_column, *np.zeros((4, n_columns), np.int32))
    return np.column_stack([np.arange(n_rows), column_by_row])


@compile_kernel
def _augment_rows(
    cost: Array,
    column_by_row: Array,
    row_by_column: Array,
    prices: Array,
    distances: Array,
    predecessors: Array,
    penalties: Array,
) -> None:
    """Assign each row by Dijkstra's search for a free column. The last four arrays start as 0."""
    i32, n_columns = np.int32, cost.shape[1]
    for new_row in range(len(cost)):
        for column in range(n_columns):
            distances[column] = 3 * MAX_INTEGER_COST
            # Among equally distant columns, a free one is preferred, because it ends the search.
            penalties[column] = row_by_column[column] >= 0
        row, offset, nearest = i32(new_row), i32(0), i32(0)
        while row >= 0:
            min_key = i32(VISITED_PENALTY)
            for column in range(n_columns):
                distance = i32(offset + cost[row, column] + prices[column])
                previous = distances[column]
                predecessors[column] = row if distance < previous else predecessors[column]
                distance = min(distance, previous)
                distances[column] = distance
                min_key = min(min_key, i32(2 * distance + penalties[column]))
            nearest = i32(n_columns)
            for column in range(n_columns):
                is_nearest = i32(2 * distances[column] + penalties[column]) == min_key
                nearest = min(nearest, i32(column) if is_nearest else i32(n_columns))
            penalties[nearest] = VISITED_PENALTY
            row = row_by_column[nearest]
            offset = i32(distances[nearest] - cost[max(row, 0), nearest] - prices[nearest])
        path_length = distances[nearest]
        for column in range(n_columns):
            prices[column] += max(path_length - distances[column], 0)
        while nearest >= 0:
            row = predecessors[nearest]
            row_by_column[nearest] = row
            column_by_row[row], nearest = nearest, column_by_row[row]
