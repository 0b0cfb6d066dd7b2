"""Seurat v4 integrate: the multiome samples are corrected towards each other before WNN."""

import numpy as np
from scipy.sparse import vstack

from multiome_bench.algorithms.seurat import sample_integration as integration
from multiome_bench.algorithms.seurat.count_models import fit_negative_binomial
from multiome_bench.algorithms.seurat.reference_mapping import WnnReference
from multiome_bench.algorithms.seurat.sctransform import fit_sctransform
from multiome_bench.blocks.batches import split_by_batch
from multiome_bench.blocks.features import compute_common_peak_tfidf, drop_rare_peaks
from multiome_bench.blocks.normalize import tfidf
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import select_rows

METHOD = Method(
    title="Seurat v4 integrate",
    summary="Seurat v4, after reciprocal PCA and LSI have aligned the multiome samples.",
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
    k_sample_anchor: int = 20,
) -> Result:
    """Integrate the paired cells' samples, build a WNN reference, and map the other cells onto it.

    Parameters
    ----------
    data
        Paired cells, and cells with one modality. The `batch` column defines the samples.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by the number of samples in which SCTransform selects them.
    n_comps
        Number of components of each PCA and LSI, supervised or not.
    n_neighbors
        Number of neighbours in the WNN graph, and in the projection of query cells onto its UMAP.
    k_anchor
        Number of neighbours among which anchors are sought, both between query and reference cells
        and between the samples' ATAC.
    k_weight
        Number of anchors that are weighted for each query cell.
    k_sample_anchor
        Number of neighbours among which anchors between the samples' RNA are sought.
    """
    rng = np.random.default_rng(seed)
    reference_rna, query_rna = data.split(data.rna)
    samples = split_by_batch(data.rna.cells["batch"][data.rna_is_paired].to_numpy())
    cell_order = np.argsort(np.concatenate(samples))
    sample_rna = [select_rows(reference_rna, rows) for rows in samples]
    del reference_rna

    # Integrate the samples' RNA by reciprocal PCA.
    models = [
        fit_sctransform(counts, fit_regression=fit_negative_binomial, rng=rng)
        for counts in sample_rna
    ]
    sample_models = list(zip(sample_rna, models, strict=True))
    genes = integration.select_shared_variable_genes(models, n_genes)
    sample_residuals = [sct.scale_residuals(counts, genes) for counts, sct in sample_models]
    anchors = integration.find_rpca_anchors(
        sample_residuals, n_comps, k_anchor=k_sample_anchor, rng=rng
    )
    residuals = integration.correct_samples(
        np.vstack(sample_residuals)[cell_order],
        samples,
        anchors,
        compute_embedding=lambda values: compute_pca(values, n_comps, rng=rng),
    )
    residuals -= residuals.mean(0)
    del sample_residuals

    # Integrate the samples' ATAC by reciprocal LSI.
    peak_counts = drop_rare_peaks(select_rows(data.atac.counts, data.atac_is_paired))
    anchors = integration.find_rlsi_anchors(
        peak_counts, samples, n_comps, k_anchor=k_anchor, rng=rng
    )
    reference_tfidf = TiledMatrix(tfidf(peak_counts, overwrite=True), overwrite=True)
    del peak_counts
    atac_lsi = integration.correct_samples(lsi(reference_tfidf, n_comps, rng=rng), samples, anchors)

    rna_pca = compute_pca(residuals, n_comps, rng=rng)
    reference = WnnReference(
        rna_pca,
        atac_lsi,
        data.n_clusters,
        n_neighbors=n_neighbors,
        k_anchor=k_anchor,
        k_weight=k_weight,
        rng=rng,
    )
    largest_sample_model = models[0]
    scrna = reference.map_rna(
        residuals, largest_sample_model.scale_query_residuals(query_rna, genes), n_comps
    )
    snatac = reference.map_atac(
        reference_tfidf,
        compute_common_peak_tfidf(select_rows(data.atac.counts, ~data.atac_is_paired)),
        n_comps,
    )

    expression = vstack([sct.correct_counts(counts) for counts, sct in sample_models], "csr")
    return reference.build_result(data, scrna, snatac, select_rows(expression, cell_order))
