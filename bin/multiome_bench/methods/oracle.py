"""The ceiling control: an embedding of the true labels."""

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.contract import Imputation, Inputs, Method, Result
from multiome_bench.numerics.sparse import encode_one_hot

METHOD = Method(
    title="Label oracle",
    summary="The true types, one-hot encoded, with the types as clusters. It imputes the "
    "withheld counts themselves, so its links are the paired reference.",
    layouts=("unpaired", "mosaic", "paired", "rna"),
    control="ceiling",
    imputes=("rna", "atac"),
)


def run(data: Inputs, *, seed: int, jitter: float = 0.001) -> Result:
    """Return the one-hot encoded labels as the embedding, and the withheld counts as imputations.

    Parameters
    ----------
    data
        Cells in any layout, with `truth`.
    seed
        Seed of the jitter.
    jitter
        SD of the Gaussian noise that is added to the embedding. Without noise, the cells of a type
        coincide and their nearest neighbours are undefined.
    """
    assert data.truth is not None
    # The codes follow the order of first appearance, so they are independent of the type names.
    type_codes, type_names = pd.factorize(data.truth.labels)
    noise = np.random.default_rng(seed).standard_normal((len(type_codes), len(type_names)))
    return Result(
        np.eye(len(type_names))[type_codes] + jitter * noise,
        type_codes,
        imputed_rna=_build_exact_imputation(data.truth.withheld["rna"]),
        imputed_atac=_build_exact_imputation(data.truth.withheld["atac"]),
    )


def _build_exact_imputation(withheld: Assay) -> Imputation:
    identity = encode_one_hot(np.arange(len(withheld)), len(withheld))
    return Imputation(
        withheld.cells.index, withheld.features.index, identity, log_normalize(withheld.counts)
    )
