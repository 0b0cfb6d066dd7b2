"""Correlations of genes with their candidate and background peaks, in one pass over the cells."""

from collections.abc import Sequence
from functools import partial
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from multiome_bench.genomics.background_peaks import BackgroundGroup
from multiome_bench.numerics.compilation import compile_kernel
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.sparse import compute_reciprocal, iter_chunks
from multiome_bench.numerics.threads import get_thread_count, map_in_threads
from multiome_bench.utils.typing import Array

# A cell's index within a block is one byte.
CELLS_PER_BLOCK = 256
# Dense values are shifted by their mean over this many cells, which keeps float32 sums accurate.
SHIFT_CELL_COUNT = 32
TASK_COUNT = 32


class Correlations(NamedTuple):
    """Pearson correlations across cells.

    Attributes
    ----------
    r
        Shape (n_pairs,).
    null_correlations
        For each group, an array with the shape of its `mask`.
    gene_detection_counts
        Shape (n_pairs,): the number of cells in which the pair's gene has a positive value.
    """

    r: Array
    null_correlations: list[Array]
    gene_detection_counts: Array


class _Layout(NamedTuple):
    """The groups as flat arrays, with indices into the distinct genes and peaks that they use.

    Row i of `bounds` has the start of group i in the pairs, in the backgrounds and in the null
    correlations, of which it has n_backgrounds × n_pairs.
    """

    bounds: Array
    pair_genes: Array
    pair_peaks: Array
    background_peaks: Array


class _Block(NamedTuple):
    """The shifted values of some cells: genes × cells, and the CSC arrays of cells × peaks."""

    expression: Array
    indptr: Array
    cell_indices: Array
    peak_values: Array


def compute_correlations(
    cell_sets: Sequence[tuple[FactoredMatrix, FactoredMatrix]],
    pair_genes: Array,
    pair_peaks: Array,
    groups: Sequence[BackgroundGroup],
) -> Correlations:
    """Correlate each pair's gene with its peak and with its background peaks.

    Parameters
    ----------
    cell_sets
        The genes and the peaks of each set. Their correlations are averaged, weighted by size.
    pair_genes, pair_peaks
        Shape (n_pairs,): column indices into the genes and the peaks.
    groups
        Each pair is in one group, and no group is empty.
    """
    if not len(pair_genes):
        return Correlations(np.zeros(0, np.float32), [], np.zeros(0))
    order = np.concatenate([group.pair_indices for group in groups])
    gene_columns, gene_indices = np.unique(pair_genes[order], return_inverse=True)
    peak_columns, peak_indices = np.unique(
        np.concatenate([pair_peaks[order], *(group.peak_indices for group in groups)]),
        return_inverse=True,
    )
    bounds = np.cumsum([(0, 0, 0), *((*group.mask.shape, group.mask.size) for group in groups)], 0)
    layout = _Layout(bounds, gene_indices.astype(np.uint32), *np.split(peak_indices, [len(order)]))

    r, null_r = np.zeros(len(order), np.float32), np.zeros(bounds[-1, 2], np.float32)
    detection_counts = np.zeros(len(gene_columns))
    cell_count = sum(len(genes) for genes, _ in cell_sets)
    for genes, peaks in cell_sets:
        if len(genes):
            # This loads the basis of imputed values, which is freed before the next set's.
            detection_counts += _add_correlations(
                genes.take_features(gene_columns),
                peaks.take_features(peak_columns),
                layout,
                len(genes) / cell_count,
                r,
                null_r,
            )
    null_correlations = [
        values.reshape(group.mask.T.shape).T
        for group, values in zip(groups, np.split(null_r, bounds[1:-1, 2]), strict=True)
    ]
    inverse_order = np.argsort(order)
    return Correlations(
        r[inverse_order], null_correlations, detection_counts[gene_indices[inverse_order]]
    )


