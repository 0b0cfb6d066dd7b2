"""FOSCTTM (Liu et al. 2019): the fraction of samples closer than the true match."""

import numpy as np

from multiome_bench.blocks.neighbors import factor_squared_distances
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values
from multiome_bench.utils.typing import Array

SCRIPT = MetricScript(
    {
        "foscttm": Metric(
            "FOSCTTM",
            "Fraction of cells that lie closer to one half of a split cell than its other half "
            "does. Lower is better; 0.5 is chance.",
            "mixing",
            higher_is_better=False,
        )
    },
    needs=("halves",),
)


def compute(cells: ScoredCells) -> Values:
    """Return FOSCTTM of the split multiome cells, averaged over RNA to ATAC and ATAC to RNA."""
    assert cells.halves is not None
    n_cells = len(cells.halves[0])
    closer_count = _count_closer_cells(*cells.halves) + _count_closer_cells(*cells.halves[::-1])
    return {"foscttm": closer_count / (2 * n_cells * (n_cells - 1))}


def _count_closer_cells(query: Array, reference: Array) -> float:
    """Count the rows of `reference` that are closer to a row of `query` than its match is."""
    left, right = factor_squared_distances(query, reference, np.float64)

    def count_in_chunk(rows: slice) -> float:
        distances = left[rows] @ right
        match_distances = np.diagonal(distances[:, rows])[:, None]
        strict_count = np.count_nonzero(distances < match_distances)
        # The match itself is not a tie.
        count_with_ties = np.count_nonzero(distances <= match_distances) - len(distances)
        # Ties count half, so that a constant embedding scores 0.5, as chance does.
        return float(strict_count + count_with_ties) / 2

    return sum(map_in_threads(count_in_chunk, iter_chunks(len(query), min(len(query), 1 << 14))))
