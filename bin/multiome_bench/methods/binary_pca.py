"""The BC paper's initial analysis: PCA of binarised RNA. ATAC is not used."""

import numpy as np

from multiome_bench.blocks.features import select_genes_by_dispersion
from multiome_bench.blocks.normalize import Binarization, binarize_counts
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.numerics.sparse import select_columns

METHOD = Method(
    title="Binary PCA",
    summary="PCA of the binarised values of genes that were selected from their counts.",
    layouts=("rna",),
    doi="10.1038/s41467-025-60899-8",
)


def run(
    data: Inputs,
    *,
    seed: int,
    binarization: Binarization = "zero",
    n_genes: int = 2000,
    n_comps: int = 30,
) -> Result:
    """Embed the cells by PCA of their binarised variable genes.

    Parameters
    ----------
    data
        Cells with RNA alone.
    seed
        Seed of the SVD solver.
    binarization
        How RNA counts are discretised. "zero" gives 1 to every nonzero count, and "mean" to counts
        above the gene's mean. "three_states" gives 1 to nonzero counts, and 2 to those above the
        gene's mean nonzero count.
    n_genes
        Number of variable genes, ranked by dispersion before binarisation.
    n_comps
        Number of principal components.
    """
    genes = select_genes_by_dispersion(data.rna.counts, n_genes)
    binarized = binarize_counts(select_columns(data.rna.counts, genes), binarization)
    return Result(compute_pca(binarized.toarray(), n_comps, rng=np.random.default_rng(seed)))