def _add_correlations(
    genes: FactoredMatrix,
    peaks: FactoredMatrix,
    layout: _Layout,
    weight: float,
    r: Array,
    null_r: Array,
) -> Array:
    """Add `weight` times one set's correlations, and return its genes' detection counts."""
    gene_shifts = genes.to_dense(slice(SHIFT_CELL_COUNT)).mean(0)
    peak_shifts: Array = np.zeros(peaks.n_features, np.float32)
    if not peaks.is_measured:
        peak_shifts = peaks.to_dense(slice(SHIFT_CELL_COUNT)).mean(0)

    def load_block(cells: slice) -> tuple[_Block, Array, Array]:
        expression = genes.to_dense(cells)
        detection_counts = (expression > 0).sum(0, np.uint16)
        expression = _shift_and_transpose(expression, gene_shifts)
        sums, squares = (
            np.einsum("ij->i", expression),
            np.einsum("ij,ij->i", expression, expression),
        )
        block = _Block(expression, *_load_peak_columns(peaks, cells, peak_shifts))
        peak_sums = np.empty((2, peaks.n_features))
        _sum_column_powers(block.indptr, block.peak_values, peak_sums)
        return block, np.stack([sums, squares, detection_counts]), peak_sums

    products, null_products = np.zeros_like(r), np.zeros_like(null_r)
    group_count = len(layout.bounds) - 1
    tasks = list(iter_chunks(group_count, 1, -(-group_count // TASK_COUNT)))

    def add_block(block: _Block, task: slice) -> None:
        bounds = layout.bounds[task.start : task.stop + 1]
        _add_products(*block, bounds, *layout[1:], products, null_products)

    gene_sums, peak_sums = np.zeros((3, genes.n_features)), np.zeros((2, peaks.n_features))
    # Blocks are added in their order, so the size of a batch does not affect the result.
    chunks = iter_chunks(len(genes), 1, CELLS_PER_BLOCK)
    for batch in batched(chunks, min(get_thread_count(), 8), strict=False):
        for block, block_gene_sums, block_peak_sums in map_in_threads(load_block, batch):
            map_in_threads(partial(add_block, block), tasks)
            gene_sums += block_gene_sums
            peak_sums += block_peak_sums

    gene_scales = weight * _compute_inverse_norms(gene_sums, gene_shifts, len(genes))
    peak_scales = _compute_inverse_norms(peak_sums, peak_shifts, len(genes))
    means = (gene_sums[0, layout.pair_genes] / len(genes)).astype(np.float32)
    scales, peak_totals = gene_scales[layout.pair_genes], peak_sums[0].astype(np.float32)
    r += (
        (products - means * peak_totals[layout.pair_peaks])
        * scales
        * peak_scales[layout.pair_peaks]
    )
    for starts, stops in pairwise(layout.bounds):
        pairs, backgrounds, entries = map(slice, starts, stops, strict=True)
        columns = layout.background_peaks[backgrounds, None]
        expected = peak_totals[columns] * means[pairs]
        covariances = null_products[entries].reshape(expected.shape) - expected
        null_r[entries] += (covariances * scales[pairs] * peak_scales[columns]).ravel()
    return gene_sums[2]


def _load_peak_columns(
    peaks: FactoredMatrix, cells: slice, shifts: Array
) -> tuple[Array, Array, Array]:
    """Return the `indptr`, `indices` and `data` of `cells` in CSC format."""
    if peaks.is_measured:
        matrix = peaks.read_measured(cells).tocsc()
        data = matrix.data.astype(np.float32, copy=False)
        return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint8), data
    values = _shift_and_transpose(peaks.to_dense(cells), shifts)
    peak_count, cell_count = values.shape
    indptr = np.arange(peak_count + 1, dtype=np.uint64) * cell_count
    return indptr, np.tile(np.arange(cell_count).astype(np.uint8), peak_count), values.ravel()


def _shift_and_transpose(values: Array, shifts: Array) -> Array:
    """Return `(values - shifts).T` as a C-contiguous array."""
    out = np.empty(values.shape[::-1], np.float32)
    # NumPy transposes much faster within the CPU cache.
    for columns in iter_chunks(len(out), len(values), 1 << 15):
        out[columns] = (values[:, columns] - shifts[columns]).T
    return out


def _compute_inverse_norms(power_sums: Array, shifts: Array, cell_count: int) -> Array:
    """Return 1 / the norm of each centred feature, or 0 if it is constant."""
    sums, squares = power_sums[:2]
    squared_norms = squares - sums**2 / cell_count
    # Smaller variation is rounding error.
    is_variable = squared_norms > 1e-11 * cell_count * (shifts + sums / cell_count) ** 2
    return compute_reciprocal(np.sqrt(np.where(is_variable, squared_norms, 0))).astype(np.float32)


@compile_kernel
def _sum_column_powers(indptr: Array, data: Array, out: Array) -> None:
    """Store the sum of each column of a CSC matrix, and the sum of its squares."""
    for column in range(out.shape[1]):
        total = squares = 0.0
        for entry in range(indptr[column], indptr[column + 1]):
            value = np.float64(data[entry])
            total += value
            squares += value * value
        out[0, column], out[1, column] = total, squares


@compile_kernel
def _add_products(
    expression: Array,
    indptr: Array,
    cell_indices: Array,
    peak_values: Array,
    bounds: Array,
    pair_genes: Array,
    pair_peaks: Array,
    background_peaks: Array,
    products: Array,
    null_products: Array,
) -> None:
    """Add the dot products of one `_Block`, for the groups of a `_Layout`."""
    for group in range(len(bounds) - 1):
        first_pair = bounds[group, 0]
        genes = pair_genes[first_pair : bounds[group + 1, 0]]
        # With the group's genes side by side, each entry of a peak is a vector operation. The
        # padding avoids a scalar loop over the remainder.
        width = (len(genes) + 31) // 32 * 32
        rows = np.zeros((expression.shape[1], width), np.float32)
        for pair in range(len(genes)):
            gene_values = expression[genes[pair]]
            for cell in range(len(gene_values)):
                rows[cell, pair] = gene_values[cell]
            peak, total = pair_peaks[first_pair + pair], np.float32(0)
            for entry in range(indptr[peak], indptr[peak + 1]):
                total += peak_values[entry] * gene_values[cell_indices[entry]]
            products[first_pair + pair] += total

        totals = np.empty(width, np.float32)
        for index, peak in enumerate(background_peaks[bounds[group, 1] : bounds[group + 1, 1]]):
            cells = cell_indices[indptr[peak] : indptr[peak + 1]]
            values = peak_values[indptr[peak] : indptr[peak + 1]]
            for pair in range(width):
                totals[pair] = 0
            for entry in range(len(cells) % 4):
                a, value_a = cells[entry], values[entry]
                for pair in range(width):
                    totals[pair] += value_a * rows[a, pair]
            # Four entries at a time share the loads and stores of `totals`.
            for entry in range(len(cells) % 4, len(cells), 4):
                a, b, c, d = cells[entry], cells[entry + 1], cells[entry + 2], cells[entry + 3]
                value_a, value_b = values[entry], values[entry + 1]
                value_c, value_d = values[entry + 2], values[entry + 3]
                for pair in range(width):
                    totals[pair] += (value_a * rows[a, pair] + value_b * rows[b, pair]) + (
                        value_c * rows[c, pair] + value_d * rows[d, pair]
                    )
            out = null_products[bounds[group, 2] + index * len(genes) :]
            for pair in range(len(genes)):
                out[pair] += totals[pair]
