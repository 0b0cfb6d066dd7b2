"""Training of the multigrate package's variational autoencoder.

Reference: Litinetskaya et al. 2022, doi:10.1101/2022.03.16.484643. The package is version 1.0,
configured with the settings of version 0.0.2.
"""

from collections.abc import Sequence

import multigrate
import numpy as np
import scvi
from anndata import AnnData

from multiome_bench.algorithms.deep.scvi_training import build_trainer_options
from multiome_bench.algorithms.deep.training import configure_training
from multiome_bench.utils.typing import Array


def fit_multigrate(
    modalities: Sequence[Array], *, n_latent: int, max_epochs: int, learning_rate: float, seed: int
) -> Array:
    """Train Multigrate with a mean squared error loss, and return the latent representation.

    Parameters
    ----------
    modalities
        Dense, normalised values of the same cells, RNA first, each of shape (n_cells, n_features).
    n_latent
        Number of latent dimensions.
    max_epochs
        Training stops earlier after 50 epochs without improvement. The KL weight is annealed over
        the first third of `max_epochs`.
    learning_rate
        The optimiser's learning rate.
    seed
        Seeds torch and the validation split.

    Returns
    -------
    Array
        Shape (n_cells, n_latent).
    """
    with configure_training("Multigrate", seed):
        # scvi-tools seeds the validation split from this setting.
        scvi.settings.seed = seed
        feature_counts = [values.shape[1] for values in modalities]
        adata = AnnData(np.hstack(modalities), uns={"modality_lengths": feature_counts})
        multigrate.model.MultiVAE.setup_anndata(
            adata, rna_indices_end=feature_counts[0], categorical_covariate_keys=[]
        )
        model = multigrate.model.MultiVAE(
            adata, z_dim=n_latent, losses=["mse"] * len(modalities), loss_coefs={"kl": 1e-6}
        )
        model.train(
            max_epochs=max_epochs,
            lr=learning_rate,
            early_stopping_patience=50,
            n_epochs_kl_warmup=max(max_epochs // 3, 1),
            **build_trainer_options("Multigrate"),
        )
        model.get_model_output()
    return adata.obsm["X_multigrate"]
