"""Cobolt's multimodal topic model, and its mapping of unpaired cells to the joint latent space.

Reference: Gong et al. 2021, doi:10.1186/s13059-021-02556-z. Unlike in the original, latents are
computed with batch normalisation in evaluation mode.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from xgboost import XGBRegressor

from multiome_bench.algorithms.deep.device_counts import DeviceCounts
from multiome_bench.algorithms.deep.training import (
    apply_wide_layer,
    configure_training,
    log_epoch,
    multiply_matrices,
)
from multiome_bench.utils.typing import Array, Sparse

HIDDEN_LAYER_SIZES = 128, 64
KL_ANNEALING_EPOCHS = 30


class Modality(NamedTuple):
    """One modality's input to Cobolt.

    Attributes
    ----------
    counts
        Shape (n_cells, n_features).
    is_paired
        Mask of the paired cells, shape (n_cells,). They have the same order in both modalities.
    """

    counts: Sparse
    is_paired: Array


class CoboltFit(NamedTuple):
    """The result of `fit_cobolt`.

    Attributes
    ----------
    joint_latents
        Posterior means of the paired cells from both modalities, shape (n_paired, n_latent).
    modality_latents
        Posterior means from RNA alone and from ATAC alone, each for all cells of that modality,
        shape (n_cells, n_latent).
    losses
        For each epoch, the negative ELBO per cell, summed over the ATAC, RNA and joint passes.
    """

    joint_latents: Array
    modality_latents: list[Array]
    losses: list[float]


class _MultinomialLoss(torch.autograd.Function):
    """The cross-entropy between `counts` and softmax(weights @ basis).

    The loss and its gradients are computed in one buffer of shape (n_cells, n_features).
    """

    @staticmethod
    def forward(ctx: Any, weights: Tensor, basis: Tensor, counts: Tensor) -> Tensor:
        logits = multiply_matrices(weights, basis)
        logits -= logits.amax(1, keepdim=True)
        weighted_logit_sum = logits.ravel() @ counts.ravel()
        depth = counts.sum(1)
        normalizer = logits.exp_().sum(1)
        grad_logits = logits.mul_((depth / normalizer)[:, None]).sub_(counts)
        ctx.save_for_backward(
            multiply_matrices(grad_logits, basis.T), multiply_matrices(weights.T, grad_logits)
        )
        return depth @ normalizer.log() - weighted_logit_sum

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None]:
        grad_weights, grad_basis = ctx.saved_tensors
        return grad_output * grad_weights, grad_output * grad_basis, None


class Expert(nn.Module):
    """One modality's encoder and decoder: a factor of the product of experts.

    The decoder has a slope and an intercept per feature for each of two data sets: the unpaired
    cells (index 0) and the paired cells (index 1).
    """

    def __init__(self, n_features: int, n_latent: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for n_inputs, n_outputs in pairwise((n_features, *HIDDEN_LAYER_SIZES)):
            layers += [nn.Linear(n_inputs, n_outputs), nn.BatchNorm1d(n_outputs), nn.LeakyReLU()]
        self.encoder = nn.Sequential(*layers, nn.Linear(HIDDEN_LAYER_SIZES[-1], 2 * n_latent))
        self.topics = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_latent, n_features)))
        self.intercept = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2, n_features)))
        self.slope = nn.Parameter(torch.rand(2, n_features))

    def encode_counts(self, counts: Tensor) -> Tensor:
        """Map (n_cells, n_features) counts to means and log variances, (n_cells, 2 · n_latent)."""
        input_layer, *remaining_layers = self.encoder
        assert isinstance(input_layer, nn.Linear)
        return nn.Sequential(*remaining_layers)(apply_wide_layer(input_layer, counts.log1p()))

    def compute_reconstruction_loss(
        self, topic_proportions: Tensor, counts: Tensor, dataset_indices: Tensor
    ) -> Tensor:
        """Compute the multinomial cross-entropy, summed over the cells.

        Parameters
        ----------
        topic_proportions
            Shape (n_cells, n_latent).
        counts
            Shape (n_cells, n_features).
        dataset_indices
            0 or 1 for each cell, shape (n_cells,).
        """
        # The topics of both data sets are stacked, so one matrix product decodes all cells.
        indicators = functional.one_hot(dataset_indices, 2).to(topic_proportions.dtype)
        topic_weights = (indicators[:, :, None] * topic_proportions[:, None]).flatten(1)
        weights = torch.cat([topic_weights, indicators], 1)
        basis = torch.cat([((1 + self.slope[:, None]) * self.topics).flatten(0, 1), self.intercept])
        return _MultinomialLoss.apply(weights, basis, counts)  # type: ignore[no-untyped-call]


class _ExpertInput(NamedTuple):
    """An expert, its modality's counts and mask of paired cells, and the rows of a pass."""

    expert: Expert
    counts: DeviceCounts
    is_paired: Array
    rows: Array


# One input for a single-modality pass, or two with corresponding rows for the joint pass.
type _TrainingPass = Sequence[_ExpertInput]


