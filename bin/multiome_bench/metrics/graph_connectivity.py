"""Graph connectivity, as scib's (Luecken et al. 2022), on 15 exact neighbours."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        "graph_connectivity": Metric(
            "Connectivity", "Fraction of a type in its largest connected component.", "mixing"
        )
    }
)


def compute(cells: ScoredCells) -> Values:
    """Return the fraction of a cell type in its largest component, averaged over cell types."""
    graph = build_adjacency(cells.get_neighbors(15).indices)
    fractions = []
    for rows in cells.iter_type_indices():
        _, components = connected_components(graph[rows][:, rows], directed=False)
        fractions.append(np.bincount(components).max() / len(components))
    return {"graph_connectivity": float(np.mean(fractions))}
