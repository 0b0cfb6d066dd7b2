"""The BC paper's silhouette: by cluster, and not rescaled. It needs no labels."""

from multiome_bench.blocks.silhouette import compute_silhouette_widths
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        "silhouette": Metric(
            "Silhouette",
            "How far apart the clusters lie.",
            is_silhouette=True,
            default=False,
        )
    },
    per="clustering",
    needs=(),
)


def compute(cells: ScoredCells) -> Values:
    """Return the mean silhouette width by cluster, in [−1, 1]."""
    assert cells.clusters is not None
    if not cells.clusters.any():
        raise UnsuitableDataError(
            "the silhouette requires at least 2 clusters, but there is only 1"
        )
    return {"silhouette": compute_silhouette_widths(cells.embedding, cells.clusters).mean()}
