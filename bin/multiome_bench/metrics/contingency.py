"""Agreement of clusters with cell types, from their contingency table."""

import numpy as np
from scipy.special import gammaln

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.numerics.sparse import build_contingency_table
from multiome_bench.scoring import GroupScoreKey, Metric, MetricScript, ScoredCells, Values
from multiome_bench.utils.typing import Array

# (metric, data type) → the id of that metric within that data type
DATA_TYPE_METRICS = {
    (name, data_type): f"{name}_{data_type.lower()}"
    for name in ("ari", "nmi")
    for data_type in (SCRNA, SNATAC, MULTIOME)
}
SCRIPT = MetricScript(
    {
        "ari": Metric("ARI", "Pairs of cells grouped as their types are, beyond chance."),
        "nmi": Metric("NMI", "Mutual information of clusters and types, over their mean entropy."),
        **{
            metric_id: Metric(
                f"{name.upper()} of {data_type}", f"{name.upper()} of the {data_type} cells alone."
            )
            for (name, data_type), metric_id in DATA_TYPE_METRICS.items()
        },
        "ami": Metric("AMI", "NMI, corrected for chance.", default=False),
        "mi": Metric("MI", "Mutual information of clusters and types.", default=False),
        "fmi": Metric("FMI", "Geometric mean of the precision and recall of pairs.", default=False),
        "cluster_accuracy": Metric(
            "Cluster accuracy", "Fraction of a cluster that is of its main type.", default=False
        ),
        "congregated": Metric(
            "Congregated score", "Fraction of a type that lies in its main cluster.", default=False
        ),
    },
    per="clustering",
    data_type_by_metric={
        metric_id: data_type for (_, data_type), metric_id in DATA_TYPE_METRICS.items()
    },
)


def compute(cells: ScoredCells) -> Values:
    """Return every metric of `SCRIPT`, each cluster's accuracy and each type's congregation."""
    assert cells.clusters is not None
    cells.require_types()
    table = build_contingency_table(cells.labels, cells.clusters)
    type_sizes, cluster_sizes = table.sum(1), table.sum(0)

    shared_pairs, type_pairs, cluster_pairs = map(_count_pairs, (table, type_sizes, cluster_sizes))
    mi, mean_entropy = _compute_mutual_information(table)
    expected_mi = _compute_expected_mutual_information(type_sizes, cluster_sizes)
    ami = 1.0
    if mean_entropy - expected_mi > 1e-12:
        ami = (mi - expected_mi) / (mean_entropy - expected_mi)

    accuracy = table.max(0) / cluster_sizes
    congregated = table.max(1) / type_sizes
    values: dict[str | GroupScoreKey, float] = {
        "ari": _compute_ari(table),
        "nmi": _compute_nmi(table),
        "ami": ami,
        "mi": mi,
        "fmi": shared_pairs / (np.sqrt(type_pairs * cluster_pairs) or 1),
        "cluster_accuracy": accuracy.mean(),
        "congregated": congregated.mean(),
    }
    for index, cluster_name in enumerate(cells.cluster_names):
        values[GroupScoreKey("cluster_accuracy", cluster_name)] = accuracy[index]
    for index, type_name in enumerate(cells.type_names):
        values[GroupScoreKey("congregated", type_name)] = congregated[index]
    for (name, data_type), metric_id in DATA_TYPE_METRICS.items():
        rows = np.flatnonzero(cells.data_types == data_type)
        if len(np.unique(cells.labels[rows])) > 1:
            subtable = build_contingency_table(cells.labels[rows], cells.clusters[rows])
            values[metric_id] = _compute_ari(subtable) if name == "ari" else _compute_nmi(subtable)
    return values


def _compute_ari(table: Array) -> float:
    type_pairs, cluster_pairs = _count_pairs(table.sum(1)), _count_pairs(table.sum(0))
    expected_pairs = type_pairs * cluster_pairs / _count_pairs(table.sum(keepdims=True))
    max_pairs = (type_pairs + cluster_pairs) / 2
    if max_pairs <= expected_pairs:
        return 1.0
    return (_count_pairs(table) - expected_pairs) / (max_pairs - expected_pairs)


def _compute_nmi(table: Array) -> float:
    mi, mean_entropy = _compute_mutual_information(table)
    return mi / mean_entropy


def _compute_mutual_information(table: Array) -> tuple[float, float]:
    """Return the mutual information of types and clusters, and the mean of their entropies."""
    mean_entropy = (_compute_entropy(table.sum(1)) + _compute_entropy(table.sum(0))) / 2
    return max(2 * mean_entropy - _compute_entropy(table), 0), mean_entropy


def _count_pairs(group_sizes: Array) -> float:
    """Return the number of pairs of cells that are in the same group."""
    return float((group_sizes * (group_sizes - 1)).sum() / 2)


def _compute_entropy(group_sizes: Array) -> float:
    fractions = group_sizes[group_sizes > 0] / group_sizes.sum()
    return float(-(fractions * np.log(fractions)).sum())


def _compute_expected_mutual_information(type_sizes: Array, cluster_sizes: Array) -> float:
    """Return the mean mutual information of the contingency tables with these margins.

    Among n cells, the overlap x of a type of size a and a cluster of size b is hypergeometric.
    """
    n = int(type_sizes.sum())
    log_factorial = gammaln(np.arange(n + 1) + 1)
    total = 0.0
    for a in type_sizes.astype(int):
        for b in cluster_sizes.astype(int):
            x = np.arange(max(1, a + b - n), min(a, b) + 1)
            log_margins = log_factorial[[a, b, n - a, n - b]].sum() - log_factorial[n]
            log_entries = log_factorial[[x, a - x, b - x, n - a - b + x]].sum(0)
            probability = np.exp(log_margins - log_entries)
            total += (probability * x * np.log(n * x / (a * b))).sum() / n
    return total
