"""kBET (Büttner et al. 2019) within cell types, as scib-metrics' `kbet_per_label`."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import (
    build_csr_from_rows,
    repeat_row_values,
    replace_values,
    sum_rows,
)
from multiome_bench.numerics.subspace_iteration import compute_dominant_eigenpairs
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.scoring import Metric, MetricScript, ScoredCells, Values
from multiome_bench.utils.typing import Array, Sparse

SCRIPT = MetricScript(
    {
        "kbet": Metric(
            "kBET", "Fraction of neighbourhoods with their cell type's mix of batches.", "mixing"
        )
    },
    per="batch_by",
)
N_NEIGHBORS = 50
N_DIFFUSION_COMPS = 100
MIN_TYPE_SIZE = 10
SIGNIFICANCE_LEVEL = 0.05


def compute(cells: ScoredCells) -> Values:
    """Return the kBET acceptance rate, averaged over the cell types that can be tested."""
    assert cells.batches is not None
    testable_types = [
        rows
        for rows in cells.iter_type_indices()
        if len(rows) >= MIN_TYPE_SIZE and np.ptp(cells.batches[rows]) > 0
    ]
    if not testable_types:
        raise UnsuitableDataError(
            f"no cell type has at least {MIN_TYPE_SIZE} cells and at least 2 batches"
        )
    graph = compute_connectivities(cells.get_neighbors(N_NEIGHBORS))
    batches = cells.batches
    # The largest types start first, so that the threads finish together.
    acceptance_rates = map_in_threads(
        lambda rows: _compute_acceptance_rate(graph[rows][:, rows], batches[rows]),
        sorted(testable_types, key=len, reverse=True),
    )
    return {"kbet": float(np.mean(acceptance_rates))}


def _compute_acceptance_rate(graph: Sparse, batches: Array) -> float:
    """Return the fraction of one cell type's neighbourhoods that pass the χ² test.

    The rate is 0 if large connected components hold under 75% of the cells, or only one batch.
    """
    n_neighbors = int(np.clip(len(batches) / len(np.unique(batches)) // 4, 10, 70))
    n_components, components = connected_components(graph, directed=False)
    if n_components > 1:
        in_large_component = np.bincount(components)[components] >= 3 * n_neighbors
        if in_large_component.mean() < 0.75:
            return 0
        graph = graph[in_large_component][:, in_large_component]
        batches = batches[in_large_component]
    _, batches, batch_sizes = np.unique(batches, return_inverse=True, return_counts=True)
    n_batches = len(batch_sizes)
    if n_batches < 2:
        return 0

    neighbor_batches = batches[
        find_neighbor_indices(_compute_diffusion_map(graph), n_neighbors + 1)
    ]
    observed = build_csr_from_rows(
        neighbor_batches, np.ones(neighbor_batches.shape), n_batches
    ).toarray()
    expected = neighbor_batches.shape[1] * batch_sizes / batch_sizes.sum()
    statistic = ((observed - expected) ** 2 / expected).sum(1)
    return float(np.mean(chdtrc(n_batches - 1, statistic) >= SIGNIFICANCE_LEVEL))


def _compute_diffusion_map(graph: Sparse) -> Array:
    """Return coordinates whose distances are diffusion distances, summed over all step counts."""
    kernel = graph.astype(np.float64)
    for power in (-1, -0.5):  # Remove the density, then normalise symmetrically.
        scales = sum_rows(kernel) ** power
        weights = kernel.data * repeat_row_values(kernel, scales) * scales[kernel.indices]
        kernel = replace_values(kernel, weights)
    n_comps = min(N_DIFFUSION_COMPS, graph.shape[0] - 1)
    eigenvalues, eigenvectors = compute_dominant_eigenpairs(kernel, n_comps)
    # 1 − λ needs double precision, and a Rayleigh quotient squares the error of its vector.
    eigenvalues = eigenvalues.astype(np.float64)
    is_near_one = eigenvalues > 0.999
    vectors = eigenvectors[:, is_near_one].astype(np.float64)
    eigenvalues[is_near_one] = (vectors * (kernel @ vectors)).sum(0) / np.square(vectors).sum(0)
    is_stationary = eigenvalues.astype(np.float32) >= 1
    return eigenvectors * eigenvalues / np.where(is_stationary, 1, 1 - eigenvalues)
