"""Metrics computed by the scib package (Luecken et al. 2022), for comparison with published tables.

scib's kBET requires R and is omitted. scib receives the graph that scanpy would build from exact
neighbours, which avoids minutes of JIT compilation.
"""

import warnings
from contextlib import AbstractContextManager

import pandas as pd

from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {
        f"scib_{name}": Metric(
            f"{title} (scib)",
            f"As scib's {function}.",
            None,
            is_silhouette="asw" in name,
            default=False,
        )
        for name, title, function in [
            ("ari", "ARI", "ari"),
            ("nmi", "NMI", "nmi"),
            ("asw_label", "Cell-type ASW", "silhouette"),
            ("asw_batch", "Batch ASW", "silhouette_batch, by data type"),
            ("clisi", "cLISI", "clisi_graph"),
            ("graph_connectivity", "Connectivity", "graph_connectivity"),
        ]
    },
    per="clustering",
    environment="scib",
    imports=("scib",),
)


def compute(cells: ScoredCells) -> Values:
    """Return every metric of `SCRIPT`, with scib's warnings suppressed."""
    with warnings.catch_warnings(action="ignore"), restore_value_counts():
        return _compute_scib_metrics(cells)


def restore_value_counts() -> AbstractContextManager[object]:
    """Provide `pandas.value_counts`, which scib's `graph_connectivity` calls and pandas 3 lacks."""
    # Imported here, since the plan imports every metric script and this module loads asyncio.
    from unittest.mock import patch

    return patch.object(
        pd, "value_counts", lambda values: pd.Series(values).value_counts(), create=True
    )


def _compute_scib_metrics(cells: ScoredCells) -> Values:
    from anndata import AnnData
    from scib import metrics
    from scipy.sparse import csr_matrix

    cells.require_types()
    columns = {"label": cells.labels, "cluster": cells.clusters, "batch": cells.data_types}
    obs = pd.DataFrame(columns).astype(str).astype("category").rename(index=str)
    # scib's LISI program requires the edges in sorted order.
    graph = csr_matrix(compute_connectivities(find_neighbors(cells.embedding, 15)).sorted_indices())
    adata = AnnData(
        obs=obs,
        obsm={"X_emb": cells.embedding},
        obsp={"connectivities": graph},
        uns={"neighbors": {}},
    )
    return {
        "scib_ari": metrics.ari(adata, "cluster", "label"),
        "scib_nmi": metrics.nmi(adata, "cluster", "label"),
        "scib_asw_label": metrics.silhouette(adata, "label", "X_emb"),
        "scib_asw_batch": metrics.silhouette_batch(adata, "batch", "label", "X_emb", verbose=False),
        "scib_clisi": metrics.clisi_graph(adata, "label", type_="knn"),
        "scib_graph_connectivity": metrics.graph_connectivity(adata, "label"),
    }
