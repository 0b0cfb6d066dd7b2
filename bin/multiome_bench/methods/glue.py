"""GLUE: an autoencoder for each modality, aligned through a graph of genes and their peaks."""

import numpy as np

from multiome_bench.blocks.features import compute_vst_variance, mask_columns, select_top_indices
from multiome_bench.blocks.normalize import compute_glue_tfidf, compute_zscores, log_normalize
from multiome_bench.blocks.reduce import compute_left_singular_vectors, compute_pca
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.genomics.activity import find_peak_gene_overlaps
from multiome_bench.numerics.devices import describe_device
from multiome_bench.numerics.sparse import count_nonzero_per_column, sum_rows

METHOD = Method(
    title="GLUE",
    summary="scglue's autoencoders, aligned by a graph of genes and peaks and by an adversary.",
    layouts=("unpaired", "mosaic"),
    doi="10.1038/s41587-022-01284-4",
    needs_gene_positions=True,
    environment="glue",
    imports=("scglue",),
    can_use_gpu=True,
    memory_mb=3000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 2000,
    n_comps: int = 100,
    n_latent: int = 50,
    graph_weight: float = 0.02,
    alignment_weight: float = 0.05,
    learning_rate: float = 2e-3,
    max_epochs: int | None = None,
    use_samples: bool = True,
) -> Result:
    """Train scglue's model on the variable genes and the peaks that overlap them.

    Parameters
    ----------
    data
        At least 20 cells with RNA and 20 with ATAC, with gene coordinates. If some cells are
        paired, scglue's paired model adds losses that align their two encodings.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by Seurat's vst.
    n_comps
        Number of PCA and LSI components that the encoders receive.
    n_latent
        Number of latent dimensions.
    graph_weight
        Weight of the guidance graph's loss (scglue's `lam_graph`).
    alignment_weight
        Weight of the adversarial alignment loss (scglue's `lam_align`).
    learning_rate
        Learning rate of the optimiser.
    max_epochs
        Maximum number of epochs of pre-training, and of fine-tuning. If None, scglue derives it
        from the number of cells.
    use_samples
        Whether the model receives each cell's batch as a covariate.
    """
    from multiome_bench.algorithms.deep.glue import Modality, fit_glue

    if min(len(data.rna), len(data.atac)) < 20:
        raise UnsuitableDataError(
            f"GLUE requires at least 20 cells of each modality, but found {len(data.rna)} with RNA "
            f"and {len(data.atac)} with ATAC"
        )
    rng = np.random.default_rng(seed)
    gene_counts = mask_columns(data.rna.counts, count_nonzero_per_column(data.rna.counts) >= 3)
    genes = select_top_indices(compute_vst_variance(gene_counts), n_genes)
    expression = log_normalize(gene_counts, np.median(sum_rows(gene_counts)))[:, genes]
    rna_pca = compute_pca(compute_zscores(expression.toarray()), n_comps, rng=rng)
    atac_lsi = compute_left_singular_vectors(compute_glue_tfidf(data.atac.counts), n_comps, rng=rng)
    atac_lsi = compute_zscores(atac_lsi, axis=1)

    genes = genes[data.rna.features["start"].to_numpy()[genes] >= 0]
    edges = find_peak_gene_overlaps(data.atac.features, data.rna.features.iloc[genes])
    peak_mask = (sum_rows(edges) > 0) & (count_nonzero_per_column(data.atac.counts) > 0)
    if peak_mask.sum() < 2:
        raise UnsuitableDataError(
            f"GLUE requires at least 2 detected peaks that overlap the variable genes "
            f"(n_genes={n_genes}), but found {peak_mask.sum()}"
        )
    edges = edges[peak_mask]
    # Otherwise scglue would search for a negative edge of the only linked gene without end.
    if np.count_nonzero(count_nonzero_per_column(edges)) < 2:
        raise UnsuitableDataError(
            f"GLUE requires at least 2 variable genes (n_genes={n_genes}) that overlap a detected "
            f"peak, but found 1"
        )

    rna_batches, atac_batches = (
        assay.cells["batch"].to_numpy() if use_samples else np.zeros(len(assay))
        for assay in (data.rna, data.atac)
    )
    rna_latent, atac_latent = fit_glue(
        Modality(gene_counts[:, genes], rna_pca, rna_batches, data.rna.cells.index),
        Modality(data.atac.counts[:, peak_mask], atac_lsi, atac_batches, data.atac.cells.index),
        edges,
        n_latent=n_latent,
        lam_graph=graph_weight,
        lam_align=alignment_weight,
        lr=learning_rate,
        max_epochs=max_epochs,
        seed=seed,
    )
    # A paired cell is at the mean of its two encodings, as in the paired model's joint loss.
    rna_latent[data.rna_is_paired] += atac_latent[data.atac_is_paired]
    rna_latent[data.rna_is_paired] /= 2
    embedding = np.vstack([rna_latent, atac_latent[~data.atac_is_paired]])
    return Result(embedding, details={"device": describe_device()})
