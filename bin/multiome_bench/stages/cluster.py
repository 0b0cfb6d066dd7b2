"""Compute the common clusterings of a group of results, on all of their rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
from scipy.sparse import csr_array

from multiome_bench.blocks.clustering import compute_common_clusterings
from multiome_bench.errors import format_error
from multiome_bench.io.files import write_json
from multiome_bench.utils.typing import Array, Sparse

if TYPE_CHECKING:
    from multiome_bench.benchmark.aggregation import ClusteringRecord
    from multiome_bench.benchmark.tasks import ClusterArguments


def main(runs: list[ClusterArguments]) -> None:
    """Write `<id>.clusters.json` for each of `runs`, or `<id>.unclustered.json` with the error."""
    for run in runs:
        run_id = run["id"]
        try:
            clusterings = _cluster_result(**run)
        except Exception as error:  # one failure must not discard the other runs of the group
            failure = {"id": run_id, "reason": format_error(error)}
            write_json(Path(f"{run_id}.unclustered.json"), failure, None)
        else:
            record = {"id": run_id, "clusterings": clusterings}
            write_json(Path(f"{run_id}.clusters.json"), record, None)


def _cluster_result(
    id: str, n_clusters: int | None, seed: int, **options: Any
) -> list[ClusteringRecord]:
    embedding, graph = _read_embedding_and_graph(Path(f"{id}.result.h5ad"))
    return [
        {
            "clustering": name,
            "resolution": clustering.resolution,
            "n_clusters": clustering.n_clusters,
            "clusters": clustering.clusters.tolist(),
        }
        for name, clustering in compute_common_clusterings(
            embedding, n_clusters, graph=graph, seed=seed, **options
        )
    ]


def _read_embedding_and_graph(path: Path) -> tuple[Array, Sparse | None]:
    """Read with h5py alone, because the readers of `io.artifacts` import pandas."""
    with h5py.File(path) as result:
        embedding = result["obsm/X_integrated"][:]
        graph_group = result.get("obsp/connectivities")
        if graph_group is None:
            return embedding, None
        csr_arrays = tuple(graph_group[name][:] for name in ("data", "indices", "indptr"))
    return embedding, csr_array(csr_arrays, (len(embedding), len(embedding)))
