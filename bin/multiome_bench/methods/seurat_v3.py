"""Seurat v3: CCA anchors between RNA and gene activity, then PCA of real and imputed RNA."""

import numpy as np

from multiome_bench.algorithms.seurat.anchors import (
    AnchorFilter,
    Anchors,
    find_anchors,
    select_top_loading_genes,
)
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights
from multiome_bench.blocks.features import (
    compute_common_peak_tfidf,
    compute_vst_variance,
    select_top_indices,
)
from multiome_bench.blocks.normalize import l2_normalize, log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_cca, lsi
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import select_columns

METHOD = Method(
    title="Seurat v3",
    summary="CCA anchors between RNA and gene activity; PCA of real and imputed RNA.",
    layouts=("unpaired",),
    doi="10.1016/j.cell.2019.05.031",
    port_of="Seurat 4.3.0 and Signac 1.9.0",
    agreement="On a reference draw it shares as many neighbours with Seurat "
    "as Seurat's second seed does.",
    needs_activity=True,
    imputes=("rna", "atac"),
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 2000,
    n_comps: int = 30,
    k_anchor: int = 5,
    k_filter: int = 200,
    k_score: int = 30,
    k_weight: int = 50,
) -> Result:
    """Impute the ATAC cells' RNA through CCA anchors, and embed all cells by PCA of their RNA.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, with gene activity.
    seed
        Seed of the SVD solver.
    n_genes
        Number of variable genes, ranked by Seurat's vst.
    n_comps
        Number of components of the LSI, the CCA and the final PCA.
    k_anchor
        Number of neighbours among which mutual nearest neighbours are sought as anchors.
    k_filter
        An anchor is retained only if its ATAC cell is among this many nearest neighbours of its RNA
        cell, on the genes with the top CCA loadings.
    k_score
        Size of the neighbourhoods whose overlap scores an anchor.
    k_weight
        Number of anchors that are weighted for each query cell.
    """
    rng = np.random.default_rng(seed)
    data_types = data.atac.cells["data_type"].to_numpy()
    peak_tfidf = compute_common_peak_tfidf(data.atac.counts, data_types)
    atac_lsi = lsi(TiledMatrix(peak_tfidf, overwrite=True), n_comps, rng=rng)
    del peak_tfidf

    genes = select_top_indices(compute_vst_variance(data.rna.counts), n_genes)
    expression = log_normalize(data.rna.counts, columns=genes)
    has_activity, activity_counts = data.activity_of(genes)
    rna = select_columns(expression, has_activity)
    activity = log_normalize(activity_counts)

    scaled_rna, scaled_activity = scale_features(rna), scale_features(activity)
    rna_cca, atac_cca = compute_cca(scaled_rna, scaled_activity, n_comps, rng=rng)
    top_genes = select_top_loading_genes(scaled_rna.T @ rna_cca + scaled_activity.T @ atac_cca)
    anchor_filter = AnchorFilter(rna[:, top_genes], activity[:, top_genes], k_filter)
    anchors = find_anchors(
        rna_cca, atac_cca, k_anchor=k_anchor, k_score=k_score, anchor_filter=anchor_filter
    )

    transfer = compute_anchor_weights(anchors, atac_lsi[:, 1:], len(data.rna), k=k_weight)
    embedding = transfer.compute_joint_pca(expression, n_comps, rng=rng)

    reversed_anchors = Anchors(anchors.query, anchors.reference, anchors.score)
    atac_weights = compute_anchor_weights(
        reversed_anchors, l2_normalize(rna_cca), len(data.atac), k=k_weight
    ).reference_weights
    return Result(
        embedding,
        imputed_rna=Imputation(
            data.atac.cells.index, data.rna.features.index, transfer.reference_weights
        ),
        imputed_atac=Imputation(data.rna.cells.index, data.atac.features.index, atac_weights),
    )
