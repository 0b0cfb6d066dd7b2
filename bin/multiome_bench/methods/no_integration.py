"""The baseline: RNA and gene activity in one PCA, without any alignment."""

import numpy as np
from scipy.sparse import vstack

from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.normalize import log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.contract import Inputs, Method, Result

METHOD = Method(
    title="No integration",
    summary="PCA of RNA stacked on gene activity, uncorrected. Paired cells use their RNA.",
    layouts=("unpaired", "mosaic"),
    needs_activity=True,
    control="baseline",
)


def run(data: Inputs, *, seed: int, n_genes: int = 2000, n_comps: int = 30) -> Result:
    """Embed the cells by one PCA of expression and of the snATAC cells' gene activity.

    Parameters
    ----------
    data
        RNA and ATAC cells, with gene activity. Paired cells contribute only their RNA.
    seed
        Seed of the SVD solver.
    n_genes
        Number of variable genes, ranked by Seurat's vst.
    n_comps
        Number of principal components.
    """
    rng = np.random.default_rng(seed)
    genes = select_top_indices(compute_vst_variance(data.rna.counts), n_genes)
    has_activity, activity = data.activity_of(genes)
    genes = genes[has_activity]
    counts = vstack([data.rna.counts[:, genes], activity[~data.atac_is_paired]], "csr")
    return Result(compute_pca(scale_features(log_normalize(counts)), n_comps, rng=rng))
