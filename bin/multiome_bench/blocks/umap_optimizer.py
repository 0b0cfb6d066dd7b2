"""UMAP's stochastic gradient descent, in a form that is parallel and deterministic.

In an epoch, each cell applies its own sampled edges one after another, and reads the other cells'
positions from the start of the epoch. Cells are therefore independent, and are processed in vector
lanes and on threads. As in UMAP, an edge is sampled in a fraction of the epochs that equals its
relative weight, and each sample is followed by `N_NEGATIVE_SAMPLES` repulsions.
"""

from functools import partial

import numpy as np
from scipy.optimize import curve_fit
from scipy.sparse import csr_array

from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.sparse import iter_chunks, repeat_row_values, replace_values_and_prune
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.progress import track_progress
from multiome_bench.utils.typing import Array, Sparse

N_NEGATIVE_SAMPLES = 5
MAX_GRADIENT = 4
# A block's coordinates fit in the L1 cache.
CELLS_PER_BLOCK = 256
CELLS_PER_TASK = 16 * CELLS_PER_BLOCK
# Sampling rates are fixed-point numbers, because rounding must not skip a sample.
RATE_BITS = 12
# Its multiples are spread evenly modulo 1, so an edge is sampled at nearly regular intervals.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def optimize_layout(
    graph: Sparse,
    initial: Array,
    *,
    min_dist: float,
    n_epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    reference: Array | None = None,
) -> Array:
    """Minimise UMAP's cross-entropy between a graph and a layout.

    Parameters
    ----------
    graph
        The edge weights. Shape (n_cells, n_cells) and symmetric, or (n_cells, n_references).
    initial
        Shape (n_cells, n_comps): the initial positions.
    min_dist
        UMAP's minimum distance between points of the layout.
    n_epochs
        The number of epochs.
    learning_rate
        The initial step size, which decreases linearly to 0.
    rng
        Samples the edges and the negative samples.
    reference
        Shape (n_references, n_comps): fixed positions, which alone attract and repel the cells.

    Returns
    -------
    Shape (n_cells, n_comps), float32.
    """
    # The kernel indexes by sums of the weights, and checks no bounds.
    if not np.isfinite(graph.data).all():
        raise ValueError("UMAP requires finite edge weights, but graph has NaN or infinity")
    rates = np.rint(graph.data * (2**RATE_BITS / graph.data.max())).astype(np.int64)
    graph = replace_values_and_prune(graph, rates)
    # In descending order of degree, the cells with one more edge sample are a prefix of a block.
    order = np.argsort(-graph.sum(1), kind="stable")
    graph, inverse_order = _shuffle_edges(graph[order], rng), np.argsort(order)
    neighbors = graph.indices if reference is not None else inverse_order[graph.indices]
    edges = graph.indptr.astype(np.uint64), neighbors.astype(np.uint32), *_accumulate_rates(graph)
    positions = np.array(initial[order].T, np.float32, order="C")
    others = _pad_cyclically(positions if reference is None else reference.T)
    curve_a, curve_b = _fit_curve(min_dist)
    step_is_negative = [False] + [True] * N_NEGATIVE_SAMPLES
    if reference is None:
        # The edge is also sampled from its other end at another time, which moves both cells.
        step_is_negative.insert(2 + N_NEGATIVE_SAMPLES // 2, False)
    max_samples = (int(edges[-1].max()) >> RATE_BITS) + 2
    tasks = list(iter_chunks(len(order), 1, CELLS_PER_TASK))
    first_phase = rng.random()

    def update_cells(epoch: int, task: tuple[slice, int]) -> None:
        cells, seed = task
        targets, offsets = np.empty((2, len(positions), CELLS_PER_BLOCK), np.float32)
        _run_epoch(
            *edges,
            positions,
            others,
            cells.start,
            cells.stop,
            np.array(step_is_negative),
            curve_a,
            curve_b,
            np.float32(learning_rate * (1 - epoch / n_epochs)),
            int((first_phase + epoch * GOLDEN_RATIO) % 1 * 2**RATE_BITS),
            seed,
            np.empty((CELLS_PER_BLOCK, max_samples), np.uint32),
            targets,
            offsets,
            np.empty(CELLS_PER_BLOCK, np.float32),
        )

    for epoch in track_progress(range(n_epochs), "UMAP"):
        seeds = rng.integers(2**63, size=len(tasks)).tolist()
        map_in_threads(partial(update_cells, epoch), zip(tasks, seeds, strict=True))
        if reference is None:
            others = _pad_cyclically(positions)
    return positions.T[inverse_order]


def _shuffle_edges(graph: Sparse, rng: np.random.Generator) -> Sparse:
    """Shuffle each row's edges. The last ones move a cell most, so any rule would be a bias."""
    order = np.argsort(repeat_row_values(graph, np.arange(graph.shape[0])) + rng.random(graph.nnz))
    return csr_array((graph.data[order], graph.indices[order], graph.indptr), graph.shape)


def _accumulate_rates(graph: Sparse) -> tuple[Array, Array]:
    """Return the sum of the sampling rates before each edge of its row, and each row's sum."""
    cumulative = np.append(0, np.cumsum(graph.data))
    row_starts = cumulative[graph.indptr]
    edge_starts = cumulative[:-1] - repeat_row_values(graph, row_starts[:-1])
    return edge_starts.astype(np.uint32), np.diff(row_starts)


def _pad_cyclically(coordinates: Array) -> Array:
    """Append `CELLS_PER_BLOCK` columns, so that a slice of negative samples can wrap around."""
    padding = coordinates.take(np.arange(CELLS_PER_BLOCK), axis=1, mode="wrap")
    return np.ascontiguousarray(np.hstack([coordinates, padding]), np.float32)


def _fit_curve(min_dist: float) -> Array:
    """Fit a and b of UMAP's similarity 1 / (1 + a·d^2b), for a spread of 1."""
    distances = np.linspace(0, 3, 300)[1:]
    similarities = np.exp(-np.maximum(distances - min_dist, 0))
    parameters, _ = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, similarities)
    return parameters.astype(np.float32)


