"""The ports against their originals' results on the reference draw."""

from functools import cache

import numpy as np
import pytest

from benchmarks import agreement
from benchmarks.reference import read_result
from multiome_bench.methods._agreement import OBJECTIVE_TOLERANCE, SCORE_TOLERANCE

pytestmark = pytest.mark.usefixtures("shared")

# The documentation makes no claim for ASW, which for Seurat v4 depends on the UMAP's seed.
ASW_TOLERANCE = 0.03

run_port = cache(agreement.run_port)


def assert_mean_scores_agree(name, n_seeds):
    """Compare ARI and NMI, of the common and of the method's clusters, and cell-type ASW."""
    actual = agreement.score_runs([run_port(name, seed) for seed in range(n_seeds)]).mean()
    expected = agreement.score_runs(agreement.read_original_runs(name)).mean()
    assert actual.drop("asw_label").to_dict() == pytest.approx(
        expected.drop("asw_label").to_dict(), abs=SCORE_TOLERANCE
    )
    assert actual["asw_label"] == pytest.approx(expected["asw_label"], abs=ASW_TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize("name", agreement.PORT_TITLES)
def test_mean_scores_match_the_original(name):
    assert_mean_scores_agree(name, agreement.N_SEEDS)


@pytest.mark.parametrize("name", ["seurat_v3.unpaired", "seurat_v3.split"])
def test_one_seurat_v3_run_matches_the_original(name):
    first_run, second_run = agreement.read_original_runs(name)
    similarity = agreement.compute_similarity(run_port(name, 0), first_run)
    seed_similarity = agreement.compute_similarity(second_run, first_run)
    assert similarity["neighbors"] >= seed_similarity["neighbors"]
    assert similarity["imputation"] > 0.98
    assert_mean_scores_agree(name, n_seeds=1)


@pytest.mark.slow
def test_seurat_v4_imputation_accuracy_correlates_with_the_original():
    expected = read_result("seurat_v4.imputed_r")["r"]
    correlations = [run_port("seurat_v4", seed).imputation_r.corr(expected) for seed in range(3)]
    assert np.mean(correlations) > 0.7


# bindSC's embedding depends on its seed, also in the original. FigR's CCA has no seed.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "n_seeds", "min_overlap"), [("bindsc.split", 3, 0.55), ("figr.split", 1, 0.98)]
)
def test_neighbors_overlap_with_the_original(name, n_seeds, min_overlap):
    original = agreement.read_original_runs(name)[0]
    for seed in range(n_seeds):
        similarity = agreement.compute_similarity(run_port(name, seed), original)
        assert similarity["neighbors"] > min_overlap


def test_figr_pairs_match_the_original_on_the_same_cca():
    comparison = agreement.compare_figr_pairs()
    assert comparison.pair_count == 4000
    assert comparison.total_distance == pytest.approx(
        comparison.original_total_distance, rel=OBJECTIVE_TOLERANCE
    )
    # The pairs depend on the UMAP's seed, also in the original.
    assert comparison.identical_fraction > 0.65


def test_cobolt_loss_matches_the_original():
    feature_counts, losses = agreement.compute_cobolt_losses()
    assert feature_counts == [1092, 2511]
    assert {"first": losses[0], "last": losses[-1]} == pytest.approx(
        agreement.ORIGINAL_COBOLT_LOSSES, rel=OBJECTIVE_TOLERANCE
    )
