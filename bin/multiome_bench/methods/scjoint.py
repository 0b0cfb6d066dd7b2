"""scJoint: transfer learning from labelled scRNA cells to the gene activity of ATAC cells."""

import numpy as np
from scipy.sparse import vstack

from multiome_bench.blocks.batches import MIN_BATCH_SIZE, split_by_batch
from multiome_bench.contract import Inputs, Method, Result, Share
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.devices import describe_device
from multiome_bench.utils.typing import Array

METHOD = Method(
    title="scJoint",
    summary="A linear encoder of binarised expression and gene activity, trained on the scRNA "
    "cells' labels and then on the labels that it transfers.",
    layouts=("unpaired",),
    doi="10.1038/s41587-021-01161-6",
    port_of="scJoint",
    agreement="Its loss and gradients equal the original's to rounding error.",
    needs_activity=True,
    needs_labels=True,
    environment="torch",
    imports=("torch",),
    can_use_gpu=True,
    memory_mb=1500,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_latent: int = 64,
    n_epochs: int = 20,
    learning_rate: float = 0.01,
    batch_size: int = 256,
    matched_fraction: Share = 0.8,
    center_weight: float = 1.0,
    n_neighbors: int = 30,
    use_samples: bool = True,
) -> Result:
    """Train on the labelled cells, transfer their labels, and train again on all cells.

    Parameters
    ----------
    data
        RNA and ATAC cells, with gene activity and the scRNA cells' labels.
    seed
        Seed of the initial weights and of the minibatches.
    n_latent
        Number of dimensions of the embedding, at least 2.
    n_epochs
        Number of epochs of each of the two training stages.
    learning_rate
        Initial learning rate of both stages.
    batch_size
        Number of cells per minibatch of each sample, at least 2.
    matched_fraction
        Fraction of the unlabelled cells that are pulled towards their most similar labelled cell.
    center_weight
        Weight of the loss that pulls each type to its centre in the last stage.
    n_neighbors
        Number of labelled cells that vote on a transferred label.
    use_samples
        Whether each sample supplies its own minibatches, so that samples are aligned too.
    """
    from multiome_bench.algorithms.deep.scjoint import Settings, fit_scjoint

    assert data.labels is not None
    type_count = data.labels.max(initial=-1) + 1
    if min(type_count, len(data.atac), n_latent, batch_size) < 2:
        raise UnsuitableDataError(
            "scJoint requires at least 2 types of labelled scRNA cells, 2 ATAC cells, n_latent >= "
            f"2 and batch_size >= 2, but found {type_count} types, {len(data.atac)} ATAC cells, "
            f"n_latent={n_latent} and batch_size={batch_size}"
        )
    has_activity, activity = data.activity_of(np.arange(len(data.rna.features)))
    counts = vstack([data.rna.counts[:, has_activity], activity], "csr")
    labels = np.concatenate([data.labels, np.full(len(data.atac), -1)])
    batches = data.cells["batch"].to_numpy() if use_samples else np.zeros(len(labels))

    def split_rows(rows: Array) -> list[Array]:
        return [rows[indices] for indices in split_by_batch(batches[rows])]

    queries = split_rows(np.arange(len(data.rna), len(labels)))
    # Each query has the same weight in the loss, so a few unlabelled RNA cells are only projected.
    if len(unlabelled_rows := np.flatnonzero(data.labels < 0)) >= MIN_BATCH_SIZE:
        queries += split_rows(unlabelled_rows)
    settings = Settings(
        n_latent, n_epochs, learning_rate, batch_size, matched_fraction, center_weight, n_neighbors
    )
    references = split_rows(np.flatnonzero(labels >= 0))
    embedding = fit_scjoint(counts, labels, references, queries, settings, seed)
    return Result(embedding, details={"device": describe_device()})
