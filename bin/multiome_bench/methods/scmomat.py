"""scMoMaT: a tri-factorisation of every batch's matrices, with shared feature factors."""

from functools import reduce

import numpy as np

from multiome_bench.blocks.batches import split_by_batch
from multiome_bench.blocks.clustering import cluster_leiden
from multiome_bench.blocks.features import select_genes_by_dispersion, select_top_indices
from multiome_bench.blocks.graphs import compute_connectivities
from multiome_bench.blocks.neighbors import find_neighbors
from multiome_bench.blocks.normalize import quantile_normalize_genes
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.genomics.activity import find_peak_gene_overlaps
from multiome_bench.numerics.devices import describe_device
from multiome_bench.numerics.sparse import count_nonzero_per_column, sum_columns, sum_rows
from multiome_bench.utils.typing import Array

METHOD = Method(
    title="scMoMaT",
    summary="scmomat's matrix tri-factorisation; snATAC cells get pseudo-RNA from open peaks.",
    layouts=("mosaic", "paired"),
    doi="10.1038/s41467-023-36066-2",
    needs_gene_positions=True,
    environment="scmomat",
    imports=("torch", "scmomat"),
    can_use_gpu=True,
    memory_mb=4000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 5000,
    n_paired_peaks: int = 25_000,
    n_factors: int = 30,
    n_steps: int = 4000,
    learning_rate: float = 0.01,
    use_samples: bool = True,
    n_neighbors: int = 30,
    resolution: float = 0.6,
) -> Result:
    """Embed the cells by scmomat's tri-factorisation of quantile-normalised RNA and binary peaks.

    Parameters
    ----------
    data
        Paired cells, with or without cells that have one modality. Gene coordinates are required.
    seed
        Seed of the model's initialisation and training.
    n_genes
        Number of variable genes of the paired and of the unpaired cells, ranked by dispersion. The
        model uses the intersection of the two sets.
    n_paired_peaks
        Number of peaks if all cells are paired, ranked by the number of cells in which they are
        detected. Otherwise the peaks are those that overlap the variable genes.
    n_factors
        Number of factors.
    n_steps
        Number of training steps.
    learning_rate
        Learning rate of the optimiser.
    use_samples
        Whether each sample of a data type is a batch of the model. Otherwise each data type is one
        batch.
    n_neighbors, resolution
        If all cells are paired, they are clustered as in the BC paper: by Leiden, on a graph of
        this many other cells. `resolution` is used only if `data.n_clusters` is None.
    """
    from multiome_bench.algorithms.deep.scmomat import fit_scmomat

    gene_sets = [
        select_genes_by_dispersion(counts, n_genes)
        for counts in data.split(data.rna)
        if counts.shape[0]
    ]
    genes = reduce(np.intersect1d, gene_sets)
    is_mosaic = len(data.atac_only) > 0 or len(data.rna_only) > 0
    if is_mosaic:
        genes = genes[data.rna.features["start"].to_numpy()[genes] >= 0]
        overlaps = find_peak_gene_overlaps(data.atac.features, data.rna.features.iloc[genes])
        peaks = np.flatnonzero(sum_rows(overlaps))
        has_peak = sum_columns(overlaps) > 0
        genes = genes[has_peak]
        overlaps = overlaps[peaks][:, has_peak]
    else:
        peaks = select_top_indices(count_nonzero_per_column(data.atac.counts), n_paired_peaks)
    gene_counts = data.rna.counts[:, genes]
    is_accessible = data.atac.counts[:, peaks] > 0

    def build_batch_matrices(rows: Array) -> dict[str, Array]:
        """Return the dense matrices of these rows of `data.cells`, which have one data type."""
        atac_rows = data.atac.cells.index.get_indexer(data.cells.index[rows])
        atac = {"atac": is_accessible[atac_rows].toarray()} if atac_rows[0] >= 0 else {}
        if rows[0] < len(data.rna):
            return {"rna": quantile_normalize_genes(gene_counts[rows].toarray()), **atac}
        # The pseudo-RNA of a snATAC cell marks the genes that overlap an accessible peak.
        return {"rna": (is_accessible[atac_rows] @ overlaps).toarray() > 0, **atac}

    samples = data.cells["batch"].to_numpy() if use_samples else np.zeros(len(data.cells))
    batches = [
        rows[sample_indices]
        for rows in data.cells.groupby("data_type", observed=True).indices.values()
        for sample_indices in split_by_batch(samples[rows])
    ]
    if min(*map(len, batches), len(genes), len(peaks)) < 10:
        raise UnsuitableDataError(
            f"scMoMaT samples 10% of the cells and features at each step, so it requires at least "
            f"10 cells per batch, 10 variable genes and 10 peaks, but found "
            f"{min(map(len, batches), default=0)} cells in the smallest batch, {len(genes)} genes "
            f"and {len(peaks)} peaks"
        )
    factors = fit_scmomat(
        [build_batch_matrices(rows) for rows in batches],
        K=n_factors,
        lr=learning_rate,
        n_steps=n_steps,
        seed=seed,
    )
    embedding = np.vstack(factors)[np.argsort(np.concatenate(batches))]
    details = {"device": describe_device()}
    if is_mosaic:
        return Result(embedding, details=details)
    graph = compute_connectivities(find_neighbors(embedding, n_neighbors + 1))
    clusters = cluster_leiden(graph, data.n_clusters, seed=seed, resolution=resolution)
    return Result(embedding, clusters, details=details)
