import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array

from benchmarks.reference import compare_labelings
from multiome_bench.algorithms.uinmf import count_unshared_features, fit_uinmf
from multiome_bench.assay import Assay
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import uinmf


def solve_columns(design, targets):
    return np.column_stack([nnls(design, target)[0] for target in targets.T])


def fit_dense_uinmf(shared, unshared, n_factors, penalty, n_rounds, rng):
    """Solve each block as an NNLS problem whose extra rows are the penalty."""
    w = rng.uniform(0, 2, (shared[0].shape[1], n_factors)).T
    rows = [rng.choice(len(e), n_factors, replace=False) for e in shared]
    v, u = ([x[r] for x, r in zip(part, rows, strict=True)] for part in (shared, unshared))
    h, weight = [None, None], np.sqrt(penalty)
    for _ in range(n_rounds):
        for i, (e, f) in enumerate(zip(shared, unshared, strict=True)):
            design = np.hstack([w + v[i], u[i], weight * v[i], weight * u[i]])
            h[i] = solve_columns(design.T, np.hstack([e, f, 0 * e, 0 * f]).T).T
            design = np.vstack([h[i], weight * h[i]])
            v[i] = solve_columns(design, np.vstack([e - h[i] @ w, 0 * e]))
            if f.size:
                u[i] = solve_columns(design, np.vstack([f, 0 * f]))
        w = solve_columns(np.vstack(h), np.vstack([shared[i] - h[i] @ v[i] for i in (0, 1)]))
    objective = sum(
        np.square(shared[i] - h[i] @ (w + v[i])).sum()
        + np.square(unshared[i] - h[i] @ u[i]).sum()
        + penalty * (np.square(h[i] @ v[i]).sum() + np.square(h[i] @ u[i]).sum())
        for i in (0, 1)
    )
    return h, objective


def test_fit_matches_dense_implementation():
    rng = np.random.default_rng(0)
    shared = [rng.gamma(0.5, size=(cell_count, 20)) for cell_count in (25, 30)]
    unshared = [np.empty((25, 0)), rng.gamma(0.5, size=(30, 12))]
    unshared[1][:3] = 0
    datasets = [
        csr_array(np.hstack(parts), dtype=np.float32)
        for parts in zip(shared, unshared, strict=True)
    ]
    fit = fit_uinmf(datasets, 20, 4, penalty=5, n_rounds=4, rng=np.random.default_rng(1))
    loadings, objective = fit_dense_uinmf(shared, unshared, 4, 5, 4, np.random.default_rng(1))
    np.testing.assert_allclose(np.vstack(fit.loadings), np.vstack(loadings), atol=1e-4)
    assert fit.objective == pytest.approx(objective, rel=1e-5)


def test_unshared_features_separate_types_that_shared_features_do_not():
    rng = np.random.default_rng(0)
    types = np.arange(80) % 2
    shared = rng.poisson(2, (80, 10))
    unshared = rng.poisson(4 * (np.arange(60) % 2 == types[:, None]))
    datasets = [csr_array(x, dtype=np.float32) for x in (shared, np.hstack([shared, unshared]))]
    loadings = fit_uinmf(datasets, 10, 2, penalty=5, n_rounds=30, rng=rng).loadings[1]
    assert compare_labelings(types, loadings.argmax(1))["ari"] > 0.9


def test_empty_cells_and_dead_factors_give_finite_loadings():
    rng = np.random.default_rng(0)
    values = np.outer(np.arange(6) % 2, rng.random(8))
    datasets = [csr_array(x, dtype=np.float32) for x in (values[:, :5], values)]
    loadings = np.vstack(fit_uinmf(datasets, 5, 6, penalty=5, n_rounds=10, rng=rng).loadings)
    assert np.isfinite(loadings).all()
    np.testing.assert_array_equal(loadings.any(1), np.arange(12) % 2 == 1)


def test_bins_use_peak_midpoints_and_exclude_genes_and_promoters():
    genes = pd.DataFrame(
        [
            ("chr1", 101_000, 110_000, "+"),
            ("chr1", 401_000, 410_000, "-"),
            ("", -1, -1, ""),
        ],
        columns=["chrom", "start", "end", "strand"],
    )
    peaks = pd.DataFrame(
        [
            ("chr1", 10, 500),  # The bin contains the promoter of the first gene.
            ("chr1", 150_000, 150_500),  # The bin contains the first gene.
            ("chr1", 199_900, 200_500),  # The midpoint is in the third bin.
            ("chr1", 250_000, 250_500),
            ("chr1", 350_000, 350_500),  # The second gene's promoter is at its other end.
            ("chr2", 10, 500),
        ],
        columns=["chrom", "start", "end"],
    )
    counts = csr_array([[1, 2, 4, 8, 16, 32]], dtype=np.float32)
    atac = Assay(counts, pd.DataFrame(index=["cell"]), peaks)
    assert count_unshared_features(atac, genes, 3).toarray().tolist() == [[12, 16, 32]]
    assert count_unshared_features(atac, genes, 4) is counts


def test_own_clusters_recover_simulated_types():
    data, truth = simulate_draw("unpaired", 300, 300, 0)
    result = uinmf.run(data, seed=0, n_factors=8, n_rounds=15)
    assert len(set(result.clusters)) == data.n_clusters
    assert compare_labelings(truth["label"], result.clusters)["ari"] > 0.3


def test_fewer_cells_than_factors_are_rejected():
    with pytest.raises(UnsuitableDataError, match=r"n_factors=30.*40 with RNA and 29 with ATAC"):
        uinmf.run(simulate_draw("unpaired", 40, 29, 0)[0], seed=0)
