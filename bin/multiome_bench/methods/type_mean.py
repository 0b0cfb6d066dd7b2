"""The reference control: the imputation that cell type alone allows."""

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.numerics.sparse_products import multiply_to_dense

METHOD = Method(
    title="Type mean",
    summary="Each cell is imputed as the mean of the measured cells of its true type. What a "
    "method gains over it in links and imputation lies beyond cell type.",
    layouts=("unpaired", "mosaic"),
    control="reference",
    imputes=("rna", "atac"),
)


def run(data: Inputs, *, seed: int) -> Result:
    """Impute each cell's missing modality as its type's mean of the log-normalised counts.

    The means are of the cells that methods receive, so no withheld count enters them. A type
    without a measured cell gets the mean of all measured cells.

    Parameters
    ----------
    data
        RNA and ATAC cells, with `truth`.
    seed
        Seed of the jitter of the one-hot embedding, which is not scored.
    """
    assert data.truth is not None
    type_codes, type_names = pd.factorize(data.truth.labels)
    membership = encode_one_hot(type_codes, len(type_names))

    def impute_type_means(cells: pd.Index, measured: Assay) -> Imputation:
        donors = membership[data.cells.index.get_indexer(measured.cells.index)].T
        sums, donor_counts = (
            multiply_to_dense(donors, log_normalize(measured.counts)),
            donors.sum(1),
        )
        is_missing = donor_counts == 0
        sums[is_missing], donor_counts[is_missing] = sums.sum(0), max(len(measured), 1)
        weights = membership[data.cells.index.get_indexer(cells)]
        return Imputation(cells, measured.features.index, weights, sums / donor_counts[:, None])

    return Result(
        np.random.default_rng(seed).normal(membership.toarray(), 0.001),
        imputed_rna=impute_type_means(data.atac_only, data.rna),
        imputed_atac=impute_type_means(data.rna_only, data.atac),
    )
