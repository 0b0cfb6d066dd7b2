"""Integration LISI (Korsunsky et al. 2019), as scib-metrics' `ilisi_knn` on exact neighbours."""

import numpy as np

from multiome_bench.errors import UnsuitableDataError
from multiome_bench.metrics._lisi import compute_median_lisi
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {"ilisi": Metric("iLISI", "How many batches share a neighbourhood.", "mixing", default=False)},
    per="batch_by",
)


def compute(cells: ScoredCells) -> Values:
    """Return the median LISI of batches, rescaled so that 1 means equal fractions of all."""
    assert cells.batches is not None
    if not cells.batches.any():
        raise UnsuitableDataError("the scored cells are all of one batch")
    lisi = compute_median_lisi(cells, cells.batches)
    return {"ilisi": float(np.clip((lisi - 1) / cells.batches.max(), 0, 1))}
