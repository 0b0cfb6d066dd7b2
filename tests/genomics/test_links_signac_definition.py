"""The `signac` link test against a pair-by-pair implementation of Signac's LinkPeaks."""

import numpy as np
import pandas as pd
from scipy.stats import norm, zscore

from multiome_bench.genomics.links import PairedMatrices, build_link_test, score_pairs

N_BACKGROUNDS = 200


def compute_background_weights(traits, peak):
    """Return MatchRegionStats' weights: per trait, a unit normal density that R cuts at 3 SD."""
    differences = traits - traits[peak]
    densities = np.exp(-(differences**2) / 2) / np.sqrt(2 * np.pi)
    return np.where(np.abs(differences) <= 3, densities, 1e-4).prod(1)


def link_peaks(rna, atac, rng):
    """Return `r` and `z` of each pair that LinkPeaks tests at a distance of 50 kb."""
    rna_counts, peak_counts = rna.counts.toarray(), atac.counts.toarray()
    expression = np.log1p(1e4 * rna_counts / rna_counts.sum(1, keepdims=True))
    is_common_gene, is_common_peak = (rna_counts > 0).sum(0) > 10, (peak_counts > 0).sum(0) > 10
    genes, peaks = rna.features[is_common_gene], atac.features[is_common_peak]
    expression, peak_counts = expression[:, is_common_gene], peak_counts[:, is_common_peak]
    correlations = zscore(expression).T @ zscore(peak_counts) / len(expression)

    chromosomes, starts, ends = (peaks[key].to_numpy() for key in ("chrom", "start", "end"))
    traits = np.column_stack([peak_counts.sum(0), ends - starts, peaks["gc"].fillna(0)])
    rows = []
    for gene, r in zip(genes.itertuples(), correlations, strict=True):
        tss = gene.end - 1 if gene.strand == "-" else gene.start
        is_cis = chromosomes == gene.chrom
        candidates = np.flatnonzero(is_cis & (starts <= tss + 50_000) & (ends > tss - 50_000))
        if len(candidates) < 2:
            continue
        for peak in candidates[np.abs(r[candidates]) > 0.05]:
            weights = compute_background_weights(traits, peak)[~is_cis]
            null = rng.choice(r[~is_cis], N_BACKGROUNDS, replace=False, p=weights / weights.sum())
            z = (r[peak] - null.mean()) / null.std(ddof=1)
            rows.append((gene.Index, peaks.index[peak], r[peak], z))
    return pd.DataFrame(rows, columns=["gene", "peak", "r", "z"]).set_index(["gene", "peak"])


def test_signac_parameters_reproduce_link_peaks(tiny):
    expected = link_peaks(tiny.rna, tiny.atac, np.random.default_rng(1))
    matrices = PairedMatrices.from_counts(tiny.rna.counts, tiny.atac.counts)
    actual = score_pairs(
        [matrices], tiny.rna.features, tiny.atac.features, build_link_test("signac"), 0
    ).set_index(["gene", "peak"])

    assert len(expected) > 100
    assert set(actual.index) == set(expected.index)
    actual = actual.loc[expected.index]
    np.testing.assert_allclose(actual["r"], expected["r"], atol=1e-5)
    np.testing.assert_allclose(actual["p"], norm.cdf(-actual["z"].abs()))
    # The backgrounds are random, so z may differ by as much as between two seeds of LinkPeaks.
    second_seed = link_peaks(tiny.rna, tiny.atac, np.random.default_rng(2))
    seed_error = (second_seed["z"] - expected["z"]).abs().median()
    assert (actual["z"] - expected["z"]).abs().median() < 1.5 * seed_error
