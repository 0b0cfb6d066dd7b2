"""Multigrate: a variational autoencoder with a product of the two modalities' experts."""

from multiome_bench.blocks.features import extract_variable_features
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.devices import describe_device

METHOD = Method(
    title="Multigrate",
    summary="multigrate's autoencoder of variable genes and peaks, set as in its version 0.0.2.",
    layouts=("paired",),
    doi="10.1101/2022.03.16.484643",
    environment="multigrate",
    imports=("multigrate",),
    can_use_gpu=True,
    memory_mb=3000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 2000,
    n_peaks: int = 5000,
    n_latent: int = 15,
    max_epochs: int = 400,
    learning_rate: float = 5e-4,
) -> Result:
    """Train multigrate's autoencoder on the log-normalised variable genes and peaks.

    Parameters
    ----------
    data
        At least 20 paired cells.
    seed
        Seed of the model's initialisation and training.
    n_genes
        Number of variable genes, ranked by dispersion.
    n_peaks
        Number of variable peaks, ranked by dispersion.
    n_latent
        Number of latent dimensions.
    max_epochs
        Maximum number of training epochs. The KL term warms up over the first third.
    learning_rate
        Learning rate of the optimiser.
    """
    from multiome_bench.algorithms.deep.multigrate import fit_multigrate

    if len(data.cells) < 20:
        raise UnsuitableDataError(
            f"Multigrate requires at least 20 cells, since it holds out 10% for validation, but "
            f"found {len(data.cells)}"
        )
    views = (
        extract_variable_features(data.rna.counts, n_genes),
        extract_variable_features(data.atac.counts, n_peaks),
    )
    embedding = fit_multigrate(
        views, n_latent=n_latent, max_epochs=max_epochs, learning_rate=learning_rate, seed=seed
    )
    return Result(embedding, details={"device": describe_device()})
