"""Seurat's batch correction of several samples by reciprocal anchors.

Reference: Stuart et al. 2019, doi:10.1016/j.cell.2019.05.031.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage

from multiome_bench.algorithms.seurat.anchors import K_SCORE, Anchors, find_reciprocal_anchors
from multiome_bench.algorithms.seurat.sctransform import SCTransform
from multiome_bench.algorithms.seurat.transfer import compute_anchor_weights
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.blocks.normalize import tfidf
from multiome_bench.blocks.reduce import Reduction, fit_lsi, fit_pca
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.numerics.sparse import select_rows, sum_columns
from multiome_bench.utils.typing import Array, Sparse

# The keys are (reference sample index, query sample index), in the order of `combinations`.
type AnchorsBySamplePair = Mapping[tuple[int, int], Anchors]


def select_shared_variable_genes(models: Sequence[SCTransform], n_genes: int) -> Array:
    """Select variable genes among those that are modelled in every sample.

    Parameters
    ----------
    models
        One fit per sample, all on the same columns.
    n_genes
        Maximum number of genes, both per sample and in the result.

    Returns
    -------
    Array
        Column indices, in descending order of the number of samples in which the gene is
        variable, then in ascending order of its median rank in those samples.
    """
    variable_genes = [model.select_variable_genes(n_genes) for model in models]
    ranks = pd.concat(pd.Series(range(len(genes)), genes) for genes in variable_genes)
    rank_summary = ranks.groupby(level=0).agg(["size", "median"])
    for model in models:
        rank_summary = rank_summary[rank_summary.index.isin(model.model.genes)]
    rank_summary = rank_summary.sort_values(["size", "median"], ascending=[False, True])
    return rank_summary.index[:n_genes].to_numpy()


def find_rpca_anchors(
    residuals: Sequence[Array], n_comps: int, *, k_anchor: int, rng: np.random.Generator
) -> AnchorsBySamplePair:
    """Find anchors between all pairs of samples by reciprocal PCA.

    Parameters
    ----------
    residuals
        Each sample's centred residuals of the same genes, shape (n_sample_cells, n_genes).
    n_comps
        Number of principal components per sample.
    k_anchor
        Number of neighbours among which a pair must be mutual.

    Returns
    -------
    AnchorsBySamplePair
        Row indices are relative to each sample. A single sample gives an empty mapping.
    """
    if len(residuals) < 2:
        return {}
    fits = [fit_pca(sample_residuals, n_comps, rng=rng) for sample_residuals in residuals]
    return _find_pairwise_anchors(fits, lambda sample, axes: residuals[sample] @ axes, k_anchor)


def find_rlsi_anchors(
    counts: Sparse,
    sample_rows: Sequence[Array],
    n_comps: int,
    *,
    k_anchor: int,
    rng: np.random.Generator,
) -> AnchorsBySamplePair:
    """Find anchors between all pairs of samples by reciprocal LSI.

    Each sample's TF-IDF uses the peaks that have more than 5 counts in that sample.

    Parameters
    ----------
    counts
        Peak counts, shape (n_cells, n_peaks).
    sample_rows
        Each sample's row indices in `counts`.
    n_comps
        Number of LSI components per sample, including the first, which is dropped.
    k_anchor
        Number of neighbours among which a pair must be mutual.

    Returns
    -------
    AnchorsBySamplePair
        Row indices are relative to each sample. A single sample gives an empty mapping.
    """
    if len(sample_rows) < 2:
        return {}

    def compute_sample_tfidf(rows: Array) -> TiledMatrix:
        sample_counts = select_rows(counts, rows)
        weighted = tfidf(sample_counts, sum_columns(sample_counts) > 5, overwrite=True)
        return TiledMatrix(weighted, overwrite=True)

    tfidf_matrices = [compute_sample_tfidf(rows) for rows in sample_rows]
    fits = [fit_lsi(matrix, n_comps, rng=rng) for matrix in tfidf_matrices]
    fits = [Reduction(embedding[:, 1:], projection[:, 1:]) for embedding, projection in fits]

    def project_sample(sample: int, axes: Array) -> Array:
        projected = tfidf_matrices[sample] @ axes
        return projected - projected.mean(0)

    return _find_pairwise_anchors(fits, project_sample, k_anchor)


def _find_pairwise_anchors(
    fits: Sequence[Reduction], project_sample: Callable[[int, Array], Array], k_anchor: int
) -> AnchorsBySamplePair:
    """Find reciprocal anchors. `project_sample` takes a sample index and a `projection`."""
    neighbors = [find_neighbor_indices(fit.embedding, K_SCORE) for fit in fits]

    def find_pair_anchors(reference: int, query: int) -> Anchors:
        return find_reciprocal_anchors(
            (fits[reference].embedding, fits[query].embedding),
            (
                project_sample(reference, fits[query].projection),
                project_sample(query, fits[reference].projection),
            ),
            (neighbors[reference], neighbors[query]),
            k_anchor=k_anchor,
        )

    return {pair: find_pair_anchors(*pair) for pair in combinations(range(len(fits)), 2)}


def correct_samples(
    values: Array,
    sample_rows: Sequence[Array],
    anchors: AnchorsBySamplePair,
    *,
    compute_embedding: Callable[[Array], Array] = lambda merged_values: merged_values,
    k_weight: int = 100,
) -> Array:
    """Merge the samples hierarchically, and correct the smaller group at each merge.

    The merge order is a complete-linkage clustering. The distance between two samples is the
    cell count of the smaller one divided by their anchor count.

    Parameters
    ----------
    values
        Shape (n_cells, n_features).
    sample_rows
        Each sample's row indices in `values`.
    anchors
        The result of `find_rpca_anchors` or `find_rlsi_anchors`.
    compute_embedding
        Maps the stacked values of two groups to the embedding in which anchors are weighted.
    k_weight
        Number of anchors weighted per cell.

    Returns
    -------
    Array
        A corrected copy of `values`.
    """
    corrected = values.copy()
    if not anchors:
        return corrected
    sample_distances, reference_rows, query_rows, pair_scores = [], [], [], []
    for (reference, query), pair_anchors in anchors.items():
        smaller_size = min(len(sample_rows[reference]), len(sample_rows[query]))
        sample_distances.append(smaller_size / len(pair_anchors.score))
        reference_rows.append(sample_rows[reference][pair_anchors.reference])
        query_rows.append(sample_rows[query][pair_anchors.query])
        pair_scores.append(pair_anchors.score)
    # Either sample of a pair can be the query of a merge, so anchors are listed in both directions.
    source_rows = np.concatenate(reference_rows + query_rows)
    target_rows = np.concatenate(query_rows + reference_rows)
    scores = np.concatenate(pair_scores + pair_scores)

    groups = list(sample_rows)
    for first, second in linkage(sample_distances, "complete")[:, :2].astype(int):
        reference_group, query_group = sorted(
            (groups[first], groups[second]), key=len, reverse=True
        )
        reference_indices = pd.Index(reference_group).get_indexer(source_rows)
        query_indices = pd.Index(query_group).get_indexer(target_rows)
        joins_groups = (reference_indices >= 0) & (query_indices >= 0)
        group_anchors = Anchors(
            reference_indices[joins_groups], query_indices[joins_groups], scores[joins_groups]
        )
        merged_group = np.append(reference_group, query_group)
        groups.append(merged_group)
        n_reference = len(reference_group)
        weights = compute_anchor_weights(
            group_anchors,
            compute_embedding(corrected[merged_group])[n_reference:],
            n_reference,
            k=k_weight,
        )
        corrected[query_group] = weights.correct_query(
            corrected[query_group], corrected[reference_group]
        )
    return corrected
