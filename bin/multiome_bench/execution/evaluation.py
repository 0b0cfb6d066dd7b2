"""Scoring one result with metric scripts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from types import ModuleType
from typing import TYPE_CHECKING, Any, Required, TypedDict

import numpy as np
import pandas as pd

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.errors import UnsuitableDataError, format_error
from multiome_bench.io.artifacts.truth import get_label_column
from multiome_bench.scoring import GroupScoreKey, ScoredCells
from multiome_bench.utils.typing import Array

if TYPE_CHECKING:
    from multiome_bench.io.artifacts.run_output import RunOutput

# A clustering's name and resolution.
type ClusteringKey = tuple[str, float | None]


class ScoreRow(TypedDict, total=False):
    """The columns of scores.csv that scoring determines. `id` is that of the run.

    A row with `panel` belongs to panel_scores.csv instead.
    """

    id: str
    panel: bool
    clustering: str
    resolution: float | None
    label_key: str
    batch_by: str
    group: str
    metric: Required[str]
    value: float
    status: Required[str]


@dataclass(frozen=True)
class ScoringInput:
    """The scored cells of one result. `build_scoring_input` describes the fields."""

    embedding: Array
    labelings: Mapping[str, Array]
    clusterings: Mapping[ClusteringKey, Array]
    batchings: Mapping[str, Array]
    origins: Array | None
    halves: tuple[Array, Array] | None
    # `ScoredCells.cache` for each labelling, since each has its own labelled cells.
    cache: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def has_both_modalities(self) -> bool:
        """Whether each labelling has scRNA and snATAC cells, as a cross-modal script requires."""
        return self.origins is not None and all(
            {SCRNA, SNATAC} <= set(self.origins[labels != ""]) for labels in self.labelings.values()
        )


def build_scoring_input(
    embedding: Array,
    labelings: Mapping[str, Array],
    clusterings: Mapping[ClusteringKey, Array],
    batchings: Mapping[str, Array],
    *,
    rows: Array | slice = slice(None),
    origins: Array | None = None,
    data_types: Array | None = None,
    pair_ids: Array | None = None,
    max_pairs: int | None = None,
    drop_constant_batchings: bool = False,
) -> ScoringInput:
    """Select the cells of a result that are scored.

    Parameters
    ----------
    embedding
        All rows of the result, with shape (n_rows, n_dimensions). Every other array but `rows`
        has shape (n_rows,).
    labelings
        The labels of each label key, with "" for an unlabelled cell.
    clusterings, batchings
        The clusters of each clustering, and the batches of each grouping.
    rows
        The indices or the mask of the scored rows.
    origins
        The data type that each cell was drawn as, for scores within a data type.
    data_types
        The data type that the method saw. It identifies the halves of split multiome cells, which
        are taken from all rows, whether scored or not.
    pair_ids
        A number that the two halves of a cell share. Without it, they must have the same order.
    max_pairs
        The maximum number of split cells to keep.
    drop_constant_batchings
        Whether to omit a grouping that has one batch, rather than give it an undefined score.
    """
    halves = None
    if data_types is not None:
        order = (
            np.arange(len(embedding)) if pair_ids is None else np.argsort(pair_ids, kind="stable")
        )
        rna_half, atac_half = (
            embedding[order[data_types[order] == f"{MULTIOME}_{modality}"][:max_pairs]]
            for modality in ("rna", "atac")
        )
        halves = rna_half, atac_half
    return ScoringInput(
        embedding[rows],
        {key: labels[rows] for key, labels in labelings.items()},
        {key: clusters[rows] for key, clusters in clusterings.items()},
        {
            key: batches[rows]
            for key, batches in batchings.items()
            if not drop_constant_batchings or len(set(batches[rows])) > 1
        },
        None if origins is None else origins[rows],
        halves,
    )


def score_run_output(
    metrics_by_script: Mapping[ModuleType, Collection[str]],
    output: RunOutput,
    label_keys: Sequence[str],
    mixing: Sequence[str],
    *,
    score_panel: bool,
) -> Iterator[ScoreRow]:
    """Yield the scores of one run of a benchmark. All rows were clustered, scored or not.

    Parameters
    ----------
    metrics_by_script
        The ids of the requested metrics of each script. The scripts share their neighbours.
    output
        The run's embedding and clusterings, and the truth of its draw.
    label_keys, mixing
        The dataset's label keys, and the design's groupings into batches.
    score_panel
        Whether to also score the scRNA and snATAC cells alone, in rows that have `panel`.
    """
    truth = {name: column.to_numpy() for name, column in output.truth.items()}

    def score_rows(is_scored: Array) -> Iterator[ScoreRow]:
        cells = build_scoring_input(
            output.embedding,
            {key: truth[get_label_column(index)] for index, key in enumerate(label_keys)},
            output.clusterings,
            {name: truth["origin" if name == "data_type" else "batch"] for name in mixing},
            rows=is_scored,
            origins=truth["origin"],
            data_types=truth["data_type"],
            pair_ids=truth["row"],
        )
        for script, requested_metrics in metrics_by_script.items():
            yield from score_embedding(script, requested_metrics, cells)

    yield from score_rows(truth["scored"])
    if score_panel:
        for row in score_rows(truth["scored"] & (truth["origin"] != MULTIOME)):
            yield {"panel": True, **row}


def score_embedding(
    script: ModuleType, requested_metrics: Collection[str], cells: ScoringInput
) -> Iterator[ScoreRow]:
    """Yield the scores of `script` for each labelling, clustering and batching that it uses."""
    uses_labels, per = "labels" in script.SCRIPT.needs, script.SCRIPT.per
    labelings = cells.labelings if uses_labels else {"": np.full(len(cells.embedding), "any")}
    for (label_key, labels), ((clustering, resolution), clusters), (batch_by, batches) in product(
        labelings.items(),
        cells.clusterings.items() if per == "clustering" else [(("", None), None)],
        cells.batchings.items() if per == "batch_by" else [("", None)],
    ):
        is_labelled = labels != ""
        # Codes follow the order of first appearance, so that no score depends on names.
        label_codes, type_names = pd.factorize(labels[is_labelled])
        cluster_codes, cluster_names = (
            (None, ()) if clusters is None else pd.factorize(clusters[is_labelled])
        )
        scored_cells = ScoredCells(
            cells.embedding[is_labelled],
            label_codes,
            cluster_codes,
            None if batches is None else pd.factorize(batches[is_labelled])[0],
            None if cells.origins is None else cells.origins[is_labelled],
            [*map(str, type_names)],
            [*map(str, cluster_names)],
            cells.halves,
            cells.cache[label_key],
        )
        for row in score_case(script, requested_metrics, scored_cells):
            yield {
                "clustering": clustering,
                "resolution": resolution,
                "label_key": label_key,
                "batch_by": batch_by,
                **row,
            }


def score_case(
    script: ModuleType, requested_metrics: Collection[str], case: Any
) -> Iterator[ScoreRow]:
    """Call `script.compute(case)`, and yield a row for each requested metric and each group.

    `case` is a `ScoredCells` or a `RunContext`. A metric without a value has the reason as its
    status.
    """
    values, error_status = {}, "undefined: not a finite number"
    try:
        values = script.compute(case)
    except UnsuitableDataError as error:
        error_status = f"undefined: {error}"
    except Exception as error:  # a failure here must not discard the task's other scores
        error_status = f"failed: {format_error(error)}"
    for metric in script.SCRIPT.metrics:
        if metric not in requested_metrics:
            continue
        value = float(values.get(metric, np.nan))
        if np.isfinite(value):
            yield {"metric": metric, "value": value, "status": "ok"}
        else:
            yield {"metric": metric, "status": error_status}
        for key, value in values.items():
            if isinstance(key, GroupScoreKey) and key.metric == metric and np.isfinite(value):
                row = ScoreRow(metric=metric, group=key.group, value=float(value), status="ok")
                if key.within:
                    row["batch_by"] = key.within
                yield row
