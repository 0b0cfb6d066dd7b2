"""MaxFuse: cells are matched on smoothed shared genes, and the matches are refined by CCA."""

from functools import partial

import numpy as np

from multiome_bench.algorithms.maxfuse import fit_maxfuse
from multiome_bench.blocks.features import compute_common_peak_tfidf, select_genes_by_dispersion
from multiome_bench.blocks.normalize import compute_zscores, log_normalize
from multiome_bench.blocks.reduce import lsi
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.numerics.sparse import sum_rows
from multiome_bench.utils.environments import call_in_environment

METHOD = Method(
    title="MaxFuse",
    summary="maxfuse's iterated matching and CCA. Licensed for academic, non-commercial use only.",
    layouts=("unpaired",),
    doi="10.1038/s41587-023-01935-0",
    needs_activity=True,
    environment="maxfuse",
    imports=("maxfuse",),
    memory_mb=3000,
)

MIN_CELL_COUNT = 40
MIN_GENE_COUNT = 20
MIN_LSI_COMPONENT_COUNT = 5


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 3000,
    n_lsi_comps: int = 50,
    n_comps: int = 20,
    n_iterations: int = 8,
) -> Result:
    """Match cells on expression and gene activity, and refine the matches with the peaks' LSI.

    Parameters
    ----------
    data
        Unpaired RNA and ATAC cells, at least 40 of each, with gene activity.
    seed
        Seed of all random steps.
    n_genes
        Number of variable genes, ranked by dispersion. Those with gene activity are used.
    n_lsi_comps
        Number of LSI components. The first is dropped, since it follows depth.
    n_comps
        Number of canonical components. With few cells it is lowered.
    n_iterations
        Number of rounds of CCA and matching.
    """
    if min(len(data.rna), len(data.atac)) < MIN_CELL_COUNT:
        raise UnsuitableDataError(
            f"MaxFuse requires at least {MIN_CELL_COUNT} cells of each modality, but found "
            f"{len(data.rna)} with RNA and {len(data.atac)} with ATAC"
        )
    genes = select_genes_by_dispersion(data.rna.counts, n_genes)
    has_activity, activity_columns = data.activity_columns(genes)
    if len(activity_columns) < MIN_GENE_COUNT:
        raise UnsuitableDataError(
            f"MaxFuse requires gene activity for at least {MIN_GENE_COUNT} variable genes "
            f"(n_genes={n_genes}), but found {len(activity_columns)}"
        )
    assert data.activity is not None
    expression, activity = (
        compute_zscores(log_normalize(counts, np.median(sum_rows(counts)))[:, columns].toarray())
        for counts, columns in (
            (data.rna.counts, genes[has_activity]),
            (data.activity.counts, activity_columns),
        )
    )
    rng = np.random.default_rng(seed)
    atac_lsi = lsi(compute_common_peak_tfidf(data.atac.counts), n_lsi_comps, rng=rng)[:, 1:]
    if atac_lsi.shape[1] < MIN_LSI_COMPONENT_COUNT:
        raise UnsuitableDataError(
            f"MaxFuse requires at least {MIN_LSI_COMPONENT_COUNT} LSI components besides the "
            f"first (n_lsi_comps={n_lsi_comps}), but the peaks give {atac_lsi.shape[1]}"
        )
    fit = partial(
        fit_maxfuse,
        expression,
        activity,
        atac_lsi,
        n_comps=n_comps,
        n_iterations=n_iterations,
        seed=seed,
    )
    return Result(call_in_environment("maxfuse", "maxfuse", fit))
