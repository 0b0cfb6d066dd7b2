"""WNN: each cell's RNA and ATAC neighbours are weighted by how well they predict it."""

import numpy as np

from multiome_bench.algorithms.paired_reductions import compute_paired_reductions
from multiome_bench.algorithms.seurat.reference_mapping import WnnReference
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.methods._agreement import WNN_WEIGHT_AGREEMENT

METHOD = Method(
    title="WNN",
    summary="Seurat's weighted nearest neighbours of SCTransform's PCA and Signac's LSI.",
    layouts=("paired",),
    doi="10.1016/j.cell.2021.04.048",
    port_of="Seurat 4.3.0 and Signac 1.9.0",
    agreement=WNN_WEIGHT_AGREEMENT,
    embeds_in_umap=True,
)


def run(
    data: Inputs, *, seed: int, n_genes: int = 3000, n_comps: int = 50, n_neighbors: int = 20
) -> Result:
    """Build the WNN graph of the cells, and return it with its UMAP and its Louvain clusters.

    Parameters
    ----------
    data
        Paired cells.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by the variance of their SCTransform residuals.
    n_comps
        Number of components of the PCA and of the LSI, whose first component is then dropped.
    n_neighbors
        Number of neighbours in the WNN graph.
    """
    rng = np.random.default_rng(seed)
    rna_pca, atac_lsi = compute_paired_reductions(data, n_genes, n_comps, rng=rng)
    wnn = WnnReference(rna_pca, atac_lsi, data.n_clusters, n_neighbors=n_neighbors, rng=rng)
    return Result(wnn.umap, wnn.clusters, graph=wnn.graph)
