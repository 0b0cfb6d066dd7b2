"""The standard workflow for peak counts, as in muon or Signac. RNA is not used."""

from typing import Literal

import numpy as np

from multiome_bench.algorithms.bc import ConcatenatedTfidf
from multiome_bench.blocks.features import compute_common_peak_tfidf, drop_rare_peaks
from multiome_bench.blocks.reduce import lsi
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.numerics.products import TiledMatrix

METHOD = Method(
    title="ATAC only",
    summary="muon's TF-IDF and LSI, without the first component.",
    layouts=("paired",),
    doi="10.1186/s13059-021-02577-8",
)


def run(
    data: Inputs, *, seed: int, n_comps: int = 29, tfidf: Literal["muon", "signac"] = "muon"
) -> Result:
    """Embed the cells by LSI of the TF-IDF of the peaks that are detected in at least 10 cells.

    Parameters
    ----------
    data
        Paired cells, of which only the ATAC counts are used.
    seed
        Seed of the SVD solver.
    n_comps
        Number of LSI components in the embedding, not counting the first, which is dropped.
    tfidf
        "muon" is ln(1 + TF) · ln(1 + IDF), as in the BC paper, and "signac" is ln(1 + TF · IDF).
    """
    counts = data.atac.counts
    if tfidf == "muon":
        matrix = ConcatenatedTfidf(counts[:, :0], drop_rare_peaks(counts), "muon")
        peak_tfidf = matrix.compute_tfidf(1, overwrite=True)
    else:
        peak_tfidf = compute_common_peak_tfidf(counts)
    weighted = TiledMatrix(peak_tfidf, overwrite=True)
    return Result(lsi(weighted, n_comps + 1, rng=np.random.default_rng(seed))[:, 1:])
