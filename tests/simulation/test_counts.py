from dataclasses import replace

import numpy as np
import pytest

from multiome_bench.blocks.normalize import compute_zscores, log_normalize
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.presets import PRESETS


def test_sample_is_determined_by_seed(tiny):
    same_seed = simulate_sample(PRESETS["tiny"], 0)
    different_seed = simulate_sample(PRESETS["tiny"], 1)
    assert (same_seed.rna.counts != tiny.rna.counts).nnz == 0
    assert (same_seed.atac.counts != tiny.atac.counts).nnz == 0
    assert same_seed.links.equals(tiny.links)
    assert (different_seed.rna.counts != tiny.rna.counts).nnz > 0


def test_tenx_preset_matches_depths_of_10x_pbmc_sample():
    sample = simulate_sample(replace(PRESETS["tenx"], n_cells=300), 0)
    assert (sample.rna.counts.shape[1], sample.atac.counts.shape[1]) == (36_000, 108_000)
    assert sample.rna.counts.sum() / 300 == pytest.approx(4463, rel=0.01)
    assert sample.atac.counts.sum() / 300 == pytest.approx(11_305, rel=0.01)
    assert sample.rna.counts.nnz / 300 == pytest.approx(2013, rel=0.15)


def test_linked_peaks_are_within_50_kb_of_tss(tiny):
    genes = tiny.rna.features.loc[tiny.links["gene"]]
    peaks = tiny.atac.features.loc[tiny.links["peak"]]
    tss = np.where(genes["strand"] == "+", genes["start"], genes["end"])
    assert (genes["chrom"].to_numpy() == peaks["chrom"].to_numpy()).all()
    assert np.abs(peaks["start"] - tss).max() < 50_000


def test_linked_peaks_correlate_with_their_genes(tiny):
    def compute_feature_zscores(assay, feature_names):
        zscores = compute_zscores(log_normalize(assay.counts).toarray())
        return zscores[:, assay.features.index.get_indexer(feature_names)]

    rna = compute_feature_zscores(tiny.rna, tiny.links["gene"])
    atac = compute_feature_zscores(tiny.atac, tiny.links["peak"])
    assert (rna * atac).mean() > 0.15
    assert abs((rna * np.roll(atac, 7, axis=1)).mean()) < 0.02


def compute_centroid_distances(assay, groups):
    """Return the distance between the mean log-normalised counts of each pair of groups."""
    values = log_normalize(assay.counts).toarray()
    centroids = np.array([values[groups == group].mean(0) for group in np.unique(groups)])
    distances = np.linalg.norm(centroids[:, None] - centroids, axis=2)
    return distances[np.triu_indices(len(centroids), 1)]


def test_distances_between_cell_types_vary(tiny):
    distances = compute_centroid_distances(tiny.rna, tiny.rna.cells["cell_type"].to_numpy())
    assert distances.max() > 1.4 * distances.min()


@pytest.mark.parametrize("column", ["site", "donor"])
def test_batches_differ_more_than_permuted_batches(tiny, column):
    groups = tiny.rna.cells[column].to_numpy()
    permuted_groups = np.random.default_rng(0).permutation(groups)
    distance = compute_centroid_distances(tiny.rna, groups)[0]
    assert distance > 1.2 * compute_centroid_distances(tiny.rna, permuted_groups)[0]
