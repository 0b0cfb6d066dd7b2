"""The reductions of RNA and of ATAC that WNN and MOJITOO combine."""

import numpy as np

from multiome_bench.algorithms.seurat.sctransform import fit_sctransform
from multiome_bench.blocks.features import compute_common_peak_tfidf
from multiome_bench.blocks.reduce import compute_pca, lsi
from multiome_bench.contract import Inputs
from multiome_bench.numerics.products import TiledMatrix
from multiome_bench.utils.typing import Array


def compute_paired_reductions(
    data: Inputs, n_genes: int, n_comps: int, *, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Compute the PCA of SCTransform's residuals and Signac's LSI.

    Parameters
    ----------
    data
        Paired cells.
    n_genes
        The number of variable genes, ranked by the variance of their residuals.
    n_comps
        The maximum number of components of each reduction.
    rng
        Samples SCTransform's cells and genes, and initialises the eigensolver.

    Returns
    -------
    The PCA and the LSI, each of shape (n_cells, n_comps). The LSI includes its first component.
    """
    sct = fit_sctransform(data.rna.counts, rng=rng)
    genes = sct.select_variable_genes(n_genes)
    rna_pca = compute_pca(sct.scale_residuals(data.rna.counts, genes), n_comps, rng=rng)
    peak_tfidf = TiledMatrix(compute_common_peak_tfidf(data.atac.counts), overwrite=True)
    return rna_pca, lsi(peak_tfidf, n_comps, rng=rng)
