"""Seurat's transfer of values, labels and corrections from a reference to a query by anchors.

Reference: Stuart et al. 2019, doi:10.1016/j.cell.2019.05.031.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import vstack

from multiome_bench.algorithms.seurat.anchors import Anchors
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.numerics.eigen import compute_top_eigenpairs
from multiome_bench.numerics.products import TiledMatrix, multiply
from multiome_bench.numerics.sparse import (
    build_csr_from_rows,
    compute_reciprocal,
    encode_one_hot,
    iter_chunks,
)
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array, Sparse


@dataclass(frozen=True)
class AnchorWeights:
    """Each query cell's weights on the cells of its nearest anchors. Rows sum to 1.

    Attributes
    ----------
    reference_weights
        Weights on the anchors' reference cells, shape (n_query, n_reference).
    query_weights
        Weights on the anchors' query cells, shape (n_query, n_query).
    """

    reference_weights: Sparse
    query_weights: Sparse

    def compute_joint_pca(
        self, reference: Sparse, n_comps: int, *, rng: np.random.Generator
    ) -> Array:
        """Compute the PCA of `reference` and the query's imputed values, without forming those.

        Parameters
        ----------
        reference
            Shape (n_reference, n_features).
        n_comps
            The maximum number of components.
        rng
            Initialises the eigensolver.

        Returns
        -------
        Array
            Shape (n_reference + n_query, n_comps), with the reference cells first.
        """
        values, weights = TiledMatrix(reference), TiledMatrix(self.reference_weights)

        def compute_scores(loadings: Array) -> Array:
            scores = values @ loadings
            scores = np.vstack([scores, weights @ scores])
            return scores - scores.mean(0, dtype=np.float64).astype(np.float32)

        def multiply_covariance(block: Array) -> Array:
            reference_scores, query_scores = np.split(compute_scores(block), [values.shape[0]])
            return values.multiply_transposed(
                reference_scores + weights.multiply_transposed(query_scores)
            )

        _, loadings = compute_top_eigenpairs(multiply_covariance, values.shape[1], n_comps, rng=rng)
        return compute_scores(loadings)

    def transfer_labels(self, reference: Array) -> Array:
        """Return the label with the largest summed weight for each query cell.

        `reference` holds integer labels, shape (n_reference,).
        """
        return (self.reference_weights @ encode_one_hot(reference)).toarray().argmax(1)

    def correct_query(self, query: Array, reference: Array) -> Array:
        """Subtract from `query` the weighted query-minus-reference difference of the anchors.

        `query` and the result have shape (n_query, n_features), and `reference` has shape
        (n_reference, n_features).
        """
        corrected = multiply(self.reference_weights, reference)
        corrected -= multiply(self.query_weights, query)
        corrected += query
        return corrected


def compute_anchor_weights(
    anchors: Anchors, query_embedding: Array, n_reference: int, *, k: int = 50
) -> AnchorWeights:
    """Weight the `k` nearest anchors of each query cell, as Seurat's `FindWeights` does.

    Parameters
    ----------
    anchors
        At least one anchor.
    query_embedding
        Coordinates in which distances to the anchors are measured, shape (n_query, n_comps).
    n_reference
        Number of reference cells.
    k
        Number of anchors per query cell (Seurat's `k.weight`). If fewer than `k` query cells have
        an anchor, Seurat raises an error; here `k` is lowered to their number.

    Returns
    -------
    AnchorWeights
        A cell whose anchors all have weight 0 gets uniform weights on them.
    """
    anchor_order = np.argsort(anchors.query, kind="stable")
    anchor_cells, start_offsets, anchor_counts = np.unique(
        anchors.query[anchor_order], return_index=True, return_counts=True
    )
    neighbors = find_neighbors(query_embedding[anchor_cells], k, query_embedding)
    n_query, k = neighbors.indices.shape

    def weight_chunk(rows: slice) -> tuple[Sparse, Sparse]:
        indices, distances = neighbors.indices[rows], neighbors.distances[rows]
        proximity = 1 - distances * compute_reciprocal(distances[:, -1:])

        # Select the anchors of each neighbour, in order of distance, until there are k.
        available_counts = anchor_counts[indices]
        preceding_counts = available_counts.cumsum(1) - available_counts
        selected_counts = np.clip(k - preceding_counts, 0, available_counts).ravel()

        def repeat_per_anchor(neighbor_values: Array) -> Array:
            return np.repeat(neighbor_values.ravel(), selected_counts).reshape(-1, k)

        selected_anchors = anchor_order[
            repeat_per_anchor(start_offsets[indices] - preceding_counts) + np.arange(k)
        ]
        weights = -np.expm1(-repeat_per_anchor(proximity) * anchors.score[selected_anchors] / 4)
        weights[weights.sum(1) == 0] = 1
        weights /= weights.sum(1, keepdims=True)

        def build_weight_matrix(cell_indices: Array, n_cells: int) -> Sparse:
            matrix = build_csr_from_rows(cell_indices[selected_anchors], weights, n_cells)
            matrix.sum_duplicates()
            return matrix

        return (
            build_weight_matrix(anchors.reference, n_reference),
            build_weight_matrix(anchors.query, n_query),
        )

    chunks = map_in_threads(weight_chunk, iter_chunks(n_query, k, 1 << 16))
    return AnchorWeights(*(vstack(blocks, "csr") for blocks in zip(*chunks, strict=True)))