def fit_cobolt(
    rna: Modality,
    atac: Modality,
    *,
    n_latent: int,
    n_epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
) -> CoboltFit:
    """Train the model, and compute the posterior means.

    Each epoch has three passes: all cells with ATAC, all cells with RNA, and the paired cells with
    both modalities. The KL weight rises linearly from 0 to 1 over `KL_ANNEALING_EPOCHS` epochs.

    Parameters
    ----------
    rna, atac
        The two modalities, with at least 2 paired cells.
    n_latent
        Number of topics.
    n_epochs
        Number of epochs. There is no early stopping.
    learning_rate
        Adam's learning rate.
    batch_size
        Number of cells per minibatch, at least 2.
    seed
        Seeds torch and the order of the cells.
    """
    # The Laplace approximation of a Dirichlet prior with α = 50 / n_latent.
    prior_variance = (1 - 1 / n_latent) * n_latent / 50
    with configure_training("Cobolt", seed) as device:
        rna_expert = Expert(rna.counts.shape[1], n_latent)
        atac_expert = Expert(atac.counts.shape[1], n_latent)
        model = nn.ModuleList([rna_expert, atac_expert]).to(device)
        optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
        rna_pass, atac_pass = (
            [
                _ExpertInput(
                    expert, DeviceCounts(counts, device), is_paired, np.arange(len(is_paired))
                )
            ]
            for expert, (counts, is_paired) in ((rna_expert, rna), (atac_expert, atac))
        )
        joint_pass = [
            all_cells._replace(rows=np.flatnonzero(all_cells.is_paired))
            for all_cells in (*rna_pass, *atac_pass)
        ]

        def compute_posterior(
            inputs: _TrainingPass, batch: Array
        ) -> tuple[Tensor, Tensor, list[Tensor]]:
            """Return the mean and variance of the product of prior and experts, and the counts."""
            batch_counts = [counts.densify_rows(rows[batch]) for _, counts, _, rows in inputs]
            encodings = [
                expert.encode_counts(counts)
                for (expert, *_), counts in zip(inputs, batch_counts, strict=True)
            ]
            means, log_variances = torch.stack(encodings).chunk(2, -1)
            precisions = (-log_variances).exp()
            variance = 1 / (1 / prior_variance + precisions.sum(0))
            return (means * precisions).sum(0) * variance, variance, batch_counts

        def train_batch(inputs: _TrainingPass, batch: Array, kl_weight: float) -> float:
            """Take one optimiser step, and return the batch's loss at a KL weight of 1."""
            mean, variance, batch_counts = compute_posterior(inputs, batch)
            topic_proportions = (mean + variance.sqrt() * torch.randn_like(mean)).softmax(1)
            variance_ratio = variance / prior_variance
            kl_divergence = (
                variance_ratio + mean**2 / prior_variance - 1 - variance_ratio.log()
            ).sum() / 2
            reconstruction_losses = []
            for (expert, _, is_paired, rows), counts in zip(inputs, batch_counts, strict=True):
                dataset_indices = torch.tensor(is_paired[rows[batch]]).long().to(device)
                reconstruction_losses.append(
                    expert.compute_reconstruction_loss(topic_proportions, counts, dataset_indices)
                )
            reconstruction_loss = sum(reconstruction_losses)
            optimizer.zero_grad()
            (reconstruction_loss + kl_weight * kl_divergence).backward()
            optimizer.step()
            return (reconstruction_loss + kl_divergence).item()

        rng = np.random.default_rng(seed)
        losses = []
        for epoch in range(n_epochs):
            kl_weight = min(epoch / KL_ANNEALING_EPOCHS, 1)
            epoch_loss = 0.0
            for inputs in (atac_pass, rna_pass, joint_pass):
                order = rng.permutation(len(inputs[0].rows))
                for batch in _split_into_batches(order, batch_size):
                    epoch_loss += train_batch(inputs, batch, kl_weight) / len(order)
            losses.append(epoch_loss)
            log_epoch("Cobolt", epoch + 1, n_epochs, epoch_loss)

        @torch.no_grad()
        def compute_posterior_means(inputs: _TrainingPass) -> Array:
            batches = _split_into_batches(np.arange(len(inputs[0].rows)), batch_size)
            means = [compute_posterior(inputs, batch)[0] for batch in batches]
            return torch.cat(means).cpu().numpy()

        model.eval()
        return CoboltFit(
            compute_posterior_means(joint_pass),
            [compute_posterior_means(rna_pass), compute_posterior_means(atac_pass)],
            losses,
        )


def predict_joint_latents(modality_latents: Array, is_paired: Array, joint_latents: Array) -> Array:
    """Predict the unpaired cells' joint latents with XGBoost, trained on the paired cells.

    Parameters
    ----------
    modality_latents
        Posterior means from one modality, shape (n_cells, n_latent).
    is_paired
        Mask of shape (n_cells,).
    joint_latents
        Shape (n_paired, n_latent).

    Returns
    -------
    Array
        Shape (n_cells − n_paired, n_latent).
    """
    if is_paired.all():
        return joint_latents[:0]
    # XGBoost fits a separate regressor for each target column.
    regressor = XGBRegressor(n_jobs=torch.get_num_threads())
    regressor.fit(modality_latents[is_paired], joint_latents)
    return regressor.predict(modality_latents[~is_paired])


def _split_into_batches(indices: Array, batch_size: int) -> list[Array]:
    """Split `indices`. A remainder of 1 joins the last batch, since batch norm requires 2 cells."""
    return np.split(indices, range(batch_size, len(indices) - 1, batch_size))
