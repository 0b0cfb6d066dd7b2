"""Linear dimensionality reduction: PCA, LSI, CCA and their graph-supervised forms.

Every function returns fewer than `n_comps` components if the rank of its input is lower, and
raises `UnsuitableDataError` if fewer than 2 remain. `rng` initialises the eigensolver.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from multiome_bench.blocks.normalize import compute_zscores
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.eigen import compute_top_eigenpairs
from multiome_bench.numerics.products import TiledMatrix, convert_to_tiled
from multiome_bench.utils.typing import Array, Sparse

# With more features, computing their covariance costs more than the products that it saves.
MAX_COVARIANCE_SIZE = 4000


class Reduction(NamedTuple):
    """A fitted linear reduction.

    Attributes
    ----------
    embedding
        Shape (n_cells, n_comps): the coordinates of the cells that it was fitted on.
    projection
        Shape (n_features, n_comps): the matrix that projects other cells.
    """

    embedding: Array
    projection: Array


def fit_pca(
    values: Array, n_comps: int, *, rng: np.random.Generator, center: bool = True
) -> Reduction:
    """Fit a PCA. Features are centred, and are not scaled.

    Parameters
    ----------
    values
        Shape (n_cells, n_features), dense.
    n_comps
        The maximum number of components.
    center
        False decomposes `values` as they are, as Seurat does with scaled and clipped values.

    Returns
    -------
    The scores U·S, of shape (n_cells, n_comps), and the loadings, of shape (n_features, n_comps).
    """
    _require_two_columns(values, "PCA")
    centred = values - values.mean(0, dtype=np.float64).astype(values.dtype) if center else values
    _, loadings = compute_top_eigenpairs(
        _build_covariance_operator(centred), values.shape[1], n_comps, rng=rng
    )
    return Reduction(_require_two_columns(centred @ loadings, "PCA"), loadings)


def compute_pca(values: Array, n_comps: int, *, rng: np.random.Generator) -> Array:
    """Compute the PCA scores of `fit_pca`.

    Parameters
    ----------
    values
        Shape (n_cells, n_features), dense.
    n_comps
        The maximum number of components.

    Returns
    -------
    Shape (n_cells, n_comps).
    """
    return fit_pca(values, n_comps, rng=rng).embedding


def compute_truncated_svd(
    matrices: Sequence[Sparse | TiledMatrix],
    n_comps: int,
    rng: np.random.Generator,
    *,
    tolerance: float = 1e-3,
) -> tuple[Array, Array]:
    """Compute the truncated SVD of horizontally concatenated matrices, without centring.

    Parameters
    ----------
    matrices
        Each of shape (n_cells, n_features_i).
    n_comps
        The maximum number of components.
    tolerance
        The relative residual at which the eigensolver stops.

    Returns
    -------
    squared_singular_values
        Shape (n_comps,), in descending order.
    left_vectors
        Shape (n_cells, n_comps).
    """
    operands = [convert_to_tiled(matrix) for matrix in matrices]
    eigenvalues, left_vectors = compute_top_eigenpairs(
        lambda block: reduce(np.add, (operand.multiply_gram(block) for operand in operands)),
        operands[0].shape[0],
        n_comps,
        rng=rng,
        tolerance=tolerance,
    )
    return eigenvalues, _require_two_columns(left_vectors, "LSI")


def compute_left_singular_vectors(
    weighted: Sparse | TiledMatrix, n_comps: int, *, rng: np.random.Generator
) -> Array:
    """Compute the leading left singular vectors of one matrix, without centring.

    Parameters
    ----------
    weighted
        Shape (n_cells, n_features).
    n_comps
        The maximum number of components.

    Returns
    -------
    Shape (n_cells, n_comps).
    """
    return compute_truncated_svd([weighted], n_comps, rng)[1]


def fit_lsi(weighted: Sparse | TiledMatrix, n_comps: int, *, rng: np.random.Generator) -> Reduction:
    """Fit Signac's LSI, with a projection for other cells.

    Parameters
    ----------
    weighted
        Shape (n_cells, n_features): a TF-IDF matrix.
    n_comps
        The maximum number of components.

    Returns
    -------
    The embedding of `lsi`, and a projection of shape (n_features, n_comps). As in Seurat, the
    projection produces the singular vectors before they are z-scored.
    """
    matrix = convert_to_tiled(weighted)
    eigenvalues, left_vectors = compute_truncated_svd([matrix], n_comps, rng)
    projection = matrix.multiply_transposed(left_vectors / eigenvalues)
    return Reduction(compute_zscores(left_vectors), projection)


def lsi(weighted: Sparse | TiledMatrix, n_comps: int, *, rng: np.random.Generator) -> Array:
    """Compute Signac's LSI: the z-scored left singular vectors of an uncentred TF-IDF matrix.

    Parameters
    ----------
    weighted
        Shape (n_cells, n_features): a TF-IDF matrix.
    n_comps
        The maximum number of components. Fewer are returned if the rank of `weighted` is lower.
    rng
        Initialises the eigensolver.

    Returns
    -------
    Shape (n_cells, n_comps), float32. It includes the first component, which usually correlates
    with sequencing depth.

    Raises
    ------
    UnsuitableDataError
        If there are fewer than 2 components.
    """
    return compute_zscores(compute_left_singular_vectors(weighted, n_comps, rng=rng))


def compute_cross_svd(
    first: Array | Sparse, second: Array | Sparse, n_comps: int, *, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Compute the leading singular vectors of `first @ second.T`, without forming that product.

    Parameters
    ----------
    first
        Shape (n_first, n_features).
    second
        Shape (n_second, n_features).
    n_comps
        The maximum number of components.

    Returns
    -------
    left_vectors
        Shape (n_first, n_comps).
    right_vectors
        Shape (n_second, n_comps).
    """
    first_operand, second_operand = (
        convert_to_tiled(matrix) if issparse(matrix) else matrix for matrix in (first, second)
    )
    multiply_covariance = _build_covariance_operator(second_operand)
    eigenvalues, left_vectors = compute_top_eigenpairs(
        lambda block: (
            first_operand @ multiply_covariance(_multiply_transposed(first_operand, block))
        ),
        first.shape[0],
        n_comps,
        rng=rng,
    )
    _require_two_columns(left_vectors, "CCA")
    loadings = _multiply_transposed(first_operand, left_vectors / np.sqrt(eigenvalues))
    return left_vectors, second_operand @ loadings


