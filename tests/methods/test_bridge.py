"""bridge on simulated cells, from no multiome cells up."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from benchmarks.bridge import compute_target_f1, score_result
from multiome_bench.assay import SNATAC
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.methods import bridge, seurat_v3
from multiome_bench.simulation.presets import PRESETS

# Gaps separate these types in the peaks, which a private dimension requires.
DISTINCT = replace(PRESETS["tiny"], n_types=3, abundance=(1, 1, 1), type_effect=1.5)
TYPES = "type01", "type02", "type03"


def score_transfer(method, data, truth):
    return score_result(method.run(data, seed=0), data, truth, "")["transfer_f1"]


def remove_gene_positions(data):
    return replace(data, rna=replace(data.rna, features=data.rna.features.assign(start=-1)))


def test_labels_transfer_better_than_seurat_v3_without_multiome_cells():
    data, truth = simulate_draw("unpaired", 400, 400, 0)
    assert score_transfer(bridge, data, truth) > score_transfer(seurat_v3, data, truth)


def test_paired_cells_replace_the_gene_positions():
    data, truth = simulate_draw("multiome-guided")
    assert score_transfer(bridge, remove_gene_positions(data), truth) > 0.8


def test_error_names_the_annotation_without_gene_positions_or_paired_cells():
    data, _ = simulate_draw("multiome-guided", multiome=19)
    with pytest.raises(UnsuitableDataError, match=r"no such peak and 19 cells.*--genes"):
        bridge.run(remove_gene_positions(data), seed=0)


def drop_cells(data, truth, is_dropped):
    truth = truth[~is_dropped]
    rna, atac = (
        assay.take_cells(assay.cells.index.isin(truth.index)) for assay in (data.rna, data.atac)
    )
    return replace(data, rna=rna, atac=atac), truth


@pytest.mark.parametrize(("target", "donor"), list(permutations(TYPES, 2)))
def test_type_that_differs_only_in_peaks_is_a_cluster(target, donor):
    data, truth = simulate_draw("multiome-guided", 100, 200, 600, preset=DISTINCT)
    # Half of the donor type's cells leave the draw, and the target type's cells take their RNA.
    labels = truth["label"].to_numpy()[: len(data.rna)]
    donor_rows, target_rows = np.flatnonzero(labels == donor)[::2], np.flatnonzero(labels == target)
    rows = np.arange(len(labels))
    rows[target_rows[: len(donor_rows)]] = donor_rows
    data = replace(data, rna=replace(data.rna, counts=data.rna.counts[rows]))
    is_dropped = np.isin(range(len(truth)), [*donor_rows, *target_rows[len(donor_rows) :]])
    data, truth = drop_cells(data, truth, is_dropped)
    assert compute_target_f1(bridge.run(data, seed=0).clusters, truth, target) > 0.8


@pytest.mark.parametrize("target", TYPES)
def test_type_that_only_snatac_cells_have_is_a_cluster(target):
    data, truth = simulate_draw("multiome-guided", preset=DISTINCT)
    is_dropped = (truth["label"] == target) & (truth["data_type"] != SNATAC)
    data, truth = drop_cells(data, truth, is_dropped)
    assert compute_target_f1(bridge.run(data, seed=0).clusters, truth, target) > 0.8