@compile_kernel
def _run_epoch(
    indptr: Array,
    neighbors: Array,
    edge_starts: Array,
    row_rates: Array,
    positions: Array,
    others: Array,
    first_cell: int,
    last_cell: int,
    step_is_negative: Array,
    curve_a: np.float32,
    curve_b: np.float32,
    learning_rate: np.float32,
    phase: int,
    state: int,
    samples: Array,
    targets: Array,
    offsets: Array,
    scales: Array,
) -> None:
    """Update a range of the columns of `positions`. The last four arguments are buffers."""
    f32 = np.float32

    def compute_power(base: np.float32) -> np.float32:
        # base^curve_b to a relative 1e-3, from polynomials for log2 and exp2, which vectorise.
        bits = f32(base).view(np.int32)
        x = np.int32(bits & 0x7FFFFF | 0x3F800000).view(f32) - f32(1)
        logarithm = x * (f32(1.42286530) + x * (f32(-0.58208536) + x * f32(0.15922006)))
        exponent = curve_b * (f32(np.int32((bits >> 23) - 127)) + logarithm)
        whole = np.floor(exponent)
        x = exponent - whole
        mantissa = f32(1) + x * (f32(0.69542908) + x * (f32(0.22694385) + x * f32(0.07762707)))
        return mantissa * np.int32(np.int32(whole) + 127 << 23).view(f32)

    for start in range(first_cell, last_cell, CELLS_PER_BLOCK):
        n_lanes = min(CELLS_PER_BLOCK, last_cell - start)
        # Systematic sampling: sample i is the last edge that starts before i + 1 − phase.
        for lane in range(n_lanes):
            for edge in range(indptr[start + lane], indptr[start + lane + 1]):
                samples[lane, np.uint32(edge_starts[edge] + phase >> RATE_BITS)] = neighbors[edge]
        for sample in range(samples.shape[1]):
            while n_lanes and row_rates[start + n_lanes - 1] + phase >> RATE_BITS <= sample:
                n_lanes -= 1
            if not n_lanes:
                break
            for dim in range(len(positions)):
                for lane in range(n_lanes):
                    targets[dim, lane] = others[dim, samples[lane, sample]]
            for is_negative in step_is_negative:
                # A slice at a random offset gives each lane a uniform sample, without a gather.
                state = state * 6364136223846793005 + 1442695040888963407
                first = (state >> 32 & 0xFFFFFFFF) * (others.shape[1] - CELLS_PER_BLOCK) >> 32
                for lane in range(n_lanes):
                    scales[lane] = 1e-12
                for dim in range(len(positions)):
                    own = positions[dim, start:]
                    other = others[dim, first:] if is_negative else targets[dim]
                    for lane in range(n_lanes):
                        offset = own[lane] - other[lane]
                        offsets[dim, lane] = offset
                        scales[lane] += offset * offset
                # The squared distances become the coefficients of the gradient.
                floor = f32(1e-3) if is_negative else f32(0)
                for lane in range(n_lanes):
                    power = curve_a * compute_power(scales[lane])
                    numerator = f32(2) * curve_b * (f32(1) if is_negative else -power)
                    scales[lane] = numerator / ((scales[lane] + floor) * (f32(1) + power))
                for dim in range(len(positions)):
                    own = positions[dim, start:]
                    for lane in range(n_lanes):
                        gradient = min(scales[lane] * offsets[dim, lane], f32(MAX_GRADIENT))
                        own[lane] += learning_rate * max(gradient, f32(-MAX_GRADIENT))
