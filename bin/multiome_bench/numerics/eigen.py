"""The leading eigenpairs of a symmetric operator, which every truncated SVD is computed from."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, qr

from multiome_bench.utils.typing import Array

# One sparse product with 16 vectors costs far less than 16 matrix-vector products, so block
# Lanczos is faster than ARPACK. Larger blocks need more basis vectors in total.
BLOCK_SIZE = 16
# Smaller operators are converted to a dense matrix and decomposed by LAPACK.
MIN_LANCZOS_SIZE = 400
# Cholesky QR loses orthogonality with the square of the condition number.
MAX_CHOLESKY_CONDITION = 10


def compute_top_eigenpairs(
    multiply: Callable[[Array], Array],
    size: int,
    k: int,
    *,
    rng: np.random.Generator,
    tolerance: float = 1e-3,
) -> tuple[Array, Array]:
    """Compute the `k` largest eigenvalues and their eigenvectors by block Lanczos iteration.

    Parameters
    ----------
    multiply
        Applies the symmetric operator to a float32 array of shape (size, n_vectors).
    size
        The dimension of the operator.
    k
        The maximum number of eigenpairs. Fewer are returned if fewer eigenvalues are positive.
    rng
        Generates the initial block.
    tolerance
        Iteration stops when no residual norm exceeds `tolerance` times its eigenvalue.

    Returns
    -------
    eigenvalues
        Shape (n_pairs,), float32, in descending order.
    eigenvectors
        Shape (size, n_pairs), float32. In each column, the entry of largest magnitude is positive.
    """
    k = min(k, size)
    eigenpairs = None
    if size >= MIN_LANCZOS_SIZE:
        eigenpairs = _run_block_lanczos(multiply, size, k, rng, tolerance)
    if eigenpairs is None:
        eigenpairs = _compute_dense_eigenpairs(multiply(np.eye(size, dtype=np.float32)), k)
    values, vectors = eigenpairs
    is_positive = values > _compute_noise_floor(values)
    values, vectors = values[is_positive], vectors[:, is_positive]
    signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(len(values))])
    return values.astype(np.float32), np.ascontiguousarray(vectors * signs, dtype=np.float32)


def _run_block_lanczos(
    multiply: Callable[[Array], Array],
    size: int,
    k: int,
    rng: np.random.Generator,
    tolerance: float,
) -> tuple[Array, Array] | None:
    """Return the eigenpairs, or None if the basis would span the whole space before convergence."""
    block = _orthonormalize_columns(rng.standard_normal((size, BLOCK_SIZE), np.float32))[0]
    storage = np.empty((0, size), np.float32)
    projected = np.zeros((0, 0))
    next_check_size, previous_check = 2.0 * k, None
    for basis_size in range(BLOCK_SIZE, size - BLOCK_SIZE + 1, BLOCK_SIZE):
        if basis_size > len(storage):
            storage, previous_storage = np.empty((4 * basis_size, size), np.float32), storage
            storage[: len(previous_storage)] = previous_storage
        basis = storage[:basis_size]
        basis[-BLOCK_SIZE:] = block.T
        product = multiply(np.ascontiguousarray(block))
        coefficients = basis @ product
        projected = np.pad(projected, (0, BLOCK_SIZE))
        projected[-BLOCK_SIZE:] = coefficients.T
        block, coupling = _orthonormalize_columns(product - (coefficients.T @ basis).T)
        if basis_size >= next_check_size and basis_size % (2 * BLOCK_SIZE) == 0:
            values, vectors = _compute_dense_eigenpairs(projected, k)
            residuals = np.linalg.norm(coupling @ vectors[-BLOCK_SIZE:], axis=0)
            limits = np.maximum(tolerance * values, _compute_noise_floor(values))
            if (residuals <= limits).all():
                return values, (vectors.T.astype(np.float32) @ basis).T
            excess = np.max(residuals / np.maximum(limits, np.finfo(float).tiny))
            check = basis_size, float(np.log(excess))
            next_check_size, previous_check = _schedule_check(check, previous_check), check
        # In single precision, one Gram-Schmidt pass does not preserve orthogonality.
        block = _orthonormalize_columns(block - ((basis @ block).T @ basis).T)[0]
    return None


def _schedule_check(check: tuple[int, float], previous_check: tuple[int, float] | None) -> float:
    """Return the basis size at which to test convergence again. A test can cost as much as a step.

    A check is a basis size, and the logarithm of the largest ratio of a residual to its limit.
    """
    basis_size, log_excess = check
    rate = 1 / BLOCK_SIZE
    if previous_check:
        rate = (previous_check[1] - log_excess) / (basis_size - previous_check[0])
    # Convergence accelerates, so go half of the extrapolated way, and at most double the basis.
    return basis_size + min(0.5 * log_excess / max(rate, 0.15 / BLOCK_SIZE), basis_size)


def _orthonormalize_columns(vectors: Array) -> tuple[Array, Array]:
    """Return the factors Q and R of the economic QR decomposition."""
    # Cholesky QR is five times faster than Householder's, but needs well-conditioned vectors.
    gram = (vectors.T @ vectors).astype(np.float64)
    smallest, *_, largest = np.linalg.eigvalsh(gram)
    if smallest <= largest / MAX_CHOLESKY_CONDITION**2:
        return qr(vectors, mode="economic", check_finite=False)
    factor = np.linalg.cholesky(gram, upper=True)
    return vectors @ np.linalg.inv(factor).astype(vectors.dtype), factor


def _compute_dense_eigenpairs(lower_triangle: Array, k: int) -> tuple[Array, Array]:
    """Return the `k` largest eigenpairs of a dense symmetric matrix, in descending order."""
    n = len(lower_triangle)
    values, vectors = eigh(lower_triangle.astype(np.float64), subset_by_index=(n - k, n - 1))
    return values[::-1], vectors[:, ::-1]


def _compute_noise_floor(eigenvalues: Array) -> float:
    """Return the float32 rounding error of the largest eigenvalue, which is the first."""
    return float(abs(eigenvalues[0]) * np.finfo(np.float32).eps)
