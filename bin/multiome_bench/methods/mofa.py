"""MOFA: Bayesian factors that both modalities' variable features share, fitted through muon."""

from tempfile import TemporaryDirectory
from warnings import catch_warnings

import numpy as np

from multiome_bench.blocks.features import extract_variable_features
from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import UnsuitableDataError

METHOD = Method(
    title="MOFA",
    summary="muon's and mofapy2's sparse factor analysis of variable genes and peaks.",
    layouts=("paired",),
    doi="10.1186/s13059-020-02015-1",
    environment="mofa",
    imports=("muon", "mofapy2"),
    memory_mb=3000,
)


def run(
    data: Inputs,
    *,
    seed: int,
    n_genes: int = 2000,
    n_peaks: int = 5000,
    n_factors: int = 10,
    max_iterations: int = 1000,
) -> Result:
    """Embed the cells by MOFA factors of their log-normalised variable genes and peaks.

    Parameters
    ----------
    data
        Paired cells, more than 2 · `n_factors` of them.
    seed
        Seed of the model's initialisation.
    n_genes
        Number of variable genes, ranked by dispersion.
    n_peaks
        Number of variable peaks, ranked by dispersion.
    n_factors
        Number of factors.
    max_iterations
        Maximum number of iterations of variational inference.
    """
    if len(data.cells) <= 2 * n_factors:
        raise UnsuitableDataError(
            f"MOFA requires more than {2 * n_factors} cells for n_factors={n_factors}, but found "
            f"{len(data.cells)}; add cells or lower n_factors"
        )
    with catch_warnings(action="ignore"), TemporaryDirectory() as temporary_directory:
        import muon
        from anndata import AnnData

        views = {}
        for name, assay, n_features in (("rna", data.rna, n_genes), ("atac", data.atac, n_peaks)):
            views[name] = AnnData(
                extract_variable_features(assay.counts, n_features).astype(np.float64),
                assay.cells[[]],
            )
            views[name].var_names = name + views[name].var_names
        mdata = muon.MuData(views)
        muon.tl.mofa(
            mdata,
            use_var=None,
            likelihoods="gaussian",
            n_factors=n_factors,
            n_iterations=max_iterations,
            # mofapy2 treats 0 as no seed.
            seed=seed + 1,
            outfile=f"{temporary_directory}/model.hdf5",
            save_data=False,
        )
    return Result(mdata.obsm["X_mofa"])
