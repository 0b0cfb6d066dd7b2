"""Cell-type LISI (Korsunsky et al. 2019), as scib-metrics' `clisi_knn` on exact neighbours."""

import numpy as np

from multiome_bench.metrics._lisi import compute_median_lisi
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript({"clisi": Metric("cLISI", "How few cell types share a neighbourhood.")})


def compute(cells: ScoredCells) -> Values:
    """Return the median LISI of cell types, rescaled so that 1 means pure neighbourhoods."""
    n_types = cells.require_types()
    lisi = compute_median_lisi(cells, cells.labels)
    return {"clisi": float(np.clip((n_types - lisi) / (n_types - 1), 0, 1))}
