"""scJoint (Lin et al. 2022): a linear encoder of binarised genes that is trained on labelled RNA.

A *reference* is a batch of labelled cells, and a *query* is a batch of unlabelled ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from multiome_bench.algorithms.deep.device_counts import DeviceCounts
from multiome_bench.algorithms.deep.training import apply_wide_layer, configure_training, log_epoch
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import build_csr_from_rows, iter_chunks
from multiome_bench.utils.typing import Array, Sparse

MOMENTUM = 0.9
L1_WEIGHT = 0.1
# The learning rate is divided by 10 after each run of this many epochs.
DECAY_EPOCHS = 20
# Keeps the loss finite for a minibatch of identical cells.
MIN_SPREAD = 1e-6


@dataclass(frozen=True)
class Settings:
    """The parameters of `methods.scjoint.run` that training uses."""

    n_latent: int
    n_epochs: int
    learning_rate: float
    batch_size: int
    matched_fraction: float
    center_weight: float
    n_neighbors: int


class Model(nn.Module):
    """The encoder, the classifier, and a fixed random centre for each cell type."""

    centers: Tensor

    def __init__(self, gene_count: int, type_count: int, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = nn.Linear(gene_count, settings.n_latent)
        self.classifier = nn.Linear(settings.n_latent, type_count)
        self.register_buffer("centers", torch.randn(type_count, settings.n_latent))

    def encode_rows(self, is_detected: DeviceCounts, rows: Array) -> Tensor:
        """Return the latents of these rows of binarised counts, with shape (n_rows, n_latent)."""
        return apply_wide_layer(self.encoder, is_detected.densify_rows(rows))

    def compute_loss(
        self,
        references: Sequence[tuple[Tensor, Tensor]],
        queries: Sequence[tuple[Tensor, Tensor | None]],
    ) -> Tensor:
        """Return the loss of a minibatch of (latents, labels) from each reference and query.

        The queries have no labels in stage 1, and transferred labels in stage 3.
        """
        labelled_queries = [(latents, labels) for latents, labels in queries if labels is not None]
        terms = [L1_WEIGHT * parameter.abs().mean() for parameter in self.parameters()]
        for group in (references, queries):
            terms += [_compute_reduction_loss(latents) / len(group) for latents, _ in group]

        directions = functional.normalize(torch.cat([latents for latents, _ in references]))
        for latents, _ in queries:
            similarities = (functional.normalize(latents) @ directions.T).max(1).values
            matched_count = max(int(self.settings.matched_fraction * len(latents)), 1)
            terms.append(-similarities.topk(matched_count).values.mean() / len(queries))

        # The original averages over cells × types, with zeros for all but a cell's own type.
        center_weight = self.settings.center_weight / len(self.centers) if labelled_queries else 0
        for group in (references, labelled_queries):
            for latents, labels in group:
                cross_entropy = functional.cross_entropy(self.classifier(latents), labels)
                distance = (latents - self.centers[labels]).norm(dim=1).mean()
                terms.append((cross_entropy + center_weight * distance) / len(group))
        return torch.stack(terms).sum()

    @torch.no_grad()
    def embed_counts(self, is_detected: DeviceCounts) -> Array:
        """Return the latents of all cells, scaled to unit length."""
        rows = np.arange(is_detected.shape[0])
        latents = torch.cat(
            [
                self.encode_rows(is_detected, rows[chunk])
                for chunk in iter_chunks(*is_detected.shape)
            ]
        )
        return functional.normalize(latents).cpu().numpy()


def _compute_reduction_loss(latents: Tensor) -> Tensor:
    """The paper's NNDR loss, which favours uncorrelated, widely spread and small coordinates."""
    spread = (latents - latents.mean(0)).abs().mean().clamp(min=MIN_SPREAD)
    return torch.cov(latents.T).triu(1).abs().mean() + 1 / spread + latents.abs().mean()


def fit_scjoint(
    counts: Sparse,
    labels: Array,
    references: Sequence[Array],
    queries: Sequence[Array],
    settings: Settings,
    seed: int,
) -> Array:
    """Run the three stages, and return the embedding with shape (n_cells, n_latent).

    Parameters
    ----------
    counts
        Expression and gene activity, with shape (n_cells, n_genes).
    labels
        Codes from 0 with shape (n_cells,), and −1 for an unlabelled cell.
    references, queries
        The row indices of each batch of labelled and of unlabelled cells to train on.
    settings, seed
        The parameters, and the seed of the initial weights and of the minibatches.
    """
    rng = np.random.default_rng(seed)
    with configure_training("scJoint", seed) as device:
        is_detected = DeviceCounts(counts > 0, device)

        def train_and_embed(stage: int, stage_labels: Array) -> Array:
            # As in the original, stage 3 starts from new weights.
            model = Model(counts.shape[1], labels.max() + 1, settings).to(device)
            _train_model(model, is_detected, stage_labels, references, queries, rng, stage=stage)
            return model.embed_counts(is_detected)

        embedding = train_and_embed(1, labels)
        return train_and_embed(3, _transfer_labels(embedding, labels, settings.n_neighbors))


def _transfer_labels(embedding: Array, labels: Array, n_neighbors: int) -> Array:
    """Stage 2: give each unlabelled cell the most frequent label of its nearest labelled cells."""
    is_labelled = labels >= 0
    indices = find_neighbors(embedding[is_labelled], n_neighbors, embedding[~is_labelled]).indices
    votes = build_csr_from_rows(
        labels[is_labelled][indices], np.ones(indices.shape, np.float32), labels.max() + 1
    )
    transferred = labels.copy()
    transferred[~is_labelled] = votes.toarray().argmax(1)
    return transferred


def _train_model(
    model: Model,
    is_detected: DeviceCounts,
    labels: Array,
    references: Sequence[Array],
    queries: Sequence[Array],
    rng: np.random.Generator,
    *,
    stage: int,
) -> None:
    settings = model.settings
    optimizer = torch.optim.SGD(model.parameters(), settings.learning_rate, MOMENTUM)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, DECAY_EPOCHS, 0.1)
    step_count = max(sum(map(len, queries)) // settings.batch_size, 1)

    def sample_minibatch(batch_rows: Array) -> tuple[Tensor, Tensor]:
        rows = rng.choice(batch_rows, settings.batch_size)
        latents = model.encode_rows(is_detected, rows)
        return latents, torch.as_tensor(labels[rows], device=latents.device)

    for epoch in range(1, settings.n_epochs + 1):
        total_loss = 0.0
        for _ in range(step_count):
            loss = model.compute_loss(
                [sample_minibatch(rows) for rows in references],
                [
                    (latents, transferred if stage == 3 else None)
                    for latents, transferred in map(sample_minibatch, queries)
                ],
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total_loss += loss.item()
        if not np.isfinite(total_loss):
            raise UnsuitableDataError(
                f"scJoint's loss is not finite in epoch {epoch} of stage {stage}; lower "
                f"learning_rate={settings.learning_rate}"
            )
        scheduler.step()
        log_epoch(f"scJoint, stage {stage}", epoch, settings.n_epochs, total_loss / step_count)
