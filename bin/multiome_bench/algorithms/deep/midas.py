"""Training of the scmidas package's model.

Reference: He et al. 2024, doi:10.1038/s41587-023-02040-y. The imports of torch and scmidas are
local, because this module is also imported outside their environment.
"""

import random
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from multiome_bench.numerics.devices import describe_device
from multiome_bench.utils.typing import Array, Sparse


class Modality(NamedTuple):
    """One modality's input to MIDAS.

    Attributes
    ----------
    counts
        Raw counts, shape (n_modality_cells, n_features).
    cell_indices
        Each row's index among all cells, shape (n_modality_cells,). Paired cells have the same
        order in both modalities.
    """

    counts: Sparse
    cell_indices: Array


def fit_midas(
    rna: Modality,
    atac: Modality,
    batches: Array,
    chromosome_sizes: Sequence[int],
    *,
    n_latent: int,
    max_epochs: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
) -> tuple[Array, str]:
    """Train MIDAS, and return the posterior means of the biological state.

    Parameters
    ----------
    rna, atac
        The two modalities. The peaks are ordered by chromosome.
    batches
        Each cell's batch code, shape (n_cells,). The cells of a batch have the same modalities.
    chromosome_sizes
        Number of peaks on each chromosome.
    n_latent
        Number of dimensions of the biological state.
    max_epochs, batch_size, learning_rate
        Training settings. `learning_rate` applies to the autoencoder and to the discriminator.
    seed
        Seeds torch and the order of the batches.

    Returns
    -------
    latent
        Shape (n_cells, n_latent).
    device
        The description of the training device, which may differ from the calling environment's.
    """
    from anndata import AnnData
    from lightning.pytorch.callbacks import LambdaCallback
    from mudata import MuData
    from scmidas import load_config

    from multiome_bench.algorithms.deep.midas_model import FastMIDAS
    from multiome_bench.algorithms.deep.training import configure_training, log_epoch

    def build_adata(modality: Modality, name_prefix: str) -> Any:
        cells = pd.DataFrame(
            {"batch": batches[modality.cell_indices].astype(str)}, modality.cell_indices.astype(str)
        )
        adata = AnnData(csr_matrix(modality.counts), obs=cells)
        adata.var_names = name_prefix + adata.var_names
        return adata

    def log_loss(trainer: Any, _: Any) -> None:
        loss = float(trainer.callback_metrics["loss/net"])
        log_epoch("MIDAS", trainer.current_epoch + 1, max_epochs, loss)

    configs = load_config() | {"dim_c": n_latent, "lr_net": learning_rate, "lr_dsc": learning_rate}
    if len(chromosome_sizes) == 1:
        del configs["dims_before_enc_atac"], configs["dims_after_dec_atac"]

    # scmidas shuffles the batches with the global generator of `random`.
    random_state = random.getstate()
    random.seed(seed)
    try:
        with configure_training("MIDAS", seed) as device, TemporaryDirectory() as directory:
            mdata = MuData({"rna": build_adata(rna, "gene"), "atac": build_adata(atac, "peak")})
            FastMIDAS.setup_mudata(
                mdata, batch_key="batch", dims_x={"atac": list(chromosome_sizes)}
            )
            model = FastMIDAS(
                mdata,
                configs=configs,
                batch_size=batch_size,
                save_model_path=directory,
                n_save=max_epochs + 1,
            )
            model.train(
                max_epochs=max_epochs,
                accelerator=device.type,
                devices=1,
                callbacks=[LambdaCallback(on_train_epoch_end=log_loss)],
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
                logger=False,
            )
            latent = model.get_latent_representation(kind="c")
    finally:
        random.setstate(random_state)
    return latent[np.argsort(mdata.obs_names.astype(int))], describe_device()
