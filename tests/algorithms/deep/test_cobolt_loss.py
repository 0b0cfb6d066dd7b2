"""Cobolt's training loss against the ELBO of Gong et al. (2021), written with plain autograd."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from multiome_bench.algorithms.deep import cobolt
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.methods.cobolt import build_modalities

N_LATENT, N_EPOCHS, LEARNING_RATE = 8, 6, 0.01
# A constant replaces the reparameterisation noise, so that the loss is deterministic.
NOISE = 0.5


def compute_elbo_terms(experts, counts, dataset_ids):
    """Return the multinomial loss and the KL divergence, summed over cells and modalities."""
    prior_variance = (1 - 1 / N_LATENT) / (50 / N_LATENT)
    precision, weighted_mean = 1 / prior_variance, 0
    for expert, x in zip(experts, counts, strict=True):
        mean, log_variance = expert.encoder(x.log1p()).chunk(2, 1)
        precision = precision + 1 / log_variance.exp()
        weighted_mean = weighted_mean + mean / log_variance.exp()
    posterior = Normal(weighted_mean / precision, precision**-0.5)
    proportions = (posterior.loc + NOISE * posterior.scale).softmax(1)

    reconstruction = 0
    for expert, x in zip(experts, counts, strict=True):
        logits = (proportions @ expert.topics) * (1 + expert.slope[dataset_ids])
        logits = logits + expert.intercept[dataset_ids]
        reconstruction = reconstruction - (x * logits.log_softmax(1)).sum()
    return reconstruction, kl_divergence(posterior, Normal(0, prior_variance**0.5)).sum()


def train_reference_model(experts, modalities):
    """Return each epoch's loss over its three full-batch passes: ATAC, RNA and both."""
    counts = [torch.from_numpy(modality.counts.toarray()) for modality in modalities]
    is_paired = [torch.tensor(modality.is_paired) for modality in modalities]
    paired_counts = [x[mask] for x, mask in zip(counts, is_paired, strict=True)]
    passes = [([experts[i]], [counts[i]], is_paired[i].long()) for i in (1, 0)]
    passes.append((experts, paired_counts, torch.ones(len(paired_counts[0])).long()))

    optimizer = torch.optim.Adam(torch.nn.ModuleList(experts).parameters(), LEARNING_RATE)
    losses = np.zeros(N_EPOCHS)
    for epoch in range(N_EPOCHS):
        for pass_experts, pass_counts, dataset_ids in passes:
            reconstruction, divergence = compute_elbo_terms(pass_experts, pass_counts, dataset_ids)
            optimizer.zero_grad()
            (reconstruction + epoch / 30 * divergence).backward()
            optimizer.step()
            losses[epoch] += (reconstruction + divergence).item() / len(dataset_ids)
    return losses


def test_losses_equal_those_of_the_plain_elbo(monkeypatch):
    initial_experts = []
    expert_class = cobolt.Expert

    def build_and_copy_expert(*arguments):
        expert = expert_class(*arguments)
        initial_experts.append(deepcopy(expert))
        return expert

    monkeypatch.setattr(cobolt, "Expert", build_and_copy_expert)
    monkeypatch.setattr(torch, "randn_like", lambda tensor: torch.full_like(tensor, NOISE))
    data, _ = simulate_draw("multiome-guided", 50, 70, 100)
    modalities = build_modalities(data, (0.7, 0.99))
    fit = cobolt.fit_cobolt(
        *modalities,
        n_latent=N_LATENT,
        n_epochs=N_EPOCHS,
        learning_rate=LEARNING_RATE,
        batch_size=1000,
        seed=0,
    )

    expected = train_reference_model(initial_experts, modalities)
    assert expected[-1] < expected[0]
    assert fit.losses == pytest.approx(expected, rel=1e-4)
