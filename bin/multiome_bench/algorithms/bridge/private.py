"""Private dimensions: the groups of cells that gaps separate in the space of the peaks.

They distinguish types that have the same RNA states, or none.
"""

from itertools import product

import numpy as np
from scipy.special import bdtr

from multiome_bench.algorithms.bridge.matching import build_donor_weights
from multiome_bench.utils.typing import Array

N_TESTED_AXES = 3
BIN_COUNTS = 4, 8, 16
# A gap has at most this fraction of the density of the modes on both sides.
MAX_GAP_DENSITY = 0.2
MAX_P_VALUE = 0.005
N_NEIGHBORS = 30
CONCENTRATION = 10
# Paired cells show which group a state belongs to. Unpaired ones only show where they were matched.
UNPAIRED_WEIGHT = 0.05


def find_groups(points: Array) -> Array:
    """Split `points` at gaps until no group has one, and return the one-hot memberships.

    `points` has shape (n_cells, n_comps). The result has shape (n_cells, n_groups), and no column
    if there is no gap.
    """
    pending, groups = [np.arange(len(points))], []
    while pending:
        rows = pending.pop()
        is_upper = _split_at_gap(points[rows])
        if is_upper is None:
            groups.append(rows)
        else:
            pending += [rows[is_upper], rows[~is_upper]]
    memberships = np.zeros((len(points), len(groups)), np.float32)
    for column, rows in enumerate(groups):
        memberships[rows, column] = 1
    return memberships if len(groups) > 1 else memberships[:, :0]


def estimate_memberships(
    memberships: Array, targets: Array, is_paired: Array, states: Array
) -> Array:
    """Give each of `states` the mean `memberships` of the cells with the nearest `targets`.

    The first three arguments have a row for each cell with peaks. The result has shape
    (n_states, n_groups).
    """
    prior_weights = np.where(is_paired, np.float32(1), np.float32(UNPAIRED_WEIGHT))
    # The kernel keeps a rare type from taking the memberships of the larger types around it.
    weights = build_donor_weights(states, targets, N_NEIGHBORS, CONCENTRATION, prior_weights)
    return weights @ memberships


def _split_at_gap(points: Array) -> Array | None:
    """Return the mask of one side of the clearest gap along a principal axis, or None.

    A gap is a histogram bin with significantly fewer points than some bin on either side of it.
    A unimodal density has none, however skewed it is.
    """
    centred = points - points.mean(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -N_TESTED_AXES:]
    best_p_value, is_upper = MAX_P_VALUE, None
    for values, bin_count in product((centred @ axes).T, BIN_COUNTS):
        counts, edges = np.histogram(values.astype(np.float64), bin_count)
        modes = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        p_values = np.where(counts <= MAX_GAP_DENSITY * modes, bdtr(counts, counts + modes, 0.5), 1)
        if p_values[index := p_values.argmin()] < best_p_value:
            best_p_value, is_upper = p_values[index], values > edges[index : index + 2].mean()
    return is_upper
