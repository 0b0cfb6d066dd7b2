"""Cell-type labels derived from clusters of the RNA, named by marker genes or numbered."""

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.blocks.clustering import cluster_snn
from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.graphs import build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.errors import InputError
from multiome_bench.utils.accounting import record_filter
from multiome_bench.utils.typing import Array, Sparse

VARIABLE_GENE_COUNT = 2000
COMPONENT_COUNT = 30
NEIGHBOR_COUNT = 20
# Gives more clusters than cell types, so that few clusters mix two types.
MARKER_RESOLUTION = 2
# Seurat's default, since unnamed clusters cannot be merged into cell types afterwards.
CELL_TYPE_RESOLUTION = 0.8
# A cluster in which no cell type's mean z-score exceeds this remains unlabelled.
MIN_MARKER_SCORE = 0.2
MIN_LABELLED_FRACTION = 0.5
MAX_LISTED_GENES = 10


def label_by_clusters(rna: Assay) -> Array:
    """Return labels of shape (len(rna),) that number the clusters of `rna` by descending size."""
    clusters = _cluster_rna(rna, log_normalize(rna.counts), CELL_TYPE_RESOLUTION)
    names = [f"cluster_{number:02d}" for number in range(1, clusters.max() + 2)]
    return np.array(names, object)[clusters]


def label_by_markers(rna: Assay, markers: pd.DataFrame, notes: list[str]) -> Array:
    """Cluster `rna`, and give each cluster the cell type with the highest mean marker z-score.

    Parameters
    ----------
    rna
        Counts of shape (n_cells, n_genes).
    markers
        The columns `cell_type` and `gene`. Each cell type needs at least one gene in `rna`.
    notes
        Receives a sentence on the absent genes, and one on the unlabelled clusters.

    Returns
    -------
    Labels of shape (n_cells,), with "" for the cells of an unlabelled cluster.
    """
    gene_indices = rna.features.index.get_indexer(markers["gene"])
    is_present = gene_indices >= 0
    cell_types = markers["cell_type"][is_present]
    if missing_types := set(markers["cell_type"]) - set(cell_types):
        raise InputError(
            f"The data has none of the marker genes of {min(missing_types)!r}. Check the gene "
            "names in --marker_genes, or remove that cell type."
        )
    absent_genes = ", ".join(markers["gene"][~is_present].unique()[:MAX_LISTED_GENES])
    reason = f"that the data lacks, such as {absent_genes}"
    record_filter(notes, "marker genes", len(markers), int(is_present.sum()), reason)
    expression = log_normalize(rna.counts)
    clusters = _cluster_rna(rna, expression, MARKER_RESOLUTION)

    marker_zscores = scale_features(expression[:, gene_indices[is_present]])
    cluster_means = pd.DataFrame(marker_zscores).groupby(clusters).mean()
    # Shape (n_cell_types, n_clusters).
    scores = cluster_means.T.groupby(cell_types.to_numpy()).mean()
    best_types, best_scores = scores.idxmax(), scores.max()
    is_labelled = (best_scores > MIN_MARKER_SCORE).to_numpy()
    if not is_labelled.all():
        sizes = np.bincount(clusters)
        descriptions = "; ".join(
            f"cluster {index + 1} ({sizes[index]:,} cells, at best {best_scores[index]:.2f} for "
            f"{best_types[index]})"
            for index in np.flatnonzero(~is_labelled)
        )
        message = (
            f"{sizes[~is_labelled].sum():,} of {len(rna):,} cells have no label, because no type "
            f"of --marker_genes has a mean z-score above {MIN_MARKER_SCORE} in their cluster: "
            f"{descriptions}."
        )
        if is_labelled[clusters].mean() < MIN_LABELLED_FRACTION:
            raise InputError(
                f"{message} Add markers for the missing cell types, or use --label_by_clusters."
            )
        notes.append(message)
    return best_types.where(is_labelled, "").to_numpy()[clusters]


def _cluster_rna(rna: Assay, expression: Sparse, resolution: float) -> Array:
    """Cluster the log-normalised `expression` of `rna` as the Seurat tutorial does."""
    if len(rna) <= COMPONENT_COUNT:
        raise InputError(
            f"Deriving labels requires more than {COMPONENT_COUNT} cells with RNA, but there are "
            f"{len(rna)}. Give the labels with --labels or --label_key."
        )
    variable_genes = select_top_indices(compute_vst_variance(rna.counts), VARIABLE_GENE_COUNT)
    scaled_expression = scale_features(expression[:, variable_genes])
    components = compute_pca(scaled_expression, COMPONENT_COUNT, rng=np.random.default_rng(0))
    graph = build_snn_graph(find_neighbors(components, NEIGHBOR_COUNT).indices)
    return cluster_snn(graph, None, seed=0, resolution=resolution).clusters
