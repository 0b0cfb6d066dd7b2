"""The isolated-label silhouette (Luecken et al. 2022), as scib-metrics' `isolated_labels`."""

import numpy as np

from multiome_bench.blocks.silhouette import compute_silhouette_widths
from multiome_bench.numerics.sparse import build_contingency_table
from multiome_bench.scoring import GroupScoreKey, Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        "isolated_labels": Metric(
            "Isolated labels",
            "How far the types that the fewest batches have lie from other types; 0.5 is overlap.",
            is_silhouette=True,
            default=False,
        )
    },
    per="batch_by",
)


def compute(cells: ScoredCells) -> Values:
    """Return the rescaled silhouette width of each type with the fewest batches, and their mean."""
    assert cells.batches is not None
    cells.require_types()
    widths = (compute_silhouette_widths(cells.embedding, cells.labels) + 1) / 2
    batch_counts = np.count_nonzero(build_contingency_table(cells.labels, cells.batches), axis=1)
    values: dict[str | GroupScoreKey, float] = {
        GroupScoreKey("isolated_labels", cells.type_names[code]): widths[rows].mean()
        for code, rows in enumerate(cells.iter_type_indices())
        if batch_counts[code] == batch_counts.min()
    }
    return values | {"isolated_labels": float(np.mean(list(values.values())))}
