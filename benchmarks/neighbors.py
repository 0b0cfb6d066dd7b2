"""CPU time and recall of the neighbour search, and CPU time of UMAP, by the number of cells."""

import os
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks.inputs import list_datasets, prepare_dataset
from benchmarks.measure import Cost, measure_median
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import log_normalize, scale_features, tfidf
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.blocks.umap import compute_umap_2d
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.utils.typing import Array

CELL_COUNTS = 4000, 10_000, 40_000, 100_000, 300_000
N_NEIGHBORS = 20
RECALL_SAMPLE_SIZE = 300


def compute_embedding(dataset: str) -> Array:
    """Return 30 principal components of the cortex, or the LSI of the simulated peaks."""
    directory, rng = prepare_dataset(dataset), np.random.default_rng(0)
    if dataset == "tenx":
        return lsi(tfidf(read_assay(directory, "atac").counts), 50, rng=rng)[:, 1:]
    values = scale_features(log_normalize(read_assay(directory, "rna").counts))
    return compute_pca(values, 30, rng=rng)


def sample_similar_cells(embedding: Array, n_cells: int) -> Array:
    """Sample a Gaussian mixture fitted to `embedding`. Repeated cells would be easier to search."""
    rng = np.random.default_rng(0)
    _, labels = kmeans2(embedding, 30, minit="points", rng=rng)
    clusters = [embedding[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]
    sizes = np.array([len(cluster) for cluster in clusters])
    samples = [
        rng.multivariate_normal(cluster.mean(0), np.cov(cluster.T), count)
        for cluster, count in zip(
            clusters, rng.multinomial(n_cells, sizes / sizes.sum()), strict=True
        )
    ]
    return rng.permutation(np.vstack(samples)).astype(np.float32)


def measure_call(function: Callable[[], object]) -> Cost:
    """Measure the CPU time of a call in this process, and not its memory."""
    start_time = time.process_time()
    function()
    return Cost(time.process_time() - start_time, 0)


def main(names: list[str]) -> None:
    """Measure the cell counts in `names`; by default, `CELL_COUNTS`."""
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    print("| Embedding | Cells | Search, CPU s | Recall | Search and UMAP, CPU s |")
    for dataset in list_datasets():
        embedding = compute_embedding(dataset)
        for n_cells in map(int, names or CELL_COUNTS):
            points = sample_similar_cells(embedding, n_cells)
            search = partial(find_neighbors, points, N_NEIGHBORS)
            exact = cdist(points[:RECALL_SAMPLE_SIZE], points).argsort(1)[:, :N_NEIGHBORS]
            recall = (search().indices[: len(exact), :, None] == exact[:, None]).any(2).mean()
            search_seconds, umap_seconds = (
                measure_median(partial(measure_call, function)).cpu_seconds
                for function in (search, partial(compute_umap_2d, points, np.random.default_rng(0)))
            )
            cells = f"{n_cells:,} | {search_seconds:.2f} | {recall:.3f} | {umap_seconds:.1f}"
            print(f"| {dataset} | {cells} |", flush=True)
