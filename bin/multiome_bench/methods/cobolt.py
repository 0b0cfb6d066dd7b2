"""Cobolt: a multimodal topic model, with unpaired cells mapped into the paired cells' space."""

from typing import TYPE_CHECKING

import numpy as np

from multiome_bench.blocks.features import select_cobolt_features
from multiome_bench.contract import Inputs, Method, Result, Share
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods._agreement import LOSS_AGREEMENT

if TYPE_CHECKING:
    from multiome_bench.algorithms.deep.cobolt import Modality
from multiome_bench.numerics.devices import describe_device

METHOD = Method(
    title="Cobolt",
    summary="A variational topic model with a product of experts; XGBoost maps unpaired cells.",
    layouts=("mosaic", "paired"),
    doi="10.1186/s13059-021-02556-z",
    port_of="Cobolt 1.0.1",
    agreement=LOSS_AGREEMENT,
    environment="cobolt",
    imports=("torch", "xgboost"),
    can_use_gpu=True,
    memory_mb=2000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_latent: int = 16,
    n_epochs: int = 20,
    learning_rate: float = 1e-3,
    batch_size: int = 128,
    lower_quantile: Share = 0.7,
    upper_quantile: Share = 0.99,
) -> Result:
    """Train the topic model, and predict the joint latent variables of the unpaired cells.

    Parameters
    ----------
    data
        Paired cells, with or without cells that have one modality.
    seed
        Seed of the model's initialisation and training.
    n_latent
        Number of topics, at least 2.
    n_epochs
        Number of training epochs.
    learning_rate
        Learning rate of the optimiser.
    batch_size
        Number of cells per minibatch, at least 2.
    lower_quantile, upper_quantile
        Quantiles of the features' total counts between which a feature is retained.
    """
    from multiome_bench.algorithms.deep.cobolt import fit_cobolt, predict_joint_latents

    paired_count = data.rna_is_paired.sum()
    if min(paired_count, n_latent, batch_size) < 2:
        raise UnsuitableDataError(
            f"Cobolt requires at least 2 multiome cells, n_latent >= 2 and batch_size >= 2, but "
            f"found {paired_count} multiome cells, n_latent={n_latent} and batch_size={batch_size}"
        )
    rna, atac = build_modalities(data, (lower_quantile, upper_quantile))
    fit = fit_cobolt(
        rna,
        atac,
        n_latent=n_latent,
        n_epochs=n_epochs,
        learning_rate=learning_rate,
        batch_size=batch_size,
        seed=seed,
    )
    latent = data.merge_rows(
        fit.joint_latents,
        predict_joint_latents(fit.modality_latents[0], rna.is_paired, fit.joint_latents),
        predict_joint_latents(fit.modality_latents[1], atac.is_paired, fit.joint_latents),
    )
    return Result(latent - latent.mean(1, keepdims=True), details={"device": describe_device()})


def build_modalities(data: Inputs, quantiles: tuple[float, float]) -> list[Modality]:
    """Return RNA and ATAC on the features that pass the filter in paired and in unpaired cells.

    `quantiles` are the lower and the upper bound on a feature's total count.
    """
    from multiome_bench.algorithms.deep.cobolt import Modality

    modalities = []
    for feature_type, assay, is_paired in (
        ("genes", data.rna, data.rna_is_paired),
        ("peaks", data.atac, data.atac_is_paired),
    ):
        masks = [
            select_cobolt_features(counts, quantiles)
            for counts in data.split(assay)
            if counts.shape[0]
        ]
        is_selected = np.all(masks, 0)
        if is_selected.sum() < 2:
            raise UnsuitableDataError(
                f"Cobolt requires at least 2 {feature_type} that pass its filter in both paired "
                f"and unpaired cells, but found {is_selected.sum()}; add cells or widen the filter "
                f"(lower_quantile={quantiles[0]}, upper_quantile={quantiles[1]})"
            )
        modalities.append(Modality(assay.counts[:, is_selected], is_paired))
    return modalities
