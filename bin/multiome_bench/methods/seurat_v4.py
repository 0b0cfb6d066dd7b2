"""Seurat v4: a WNN reference of the multiome cells, onto which the other cells are mapped."""

import numpy as np

from multiome_bench.algorithms.seurat.reference_mapping import WnnReference
from multiome_bench.algorithms.seurat.sctransform import fit_sctransform
from multiome_bench.blocks.features import compute_common_peak_tfidf
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.products import TiledMatrix

METHOD = Method(
    title="Seurat v4",
    summary="WNN on the multiome cells; the others are mapped onto them by sPCA and sLSI.",
    layouts=("mosaic",),
    doi="10.1016/j.cell.2021.04.048",
    port_of="Seurat 4.3.0 and Signac 1.9.0",
    agreement=SCORE_AGREEMENT,
    embeds_in_umap=True,
    imputes=("rna", "atac"),
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 3000,
    n_comps: int = 50,
    n_neighbors: int = 20,
    k_anchor: int = 5,
    k_weight: int = 50,
) -> Result:
    """Build a WNN reference of the paired cells, and map the other cells onto its UMAP.

    Parameters
    ----------
    data
        Paired cells, and cells with one modality.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by the variance of their SCTransform residuals.
    n_comps
        Number of components of each PCA and LSI, supervised or not.
    n_neighbors
        Number of neighbours in the WNN graph, and in the projection of query cells onto its UMAP.
    k_anchor
        Number of neighbours among which mutual nearest neighbours are sought as anchors.
    k_weight
        Number of anchors that are weighted for each query cell.
    """
    rng = np.random.default_rng(seed)
    reference_tfidf, query_tfidf = map(compute_common_peak_tfidf, data.split(data.atac))
    reference_tfidf = TiledMatrix(reference_tfidf, overwrite=True)
    reference_rna, query_rna = data.split(data.rna)

    sct = fit_sctransform(reference_rna, rng=rng)
    genes = sct.select_variable_genes(n_genes)
    residuals = sct.scale_residuals(reference_rna, genes)
    rna_pca = compute_pca(residuals, n_comps, rng=rng)
    atac_lsi = lsi(reference_tfidf, n_comps, rng=rng)
    reference = WnnReference(
        rna_pca,
        atac_lsi,
        data.n_clusters,
        n_neighbors=n_neighbors,
        k_anchor=k_anchor,
        k_weight=k_weight,
        rng=rng,
    )
    scrna = reference.map_rna(residuals, sct.scale_query_residuals(query_rna, genes), n_comps)
    snatac = reference.map_atac(reference_tfidf, query_tfidf, n_comps)

    return reference.build_result(data, scrna, snatac, sct.correct_counts(reference_rna))
