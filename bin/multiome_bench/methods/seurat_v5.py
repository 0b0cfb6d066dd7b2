"""Seurat v5: the multiome cells are a dictionary that translates between RNA and peaks."""

import numpy as np

from multiome_bench.algorithms.seurat.anchors import Anchors, find_anchors
from multiome_bench.algorithms.seurat.bridge_integration import (
    Normalization,
    compute_laplacian_eigenvectors,
    correct_projection,
    project_onto_eigenvectors,
    scale_rna,
)
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights
from multiome_bench.blocks.graphs import build_adjacency, build_snn_graph
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.blocks.normalize import tfidf
from multiome_bench.blocks.reduce import fit_pca, fit_supervised_lsi
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import encode_one_hot

METHOD = Method(
    title="Seurat v5",
    summary="Seurat's bridge integration: scRNA and snATAC cells are expressed in a dictionary of "
    "the multiome cells, and aligned by anchors.",
    layouts=("mosaic",),
    doi="10.1038/s41587-023-01767-y",
    port_of="Seurat 5.5.1",
    agreement="Its mean ARI is above Seurat's, by 0.03 on a reference draw and by 0.06 on a "
    "simulation.",
    imputes=("rna", "atac"),
)


def run(
    data: Inputs,
    *,
    seed: int,
    normalization: Normalization = "sct",
    n_genes: int | None = None,
    n_comps: int = 50,
    n_neighbors: int = 20,
    n_eigenvectors: int = 50,
    k_anchor: int = 5,
    k_weight: int = 50,
    k_integration_anchor: int = 20,
    k_integration_weight: int = 100,
) -> Result:
    """Embed the scRNA and snATAC cells in the eigenvectors of the multiome cells' graph.

    Parameters
    ----------
    data
        The scRNA cells (the reference), the paired cells (the bridge) and the snATAC cells.
    seed
        Seed of all random steps.
    normalization
        "sct" is SCTransform v2. "lognorm" is log-normalisation and scaling of vst's genes.
    n_genes
        Number of variable genes; by default 3,000 for "sct" and 2,000 for "lognorm".
    n_comps
        Number of components of the PCA, and of the supervised LSI, whose first is dropped.
    n_neighbors
        Number of neighbours in the graph of the paired cells.
    n_eigenvectors
        Number of eigenvectors of that graph's Laplacian, which is the embedding's dimension.
    k_anchor
        Number of neighbours among which anchors to the paired cells are sought, in each modality.
    k_weight
        Number of anchors that are weighted for each cell, in those corrections and in imputation.
    k_integration_anchor
        Number of neighbours among which anchors between scRNA and snATAC cells are sought.
    k_integration_weight
        Number of those anchors that are weighted to correct each snATAC cell.
    """
    _require_all_data_types(data, n_neighbors)
    rng = np.random.default_rng(seed)

    # Map the bridge onto the PCA of the scRNA cells, and build its graph there.
    bridge_rna, reference_rna = data.split(data.rna)
    rna = scale_rna(reference_rna, bridge_rna, normalization, n_genes, rng=rng)
    reference_pca, loadings = fit_pca(rna.reference, n_comps, rng=rng, center=False)
    bridge_pca = correct_projection(
        reference_pca, rna.bridge @ loadings, k_anchor=k_anchor, k_weight=k_weight
    )
    neighbors = find_neighbor_indices(bridge_pca, n_neighbors)
    eigenvectors = compute_laplacian_eigenvectors(
        build_snn_graph(neighbors, prune=0), n_eigenvectors, rng=rng
    )

    # Map the snATAC cells onto an LSI of the bridge, which the same neighbours supervise.
    bridge_tfidf, query_tfidf = (
        TiledMatrix(tfidf(counts, overwrite=True), overwrite=True)
        for counts in data.split(data.atac)
    )
    projection = fit_supervised_lsi(
        bridge_tfidf, build_adjacency(neighbors), n_comps, rng=rng, is_directed=True
    )[:, 1:]
    bridge_lsi = bridge_tfidf @ projection
    query_lsi = correct_projection(
        bridge_lsi, query_tfidf @ projection, k_anchor=k_anchor, k_weight=k_weight
    )

    # Express all cells in the eigenvectors, and correct the snATAC cells towards the scRNA cells.
    bridge = project_onto_eigenvectors(bridge_pca, bridge_pca, eigenvectors)
    reference = project_onto_eigenvectors(reference_pca, bridge_pca, eigenvectors)
    query = project_onto_eigenvectors(query_lsi, bridge_lsi, eigenvectors)
    anchors = find_anchors(reference, query, k_anchor=k_integration_anchor, k_score=50)
    correction = compute_anchor_weights(anchors, query, len(reference), k=k_integration_weight)
    embedding = data.merge_rows(bridge, reference, correction.correct_query(query, reference))

    rna_weights = compute_anchor_weights(anchors, query, len(reference), k=k_weight)
    reversed_anchors = Anchors(anchors.query, anchors.reference, anchors.score)
    atac_weights = compute_anchor_weights(reversed_anchors, reference, len(query), k=k_weight)
    query_selector = encode_one_hot(np.flatnonzero(~data.atac_is_paired), len(data.atac))
    return Result(
        embedding,
        imputed_rna=Imputation(
            data.atac_only, data.rna.features.index, rna_weights.reference_weights, rna.expression
        ),
        imputed_atac=Imputation(
            data.rna_only, data.atac.features.index, atac_weights.reference_weights @ query_selector
        ),
    )


def _require_all_data_types(data: Inputs, n_neighbors: int) -> None:
    n_scrna, n_snatac, n_paired = len(data.rna_only), len(data.atac_only), data.rna_is_paired.sum()
    if not n_scrna or not n_snatac:
        raise UnsuitableDataError(
            f"Seurat v5 maps snATAC cells onto scRNA cells and requires both, but found {n_scrna} "
            f"scRNA and {n_snatac} snATAC cells. Use seurat_v4, which maps either onto the "
            "multiome cells."
        )
    if n_paired <= n_neighbors:
        raise UnsuitableDataError(
            f"Seurat v5 requires more multiome cells than n_neighbors={n_neighbors}, but found "
            f"{n_paired}. Use more multiome cells or a smaller n_neighbors."
        )
