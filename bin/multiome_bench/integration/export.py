"""An analysis as an AnnData or a MuData. docs/own_data.md describes their slots."""

import logging
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.blocks.clustering import N_NEIGHBORS
from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.genomics.activity import compute_gene_activity
from multiome_bench.integration.analysis import Analysis
from multiome_bench.integration.links import LinkOptions
from multiome_bench.integration.records import convert_record_to_uns
from multiome_bench.io.artifacts.store import EMBEDDING_KEY, GRAPH_KEY
from multiome_bench.io.readers.user_slots import CellArrays, take_rows
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.packed import BlockMatrix
from multiome_bench.numerics.sparse import build_csr_from_rows, iter_chunks
from multiome_bench.numerics.threads import map_in_threads
from multiome_bench.utils.typing import Array

logger = logging.getLogger("multiome_bench")

# The number of imputed genes that are written as dense values. `uns` has the factors of all.
N_DENSE_GENES = 2000
MAX_CHUNK_ELEMENTS = 1 << 22
UMAP_KEY = "X_umap"
GROUP_COLUMNS = ("cluster", "label", "transferred_label", "transfer_best_guess")
PROBABILITIES_KEY = "transfer_probabilities"
UMAP_EMBEDDING_NOTE = (
    f"{EMBEDDING_KEY} is a 2-D UMAP, which suits plots. Its distances are distorted, so do not "
    "treat it as principal components."
)


def build_anndata(analysis: Analysis) -> AnnData:
    """Return the method's result and its neighbour graph, with the user's `obs` and `obsm`."""
    obs = _build_obs(analysis, analysis.result.clusters)
    if (labels := analysis.cells["label"]).ne("").any():
        obs["label"] = pd.Categorical(labels.mask(labels == ""))
    obsm = {EMBEDDING_KEY: analysis.embedding}
    if analysis.script.method.embeds_in_umap:
        obsm[UMAP_KEY] = analysis.umap.copy()
    adata = _annotate_cells(analysis, obs, obsm, obs.index, ["rna", "atac"])
    adata.uns.update(_build_result_uns(analysis))
    return adata


def build_mudata(analysis: Analysis, link_options: LinkOptions) -> Any:
    """Return a MuData with the counts, result, clusters, labels, scores and links.

    Each modality has the annotations, embeddings and neighbour graph of its own cells.
    """
    import mudata

    # Links and labels come first, while the modalities and the imputed peaks take no memory yet.
    links, transfer = analysis.call_links(link_options), analysis.label_transfer
    obs = _build_obs(analysis, analysis.clusters)
    obsm = {EMBEDDING_KEY: analysis.embedding, UMAP_KEY: analysis.umap}
    uns: dict[str, Any] = {"metrics": analysis.metrics}
    if links is not None:
        uns |= {"links": links.table, "link_summary": links.summary}
    if transfer is not None:
        obs = obs.join(transfer.obs)
        # HDF5 reads a slash in a column name as a path.
        has_slash = transfer.probabilities.columns.str.contains("/").any()
        probabilities = transfer.probabilities
        obsm[PROBABILITIES_KEY] = probabilities.to_numpy() if has_slash else probabilities
        uns["label_transfer"] = convert_record_to_uns(transfer.record)

    logger.info("Building the neighbour graphs and the modalities")
    mdata = mudata.MuData(_build_modalities(analysis, obs, obsm))
    adata = _annotate_cells(analysis, obs, obsm, mdata.obs_names, [])
    mdata.obs = adata.obs
    mdata.obsm.update(_rename_collisions(adata.obsm, mdata.mod))
    mdata.obsp.update(adata.obsp)
    mdata.uns.update(adata.uns | _build_result_uns(analysis) | uns)
    return mdata


def list_deferred_matrices(analysis: Analysis) -> dict[str, BlockMatrix]:
    """Return, by HDF5 path, the packed matrices that the AnnData or MuData has as empty ones."""
    data = analysis.data
    if not isinstance(data.rna.counts, BlockMatrix):
        return {}
    matrices = {"mod/rna/X": data.rna.counts, "mod/atac/X": data.atac.counts}
    if (activity := _get_gene_activity(analysis)) is not None:
        matrices["mod/gene_activity/X"] = activity.counts
    for modality, imputation in analysis.result.imputed.items():
        basis = imputation.with_basis(getattr(data, modality)).basis
        if isinstance(basis, BlockMatrix):
            matrices[f"uns/imputed_{modality}/basis"] = basis
    return matrices


def _omit_if_packed(matrix: Any) -> Any:
    return csr_array(matrix.shape, dtype=np.float32) if isinstance(matrix, BlockMatrix) else matrix


