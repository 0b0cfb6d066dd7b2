"""BC-Scanpy on simulated cells of known types, and on PBMC 3k."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from benchmarks import agreement, reference
from multiome_bench.assay import Assay
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.blocks.clustering import cluster_embedding
from multiome_bench.blocks.graphs import build_bbknn_graph
from multiome_bench.contract import Inputs
from multiome_bench.methods import bc_scanpy, bc_signac, binary_pca


def sample_assay(rates, rng):
    """Sample Poisson counts from `rates`, which has shape (n_cells, n_features)."""
    n_cells, n_features = rates.shape
    cells = pd.DataFrame({"data_type": "multiome", "batch": "a"}, np.arange(n_cells).astype(str))
    counts = csr_array(rng.poisson(rates), dtype=np.float32)
    return Assay(counts, cells, pd.DataFrame(index=range(n_features)))


def test_bbknn_connects_separated_batches():
    batches = np.repeat(["a", "b"], 100)
    points = np.random.default_rng(0).standard_normal((200, 5)).astype(np.float32)
    graph = build_bbknn_graph(points + 3 * (batches == "a")[:, None], batches)
    assert (graph != graph.T).nnz == 0
    assert ((graph[:100, 100:] > 0).sum(1) > 0).mean() > 0.8
    data, _ = simulate_draw("paired")
    assert bc_scanpy.run(data, seed=0, bbknn=True).graph.shape == (500, 500)


@pytest.mark.parametrize("method", [bc_scanpy, bc_signac])
def test_bbknn_has_no_effect_on_a_single_batch(method):
    rna = sample_assay(np.full((100, 200), 0.5), np.random.default_rng(0))
    data = Inputs(rna, rna.take_cells(np.arange(0)).take_features(np.arange(0)))
    result = method.run(data, seed=0, bbknn=True)
    assert result.graph is None
    np.testing.assert_array_equal(result.clusters, method.run(data, seed=0).clusters)


def test_feature_fraction_controls_the_separation_of_modality_specific_types():
    """Types 0 and 1 differ only in RNA, and types 2 and 3 only in ATAC."""
    rng = np.random.default_rng(0)
    types = np.repeat(range(4), 150)

    def simulate_assay(program_by_type):
        rates = np.exp(rng.normal(-2.3, 0.5, 1500) + rng.normal(0, 0.5, (3, 1500)))
        return sample_assay(rates[program_by_type][types], rng)

    data = Inputs(simulate_assay([0, 1, 2, 2]), simulate_assay([0, 0, 1, 2]), n_clusters=4)

    def score_type_pairs(**parameters):
        clusters = bc_scanpy.run(data, seed=0, **parameters).clusters
        masks = {"rna": types < 2, "atac": types >= 2}
        return {
            modality: reference.compare_labelings(types[mask], clusters[mask])["ari"]
            for modality, mask in masks.items()
        }

    for parameter, varied, fixed in (("peak_share", "atac", "rna"), ("gene_share", "rna", "atac")):
        empty, partial, full = (score_type_pairs(**{parameter: value}) for value in (0, 0.7, 1))
        assert empty[varied] < 0.05 < partial[varied] <= full[varied]
        assert min(full.values()) > 0.9
        assert empty[fixed] > 0.6

    result = bc_scanpy.run(replace(data, n_clusters=None), seed=0, n_features=1000, gene_share=0)
    assert result.details["genes"] == 0


def test_binarized_lsi_resolves_simulated_types_that_pca_confounds_with_depth():
    """The number of detected genes follows depth, which TF-IDF normalises and PCA does not."""
    rng = np.random.default_rng(0)
    types = np.repeat(range(4), 150)
    rates = np.exp(rng.normal(-1.8, 0.7, 1500) + rng.normal(0, 0.3, (4, 1500)))
    depths = np.exp(rng.uniform(0, 3, (len(types), 1)))
    rna = sample_assay(depths * rates[types], rng)
    data = Inputs(rna, rna.take_cells(np.arange(0)).take_features(np.arange(0)))

    scores = {}
    for method in (bc_scanpy, binary_pca):
        clusters = cluster_embedding(method.run(data, seed=0).embedding, 4, seed=0).clusters
        scores[method] = reference.compare_labelings(types, clusters)["ari"]
    assert scores[bc_scanpy] > 0.9
    assert scores[binary_pca] < 0.5


def test_binarized_lsi_resolves_pbmc_types_that_pca_does_not(shared):
    scores = agreement.score_pbmc_clusters()
    assert scores.loc["bc_scanpy", "accuracy"] > max(0.83, scores.loc["binary_pca", "accuracy"])
    assert scores.loc["bc_scanpy", ["separates_cd8_from_nk", "separates_monocytes"]].all()
