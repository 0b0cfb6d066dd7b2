"""Interpolation that turns a sum of a smooth function over many points into one over few."""

import numpy as np

from multiome_bench.numerics.sparse import build_csr_from_rows
from multiome_bench.utils.typing import Array, Sparse

NODES_PER_SD = 16
# Points with a smaller standard deviation differ only by rounding.
MIN_SD = 1e-9


def build_cubic_interpolation(x: Array) -> tuple[Array, Sparse]:
    """Return nodes, and weights of shape (len(x), n_nodes) with f(x) ≈ weights @ f(nodes).

    The weights are Lagrange's on the four nearest points of a regular grid, whose spacing follows
    the standard deviation of `x`. Only the grid points that are used become nodes.
    """
    spacing = max(x.std(), MIN_SD) / NODES_PER_SD
    intervals, t = np.divmod((x[:, None] - x.min()) / spacing, 1)
    stencil = np.arange(-1, 3)
    weights = np.hstack(
        [
            np.prod([(t - other) / (point - other) for other in stencil[stencil != point]], axis=0)
            for point in stencil
        ]
    )
    grid_indices, columns = np.unique(intervals + stencil, return_inverse=True)
    nodes = x.min() + spacing * grid_indices
    return nodes, build_csr_from_rows(columns, weights, len(nodes))