def _build_obs(analysis: Analysis, clusters: Array | None) -> pd.DataFrame:
    """Return the columns that do not come from the user, for all rows of the result."""
    cells = analysis.cells
    obs = cells[["barcode", "sample", "data_type"]]
    obs = obs.astype({"sample": "category", "data_type": "category"})
    atac_cells = cells[cells["has_atac"]]
    atac_obs = analysis.dataset.user_data.build_obs("atac", _get_dataset_ids(analysis, atac_cells))
    if atac_obs is not None and (atac_obs.index != atac_cells["barcode"].to_numpy()).any():
        obs["atac_barcode"] = pd.Series(atac_obs.index, atac_cells.index).astype("category")
    if clusters is not None:
        obs["cluster"] = pd.Categorical(clusters).rename_categories(str)
    return obs


def _build_result_uns(analysis: Analysis) -> dict[str, Any]:
    uns: dict[str, Any] = {}
    if analysis.method_selection is not None:
        uns["method_selection"] = convert_record_to_uns(analysis.method_selection)
    result = replace(analysis.result, imputed_rna=analysis.rna_imputation)
    for modality, imputation in result.imputed.items():
        uns[f"imputed_{modality}"] = {
            **vars(imputation),
            "basis": _omit_if_packed(imputation.with_basis(getattr(analysis.data, modality)).basis),
            "cells": imputation.cells.to_numpy(),
            "features": imputation.features.to_numpy(),
        }
    if analysis.script.method.embeds_in_umap:
        logger.info("%s", UMAP_EMBEDDING_NOTE)
    return uns


def _build_modalities(
    analysis: Analysis, obs: pd.DataFrame, obsm: CellArrays
) -> dict[str, AnnData]:
    modalities = {}
    for name, assay in (("rna", analysis.data.rna), ("atac", analysis.data.atac)):
        if len(assay):
            cells = _annotate_cells(analysis, obs, obsm, assay.cells.index, [name])
            _remove_small_groups(cells.obs, cells.obs.columns, min_cell_count=1)
            user_var = analysis.dataset.user_data.var.get(name, assay.features[[]])
            var = _join_user_columns(assay.features, user_var.loc[assay.features.index])
            modalities[name] = _attach_matrix(cells, assay.counts, var)
    if (activity := _get_gene_activity(analysis)) is not None:
        var = _build_derived_var("activity", activity.features.index)
        modalities["gene_activity"] = _attach_matrix(modalities["atac"], activity.counts, var)
    if analysis.snatac_expression is not None:
        cell_names, expression = analysis.snatac_expression
        cells = _annotate_cells(analysis, obs, obsm, cell_names, ["atac"])
        _remove_small_groups(cells.obs, obs.columns.intersection(GROUP_COLUMNS), min_cell_count=2)
        modalities["imputed_rna"] = _attach_matrix(
            cells, *_evaluate_imputation(analysis, expression)
        )
    return modalities


def _remove_small_groups(obs: pd.DataFrame, names: pd.Index, min_cell_count: int) -> None:
    """Remove categories from the columns `names` in place. scanpy cannot test under 2 cells."""
    for name in obs[names].select_dtypes("category"):
        sizes = obs[name].value_counts()
        is_small = sizes < min_cell_count
        obs[name] = obs[name].cat.set_categories(
            obs[name].cat.categories.difference(sizes.index[is_small], sort=False)
        )


def _annotate_cells(
    analysis: Analysis,
    obs: pd.DataFrame,
    obsm: CellArrays,
    cell_names: pd.Index,
    modalities: list[str],
) -> AnnData:
    """Return an AnnData without features for the rows `cell_names` of the result.

    It has their rows of `obs` and `obsm`, their neighbour graph, and the user's annotations of
    `modalities`. With one modality, its columns take precedence over those of the other.
    """
    rows = obs.index.get_indexer(cell_names)
    cells, user_data = analysis.cells.iloc[rows], analysis.dataset.user_data
    dataset_ids = _get_dataset_ids(analysis, cells)
    user_obs = user_data.build_obs(modalities[0], dataset_ids) if len(modalities) == 1 else None
    if user_obs is None:
        user_obs = analysis.dataset.user_obs.loc[dataset_ids]
    table = _join_user_columns(obs.iloc[rows], user_obs, ["cluster"])
    # scanpy would plot a user's X_umap as if it showed the integration.
    user_obsm = _rename_collisions(user_data.build_obsm(modalities, dataset_ids), [*obsm, UMAP_KEY])
    arrays = take_rows(obsm, rows)
    for key, array in user_obsm.items():
        is_table = isinstance(array, pd.DataFrame)
        arrays[key] = _join_user_columns(table[[]], array) if is_table else array
    adata = AnnData(obs=table, obsm=arrays)
    is_umap = analysis.script.method.embeds_in_umap
    adata.uns["multiome_bench"] = {
        "method": analysis.script.id,
        "seed": analysis.seed,
        "parameters": analysis.parameters,
        "columns": list(obs.columns),
        "embeds_in_umap": is_umap,
    } | ({"embedding_note": UMAP_EMBEDDING_NOTE} if is_umap else {})
    _add_neighbor_graph(adata, analysis, rows)
    return adata


