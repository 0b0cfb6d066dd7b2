"""The standard workflow for RNA counts, as in scanpy's tutorial. ATAC is not used."""

import numpy as np

from multiome_bench.blocks.features import extract_variable_features
from multiome_bench.blocks.normalize import compute_zscores
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.numerics.sparse import compute_reciprocal, sum_rows

METHOD = Method(
    title="RNA only",
    summary="Log-normalised variable genes, scaled, with the mitochondrial fraction regressed "
    "out; PCA.",
    layouts=("paired", "rna"),
    doi="10.1186/s13059-017-1382-0",
)


def run(data: Inputs, *, seed: int, n_genes: int = 2000, n_comps: int = 30) -> Result:
    """Embed the cells by PCA of variable genes, with the mitochondrial fraction regressed out.

    Parameters
    ----------
    data
        Paired cells, or cells with RNA alone. Only the RNA counts are used.
    seed
        Seed of the SVD solver.
    n_genes
        Number of variable genes, ranked by dispersion.
    n_comps
        Number of principal components.
    """
    rng = np.random.default_rng(seed)
    counts = data.rna.counts
    expression = extract_variable_features(counts, n_genes)
    mito_fractions = data.rna.mitochondrial_counts() * compute_reciprocal(sum_rows(counts))
    covariate = compute_zscores(mito_fractions)
    expression -= np.outer(covariate, covariate @ expression / max(len(covariate) - 1, 1))
    return Result(compute_pca(compute_zscores(expression).clip(-10, 10), n_comps, rng=rng))
