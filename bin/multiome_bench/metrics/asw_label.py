"""Cell-type ASW, as scib's `silhouette` (Luecken et al. 2022)."""

from multiome_bench.blocks.silhouette import compute_silhouette_widths
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        "asw_label": Metric(
            "Cell-type ASW", "How far apart the cell types lie; 0.5 is overlap.", is_silhouette=True
        )
    }
)


def compute(cells: ScoredCells) -> Values:
    """Return the mean silhouette width by cell type, rescaled from [−1, 1] to [0, 1]."""
    cells.require_types()
    return {"asw_label": (compute_silhouette_widths(cells.embedding, cells.labels).mean() + 1) / 2}
