"""Batch ASW, as scib's `silhouette_batch` (Luecken et al. 2022)."""

import numpy as np

from multiome_bench.blocks.silhouette import compute_silhouette_widths
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        "asw_batch": Metric(
            "Batch ASW",
            "How well batches overlap within each cell type.",
            "mixing",
            is_silhouette=True,
        )
    },
    per="batch_by",
)


def compute(cells: ScoredCells) -> Values:
    """Return 1 − the mean absolute silhouette width by batch, averaged over cell types."""
    type_scores = [
        1 - np.abs(compute_silhouette_widths(embedding, batches)).mean()
        for embedding, batches in cells.select_mixed_types()
    ]
    return {"asw_batch": float(np.mean(type_scores))}
