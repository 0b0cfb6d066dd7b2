"""Seurat v4's WNN reference of multiome cells, and the mapping of query cells onto it.

Reference: Hao et al. 2021, doi:10.1016/j.cell.2021.04.048. Unlike in Seurat, the clustering is
this project's Louvain, and the UMAP is that of `blocks.umap`.
"""

from typing import NamedTuple

import numpy as np

from multiome_bench.algorithms.seurat.anchors import find_anchors
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights
from multiome_bench.algorithms.seurat.wnn import find_weighted_neighbors
from multiome_bench.blocks.clustering import cluster_snn
from multiome_bench.blocks.graphs import build_snn_graph
from multiome_bench.blocks.neighbors import Neighbors, find_neighbors
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.blocks.reduce import fit_supervised_lsi, fit_supervised_pca
from multiome_bench.blocks.umap import compute_umap, project_onto_umap
from multiome_bench.contract import Imputation, Inputs, Result
from multiome_bench.numerics.products import TiledMatrix, multiply
from multiome_bench.utils.typing import Array, Sparse


class MappedQuery(NamedTuple):
    """Query cells after mapping onto a `WnnReference`.

    Attributes
    ----------
    clusters
        Transferred cluster labels, shape (n_query,).
    umap
        Coordinates in the reference's UMAP, shape (n_query, 2).
    weights
        Anchor weights on the reference cells, shape (n_query, n_reference).
    """

    clusters: Array
    umap: Array
    weights: Sparse | Array


class WnnReference:
    """The WNN graph of the multiome cells, with its clusters and its UMAP.

    Parameters
    ----------
    rna_pca, atac_lsi
        Shape (n_reference, n_comps). The first LSI component is dropped.
    n_clusters
        Target number of clusters, or None for the default resolution.
    n_neighbors
        Number of neighbours in the WNN graph, and of each query cell in the UMAP projection.
    rng
        Also used by `map_rna` and `map_atac`, so their results depend on the order of calls.
    k_anchor, k_weight
        Number of neighbours for finding anchors, and of anchors weighted per query cell.

    Attributes
    ----------
    graph
        Shared-nearest-neighbour graph, shape (n_reference, n_reference).
    clusters
        Cluster labels, shape (n_reference,).
    umap
        UMAP coordinates, shape (n_reference, 2).
    """

    def __init__(
        self,
        rna_pca: Array,
        atac_lsi: Array,
        n_clusters: int | None,
        *,
        n_neighbors: int,
        rng: np.random.Generator,
        k_anchor: int = 5,
        k_weight: int = 50,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.k_anchor = k_anchor
        self.k_weight = k_weight
        self.rng = rng
        neighbors = find_weighted_neighbors(rna_pca, atac_lsi[:, 1:], k=n_neighbors).neighbors
        self.graph = build_snn_graph(neighbors.indices)
        self.clusters = cluster_snn(self.graph, n_clusters, seed=int(rng.integers(2**31))).clusters
        self.umap = compute_umap(neighbors, rng=rng)

    def map_rna(
        self, reference_residuals: Array, query_residuals: Array, n_comps: int
    ) -> MappedQuery:
        """Map scRNA cells through a supervised PCA of the reference.

        Parameters
        ----------
        reference_residuals, query_residuals
            Centred SCTransform residuals, shapes (n_reference, n_genes) and (n_query, n_genes).
        n_comps
            Number of components.
        """
        loadings = fit_supervised_pca(reference_residuals, self.graph, n_comps, rng=self.rng)
        return self._map_query(reference_residuals @ loadings, query_residuals @ loadings)

    def map_atac(
        self, reference_tfidf: TiledMatrix, query_tfidf: Sparse, n_comps: int
    ) -> MappedQuery:
        """Map snATAC cells through a supervised LSI of the reference.

        Parameters
        ----------
        reference_tfidf, query_tfidf
            Shapes (n_reference, n_peaks) and (n_query, n_peaks).
        n_comps
            Number of components, including the first, which is dropped.
        """
        projection = fit_supervised_lsi(reference_tfidf, self.graph, n_comps, rng=self.rng)[:, 1:]
        return self._map_query(reference_tfidf @ projection, multiply(query_tfidf, projection))

    def build_result(
        self, data: Inputs, scrna: MappedQuery, snatac: MappedQuery, expression: Sparse
    ) -> Result:
        """Combine the reference and the two mapped queries into a method's result.

        Parameters
        ----------
        data
            The method's inputs, which define the row order.
        scrna, snatac
            The results of `map_rna` and `map_atac`.
        expression
            RNA values of the reference cells, shape (n_reference, n_genes), from which those of
            the snATAC cells are imputed.

        Returns
        -------
        Result
            The UMAP coordinates, the clusters, imputed RNA and, as an addition to the original
            method, imputed ATAC.
        """
        return Result(
            data.merge_rows(self.umap, scrna.umap, snatac.umap),
            data.merge_rows(self.clusters, scrna.clusters, snatac.clusters),
            Imputation(data.atac_only, data.rna.features.index, snatac.weights, expression),
            Imputation(data.rna_only, data.atac.features.index, data.on_paired_atac(scrna.weights)),
        )

    def _map_query(self, reference: Array, query: Array) -> MappedQuery:
        """Map `query`, whose coordinates are in the same components as `reference`."""
        if not len(query):
            return MappedQuery(
                self.clusters[:0], self.umap[:0], np.empty((0, len(reference)), np.float32)
            )
        anchors = find_anchors(reference, query, k_anchor=self.k_anchor)
        weights = compute_anchor_weights(anchors, query, len(reference), k=self.k_weight)
        corrected_query = weights.correct_query(query, reference)
        neighbors = find_neighbors(
            l2_normalize(reference), self.n_neighbors, l2_normalize(corrected_query)
        )
        cosine_neighbors = Neighbors(neighbors.indices, neighbors.distances**2 / 2)
        umap = project_onto_umap(self.umap, cosine_neighbors, rng=self.rng)
        return MappedQuery(weights.transfer_labels(self.clusters), umap, weights.reference_weights)
