"""The compact summary of an embedding from which the report draws its figures."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import dendrogram, linkage

from multiome_bench.assay import Assay
from multiome_bench.numerics.sparse import build_contingency_table, encode_one_hot
from multiome_bench.utils.typing import Array

if TYPE_CHECKING:
    from multiome_bench.io.results import Dendrogram, EmbeddingSummary, KnownMarkerSummary

MAX_PLOTTED_CELLS = 2000
MAX_DENDROGRAM_LEAVES = 100
# UMAP coordinates are stored as integers from 0 to this value, which keeps the page small.
MAX_COORDINATE = 999


def sample_rows(n_cells: int) -> Array:
    """Return the indices of at most `MAX_PLOTTED_CELLS` cells, in a fixed random order."""
    return np.random.default_rng(0).permutation(n_cells)[:MAX_PLOTTED_CELLS]


def summarize_embedding(
    embedding: Array, umap: Array, labels: Array, clusters: Array, data_types: Array
) -> EmbeddingSummary:
    """Summarize an embedding for the UMAP, alluvial and dendrogram figures.

    Parameters
    ----------
    embedding
        Shape (n_cells, n_dimensions).
    umap
        The coordinates of the cells of `sample_rows(n_cells)`, shape (n_sampled_cells, 2).
    labels, clusters, data_types
        Shape (n_cells,). An unlabelled cell has the label "".

    Returns
    -------
    The keys `names`, `cells`, `flows` and `tree`, with values that JSON can hold.
    """
    rows = sample_rows(len(embedding))
    columns = {
        "type": np.where(labels == "", "no label", labels),
        "cluster": clusters,
        "data_type": data_types,
    }
    codes, names = {}, {}
    for key, column in columns.items():
        codes[key], categories = pd.factorize(column, sort=True)
        names[key] = [str(category) for category in categories]

    extent = np.maximum(np.ptp(umap, axis=0), 1e-9)
    x, y = np.rint(MAX_COORDINATE * (umap - umap.min(0)) / extent).astype(int).T.tolist()
    return {
        "names": names,
        "cells": {"x": x, "y": y} | {key: codes[key][rows].tolist() for key in columns},
        "flows": build_contingency_table(codes["type"], codes["cluster"]).astype(int).tolist(),
        "tree": _build_dendrogram(embedding, codes["cluster"]),
    }


def summarize_known_markers(markers: Assay, clusters: Array) -> KnownMarkerSummary | None:
    """Summarize the known markers in each cluster, or return None if no cell has RNA.

    Parameters
    ----------
    markers
        The rows of `extract_marker_counts` for the cells of a run, shape (n_cells, n_genes).
    clusters
        Shape (n_cells,), as given to `summarize_embedding`.
    """
    totals = markers.cells["total"].to_numpy()
    has_rna = totals > 0
    if not has_rna.any():
        return None
    codes = pd.factorize(clusters, sort=True)[0][has_rna]
    counts = pd.DataFrame(markers.counts[has_rna].toarray().astype(float))
    fractions = (counts > 0).groupby(codes).mean()
    means = np.log1p(counts.mul(1e4 / totals[has_rna], axis=0)).groupby(codes).mean()
    return {
        "genes": markers.features.index.tolist(),
        "types": markers.features["cell_type"].tolist(),
        "clusters": fractions.index.tolist(),
        "fractions": fractions.round(3).to_numpy().tolist(),
        "means": means.round(3).to_numpy().tolist(),
    }


def _build_dendrogram(embedding: Array, cluster_codes: Array) -> Dendrogram:
    """Join the cluster centroids by complete linkage."""
    if not 1 <= cluster_codes.max() < MAX_DENDROGRAM_LEAVES:
        return {}
    centroids = encode_one_hot(cluster_codes).T @ embedding / np.bincount(cluster_codes)[:, None]
    tree = dendrogram(linkage(centroids, "complete"), no_plot=True)
    return {
        "leaves": tree["leaves"],
        "across": tree["icoord"],
        "height": np.round(tree["dcoord"], 4).tolist(),
    }
