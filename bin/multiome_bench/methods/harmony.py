"""Harmony: one PCA of RNA and gene activity, corrected within soft clusters."""

import numpy as np
import pandas as pd
from scipy.sparse import vstack

from multiome_bench.blocks.batches import split_by_batch
from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.normalize import log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_pca
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError

METHOD = Method(
    title="Harmony",
    summary="harmonypy's correction of one PCA of RNA and gene activity. Its license is GPL-3.0.",
    layouts=("unpaired",),
    doi="10.1038/s41592-019-0619-0",
    needs_activity=True,
    environment="harmony",
    imports=("harmonypy",),
)

MIN_CELL_COUNT = 30
MIN_GENE_COUNT = 20


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 2000,
    n_comps: int = 30,
    theta: float = 2.0,
    max_iterations: int = 10,
    use_samples: bool = True,
) -> Result:
    """Correct the principal components of expression and gene activity for modality and sample.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, at least 30 of each, with gene activity.
    seed
        Seed of the SVD solver and of Harmony's clustering.
    n_genes
        Number of variable genes of the RNA, ranked by Seurat's vst.
    n_comps
        Number of principal components.
    theta
        Penalty on clusters with an unbalanced composition. Larger values correct more.
    max_iterations
        Maximum number of rounds of clustering and correction.
    use_samples
        Whether each cell's batch is a second covariate, besides its modality.
    """
    if min(len(data.rna), len(data.atac)) < MIN_CELL_COUNT:
        raise UnsuitableDataError(
            f"Harmony fits one cluster per 30 cells and requires at least {MIN_CELL_COUNT} cells "
            f"of each modality, but found {len(data.rna)} with RNA and {len(data.atac)} with ATAC"
        )
    genes = select_top_indices(compute_vst_variance(data.rna.counts), n_genes)
    has_activity, activity_columns = data.activity_columns(genes)
    if len(activity_columns) < MIN_GENE_COUNT:
        raise UnsuitableDataError(
            f"Harmony requires gene activity for at least {MIN_GENE_COUNT} variable genes "
            f"(n_genes={n_genes}), but found {len(activity_columns)}"
        )
    assert data.activity is not None
    expression = log_normalize(data.rna.counts)[:, genes[has_activity]]
    activity = log_normalize(data.activity.counts)[:, activity_columns]
    scaled = scale_features(vstack([expression, activity], "csr"))
    pca = compute_pca(scaled, n_comps, rng=np.random.default_rng(seed))

    covariates = pd.DataFrame({"is_atac": np.arange(len(pca)) >= len(data.rna)})
    if use_samples and len(batches := split_by_batch(data.cells["batch"].to_numpy())) > 1:
        for batch_index, rows in enumerate(batches):
            covariates.loc[rows, "batch"] = batch_index

    from harmonypy import run_harmony

    harmony = run_harmony(
        pca.T,
        covariates,
        list(covariates),
        theta=theta,
        max_iter_harmony=max_iterations,
        random_state=seed,
        ncores=1,
        verbose=False,
    )
    return Result(np.array(harmony.Z_corr))
