"""The Python interface: integrating your own samples, scoring an embedding, and calling links."""

from collections.abc import Callable, Mapping, Sequence
from inspect import cleandoc
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from multiome_bench.contract import Result
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.execution.evaluation import ClusteringKey, build_scoring_input, score_embedding
from multiome_bench.execution.registry import load_metric_script, select_metrics
from multiome_bench.integration.options import parse_assignments
from multiome_bench.integration.request import AUTO_ID, load_integration_method
from multiome_bench.io.artifacts.store import EMBEDDING_KEY, GRAPH_KEY
from multiome_bench.io.tables import convert_to_text, find_column
from multiome_bench.local_run import LOCAL_OPTIONS, call_local_links, run_local_integration
from multiome_bench.parameters import (
    DEFAULT_LABEL_KEY,
    INTEGRATION_OPTIONS,
    LINK_OPTIONS,
    describe_parameter,
    parse_parameters,
)
from multiome_bench.utils.typing import Array

# These keywords are options even if the method has a parameter of the same name.
RESERVED_KEYWORDS = ("genes", "fasta", "n_clusters", "label_key", "batch_key", "layer", "seed")


def _document_options[F: Callable[..., Any]](names: Sequence[str]) -> Callable[[F], F]:
    """Append the help of the options `names` to a function's docstring."""

    def append_help(function: F) -> F:
        entries = [f"{name}\n    {describe_parameter(name)}" for name in names]
        header = cleandoc(function.__doc__ or ""), "", "Other Parameters", "----------------"
        function.__doc__ = "\n".join([*header, *entries])
        return function

    return append_help


@_document_options(INTEGRATION_OPTIONS)
def integrate(
    method: str | Path = AUTO_ID,
    *,
    rna: Any = None,
    atac: Any = None,
    multiome: Any = None,
    **keywords: Any,
) -> AnnData:
    """Integrate scRNA, snATAC and multiome cells with one method.

    Parameters
    ----------
    method
        A method's id, such as "seurat_v4", or the path of a custom method's .py file.
    rna, atac, multiome
        Raw counts, each as a path, an AnnData or a MuData, or as a list with one of these for each
        sample. They are not modified. Alternatively, `input` names a samplesheet.
    **keywords
        The method's parameters, the options below, `dataset` to select one of a samplesheet's data
        sets, and `out` for an .h5ad file to write with its table of cells. Lists may be real lists,
        and `set` may be a dictionary. `fragments` has one file for each sample with ATAC.
        `labels` is one table for all samples, or a list with a table or None for each.

    Returns
    -------
    An AnnData with `obsm["X_integrated"]` of shape (n_cells, n_dimensions), a neighbour graph, and
    `barcode`, `data_type` and your own columns in `obs`. If the method has them, `obs["cluster"]`
    holds its clusters, and `uns["imputed_rna"]` and `uns["imputed_atac"]` hold its imputations.
    There, `weights @ basis` has shape (len(cells), len(features)), and holds logits if `logits` is
    true.
    """
    counts = {"rna": rna, "atac": atac, "multiome": multiome}
    return run_local_integration(method, counts, _build_options(method, keywords), suffix=".h5ad")


@_document_options(INTEGRATION_OPTIONS)
def analyze(
    method: str | Path = AUTO_ID,
    *,
    rna: Any = None,
    atac: Any = None,
    multiome: Any = None,
    report: str | Path | None = None,
    **keywords: Any,
) -> Any:
    """Run `integrate`, and add clusters, a UMAP, transferred labels, imputed RNA and links.

    Parameters
    ----------
    method, rna, atac, multiome, **keywords
        As for `integrate`, but `out` is an .h5mu file.
    report
        An HTML file to write.

    Returns
    -------
    A MuData, which docs/own_data.md describes.
    """
    counts = {"rna": rna, "atac": atac, "multiome": multiome}
    options = _build_options(method, keywords)
    return run_local_integration(method, counts, options, suffix=".h5mu", report=report)


@_document_options(LINK_OPTIONS)
def links(
    multiome: Any = None, *, rna: Any = None, atac: Any = None, **keywords: Any
) -> pd.DataFrame:
    """Call peak-gene links on paired cells.

    Parameters
    ----------
    multiome
        Raw counts of both modalities, as a path, an AnnData or a MuData, or as a list of these.
    rna, atac
        Alternatively, the same cells' counts as two inputs. They are paired by barcode.
    **keywords
        The options below, of which `genes` is required, `dataset` and `out` as for `integrate`,
        and changes to the fields of the test, which docs/links.md lists. The prefix `link_` of an
        option may be omitted.

    Returns
    -------
    One row for each significant pair, or for each tested one with `link_all_pairs`. docs/links.md
    describes the columns. `attrs["summary"]` has the numbers of links, pairs and cells.
    """
    options = {
        name: keywords.pop(name) for name in (*LINK_OPTIONS, *LOCAL_OPTIONS) if name in keywords
    }
    for name in keywords:
        if f"link_{name}" in options:
            raise InputError(f"`{name}` and `link_{name}` are the same option. Give it once.")
    if "test" in keywords:
        keywords["name"] = keywords.pop("test")
    return call_local_links({"rna": rna, "atac": atac, "multiome": multiome}, options, keywords)


