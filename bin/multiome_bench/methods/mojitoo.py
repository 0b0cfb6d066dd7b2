"""MOJITOO: the sums of the canonical variates of an RNA PCA and an ATAC LSI."""

import numpy as np

from multiome_bench.algorithms.mojitoo import MIN_PAIR_COUNT, sum_correlated_variates
from multiome_bench.algorithms.paired_reductions import compute_paired_reductions
from multiome_bench.contract import Inputs, Method, Result, Share
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods._agreement import SCORE_AGREEMENT

METHOD = Method(
    title="MOJITOO",
    summary="Canonical correlation of SCTransform's PCA and Signac's LSI.",
    layouts=("paired",),
    doi="10.1093/bioinformatics/btac220",
    port_of="MOJITOO 1.0",
    agreement=SCORE_AGREEMENT,
)
MIN_CELLS = 2 * (MIN_PAIR_COUNT + 1)


def run(
    data: Inputs, *, seed: int, n_genes: int = 3000, n_comps: int = 50, max_fdr: Share = 0.05
) -> Result:
    """Embed the cells by the components in which RNA and ATAC correlate significantly.

    Parameters
    ----------
    data
        Paired cells.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by the variance of their SCTransform residuals.
    n_comps
        Number of components of the PCA and of the LSI, whose first component is then dropped. It is
        limited to half the number of cells.
    max_fdr
        A pair of canonical variates is retained if its adjusted p-value is below this.
    """
    if len(data.rna) < MIN_CELLS:
        raise UnsuitableDataError(
            f"MOJITOO requires at least {MIN_CELLS} multiome cells, but found {len(data.rna)}"
        )
    # With more components, the two subspaces intersect and give correlations of 1 on any data.
    n_comps = min(n_comps, len(data.rna) // 2)
    rng = np.random.default_rng(seed)
    rna_pca, atac_lsi = compute_paired_reductions(data, n_genes, n_comps, rng=rng)
    embedding = sum_correlated_variates(rna_pca, atac_lsi[:, 1:], max_fdr=max_fdr)
    return Result(embedding, details={"n_components": embedding.shape[1]})