def compute_cca(
    first: Array, second: Array, n_comps: int, *, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Compute Seurat's CCA: `compute_cross_svd` after each cell is z-scored across genes.

    Parameters
    ----------
    first, second
        Shapes (n_first, n_genes) and (n_second, n_genes): scaled values of the same genes.
    n_comps
        The maximum number of components.

    Returns
    -------
    The canonical vectors, of shapes (n_first, n_comps) and (n_second, n_comps).
    """
    return compute_cross_svd(
        compute_zscores(first, axis=1), compute_zscores(second, axis=1), n_comps, rng=rng
    )


def fit_supervised_pca(
    centred: Array, graph: Sparse, n_comps: int, *, rng: np.random.Generator
) -> Array:
    """Fit a supervised PCA, whose loadings are the leading eigenvectors of Xᵀ·G·X.

    Parameters
    ----------
    centred
        X, of shape (n_cells, n_genes), with centred columns.
    graph
        G, of shape (n_cells, n_cells), symmetric.
    n_comps
        The maximum number of components.

    Returns
    -------
    Shape (n_genes, n_comps): the loadings.
    """
    _, loadings = compute_top_eigenpairs(
        lambda block: _multiply_transposed(centred, graph @ (centred @ block)),
        centred.shape[1],
        n_comps,
        rng=rng,
    )
    return _require_two_columns(loadings, "Supervised PCA")


def fit_supervised_lsi(
    weighted: Sparse | TiledMatrix,
    graph: Sparse,
    n_comps: int,
    *,
    rng: np.random.Generator,
    is_directed: bool = False,
) -> Array:
    """Fit a supervised LSI, from the truncated SVD of Gᵀ·T.

    Parameters
    ----------
    weighted
        T, of shape (n_cells, n_peaks): a TF-IDF matrix.
    graph
        G, of shape (n_cells, n_cells).
    n_comps
        The maximum number of components.
    is_directed
        Whether `graph` may be asymmetric.

    Returns
    -------
    Shape (n_peaks, n_comps): the right singular vectors, divided by their singular values.
    """
    matrix, transposed = convert_to_tiled(weighted), graph.T if is_directed else graph
    eigenvalues, left_vectors = compute_top_eigenpairs(
        lambda block: transposed @ matrix.multiply_gram(graph @ block),
        matrix.shape[0],
        n_comps,
        rng=rng,
    )
    _require_two_columns(left_vectors, "Supervised LSI")
    return matrix.multiply_transposed(graph @ left_vectors / eigenvalues)


def _build_covariance_operator(values: Array | TiledMatrix) -> Callable[[Array], Array]:
    """Return the function that multiplies a block of vectors by `values`ᵀ·`values`."""
    n_cells, n_features = values.shape
    if isinstance(values, np.ndarray) and n_features <= min(n_cells, MAX_COVARIANCE_SIZE):
        return partial(_multiply_transposed, values.T @ values)
    return lambda block: _multiply_transposed(values, values @ block)


def _multiply_transposed(values: Array | TiledMatrix, block: Array) -> Array:
    """Return `values`ᵀ·`block`."""
    if isinstance(values, TiledMatrix):
        return values.multiply_transposed(block)
    return (block.T @ values).T


def _require_two_columns(matrix: Array, reduction_name: str) -> Array:
    """Return `matrix`, or raise `UnsuitableDataError` if it has fewer than 2 columns."""
    if matrix.shape[1] < 2:
        raise UnsuitableDataError(
            f"{reduction_name} requires at least 2 components with non-zero variance, "
            f"but found {matrix.shape[1]}"
        )
    return matrix
