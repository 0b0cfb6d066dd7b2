"""The floor control: an embedding that is independent of the counts."""

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.numerics.sparse import encode_one_hot

METHOD = Method(
    title="Random",
    summary="Gaussian noise. It separates no cell types, and mixes perfectly.",
    layouts=("unpaired", "mosaic", "paired", "rna"),
    control="floor",
    imputes=("rna", "atac"),
)


def run(data: Inputs, *, seed: int, n_comps: int = 30) -> Result:
    """Return Gaussian noise as the embedding, and impute each cell from a random donor.

    Parameters
    ----------
    data
        Cells in any layout.
    seed
        Seed of the noise and of the donors.
    n_comps
        Number of dimensions of the embedding.
    """
    rng = np.random.default_rng(seed)

    def impute_from_random_donors(cells: pd.Index, assay: Assay) -> Imputation:
        cells = cells if len(assay) else cells[:0]
        donors = rng.integers(len(assay) or 1, size=len(cells))
        return Imputation(cells, assay.features.index, encode_one_hot(donors, len(assay)))

    return Result(
        rng.standard_normal((len(data.cells), n_comps), np.float32),
        imputed_rna=impute_from_random_donors(data.atac_only, data.rna),
        imputed_atac=impute_from_random_donors(data.rna_only, data.atac),
    )
