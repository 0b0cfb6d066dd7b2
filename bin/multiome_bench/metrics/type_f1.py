"""Per-type F1 (Lee et al. 2023): each cell type's highest F1 over clusters, by data type."""

import numpy as np

from multiome_bench.numerics.sparse import build_contingency_table
from multiome_bench.scoring import GroupScoreKey, Metric, MetricScript, ScoredCells, Values

SCRIPT = MetricScript(
    {"type_f1": Metric("Type F1", "F1 of each type's best cluster, within each data type.")},
    per="clustering",
)


def compute(cells: ScoredCells) -> Values:
    """Return the F1 of each pair of a cell type and a data type, and the mean over the pairs."""
    assert cells.clusters is not None
    data_types = np.full(len(cells.labels), "") if cells.data_types is None else cells.data_types
    values: dict[str | GroupScoreKey, float] = {}
    for data_type in np.unique(data_types):
        in_data_type = data_types == data_type
        table = build_contingency_table(cells.labels[in_data_type], cells.clusters[in_data_type])
        max_f1 = (2 * table / np.maximum(table.sum(1, keepdims=True) + table.sum(0), 1)).max(1)
        for label in np.flatnonzero(table.any(1)).tolist():
            key = GroupScoreKey("type_f1", cells.type_names[label], str(data_type))
            values[key] = max_f1[label]
    return values | {"type_f1": float(np.mean(list(values.values())))}
