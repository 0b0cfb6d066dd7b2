"""Calls of the maxfuse package's public interface, which its user installs separately.

Reference: Chen et al. 2024, doi:10.1038/s41587-023-01935-0. The settings are those of the authors'
analysis of 10x Multiome PBMCs. The import of maxfuse is local, because this module is also imported
outside its environment.
"""

from warnings import catch_warnings

import numpy as np

from multiome_bench.utils.typing import Array

METACELL_SIZE = 2
MAX_MATCHING_RATIO = 5
# maxfuse advises a lower matching ratio if a batch has no more RNA cells than this.
MIN_BATCH_SIZE = 1000
# A CCA with nearly as many dimensions as matched pairs reproduces any matching. The authors'
# analyses have about this many metacells for each RNA component.
METACELLS_PER_COMPONENT = 12
MIN_COMPONENT_COUNT = 5


def fit_maxfuse(
    expression: Array,
    activity: Array,
    atac_lsi: Array,
    *,
    n_comps: int,
    n_iterations: int,
    seed: int,
) -> Array:
    """Match RNA metacells to ATAC cells, and embed all cells by a CCA of the best matches.

    Parameters
    ----------
    expression, activity
        The scaled shared genes, shapes (n_rna_cells, n_genes) and (n_atac_cells, n_genes).
    atac_lsi
        Shape (n_atac_cells, n_lsi_comps).
    n_comps
        Maximum number of canonical components.
    n_iterations
        Number of rounds of CCA and matching.
    seed
        Seeds the batches, the clusterings and the SVDs.

    Returns
    -------
    Array
        Shape (n_rna_cells + n_atac_cells, at most n_comps), RNA cells first.
    """
    from maxfuse.model import Fusor

    matching_ratio = np.clip(
        METACELL_SIZE * len(activity) / MIN_BATCH_SIZE, METACELL_SIZE, MAX_MATCHING_RATIO
    )
    metacell_count = int(min(len(expression) / METACELL_SIZE, len(activity) / matching_ratio))
    max_rank = min(metacell_count // 2, expression.shape[1] - 1)
    rna_rank = min(
        200, max_rank, max(metacell_count // METACELLS_PER_COMPONENT, MIN_COMPONENT_COUNT)
    )
    atac_lsi = atac_lsi[:, : metacell_count // 2]

    # maxfuse's SVDs draw their start vectors from NumPy's global generator.
    random_state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        # maxfuse's dependencies emit deprecation warnings that a user cannot act on.
        with catch_warnings(action="ignore"):
            fusor = Fusor(expression, activity, expression, atac_lsi)
            fusor.split_into_batches(
                matching_ratio=matching_ratio,
                metacell_size=METACELL_SIZE,
                method="binning",
                seed=seed,
            )
            fusor.construct_graphs(
                svd_components1=min(30, max_rank),
                svd_components2=min(15, atac_lsi.shape[1] - 1),
                resolution1=2,
                resolution2=2,
                leiden_seed=seed,
            )
            shared_rank = min(20, max_rank)
            fusor.find_initial_pivots(
                wt1=0.7, wt2=0.7, svd_components1=shared_rank, svd_components2=shared_rank
            )
            fusor.refine_pivots(
                wt1=0.7,
                wt2=0.7,
                svd_components1=rna_rank,
                cca_components=min(n_comps, rna_rank, atac_lsi.shape[1]),
                n_iters=n_iterations,
            )
            fusor.filter_bad_matches(target="pivot", filter_prop=0.4)
            return np.vstack(fusor.get_embedding(expression, atac_lsi))
    finally:
        np.random.set_state(random_state)  # noqa: NPY002
