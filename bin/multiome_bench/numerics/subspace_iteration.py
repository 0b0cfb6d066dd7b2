"""Many eigenpairs of a sparse matrix, by Chebyshev-filtered subspace iteration (Zhou et al. 2006).

The eigenvalues of a neighbour graph lie close together, so a Lanczos basis would need many times
more vectors than eigenpairs. A polynomial filter replaces its orthogonalisation by sparse products.
"""

import numpy as np
from scipy.linalg import eigh, qr

from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array, Sparse

# The vectors beyond the k that are requested. They determine the rate of convergence.
EXTRA_VECTOR_COUNT = 28
# A matrix with fewer rows than this multiple of the subspace's dimension is decomposed by LAPACK.
MIN_SIZE_RATIO = 5
# With more amplification by one filter, float32 would lose the vectors of small eigenvalues.
MAX_AMPLIFICATION = 1e7
MAX_DEGREE = 40
MAX_ITERATIONS = 50
# The bound on the sine of the angle between each eigenvector and the subspace.
TOLERANCE = 0.02


def compute_dominant_eigenpairs(matrix: Sparse, k: int) -> tuple[Array, Array]:
    """Compute the `k` eigenvalues of largest magnitude and their eigenvectors, in float32.

    Parameters
    ----------
    matrix
        Shape (n, n), symmetric, with eigenvalues between −1 and 1.
    k
        The number of eigenpairs, at most n.

    Returns
    -------
    eigenvalues
        Shape (k,), in descending order of magnitude.
    eigenvectors
        Shape (n, k).
    """
    shape = matrix.shape[0], k + EXTRA_VECTOR_COUNT
    if shape[0] < MIN_SIZE_RATIO * shape[1]:
        values, vectors = _decompose_dense(matrix.astype(np.float32).toarray())
        return values[:k], vectors[:, :k]

    operator = TiledMatrix(matrix)
    vectors = np.random.default_rng(0).standard_normal(shape, np.float32) / shape[0] ** 0.5
    products = operator @ vectors
    cutoff = float(np.linalg.norm(products, axis=0).min())
    for _ in range(MAX_ITERATIONS):
        filtered = _apply_chebyshev_filter(operator, vectors, products, cutoff)
        basis = qr(filtered, mode="economic", overwrite_a=True, check_finite=False)[0]
        products = operator @ basis
        values, rotation = _decompose_dense(basis.T @ products)
        vectors, products = basis @ rotation, products @ rotation
        # A mixture of the eigenvectors of λ and −λ has a small Ritz value, but not a small norm.
        cutoff = float(np.linalg.norm(products, axis=0).min())
        residuals = np.linalg.norm(products[:, :k] - vectors[:, :k] * values[:k], axis=0)
        if (residuals <= np.maximum(TOLERANCE * (abs(values[:k]) - cutoff), 1e-5)).all():
            break
    return values[:k], vectors[:, :k]


def _apply_chebyshev_filter(
    operator: TiledMatrix, vectors: Array, products: Array, cutoff: float
) -> Array:
    """Amplify the eigenvectors with |λ| > `cutoff`. `products` is `operator @ vectors`."""
    cutoff = min(max(cutoff, 0.01), 0.9999)
    degree = min(int(np.arccosh(MAX_AMPLIFICATION) / np.arccosh(1 / cutoff)), MAX_DEGREE)
    filtered = np.empty(vectors.shape, np.float32, order="F")
    # A few columns at a time stay in the CPU cache for all degrees.
    for columns in iter_chunks(vectors.shape[1], 1, 16):
        previous, current = vectors[:, columns], products[:, columns] / cutoff
        for _ in range(degree - 1):
            previous, current = current, (operator @ current) * (2 / cutoff) - previous
        filtered[:, columns] = current
    return filtered


def _decompose_dense(matrix: Array) -> tuple[Array, Array]:
    """Return all eigenpairs of a symmetric array, in descending order of magnitude."""
    values, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    order = np.argsort(-abs(values), kind="stable")
    return values[order], vectors[:, order]