def score(
    adata: AnnData,
    *,
    label_key: str = DEFAULT_LABEL_KEY,
    batch_key: str = "data_type",
    embedding_key: str = EMBEDDING_KEY,
    metrics: Sequence[str] = (),
    n_clusters: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score an embedding against known cell types, as the benchmark does.

    All cells are clustered, and those with a label are scored. If `obs["cluster"]` exists, it is
    scored too, as the method's own clusters.

    Parameters
    ----------
    adata
        The cells, such as the result of `integrate`.
    label_key, batch_key
        The columns of `obs` with the cell types, and with the batches that should mix.
    embedding_key
        The key in `obsm` of an array with shape (n_cells, n_dimensions).
    metrics
        Metric ids. The default is the default metrics that need only labels. Those that transfer
        labels are included if `obs["data_type"]` has labelled scRNA and snATAC cells.
    n_clusters
        The target number of clusters. The default is the number of cell types.
    seed
        The seed of the clustering.

    Returns
    -------
    A table with the columns `metric`, `clustering`, `batch_by`, `group`, `value` and `status`.
    """
    from multiome_bench.blocks.clustering import compute_common_clusterings

    values = {"metrics": metrics, "n_clusters": n_clusters, "seed": seed}
    settings = parse_parameters(values, prefix="")
    if embedding_key not in adata.obsm:
        raise build_unknown_name_error("embedding", embedding_key, adata.obsm)
    embedding = np.asarray(adata.obsm[embedding_key], np.float32)
    Result(embedding).check(adata.n_obs)
    metrics_by_script = _load_embedding_metrics(settings.metrics)
    declarations = [script.SCRIPT for script in metrics_by_script]

    obs = pd.DataFrame(adata.obs)
    labels = np.full(len(obs), "")
    if any(script.needs for script in declarations) or find_column(obs, label_key) is not None:
        labels = _require_column(obs, label_key)
        if (labels == "").all():
            raise InputError(f"No cell has a label in the column {label_key!r}.")
    batchings = {}
    if any(script.per == "batch_by" for script in declarations):
        batchings[batch_key] = _require_column(obs, batch_key)
    clusterings: dict[ClusteringKey, Array] = {}
    if any(script.per == "clustering" for script in declarations):
        cluster_count = settings.n_clusters or len(set(labels) - {""}) or None
        # Our graph of the embedding and scanpy's are in the same slot as the method's own graph.
        neighbors = adata.uns.get("neighbors", {"params": {"source": "method"}})
        has_method_graph = (
            "multiome_bench" in adata.uns
            and neighbors.get("params", {}).get("source") == "method"
            and embedding_key == EMBEDDING_KEY
        )
        graph = adata.obsp.get(GRAPH_KEY) if has_method_graph else None
        name, clustering = next(
            compute_common_clusterings(embedding, cluster_count, seed=settings.seed, graph=graph)
        )
        clusterings[name, None] = clustering.clusters
        if "cluster" in obs:
            clusterings["own", None] = convert_to_text(obs["cluster"]).to_numpy()

    origins = _require_column(obs, "data_type") if "data_type" in obs else None
    cells = build_scoring_input(
        embedding, {label_key: labels}, clusterings, batchings, origins=origins
    )
    data_types = set() if origins is None else set(origins[labels != ""])
    for script, metric_ids in metrics_by_script.items():
        # A metric that was requested by its id gets a row even if it does not apply.
        applicable_ids = script.SCRIPT.select_metric_ids(metric_ids, data_types)
        metrics_by_script[script] = [*applicable_ids, *set(metric_ids) & set(settings.metrics)]
    rows = [
        row
        for script, metric_ids in metrics_by_script.items()
        if cells.has_both_modalities
        or not script.SCRIPT.is_cross_modal
        or {script.__name__.rpartition(".")[2], *metric_ids} & {*settings.metrics}
        for row in score_embedding(script, metric_ids, cells)
    ]
    columns = ["metric", "clustering", "batch_by", "group", "value", "status"]
    return pd.DataFrame(rows, columns=columns).astype({"group": "string"}).fillna({"group": ""})


def _build_options(method: str | Path, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the options among `keywords`, with all of the method's parameters in `set`.

    A keyword that is both an option and a parameter is the parameter, unless `set` has that.
    """
    assignments = keywords.pop("set", None) or {}
    if not isinstance(assignments, Mapping):
        assignments = parse_assignments(
            [assignments] if isinstance(assignments, str) else assignments
        )
    parameter_names = set(load_integration_method(method).get_defaults())
    option_names = {*INTEGRATION_OPTIONS, *LOCAL_OPTIONS}
    options = {}
    for name, value in keywords.items():
        if name not in option_names | parameter_names:
            kind = f"option or parameter of {Path(method).stem}"
            raise build_unknown_name_error(kind, name, option_names | parameter_names)
        is_parameter = name in parameter_names and name not in (*assignments, *RESERVED_KEYWORDS)
        if is_parameter:
            assignments = {**assignments, name: value}
        elif name in option_names:
            options[name] = value
        else:
            raise InputError(f"`{name}` is given twice, as a keyword and in `set`. Give it once.")
    return options | {"set": assignments}


def _load_embedding_metrics(names: Sequence[str]) -> dict[ModuleType, list[str]]:
    """Return the metric ids of each script that needs no more than labels."""
    metrics_by_script = {}
    for script_name, metric_ids in select_metrics(names).items():
        script = load_metric_script(script_name)
        if set(script.SCRIPT.needs) <= {"labels"}:
            metrics_by_script[script] = metric_ids
        elif requested := [name for name in (script_name, *metric_ids) if name in names]:
            raise InputError(
                f"metrics: {requested[0]} needs the counts or the truth of a draw, and is scored "
                "only in a benchmark."
            )
    return metrics_by_script


def _require_column(obs: pd.DataFrame, key: str) -> Array:
    column = find_column(obs, key)
    if column is None:
        raise build_unknown_name_error("column", key, obs.columns)
    return column.to_numpy()