def _add_neighbor_graph(adata: AnnData, analysis: Analysis, rows: Array) -> None:
    """Fill the slots of `scanpy.pp.neighbors`, with the method's graph if it has the same cells."""
    parameters: dict[str, Any] = {"method": "umap", "metric": "euclidean", "use_rep": EMBEDDING_KEY}
    keys = {"connectivities_key": GRAPH_KEY}
    if (graph := analysis.result.graph) is not None and len(rows) == graph.shape[0]:
        adata.obsp[GRAPH_KEY] = graph.tocsr()[rows][:, rows]
        parameters["source"] = "method"
    elif len(rows) > 1:
        # A subgraph of all cells' graph would isolate the cells whose neighbours are not in `rows`.
        neighbors = find_neighbors(analysis.embedding[rows], N_NEIGHBORS)
        indices, distances = neighbors
        adata.obsp[GRAPH_KEY] = compute_connectivities(neighbors)
        adata.obsp["distances"] = build_csr_from_rows(indices[:, 1:], distances[:, 1:], len(rows))
        keys["distances_key"] = "distances"
        parameters |= {"source": "embedding", "n_neighbors": indices.shape[1]}
    else:
        return
    adata.uns["neighbors"] = keys | {"params": parameters}


def _attach_matrix(cells: AnnData, matrix: Any, var: pd.DataFrame) -> AnnData:
    """Return an AnnData with `matrix` and `var`, and with copies of the slots of `cells`."""
    slots = {
        slot: {key: array.copy() for key, array in getattr(cells, slot).items()}
        for slot in ("obsm", "obsp")
    }
    return AnnData(_omit_if_packed(matrix), cells.obs.copy(), var, deepcopy(cells.uns), **slots)


def _get_dataset_ids(analysis: Analysis, cells: pd.DataFrame) -> pd.Index:
    return analysis.dataset.cells.index[cells["row"].to_numpy()]


def _get_gene_activity(analysis: Analysis) -> Assay | None:
    """Return the gene activity of the cells with ATAC, or None if no gene has coordinates."""
    data = analysis.data
    activity = data.activity
    if activity is None or not len(activity.features):
        activity = compute_gene_activity(data.atac, data.rna.features) if len(data.atac) else None
    return activity if activity is not None and activity.counts.nnz else None


def _evaluate_imputation(
    analysis: Analysis, expression: FactoredMatrix
) -> tuple[Array, pd.DataFrame]:
    """Return the dense values of the most variable imputed genes, and their `var`."""
    from multiome_bench.blocks.features import compute_vst_variance, select_top_indices

    assert analysis.result.imputed_rna is not None
    genes = analysis.data.rna.features.index
    is_imputed = genes.isin(analysis.result.imputed_rna.features)
    variance = compute_vst_variance(analysis.data.rna.counts) * is_imputed
    columns = np.sort(select_top_indices(variance, N_DENSE_GENES))
    expression = expression.take_features(columns)
    values = np.empty((len(expression), len(columns)), np.float32)
    chunks = iter_chunks(len(values), len(columns), MAX_CHUNK_ELEMENTS)

    def evaluate_chunk(chunk: slice) -> None:
        values[chunk] = expression.to_dense(chunk)

    logger.info("Imputing RNA")
    map_in_threads(evaluate_chunk, chunks)
    return values, _build_derived_var("imputed", genes[columns])


def _build_derived_var(prefix: str, genes: pd.Index) -> pd.DataFrame:
    # The features of a MuData need distinct names across its modalities.
    return pd.DataFrame({"gene": genes}, f"{prefix}:" + genes)


def _join_user_columns(
    table: pd.DataFrame, user_table: pd.DataFrame, reserved_names: Iterable[str] = ()
) -> pd.DataFrame:
    """Append the columns of `user_table`, which has the same rows, in a form that HDF5 stores."""
    columns = {}
    for name, column in user_table.set_axis(table.index).items():
        column = column.infer_objects()
        # A column that only some inputs have is of mixed type.
        if column.dtype == object or column.dtype.kind in "mM":
            column = column.astype("string").astype("category")
        columns[name] = column
    renamed = _rename_collisions(columns, [*table.columns, *reserved_names, "_index"])
    return pd.concat([table, pd.DataFrame(renamed, table.index)], axis=1)


def _rename_collisions[T](values: Mapping[Any, T], reserved_names: Collection[str]) -> dict[str, T]:
    """Prefix the keys that are among `reserved_names` with `input_`, and replace any slash."""
    used_names = {*reserved_names, *values}
    renamed = {}
    for key, value in values.items():
        name = str(key).replace("/", "_")
        if name != key or name in reserved_names:
            while name in used_names:
                name = f"input_{name}"
            used_names.add(name)
        renamed[name] = value
    return renamed
