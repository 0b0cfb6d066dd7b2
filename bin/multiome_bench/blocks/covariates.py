"""Removing the effects of sequencing depth and of batches from an embedding."""

import numpy as np
import pandas as pd

from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import compute_zscores, l2_normalize
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.utils.typing import Array

CELLS_PER_CLUSTER = 100
MAX_CLUSTER_COUNT = 30
N_ITERATIONS = 6
# A batch's offset within a cluster is shrunk by half if the batch has this many cells in it.
SHRINKAGE_PSEUDOCOUNT = 20


def regress_out_depth(embedding: Array, depths: Array) -> Array:
    """Regress each dimension on a quadratic polynomial of log depth.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    depths
        Shape (n_cells,): each cell's total count.

    Returns
    -------
    Shape (n_cells, n_dims), float32: the residuals.
    """
    design = np.vander(compute_zscores(np.log1p(depths, dtype=np.float64)), 3)
    return (embedding - design @ np.linalg.lstsq(design, embedding)[0]).astype(np.float32)


def remove_batch_effects(embedding: Array, batches: Array, rng: np.random.Generator) -> Array:
    """Subtract each batch's offset from the centroids of k-means clusters.

    Offsets are estimated within clusters, so differences in cell type composition between
    batches are preserved.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dims).
    batches
        Shape (n_cells,): the batch label of each cell.
    rng
        Samples the initial centroids.

    Returns
    -------
    Shape (n_cells, n_dims): the corrected and centred embedding, or `embedding` itself if there
    is only one batch.
    """
    batch_codes, batch_names = pd.factorize(batches)
    n_batches = len(batch_names)
    if n_batches < 2:
        return embedding

    corrected = embedding - _compute_shrunk_means(embedding, batch_codes, n_batches)[batch_codes]
    k = int(np.clip(len(embedding) // CELLS_PER_CLUSTER, 1, MAX_CLUSTER_COUNT))
    centroids = corrected[rng.choice(len(embedding), k, replace=False)]
    for _ in range(N_ITERATIONS):
        clusters = find_neighbors(l2_normalize(centroids), 1, l2_normalize(corrected)).indices[:, 0]
        centroids = _compute_shrunk_means(corrected, clusters, k)
        residuals = embedding - centroids[clusters]
        batch_offsets = _compute_shrunk_means(residuals, batch_codes, n_batches)[batch_codes]
        interaction_codes = clusters * n_batches + batch_codes
        interaction_offsets = _compute_shrunk_means(
            residuals - batch_offsets, interaction_codes, k * n_batches, SHRINKAGE_PSEUDOCOUNT
        )
        corrected = embedding - batch_offsets - interaction_offsets[interaction_codes]
    return corrected - corrected.mean(0)


def _compute_shrunk_means(
    values: Array, codes: Array, n_codes: int, pseudocount: float = 1e-6
) -> Array:
    """Return the sum of each code's rows, divided by their count plus `pseudocount`."""
    sums = encode_one_hot(codes, n_codes).T @ values
    return sums / (np.bincount(codes, minlength=n_codes) + pseudocount)[:, None].astype(np.float32)
