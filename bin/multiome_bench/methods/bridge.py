"""bridge: cells with peaks are matched to RNA states, from nearby genes and from each other."""

import numpy as np

from multiome_bench.algorithms.bridge import matching, prior, private, spaces
from multiome_bench.assay import Assay
from multiome_bench.blocks.clustering import cluster_by_merging
from multiome_bench.blocks.covariates import regress_out_depth, remove_batch_effects
from multiome_bench.blocks.normalize import l2_normalize
from multiome_bench.blocks.reduce import compute_truncated_svd
from multiome_bench.blocks.weighted_counts import WeightedCounts
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.utils.typing import Array

METHOD = Method(
    title="bridge",
    summary="LSI of all RNA cells; the snATAC cells are matched to it through nearby genes, paired "
    "cells and each other. It was designed by this benchmark's authors.",
    layouts=("unpaired", "mosaic"),
    needs_genes_if_unpaired=True,
    imputes=("rna", "atac"),
    accepts_packed_counts=True,
)

MIN_CELLS = 20
# Without genes near the peaks, the paired cells alone must start the matching.
MIN_PAIRED_CELLS = 20
# This many paired cells add the prior's weight to that of the peers' evidence.
PAIRED_CELLS_PER_PRIOR = 1000
MAX_SAMPLED_STATES = 4000
MAX_PRIOR_CELLS = 2000
# Only the leading components matter, and they converge first.
SVD_TOLERANCE = 0.1


def run(
    data: Inputs,
    *,
    seed: int,
    n_comps: int = 40,
    n_neighbors: int = 15,
    n_rounds: int = 3,
    n_donors: int = 150,
) -> Result:
    """Embed the cells with RNA by LSI, and match the snATAC cells to their states.

    Parameters
    ----------
    data
        Cells with RNA and cells with peaks, of which any number may be paired. Without the genes'
        coordinates, `MIN_PAIRED_CELLS` must be.
    seed
        Seed of all random steps.
    n_comps
        Number of LSI components of each modality.
    n_neighbors
        Number of neighbours over which each RNA cell is smoothed.
    n_rounds
        Number of rounds in which the cells with peaks learn from each other's matches.
    n_donors
        Number of cells that are averaged to impute each cell.
    """
    if min(len(data.rna), len(data.atac)) < MIN_CELLS:
        raise UnsuitableDataError(
            f"bridge requires at least {MIN_CELLS} cells with RNA and as many with peaks, but "
            f"found {len(data.rna)} and {len(data.atac)}"
        )
    is_paired = data.atac_is_paired
    peak_gene_weights = prior.build_peak_gene_weights(data.atac.features, data.rna.features)
    if not peak_gene_weights.nnz and is_paired.sum() < MIN_PAIRED_CELLS:
        raise UnsuitableDataError(
            f"bridge requires peaks within {prior.MAX_DISTANCE:,} bases of genes, or at least "
            f"{MIN_PAIRED_CELLS} multiome cells, but found no such peak and {is_paired.sum()} "
            "cells; give the annotation of the peaks' genome with --genes"
        )
    rng = np.random.default_rng(seed)

    def remove_covariates(scores: Array, values: WeightedCounts, assay: Assay) -> Array:
        return remove_batch_effects(
            regress_out_depth(scores, values.depths), assay.cells["batch"].to_numpy(), rng
        )

    def compute_lsi(values: WeightedCounts, assay: Assay) -> spaces.Components:
        eigenvalues, vectors = compute_truncated_svd(
            [values], n_comps + 1, rng, tolerance=SVD_TOLERANCE
        )
        scores = remove_covariates(vectors * np.sqrt(eigenvalues), values, assay)
        return spaces.compute_components(scores)

    # A first LSI shows which genes vary together, and a second one on those gives the states.
    gene_values = WeightedCounts(data.rna.counts).apply_damped_idf()
    gene_weights = spaces.compute_gene_weights(gene_values, compute_lsi(gene_values, data.rna))
    rna_lsi = compute_lsi(gene_values.scale_features(gene_weights), data.rna)
    states = spaces.smooth_over_neighbors(l2_normalize(rna_lsi.whitened), n_neighbors)
    del gene_values

    # The prior needs no paired cells: a peak points towards the states that express nearby genes.
    sampled_rows = rng.permutation(len(states))[:MAX_SAMPLED_STATES]
    genes = np.flatnonzero(gene_weights)
    loadings = prior.fit_gene_loadings(
        data.rna.counts, genes, states, sampled_rows[:MAX_PRIOR_CELLS]
    )
    loadings *= np.sqrt(gene_weights[genes])[:, None]
    peak_values = WeightedCounts(data.atac.counts).apply_damped_idf()
    prior_evidence = peak_values @ (peak_gene_weights[:, genes] @ loadings)
    prior_evidence = _normalize_block(remove_covariates(prior_evidence, peak_values, data.atac))

    # In each round, a cell gains the evidence of the matches of cells with similar peaks.
    squared_norms = peak_values.compute_squared_row_norms()
    atac_lsi = compute_lsi(peak_values, data.atac)
    sampled_states = states[sampled_rows]

    def match_cells(evidence: Array, cell_weights: Array) -> Array:
        targets = matching.match_by_direction(evidence, sampled_states, cell_weights)
        targets[is_paired] = states[data.rna_is_paired]
        return targets

    targets = match_cells(prior_evidence, np.ones(len(is_paired), np.float32))
    peer_evidence = np.zeros_like(prior_evidence)
    peer_weight = 1 + int(is_paired.sum()) / PAIRED_CELLS_PER_PRIOR
    for _ in range(n_rounds):
        peer_evidence = matching.compute_peer_evidence(
            peak_values.multiply_gram, squared_norms, targets
        )
        peer_evidence = remove_covariates(peer_evidence, peak_values, data.atac)
        peer_evidence = _normalize_block(matching.flatten_spectrum(peer_evidence, atac_lsi))
        cell_weights = matching.compute_composition_weights(targets, sampled_states, rng)
        targets = match_cells(prior_evidence + peer_weight * peer_evidence, cell_weights)
    evidence = np.hstack([prior_evidence, peer_evidence])
    positions = matching.compute_posterior_means(evidence, targets, sampled_states)
    positions[is_paired] = targets[is_paired]
    atac_states = l2_normalize(positions)

    # Each group that a gap separates in the peaks gets a dimension.
    memberships = private.find_groups(l2_normalize(atac_lsi.vectors * np.sqrt(atac_lsi.signal)))
    scrna_states = states[~data.rna_is_paired]
    scrna_memberships = private.estimate_memberships(
        memberships, atac_states, is_paired, scrna_states
    )
    atac_embedding = np.hstack([atac_states, memberships])
    embedding = data.merge_rows(
        atac_embedding[is_paired],
        np.hstack([scrna_states, scrna_memberships]),
        atac_embedding[~is_paired],
    )

    rna_weights = matching.build_donor_weights(positions[~is_paired], states, n_donors)
    atac_weights = matching.build_donor_weights(scrna_states, atac_states, n_donors)
    return Result(
        embedding,
        cluster_by_merging(embedding, data.n_clusters, seed=seed) if data.n_clusters else None,
        Imputation(data.atac_only, data.rna.features.index, rna_weights),
        Imputation(data.rna_only, data.atac.features.index, atac_weights),
        details={"n_genes": len(genes), "n_private_dimensions": memberships.shape[1]},
    )


def _normalize_block(evidence: Array) -> Array:
    return evidence / (np.linalg.norm(evidence) or 1)
