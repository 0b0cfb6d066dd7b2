"""MultiVI: a variational autoencoder of genes and peaks, with one encoder for each."""

from math import isqrt

import numpy as np
import pandas as pd
from scipy.sparse import eye_array

from multiome_bench.assay import Assay
from multiome_bench.contract import Imputation, Inputs, Method, Result, Share
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.devices import describe_device
from multiome_bench.numerics.sparse import count_nonzero_per_column, encode_one_hot
from multiome_bench.utils.typing import Array, Sparse

METHOD = Method(
    title="MultiVI",
    summary="scvi-tools' variational autoencoder of genes and peaks, set as in its version 0.16.",
    layouts=("mosaic", "paired"),
    doi="10.1038/s41592-023-01909-9",
    environment="multivi",
    imports=("scvi",),
    imputes=("rna", "atac"),
    can_use_gpu=True,
    memory_mb=4000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    max_epochs: int = 500,
    learning_rate: float = 1e-4,
    batch_size: int = 128,
    min_cell_share: Share = 0.01,
    use_samples: bool = True,
) -> Result:
    """Train MultiVI, and impute each cell's missing modality with its decoders.

    Parameters
    ----------
    data
        Paired cells, with or without cells that have one modality. At least 10 cells are required.
    seed
        Seed of the model's initialisation and training.
    max_epochs
        Maximum number of training epochs.
    learning_rate
        Learning rate of the optimiser.
    batch_size
        Number of cells per minibatch.
    min_cell_share
        Minimum fraction of all cells in which a gene or a peak must be detected.
    use_samples
        Whether the model receives each cell's batch as a covariate.
    """
    from multiome_bench.algorithms.deep import multivi
    from multiome_bench.algorithms.deep.training import configure_training

    if len(data.cells) < 10:
        raise UnsuitableDataError(
            f"MultiVI requires at least 10 cells, since it holds out 10% for validation, but "
            f"found {len(data.cells)}"
        )
    gene_mask, gene_counts = select_common_features(data.rna, data.cells, min_cell_share)
    peak_mask, peak_counts = select_common_features(data.atac, data.cells, min_cell_share)
    cells = data.cells if use_samples else data.cells.assign(batch="all")

    with configure_training("MultiVI", seed):
        n_hidden = isqrt(gene_counts.shape[1] + peak_counts.shape[1])
        model = multivi.build_model(gene_counts, peak_counts, cells, n_hidden=n_hidden)
        multivi.train_model(
            model,
            max_epochs=max_epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            seed=seed,
        )
        latent = model.get_latent_representation()
        atac_only_rows = np.arange(len(data.rna), len(cells))
        rna_only_rows = np.flatnonzero(~data.rna_is_paired)
        gene_fractions = multivi.decode_expression_fractions(model, latent, atac_only_rows)
        logit_factors = multivi.decode_accessibility_logits(model, latent, rna_only_rows)

    identity = eye_array(gene_counts.shape[1], dtype=np.float32, format="csr")
    return Result(
        latent,
        imputed_rna=Imputation(
            data.atac_only, data.rna.features.index[gene_mask], gene_fractions, identity
        ),
        imputed_atac=Imputation(
            data.rna_only, data.atac.features.index[peak_mask], *logit_factors, logits=True
        ),
        details={"device": describe_device()},
    )


def select_common_features(
    assay: Assay, cells: pd.DataFrame, min_fraction: float
) -> tuple[Array, Sparse]:
    """Select the features of `assay` that are detected in at least `min_fraction` of `cells`.

    Returns
    -------
    feature_mask
        Shape (n_features,).
    counts
        Shape (len(cells), n_selected_features). Cells that are not in `assay` have rows of zeros.
    """
    min_cell_count = max(1, int(min_fraction * len(cells)))
    feature_mask = count_nonzero_per_column(assay.counts) >= min_cell_count
    if feature_mask.sum() < 2:
        raise UnsuitableDataError(
            f"MultiVI requires at least 2 features of each modality that are detected in at least "
            f"{min_cell_count} cells (min_cell_share={min_fraction}), but found "
            f"{feature_mask.sum()}"
        )
    row_mapping = encode_one_hot(cells.index.get_indexer(assay.cells.index), len(cells)).T.tocsr()
    return feature_mask, row_mapping @ assay.counts[:, feature_mask]
