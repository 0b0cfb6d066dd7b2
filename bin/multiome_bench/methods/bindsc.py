"""bindSC: a CCA that links RNA cells to ATAC cells and genes to peaks at the same time."""

import numpy as np

from multiome_bench.algorithms.bindsc import fit_bicca, scale_factors_min_max
from multiome_bench.blocks.features import compute_vst_variance, drop_rare_peaks, select_top_indices
from multiome_bench.blocks.normalize import l2_normalize, log_normalize, tfidf
from multiome_bench.blocks.reduce import compute_cross_svd, lsi
from multiome_bench.contract import Imputation, Inputs, Method, Result, Share
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.products import TiledMatrix, multiply
from multiome_bench.numerics.sparse import sum_columns

METHOD = Method(
    title="bindSC",
    summary="Iterated bi-order CCA of RNA, gene activity and peaks.",
    layouts=("unpaired",),
    doi="10.1186/s13059-022-02679-x",
    port_of="bindSC 1.0.0",
    agreement=SCORE_AGREEMENT,
    needs_activity=True,
    imputes=("rna", "atac"),
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 5000,
    n_gene_comps: int = 30,
    n_peak_comps: int = 50,
    n_comps: int = 15,
    alpha: Share = 0.5,
    balance: Share = 0.5,
    max_rounds: int = 50,
) -> Result:
    """Embed the cells by bi-order CCA, and impute each cell's missing modality.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, with gene activity.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by Seurat's vst.
    n_gene_comps
        Number of components of the joint SVD of expression and gene activity.
    n_peak_comps
        Number of LSI components of the peaks.
    n_comps
        Number of canonical components in the embedding.
    alpha
        Weight of the initial gene activity in each update of the ATAC cells' gene space.
    balance
        Weight of the fit to the RNA cells in each update. The fit to the peaks has the weight 1 −
        `balance`.
    max_rounds
        Maximum number of iterations.
    """
    rng = np.random.default_rng(seed)
    peak_counts = drop_rare_peaks(data.atac.counts, data.atac.cells["data_type"].to_numpy())
    is_kept = sum_columns(peak_counts) > 50
    atac_lsi = lsi(TiledMatrix(tfidf(peak_counts, is_kept), overwrite=True), n_peak_comps, rng=rng)

    genes = select_top_indices(compute_vst_variance(data.rna.counts), n_genes)
    has_activity, activity = data.activity_of(genes)
    genes = genes[has_activity]
    expression = log_normalize(data.rna.counts, columns=genes)
    spaces = *compute_cross_svd(expression, activity, n_gene_comps, rng=rng), atac_lsi
    rna_cca, atac_cca = fit_bicca(
        *spaces, n_comps, alpha=alpha, balance=balance, max_rounds=max_rounds, rng=rng
    )
    rna_cca, atac_cca = l2_normalize(rna_cca), l2_normalize(atac_cca)

    imputed_rna = Imputation(
        data.atac.cells.index,
        data.rna.features.index[genes],
        *scale_factors_min_max(atac_cca, multiply(expression.T, rna_cca).T),
    )
    imputed_atac = Imputation(
        data.rna.cells.index,
        data.atac.features.index,
        rna_cca.astype(np.float32),
        multiply(log_normalize(peak_counts).T, atac_cca).T,
    )
    embedding = np.vstack([rna_cca, atac_cca])
    return Result(embedding, imputed_rna=imputed_rna, imputed_atac=imputed_atac)
