"""The data of an integration's report.

It imports no page or figure, so that `-resume` does not repeat an integration after those change.
"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, cast

import numpy as np

from multiome_bench.datasets.summary import summarize_dataset
from multiome_bench.execution.registry import load_metric_script
from multiome_bench.integration.analysis import Analysis
from multiome_bench.io.results import (
    EmbeddingSummary,
    IntegrationInfo,
    MethodInfo,
)
from multiome_bench.report.embedding_summary import (
    sample_rows,
    summarize_embedding,
)
from multiome_bench.utils.versions import get_imported_versions

if TYPE_CHECKING:
    from mudata import MuData


class AnalysisRecord(IntegrationInfo):
    """The content of an .analysis.json file: an integration with the data for its figures."""

    portrait: EmbeddingSummary


def describe_analysis(dataset: str, analysis: Analysis, mudata: MuData) -> AnalysisRecord:
    """Collect everything that the report shows of one integration.

    Parameters
    ----------
    dataset
        The dataset's display name.
    analysis
        The integration.
    mudata
        The result of `build_mudata`, which holds the summary of the links.

    Returns
    -------
    A record that JSON can hold, with the versions of the packages that this process has imported.
    """
    cells = analysis.cells
    transfer = analysis.label_transfer
    labels = cells["label"].to_numpy()
    if transfer is not None:
        labels = np.where(labels != "", labels, transfer.obs["transferred_label"].to_numpy())
    link_summary = mudata.uns.get("link_summary")
    umap = analysis.umap[sample_rows(len(cells))]
    scores = [
        row | asdict(load_metric_script(row["metric"]).SCRIPT.metrics[row["metric"]])
        for row in json.loads(analysis.metrics.to_json(orient="records"))
    ]
    parameters = analysis.script.get_defaults() | analysis.parameters
    embedding_summary = summarize_embedding(
        analysis.embedding, umap, labels, analysis.clusters, cells["data_type"].to_numpy()
    )
    method = cast(MethodInfo, asdict(analysis.script.method) | {"defaults": parameters})
    if isinstance(device := analysis.result.details.get("device"), str):
        method["devices"] = [device]
    return {
        "source": summarize_dataset(dataset, analysis.dataset),
        "method": method,
        "seed": analysis.seed,
        "n_clusters": int(analysis.clusters.max()) + 1,
        "n_links": None if link_summary is None else link_summary["n_links"],
        "link_summary": link_summary,
        "transfer": None if transfer is None else transfer.record,
        "method_id": analysis.method_id,
        "selection": analysis.method_selection,
        "metrics": scores,
        "portrait": cast(EmbeddingSummary, {**embedding_summary, **analysis.result.details}),
        "versions": get_imported_versions(),
    }
