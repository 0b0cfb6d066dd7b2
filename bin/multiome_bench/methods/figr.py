"""FigR: CCA of RNA and gene activity; each ATAC cell takes the RNA of the cell it is paired to."""

import numpy as np

from multiome_bench.algorithms.figr import pair_cells
from multiome_bench.blocks.features import compute_vst_variance, select_top_indices
from multiome_bench.blocks.normalize import log_normalize, scale_features
from multiome_bench.blocks.reduce import compute_cca
from multiome_bench.contract import Imputation, Inputs, Method, Result, Share
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.sparse import encode_one_hot

METHOD = Method(
    title="FigR",
    summary="CCA of RNA and gene activity, then a geodesic, constrained pairing of the cells.",
    layouts=("unpaired",),
    doi="10.1016/j.xgen.2022.100166",
    port_of="the code of the FigR study",
    agreement=SCORE_AGREEMENT,
    needs_activity=True,
    imputes=("rna", "atac"),
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 5000,
    n_comps: int = 30,
    n_neighbors: int = 30,
    search_range: Share = 0.2,
) -> Result:
    """Embed the cells by CCA, and impute each matched cell from its partner.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, with gene activity.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes of RNA and of gene activity, ranked by Seurat's vst. The CCA uses
        the intersection of the two sets.
    n_comps
        Number of canonical components.
    n_neighbors
        Number of neighbours in the UMAP, and in the graph on which geodesic distances are measured.
    search_range
        Size of a cell's set of candidate partners, as a fraction of the cells of both modalities in
        its connected component. Candidates are the nearest by geodesic distance.
    """
    assert data.activity is not None
    rng = np.random.default_rng(seed)
    genes = select_top_indices(compute_vst_variance(data.rna.counts), n_genes)
    activity_genes = select_top_indices(compute_vst_variance(data.activity.counts), n_genes)
    has_activity, activity_columns = data.activity_columns(genes, activity_genes)
    rna_cca, atac_cca = compute_cca(
        scale_features(log_normalize(data.rna.counts, columns=genes[has_activity])),
        scale_features(log_normalize(data.activity.counts, columns=activity_columns)),
        n_comps,
        rng=rng,
    )

    pairs = pair_cells(
        rna_cca, atac_cca, n_neighbors=n_neighbors, search_range=search_range, rng=rng
    )
    rna_rows, atac_rows = pairs.T
    return Result(
        np.vstack([rna_cca, atac_cca]),
        imputed_rna=Imputation(
            data.atac.cells.index[atac_rows],
            data.rna.features.index,
            encode_one_hot(rna_rows, len(rna_cca)),
        ),
        imputed_atac=Imputation(
            data.rna.cells.index[rna_rows],
            data.atac.features.index,
            encode_one_hot(atac_rows, len(atac_cca)),
        ),
    )
