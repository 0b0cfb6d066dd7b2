"""Seurat v5's bridge integration: both modalities are expressed in a graph of the multiome cells.

Reference: Hao et al. 2024, doi:10.1038/s41587-023-01767-y. The scRNA cells are the reference, the
multiome cells the bridge, and the snATAC cells the query.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from multiome_bench.algorithms.seurat.anchors import find_anchors
from multiome_bench.algorithms.seurat.sctransform import fit_sctransform_v2
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights
from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.normalize import l2_normalize, log_normalize
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.eigen import compute_top_eigenpairs
from multiome_bench.numerics.sparse import (
    build_csr_from_rows,
    compute_column_moments,
    compute_reciprocal,
    repeat_row_values,
    replace_values,
    select_columns,
    sum_rows,
)
from multiome_bench.utils.typing import Array, Sparse

type Normalization = Literal["sct", "lognorm"]

# In single precision, values below this fraction of the largest are rounding error.
RANK_TOLERANCE = 1e-6


class ScaledRna(NamedTuple):
    """The RNA of the reference and of the bridge, both normalised by the reference's statistics.

    Attributes
    ----------
    reference, bridge
        Scaled values of the variable genes, shapes (n_reference, n_variable) and
        (n_bridge, n_variable).
    expression
        The reference's log expression of all genes, shape (n_reference, n_genes).
    """

    reference: Array
    bridge: Array
    expression: Sparse


def scale_rna(
    reference: Sparse,
    bridge: Sparse,
    normalization: Normalization,
    n_genes: int | None,
    *,
    rng: np.random.Generator,
) -> ScaledRna:
    """Select variable genes and fit a normalisation on `reference`, and apply both to `bridge`.

    Parameters
    ----------
    reference, bridge
        Counts, shapes (n_reference, n_genes) and (n_bridge, n_genes).
    normalization
        "sct" gives SCTransform v2's residuals. "lognorm" gives z-scores of log-normalised counts,
        clipped above at 10.
    n_genes
        Number of variable genes. None is Seurat's default: 3,000 for "sct", 2,000 for "lognorm".
    rng
        Samples SCTransform's cells and genes.
    """
    if normalization == "sct":
        sct = fit_sctransform_v2(reference, rng=rng)
        genes = sct.select_variable_genes(n_genes or 3000)
        return ScaledRna(
            sct.scale_residuals(reference, genes),
            sct.scale_query_residuals(bridge, genes),
            sct.correct_counts(reference),
        )
    genes = select_top_indices(compute_vst_variance(reference), n_genes or 2000)
    expression = log_normalize(reference)
    variable_expression = select_columns(expression, genes)
    mean, variance = np.array(compute_column_moments(variable_expression), np.float32)
    inverse_sd = compute_reciprocal(np.sqrt(variance))

    def scale_genes(values: Sparse) -> Array:
        return np.minimum((values.toarray() - mean) * inverse_sd, 10)

    scaled_bridge = scale_genes(log_normalize(bridge, columns=genes))
    return ScaledRna(scale_genes(variable_expression), scaled_bridge, expression)


def correct_projection(reference: Array, query: Array, *, k_anchor: int, k_weight: int) -> Array:
    """Correct `query` towards `reference` by their anchors, as Seurat's `MapQuery` does.

    Parameters
    ----------
    reference, query
        Coordinates in the same components, shapes (n_reference, n_comps) and (n_query, n_comps).
    k_anchor, k_weight
        Number of neighbours for finding anchors, and of anchors weighted per query cell.

    Returns
    -------
    Array
        Shape (n_query, n_comps).
    """
    anchors = find_anchors(reference, query, k_anchor=k_anchor)
    weights = compute_anchor_weights(anchors, query, len(reference), k=k_weight)
    return weights.correct_query(query, reference)


def compute_laplacian_eigenvectors(
    graph: Sparse, n_vectors: int, *, rng: np.random.Generator
) -> Array:
    """Compute the eigenvectors of the normalised Laplacian that have the smallest eigenvalues.

    The eigenvalue 0 occurs once for each connected component. Its eigenvectors are constructed
    directly, because an iterative solver can miss a repeated eigenvalue. Of these, the direction
    of √degree is dropped.

    Parameters
    ----------
    graph
        Shape (n_cells, n_cells), symmetric and positive semi-definite, with a positive diagonal.
    n_vectors
        The maximum number of eigenvectors. Those in the null space of `graph` are left out.
    rng
        Initialises the eigensolver, and chooses the basis for the eigenvalue 0.

    Returns
    -------
    Array
        Shape (n_cells, n_vectors), with orthonormal columns.

    Raises
    ------
    UnsuitableDataError
        If there are fewer than 2 eigenvectors.
    """
    degrees = sum_rows(graph)
    inverse_roots = 1 / np.sqrt(degrees)
    factors = repeat_row_values(graph, inverse_roots) * inverse_roots[graph.indices]
    normalized = replace_values(graph, graph.data * factors)

    n_components, components = connected_components(graph, directed=False)
    volumes = np.bincount(components, degrees)
    entries = np.sqrt(degrees / volumes[components], dtype=np.float32)
    null_basis = build_csr_from_rows(components[:, None], entries[:, None], n_components)
    directions = rng.standard_normal((n_components, min(n_components - 1, n_vectors)))
    rotation = np.linalg.qr(np.column_stack([np.sqrt(volumes), directions])).Q[:, 1:]
    vectors = null_basis @ rotation.astype(np.float32)

    if vectors.shape[1] < n_vectors:
        # The Laplacian is I − normalized, so these are the largest eigenvalues of `normalized`.
        values, other_vectors = compute_top_eigenpairs(
            lambda block: normalized @ block - null_basis @ (null_basis.T @ block),
            len(degrees),
            n_vectors - vectors.shape[1],
            rng=rng,
            tolerance=1e-4,
        )
        vectors = np.hstack([vectors, other_vectors[:, values > RANK_TOLERANCE]])
    if vectors.shape[1] < 2:
        raise UnsuitableDataError(
            "Seurat v5 requires at least 2 Laplacian eigenvectors, but the neighbour graph of the "
            f"{len(degrees)} multiome cells gave {vectors.shape[1]}. Use more multiome cells, a "
            "smaller n_neighbors, or n_eigenvectors of at least 2."
        )
    return vectors


def project_onto_eigenvectors(cells: Array, bridge: Array, eigenvectors: Array) -> Array:
    """Apply to `cells` the least-squares map from `bridge` to `eigenvectors`, without intercept.

    Parameters
    ----------
    cells, bridge
        Coordinates in the same components, shapes (n_cells, n_comps) and (n_bridge, n_comps).
    eigenvectors
        Shape (n_bridge, n_vectors).

    Returns
    -------
    Array
        Shape (n_cells, n_vectors), with rows of unit length.
    """
    coefficients = np.linalg.lstsq(bridge.astype(np.float64), eigenvectors, RANK_TOLERANCE)[0]
    return l2_normalize(cells @ coefficients.astype(np.float32))
