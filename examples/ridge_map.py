"""A custom method in one file: `--custom_methods examples/ridge_map.py`."""

import numpy as np

from multiome_bench.blocks.normalize import l2_normalize, tfidf
from multiome_bench.blocks.reduce import lsi
from multiome_bench.contract import Inputs, Method, Result

METHOD = Method(
    title="Ridge map",
    summary="LSI of each modality; a ridge regression on the paired cells maps ATAC to RNA.",
    layouts=("mosaic",),
)


def run(data: Inputs, *, seed: int, n_comps: int = 15, penalty: float = 10.0) -> Result:
    """Embed the cells with RNA by LSI, and map the other cells into that space.

    Parameters
    ----------
    data
        Paired cells, and cells with one modality.
    seed
        Seed of the SVD solver.
    n_comps
        Number of LSI components of each modality. The first is then dropped.
    penalty
        Ridge penalty of the regression of the paired cells' RNA (y) on their ATAC (x).
    """
    rng = np.random.default_rng(seed)
    rna_lsi = lsi(tfidf(data.rna.counts), n_comps, rng=rng)[:, 1:]
    atac_lsi = lsi(tfidf(data.atac.counts), n_comps, rng=rng)[:, 1:]
    x, y = atac_lsi[data.atac_is_paired], rna_lsi[data.rna_is_paired]
    coefficients = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    # One row for each of data.cells: the cells with RNA, then those with ATAC alone.
    embedding = np.vstack([rna_lsi, atac_lsi[~data.atac_is_paired] @ coefficients])
    return Result(l2_normalize(embedding))
