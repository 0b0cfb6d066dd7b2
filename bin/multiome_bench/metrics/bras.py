"""BRAS (Rautenstrauch and Ohler 2025), as scib-metrics' `bras`.

Batch ASW compares a cell with its nearest other batch only, so it misses nested batch effects. BRAS
compares it with all other batches, by cosine distance.
"""

import numpy as np

from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.numerics.sparse import compute_reciprocal, encode_one_hot
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values
from multiome_bench.utils.typing import Array

SCRIPT = MetricScript(
    {
        "bras": Metric(
            "BRAS",
            "Overlap with all other batches, within each cell type.",
            "mixing",
            is_silhouette=True,
        )
    },
    per="batch_by",
)


def compute(cells: ScoredCells) -> Values:
    """Return 1 − the mean absolute cosine silhouette width by batch, averaged over cell types."""
    type_scores = [
        1 - np.abs(_compute_cosine_widths(embedding, batches)).mean()
        for embedding, batches in cells.select_mixed_types()
    ]
    return {"bras": float(np.mean(type_scores))}


def _compute_cosine_widths(embedding: Array, batches: Array) -> Array:
    """Return each cell's silhouette width against the cells of all other batches.

    A sum of cosine distances is linear in the sum of the unit vectors, so no pairwise distances
    are computed.
    """
    _, codes, batch_sizes = np.unique(batches, return_inverse=True, return_counts=True)
    unit_vectors = l2_normalize(embedding.astype(np.float64))
    distance_sums = batch_sizes - unit_vectors @ (encode_one_hot(codes).T @ unit_vectors).T
    same_batch_sums = distance_sums[np.arange(len(codes)), codes]
    mean_within = same_batch_sums * compute_reciprocal(batch_sizes - 1.0)[codes]
    mean_between = (distance_sums.sum(1) - same_batch_sums) / (len(codes) - batch_sizes[codes])
    widths = (mean_between - mean_within) * compute_reciprocal(
        np.maximum(mean_within, mean_between)
    )
    return widths * (batch_sizes[codes] > 1)
