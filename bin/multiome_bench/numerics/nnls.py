"""Non-negative least squares for many right-hand sides.

Reference: Kim and Park 2011, doi:10.1137/110821172.
"""

import numpy as np

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

# Block principal pivoting allows this many full exchanges without progress.
MAX_FULL_EXCHANGES = 3


def solve_nnls(gram: Array, targets: Array, initial_solution: Array) -> Array:
    """For each row t of `targets`, find the x ≥ 0 that minimises x·gram·x / 2 − t·x.

    The algorithm is block principal pivoting.

    Parameters
    ----------
    gram
        Positive semi-definite, float64, shape (n_variables, n_variables).
    targets
        Shape (n_rows, n_variables).
    initial_solution
        Shape (n_rows, n_variables). Its positive entries are the initial free variables.

    Returns
    -------
    Array
        Shape (n_rows, n_variables).
    """
    n_rows, n_variables = targets.shape
    gram = gram + (1e-12 * np.trace(gram) or 1) * np.eye(n_variables)
    solution = np.empty((n_rows, n_variables))

    def solve_chunk(rows: slice) -> None:
        chunk = np.ascontiguousarray(targets[rows], np.float64)
        is_free = np.greater(initial_solution[rows], 0, order="C")
        factor, free_values = np.empty_like(gram), np.empty(n_variables)
        free_indices, is_infeasible = np.empty(n_variables, np.uint64), np.empty(n_variables, bool)
        _pivot_rows(
            gram, chunk, is_free, solution[rows], factor, free_values, free_indices, is_infeasible
        )
        np.maximum(solution[rows], 0, out=solution[rows])

    map_in_threads(solve_chunk, iter_chunks(n_rows, n_variables, 1 << 14))
    return solution


@compile_kernel
def _pivot_rows(
    gram: Array,
    targets: Array,
    is_free: Array,
    solution: Array,
    factor: Array,
    free_values: Array,
    free_indices: Array,
    is_infeasible: Array,
) -> None:
    """Write each row's `solution`. The last four arguments are workspace."""
    n_rows, n_variables = targets.shape
    for row in range(n_rows):
        tolerance = 0.0
        for i in range(n_variables):
            tolerance = max(tolerance, 1e-9 * abs(targets[row, i]))
        min_infeasible_count, remaining_full_exchanges = n_variables + 1, MAX_FULL_EXCHANGES
        for _ in range(50 * n_variables):
            size = 0
            for i in range(n_variables):
                free_indices[np.uint64(size)] = i
                size += is_free[row, i]
                solution[row, i] = 0

            # Cholesky factorisation and forward substitution. The diagonal stores reciprocals.
            for i in range(size):
                for j in range(i + 1):
                    total = gram[free_indices[i], free_indices[j]]
                    for k in range(j):
                        total -= factor[i, k] * factor[j, k]
                    factor[i, j] = total * factor[j, j] if j < i else 1 / np.sqrt(total)
                total = targets[row, free_indices[i]]
                for k in range(i):
                    total -= factor[i, k] * free_values[k]
                free_values[i] = total * factor[i, i]
            for i in range(size - 1, -1, -1):
                solution[row, free_indices[i]] = value = free_values[i] * factor[i, i]
                for k in range(i):
                    free_values[k] -= factor[i, k] * value

            infeasible_count, last_infeasible = 0, 0
            for i in range(n_variables):
                gradient = -targets[row, i]
                for k in range(n_variables):
                    gradient += gram[i, k] * solution[row, k]
                is_infeasible[i] = (solution[row, i] < 0) | (
                    (not is_free[row, i]) & (gradient < -tolerance)
                )
                if is_infeasible[i]:
                    infeasible_count, last_infeasible = infeasible_count + 1, i
            if infeasible_count == 0:
                break
            remaining_full_exchanges -= 1
            if infeasible_count < min_infeasible_count:
                min_infeasible_count = infeasible_count
                remaining_full_exchanges = MAX_FULL_EXCHANGES
            # Exchanging all infeasible variables can cycle; exchanging only the last one cannot.
            for i in range(0 if remaining_full_exchanges >= 0 else last_infeasible, n_variables):
                is_free[row, i] ^= is_infeasible[i]
