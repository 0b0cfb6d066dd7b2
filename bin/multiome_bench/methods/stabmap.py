"""StabMap: a PCA of the multiome cells, whose scores each modality predicts for the other cells."""

import numpy as np

from multiome_bench.algorithms.stabmap import embed_cells, select_features
from multiome_bench.blocks.graphs import build_adjacency
from multiome_bench.blocks.neighbors import find_neighbor_indices
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods._agreement import SCORE_AGREEMENT
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.utils.typing import Array, Sparse

METHOD = Method(
    title="StabMap",
    summary="PCA of the multiome cells' genes and peaks; a linear regression places the others.",
    layouts=("mosaic",),
    doi="10.1038/s41587-023-01766-z",
    port_of="StabMap 1.1.0",
    agreement=SCORE_AGREEMENT,
    imputes=("rna", "atac"),
)
# Centring leaves a rank of n − 1, and an embedding has at least 2 components.
MIN_PAIRED_CELLS = 3
# Lower bounds on the mean log count. The second one for peaks applies to shallow data.
MIN_GENE_MEANS = (0.01,)
MIN_PEAK_MEANS = (0.25, 0.01)


def run(
    data: Inputs,
    *,
    seed: int,
    n_features: int = 1000,
    n_comps: int = 50,
    penalty: float = 0,
    n_neighbors: int = 5,
) -> Result:
    """Embed the cells in the PCA of the paired cells, and impute from the nearest paired cells.

    Parameters
    ----------
    data
        Paired cells, and cells with one modality.
    seed
        Initialises the eigensolver.
    n_features
        Maximum number of genes, and of peaks, ranked by their excess variance.
    n_comps
        Number of principal components.
    penalty
        Ridge penalty of the regressions. StabMap has none, so its predictions are unstable if the
        number of paired cells is near the number of features.
    n_neighbors
        Number of paired cells whose mean is a cell's imputation.
    """
    if (paired_count := data.rna_is_paired.sum()) < MIN_PAIRED_CELLS:
        raise UnsuitableDataError(
            f"StabMap requires at least {MIN_PAIRED_CELLS} multiome cells, but found {paired_count}"
        )
    _, genes = select_features(data.rna.counts, n_features, MIN_GENE_MEANS, "genes")
    _, peaks = select_features(data.atac.counts, n_features, MIN_PEAK_MEANS, "peaks")
    rng = np.random.default_rng(seed)
    scores, scrna, snatac = embed_cells(data, genes, peaks, n_comps, penalty=penalty, rng=rng)
    embedding = data.merge_rows(scores, scrna, snatac)

    def build_weights(query: Array, is_paired: Array) -> Sparse:
        neighbors = find_neighbor_indices(scores, n_neighbors, query)
        selector = encode_one_hot(np.flatnonzero(is_paired), len(is_paired))
        return build_adjacency(neighbors, len(scores)) @ selector / np.float32(neighbors.shape[1])

    return Result(
        (embedding - embedding.mean(0)).astype(np.float32),
        imputed_rna=Imputation(
            data.atac_only, data.rna.features.index, build_weights(snatac, data.rna_is_paired)
        ),
        imputed_atac=Imputation(
            data.rna_only, data.atac.features.index, build_weights(scrna, data.atac_is_paired)
        ),
        details={"n_genes": genes.shape[1], "n_peaks": peaks.shape[1]},
    )
