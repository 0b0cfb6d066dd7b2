"""What a metric script declares, what it receives and what it returns."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from multiome_bench.assay import SCRNA, SNATAC
from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.utils.typing import Array

type Requirement = Literal["labels", "genes", "halves", "paired", "imputed_rna", "imputed_atac"]

# The largest k that a metric requests. All metrics share one search, whichever of them are run.
MAX_NEIGHBORS = 90


@dataclass(frozen=True)
class Metric:
    """The description of one metric.

    Attributes
    ----------
    title, summary
        How the report names and describes it.
    family
        The question on which it ranks methods. A metric without a family is only reported.
    higher_is_better
        Its direction.
    is_silhouette
        Whether a 2-D UMAP inflates it.
    default
        Whether it belongs to `--metrics default`.
    """

    title: str
    summary: str
    family: Literal["annotation", "mixing", "links", "imputation"] | None = "annotation"
    higher_is_better: bool = True
    is_silhouette: bool = False
    default: bool = True


@dataclass(frozen=True)
class MetricScript:
    """A script's `SCRIPT`.

    Attributes
    ----------
    metrics
        The metrics that its `compute` returns, by id.
    per
        `compute` receives `ScoredCells` once, once for each "clustering", or once for each
        grouping into batches ("batch_by"). With "run" it receives a `RunContext`, with the counts.
    needs
        The script is skipped for runs that lack one of these.
    is_cross_modal
        Whether it compares scRNA with snATAC cells. It is then skipped in modes that lack either.
    data_type_by_metric
        The data type of each metric that scores one of them alone.
    calls_links
        Whether it requires the true peak-gene links.
    environment, imports
        The name of a file in containers/, and the modules that it adds to the core environment.
    """

    metrics: Mapping[str, Metric]
    per: Literal["clustering", "batch_by", "run"] | None = None
    needs: tuple[Requirement, ...] = ("labels",)
    is_cross_modal: bool = False
    calls_links: bool = False
    environment: str = "core"
    imports: tuple[str, ...] = ()
    data_type_by_metric: Mapping[str, str] = field(default_factory=dict)

    def select_metric_ids(
        self, metric_ids: Iterable[str], data_types: Collection[str]
    ) -> list[str]:
        """Drop the metrics of one data type, unless it is among several scored `data_types`."""
        return [
            metric_id
            for metric_id in metric_ids
            if metric_id not in self.data_type_by_metric
            or (len(data_types) > 1 and self.data_type_by_metric[metric_id] in data_types)
        ]


class GroupScoreKey(NamedTuple):
    """The key of the score of one cell type or cluster, optionally `within` one data type."""

    metric: str
    group: str
    within: str = ""


# What `compute` returns. A key is a metric id or a `GroupScoreKey`.
type Values = Mapping[Any, float]


@dataclass(frozen=True)
class ScoredCells:
    """The cells that a metric scores.

    Attributes
    ----------
    embedding
        Their coordinates, with shape (n_cells, n_dimensions).
    labels, clusters, batches
        Integer codes from 0, with shape (n_cells,).
    data_types
        The data type that each cell was drawn as, with shape (n_cells,).
    type_names, cluster_names
        The name of each code of `labels` and of `clusters`.
    halves
        The embeddings of the RNA rows and of the ATAC rows of the multiome cells whose pairing is
        hidden. Both have shape (n_split, n_dimensions) and the same order.
    cache
        Intermediate results for these cells, shared by all scripts.
    """

    embedding: Array
    labels: Array
    clusters: Array | None = None
    batches: Array | None = None
    data_types: Array | None = None
    type_names: Sequence[str] = ()
    cluster_names: Sequence[str] = ()
    halves: tuple[Array, Array] | None = None
    cache: dict[str, Any] = field(default_factory=dict)

    def get_neighbors(self, k: int) -> Neighbors:
        """Return each cell's `k` nearest neighbours, itself first, with shape (n_cells, k)."""
        assert k <= MAX_NEIGHBORS
        if "neighbors" not in self.cache:
            self.cache["neighbors"] = find_neighbors(self.embedding, MAX_NEIGHBORS)
        return Neighbors(*(array[:, :k] for array in self.cache["neighbors"]))

    def iter_type_indices(self) -> Iterator[Array]:
        """Yield the row indices of each cell type, in the order of their codes."""
        return (np.flatnonzero(self.labels == code) for code in range(self.labels.max() + 1))

    def select_mixed_types(self) -> list[tuple[Array, Array]]:
        """Return the embedding and batches of each type whose silhouette by batch is defined."""
        assert self.batches is not None
        mixed_types = [
            (self.embedding[rows], self.batches[rows])
            for rows in self.iter_type_indices()
            if 1 < len(np.unique(self.batches[rows])) < len(rows)
        ]
        if not mixed_types:
            raise UnsuitableDataError(
                "no cell type has at least 2 batches, one of which has at least 2 cells"
            )
        return mixed_types

    def select_transfer_rows(self) -> tuple[Array, Array]:
        """Return the row indices of the scRNA cells and those of the snATAC cells."""
        data_types = np.full(len(self.labels), "") if self.data_types is None else self.data_types
        scrna_rows, snatac_rows = (np.flatnonzero(data_types == name) for name in (SCRNA, SNATAC))
        if not len(scrna_rows) or not len(snatac_rows):
            raise UnsuitableDataError(
                f"label transfer requires labelled cells of the data types {SCRNA} and {SNATAC}, "
                f"but found {len(scrna_rows)} and {len(snatac_rows)}"
            )
        return scrna_rows, snatac_rows

    def require_types(self) -> int:
        """Return the number of cell types, and raise UnsuitableDataError if it is below 2."""
        if self.labels.max() < 1:
            raise UnsuitableDataError("the scored cells are all of one type")
        return int(self.labels.max()) + 1
