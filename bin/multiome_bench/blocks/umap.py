"""UMAP layouts from neighbour lists (McInnes et al. 2018), and projection of new cells."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from multiome_bench.blocks.graphs import compute_connectivities, compute_membership_strengths
from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.blocks.umap_optimizer import optimize_layout
from multiome_bench.numerics.sparse import build_csr_from_rows, get_row_block, split_rows
from multiome_bench.numerics.threads import limit_blas_to_one_thread, map_in_threads
from multiome_bench.utils.typing import Array, Sparse

SEURAT_MIN_DIST = 0.3
MAX_INITIAL_COORDINATE = 10


def compute_umap(
    neighbors: Neighbors,
    *,
    rng: np.random.Generator,
    n_comps: int = 2,
    min_dist: float = SEURAT_MIN_DIST,
) -> Array:
    """Compute a UMAP layout from neighbour lists.

    Parameters
    ----------
    neighbors
        Shape (n_cells, k). The lists exclude the cell itself.
    rng
        Draws the random numbers of the initialisation and the optimisation.
    n_comps
        The number of dimensions of the layout.
    min_dist
        UMAP's minimum distance between points of the layout.

    Returns
    -------
    Shape (n_cells, n_comps), float32, centred.
    """
    n_cells = len(neighbors.indices)
    graph = compute_connectivities(
        Neighbors(
            np.column_stack([np.arange(n_cells, dtype=np.int32), neighbors.indices]),
            np.pad(neighbors.distances.astype(np.float32), ((0, 0), (1, 0))),
        )
    )
    layout = optimize_layout(
        graph,
        _compute_spectral_layout(graph, n_comps, rng),
        min_dist=min_dist,
        n_epochs=_get_epoch_count(n_cells),
        learning_rate=1,
        rng=rng,
    )
    return np.ascontiguousarray(layout - layout.mean(0), dtype=np.float32)


def compute_umap_2d(embedding: Array, rng: np.random.Generator) -> Array:
    """Compute two-dimensional coordinates of an embedding, for plots.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    rng
        Draws the random numbers of UMAP.

    Returns
    -------
    Shape (n_cells, 2): a UMAP layout. With at most 2 dimensions or fewer than 20 cells, it is the
    first two dimensions of `embedding` instead, padded with zeros.
    """
    if embedding.shape[1] <= 2 or len(embedding) < 20:
        return np.pad(embedding, ((0, 0), (0, 1)))[:, :2]
    indices, distances = find_neighbors(embedding, 15)
    return compute_umap(Neighbors(indices[:, 1:], distances[:, 1:]), rng=rng)


def project_onto_umap(layout: Array, neighbors: Neighbors, *, rng: np.random.Generator) -> Array:
    """Project query cells onto a fixed UMAP layout.

    Parameters
    ----------
    layout
        Shape (n_references, n_comps), computed with `SEURAT_MIN_DIST`.
    neighbors
        Shape (n_queries, k): the neighbours of each query cell among the reference cells.
    rng
        Samples the edges and the negative samples.

    Returns
    -------
    Shape (n_queries, n_comps).
    """
    distances = neighbors.distances
    strengths = compute_membership_strengths(
        distances, np.log2(distances.shape[1]), 1e-3 * distances.mean()
    )
    graph = build_csr_from_rows(neighbors.indices, strengths, len(layout))
    return optimize_layout(
        graph,
        graph @ layout / strengths.sum(1, keepdims=True),
        min_dist=SEURAT_MIN_DIST,
        n_epochs=round(_get_epoch_count(len(layout)) / 3),
        learning_rate=0.25,
        rng=rng,
        reference=layout,
    )


def _get_epoch_count(n_cells: int) -> int:
    return 500 if n_cells <= 10_000 else 200


def _compute_spectral_layout(graph: Sparse, n_comps: int, rng: np.random.Generator) -> Array:
    """Return the leading non-trivial eigenvectors of the normalised adjacency, scaled."""
    root_degrees = np.sqrt(graph.sum(1))
    trivial_vector = root_degrees / np.sqrt(np.square(root_degrees).sum())
    row_blocks = [get_row_block(graph, rows) for rows in split_rows(graph, 1 << 18)]

    def multiply(vector: Array) -> Array:
        scaled = vector / root_degrees
        product = np.concatenate(map_in_threads(lambda block: block @ scaled, row_blocks))
        return product / root_degrees - 2 * trivial_vector * (trivial_vector * vector).sum()

    # For so few eigenvectors, ARPACK is faster than block Lanczos.
    operator = LinearOperator(graph.shape, multiply, dtype=np.float32)
    with limit_blas_to_one_thread():
        _, vectors = eigsh(operator, n_comps, which="LA", tol=1e-3, rng=rng)
    layout = vectors[:, ::-1] * (MAX_INITIAL_COORDINATE / np.abs(vectors).max())
    # Cells at the same position would not repel each other.
    return layout + 1e-4 * rng.standard_normal(layout.shape, np.float32)
