"""MIDAS: a variational autoencoder that separates each cell's biological state from its batch."""

from functools import partial

import numpy as np

from multiome_bench.algorithms.deep.midas import Modality, fit_midas
from multiome_bench.blocks.batches import split_by_batch
from multiome_bench.blocks.features import select_genes_by_dispersion, select_top_indices
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import count_nonzero_per_column
from multiome_bench.utils.environments import call_in_environment

METHOD = Method(
    title="MIDAS",
    summary="scmidas's autoencoder of genes and peaks, which separates cell state from batch.",
    layouts=("mosaic", "paired"),
    doi="10.1038/s41587-023-02040-y",
    environment="midas",
    imports=("scmidas",),
    can_use_gpu=True,
    memory_mb=4000,
)

MIN_PAIRED_CELL_COUNT = 20
MIN_FEATURE_COUNT = 10


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 4000,
    n_peaks: int = 30_000,
    n_latent: int = 32,
    max_epochs: int = 2000,
    batch_size: int = 256,
    learning_rate: float = 1e-4,
    use_samples: bool = True,
) -> Result:
    """Train scmidas's model on the counts of variable genes and on binary peaks.

    Parameters
    ----------
    data
        At least 20 paired cells, with or without cells that have one modality.
    seed
        Seed of the model's initialisation and training.
    n_genes
        Number of variable genes, ranked by dispersion.
    n_peaks
        Number of peaks, ranked by the number of cells in which they are detected.
    n_latent
        Number of dimensions of the biological state.
    max_epochs
        Number of training epochs. An epoch samples equally many cells from each batch.
    batch_size
        Number of cells in a training step.
    learning_rate
        Learning rate of the autoencoder and of the discriminator.
    use_samples
        Whether each sample of a data type is a batch of the model. Otherwise each data type is one
        batch.
    """
    if (paired_count := data.rna_is_paired.sum()) < MIN_PAIRED_CELL_COUNT:
        raise UnsuitableDataError(
            f"MIDAS aligns the modalities through paired cells and requires at least "
            f"{MIN_PAIRED_CELL_COUNT}, but found {paired_count}"
        )
    genes = select_genes_by_dispersion(data.rna.counts, n_genes)
    peaks = select_top_indices(count_nonzero_per_column(data.atac.counts), n_peaks)
    if min(len(genes), len(peaks)) < MIN_FEATURE_COUNT:
        raise UnsuitableDataError(
            f"MIDAS requires at least {MIN_FEATURE_COUNT} variable genes and as many detected "
            f"peaks, but found {len(genes)} genes (n_genes={n_genes}) and {len(peaks)} peaks "
            f"(n_peaks={n_peaks})"
        )
    # Each chromosome has its own input and output layers.
    chromosomes = data.atac.features["chrom"].to_numpy(str)[peaks]
    peaks = peaks[np.lexsort((peaks, chromosomes))]
    chromosome_sizes = np.unique(chromosomes, return_counts=True)[1].tolist()

    rna_indices = np.arange(len(data.rna))
    atac_indices = data.cells.index.get_indexer(data.atac.cells.index)
    samples = data.cells["batch"].to_numpy() if use_samples else np.zeros(len(data.cells))
    paired_indices, rna_only_indices = (
        rna_indices[data.rna_is_paired],
        rna_indices[~data.rna_is_paired],
    )
    batches = np.zeros(len(data.cells), int)
    for indices in paired_indices, rna_only_indices, atac_indices[~data.atac_is_paired]:
        for sample_indices in split_by_batch(samples[indices]):
            batches[indices[sample_indices]] = batches.max() + 1

    fit = partial(
        fit_midas,
        Modality(data.rna.counts[:, genes], rna_indices),
        Modality(data.atac.counts[:, peaks], atac_indices),
        batches,
        chromosome_sizes,
        n_latent=n_latent,
        max_epochs=max_epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )
    embedding, device = call_in_environment("midas", "scmidas", fit)
    return Result(embedding, details={"device": device})
