"""Draws are unbiased and leak no truth. Most tests read the files that methods receive."""

from collections import Counter
from contextlib import chdir
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad
from scipy.stats import ks_2samp, spearmanr

from multiome_bench.benchmark.design import MODES
from multiome_bench.benchmark.sampling import ASSAY_NAMES, SamplingSpec, sample_cells
from multiome_bench.genomics.activity import (
    build_counting_regions,
    compute_gene_activity,
    count_fragments,
)
from multiome_bench.io.artifacts.scrna_labels import read_scrna_labels
from multiome_bench.io.artifacts.store import read_assay, read_inputs, write_packed_assays
from multiome_bench.io.artifacts.truth import read_truth
from multiome_bench.io.readers.fragments import read_fragments
from multiome_bench.stages import draw

CELL_COUNTS = {"scRNA": 200, "snATAC": 200, "multiome": 400}


def write_draw(
    directory,
    simulation,
    depth=1,
    score_all_cells=False,
    fragments_path=None,
    held_out=0,
    **columns,
):
    """Write `simulation` as a dataset that is sorted by cell type, and run the stage `draw` on it.

    `columns` replace those of the dataset's cell table.
    """
    order = np.argsort(simulation.rna.cells["cell_type"].to_numpy(), kind="stable")
    cells = simulation.rna.cells.iloc[order].reset_index(names="barcode").rename(index=str)
    cells = cells.assign(
        label=cells["cell_type"], sample="pilot", unit=0, has_rna=True, has_atac=True
    )
    rna = replace(simulation.rna.take_cells(order), cells=cells.assign(**columns))
    atac = replace(simulation.atac.take_cells(order), cells=cells.assign(**columns))
    assays = {"rna": rna, "atac": atac, "activity": compute_gene_activity(atac, rna.features)}
    if fragments_path:
        assays["fragments"] = read_fragments(
            [(fragments_path, rna.cells.set_index("barcode"))],
            build_counting_regions(atac.features, rna.features),
        )
        assays["activity"] = count_fragments(assays["fragments"], atac.features, rna.features)[1]
    write_packed_assays(directory / "source", assays)
    spec = {
        "sampling": {
            data_type: {"cells": cell_count, "depth": depth if data_type == "multiome" else 1}
            for data_type, cell_count in CELL_COUNTS.items()
        },
        "modes": MODES,
        "score_all_cells": score_all_cells,
        "groups": {},
        "seed": 5,
        "held_out": held_out,
    }
    with chdir(directory):
        draw.main("d", 5, spec)
    return directory


@pytest.fixture(scope="module")
def draw_directory(tmp_path_factory, tiny):
    return write_draw(tmp_path_factory.mktemp("draw"), tiny)


def read_mode_inputs(directory, mode):
    return read_inputs(directory / f"inputs/d.{mode}", with_activity=True, n_clusters=5)


def read_mode_truth(directory, mode):
    return read_truth(directory / f"truth/d.{mode}.csv")


def read_hdf5_contents(directory):
    """Return the values and attributes of every element of every HDF5 file in `directory`."""
    contents = {}
    for path in sorted(directory.rglob("*.h5")):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            for name in names:
                values = file[name][()].tolist() if isinstance(file[name], h5py.Dataset) else None
                contents[path.relative_to(directory), name] = values, str(dict(file[name].attrs))
    return contents


@pytest.mark.parametrize("seed", range(10))
def test_samples_are_disjoint_and_match_their_size_units_and_quotas(seed):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(
        {"unit": rng.integers(3, size=3000), "label": rng.choice(list("abc"), 3000)}
    )
    sampling = {
        data_type: SamplingSpec(
            cells=int(rng.integers(60, 200)),
            units=rng.choice(3, rng.integers(1, 4), replace=False).tolist(),
            quotas={"a": int(rng.choice([0, 50]))},
        )
        for data_type in CELL_COUNTS
    }
    rows, data_types = sample_cells(cells, sampling, seed)
    assert len(set(rows)) == len(rows)
    for data_type, spec in sampling.items():
        sampled_cells = cells.iloc[rows[data_types == data_type]]
        assert len(sampled_cells) == spec.cells
        assert (sampled_cells["label"] == "a").sum() == spec.quotas["a"]
        assert set(sampled_cells["unit"]) == set(spec.units)


def test_inputs_are_independent_of_labels_barcodes_and_sample_names(draw_directory, tiny, tmp_path):
    """The inputs are identical when all of these are replaced, so they cannot contain them."""
    rng = np.random.default_rng(0)
    relabelled_directory = write_draw(
        tmp_path,
        tiny,
        label=rng.choice(["x", "y"], 900),
        cell_type="hidden",
        barcode=rng.permutation(900).astype(str),
        sample="sorted T cells",
        batch=lambda cells: "T cells " + cells["batch"].str[::-1],
    )
    expected_contents = read_hdf5_contents(draw_directory / "inputs")
    assert read_hdf5_contents(relabelled_directory / "inputs") == expected_contents
    relabelled_truth = read_mode_truth(relabelled_directory, "unpaired")
    assert not relabelled_truth.equals(read_mode_truth(draw_directory, "unpaired"))


@pytest.mark.parametrize("mode", MODES)
def test_row_order_and_ids_are_independent_of_the_dataset_order(draw_directory, mode):
    inputs = read_mode_inputs(draw_directory, mode)
    truth = read_mode_truth(draw_directory, mode)
    assert list(truth.index) == list(inputs.cells.index)
    for assay in (inputs.rna, inputs.atac):
        assert assay.cells.index.is_monotonic_increasing
        assay_truth = truth.loc[assay.cells.index]
        assert spearmanr(assay_truth["row"], range(len(assay_truth))).pvalue > 0.001
        # In the sorted dataset, 99% of the cells have the same type as the previous row.
        labels = assay_truth["label"].to_numpy()
        expected_match_rate = (assay_truth["label"].value_counts(normalize=True) ** 2).sum()
        assert np.mean(labels[1:] == labels[:-1]) < expected_match_rate + 0.08


def test_halves_of_a_split_cell_cannot_be_paired_by_id_or_order(draw_directory):
    assert not read_mode_inputs(draw_directory, "multiome-split").rna_is_paired.any()
    truth = read_mode_truth(draw_directory, "multiome-split")
    truth["id_number"] = truth.index.str[-7:].astype(int)
    halves = truth[~truth["scored"]].pivot(index="barcode", columns="data_type", values="id_number")
    assert halves.shape == (400, 2)
    atac_ids, rna_ids = halves.to_numpy().T
    assert spearmanr(atac_ids, rna_ids).pvalue > 0.001
    assert ks_2samp(atac_ids - rna_ids, atac_ids - np.roll(rna_ids, 1)).pvalue > 0.001


@pytest.mark.parametrize(
    ("mode", "rna_data_types", "atac_data_types"),
    [
        ("unpaired", {"scRNA"}, {"snATAC"}),
        ("multiome-split", {"scRNA", "multiome_rna"}, {"snATAC", "multiome_atac"}),
        ("multiome-guided", {"scRNA", "multiome"}, {"snATAC", "multiome"}),
    ],
)
def test_counts_match_the_dataset_and_exclude_withheld_modalities(
    draw_directory, mode, rna_data_types, atac_data_types
):
    inputs = read_mode_inputs(draw_directory, mode)
    truth = read_mode_truth(draw_directory, mode)
    expected_data_types = rna_data_types, atac_data_types, atac_data_types
    for name, data_types in zip(ASSAY_NAMES, expected_data_types, strict=True):
        assay = getattr(inputs, name)
        assay_truth = truth.loc[assay.cells.index]
        assert set(assay_truth["data_type"]) == data_types
        expected = read_assay(draw_directory / "source", name).counts[assay_truth["row"].to_numpy()]
        assert (assay.counts != expected).nnz == 0
    assert inputs.rna.cells.index[inputs.rna_is_paired].equals(
        inputs.atac.cells.index[inputs.atac_is_paired]
    )


def test_all_modes_score_the_same_cells(draw_directory):
    truths = [read_mode_truth(draw_directory, mode).query("scored") for mode in MODES]
    cells = [set(zip(truth["barcode"], truth["data_type"], strict=True)) for truth in truths]
    assert cells[0] == cells[1] == cells[2]
    assert len(cells[0]) == 400


def test_score_all_cells_scores_each_multiome_cell_once(tiny, tmp_path):
    write_draw(tmp_path, tiny, score_all_cells=True)
    for mode in MODES[1:]:
        scored_cells = read_mode_truth(tmp_path, mode).query("scored")
        assert scored_cells["row"].is_unique
        assert scored_cells["origin"].value_counts().to_dict() == CELL_COUNTS
    split_cells = read_mode_truth(tmp_path, "multiome-split").query("scored")
    assert set(split_cells["data_type"].value_counts()) == {200}


@pytest.mark.parametrize("from_fragments", [False, True])
def test_downsampling_reaches_the_depth_and_increases_no_count(
    tiny, tiny_files, tmp_path, from_fragments
):
    fragments_path = tiny_files / "fragments.tsv.gz" if from_fragments else None
    write_draw(tmp_path, tiny, depth=0.3, fragments_path=fragments_path)
    inputs = read_mode_inputs(tmp_path, "multiome-guided")
    truth = read_mode_truth(tmp_path, "multiome-guided")
    totals, original_totals = {}, {}
    for name in ASSAY_NAMES:
        assay = getattr(inputs, name)
        assay_truth = truth.loc[assay.cells.index]
        original = read_assay(tmp_path / "source", name, assay_truth["row"].to_numpy()).counts
        is_downsampled = (assay_truth["origin"] == "multiome").to_numpy()
        assert (original - assay.counts).min() == 0
        assert (original != assay.counts)[~is_downsampled].nnz == 0
        totals[name] = assay.counts[is_downsampled].sum(1)
        original_totals[name] = original[is_downsampled].sum(1)

    np.testing.assert_array_equal(totals["rna"], np.rint(0.3 * original_totals["rna"].astype(int)))
    # The total of all fragments is exact, but those in peaks are a random subset of them.
    assert totals["atac"].sum() == pytest.approx(
        0.3 * original_totals["atac"].sum(), abs=400 if from_fragments else 0.5
    )
    assert totals["activity"].sum() == pytest.approx(
        0.3 * original_totals["activity"].sum(), rel=0.02
    )
    # ATAC is downsampled as one pool, so the retained fraction varies between cells.
    assert np.std(totals["atac"] / original_totals["atac"]) > 0.01


@pytest.mark.parametrize("mode", MODES)
def test_label_file_has_opaque_types_of_the_scrna_cells_alone(draw_directory, mode):
    cell_ids = read_mode_inputs(draw_directory, mode).rna.cells.index
    codes = read_scrna_labels(draw_directory / f"labels/d.{mode}", cell_ids)
    truth = read_mode_truth(draw_directory, mode).loc[cell_ids]
    is_scrna = truth["origin"] == "scRNA"
    np.testing.assert_array_equal(codes[is_scrna], pd.factorize(truth["label"][is_scrna])[0])
    text = (draw_directory / f"labels/d.{mode}/scrna_labels.tsv").read_text()
    assert text.split()[2::2] == list(cell_ids[is_scrna])


def test_held_out_pairs_appear_as_unscored_single_modality_cells(tmp_path, tiny, draw_directory):
    write_draw(tmp_path, tiny, held_out=0.25)
    data = read_mode_inputs(tmp_path, "multiome-guided")
    truth = read_mode_truth(tmp_path, "multiome-guided")
    assert truth.index.equals(data.cells.index)
    assert Counter(data.cells["data_type"]) == {"scRNA": 300, "snATAC": 300, "multiome": 300}
    assert data.rna_is_paired.sum() == 300
    rna_rows, atac_rows = (
        truth["row"][truth["data_type"] == name] for name in ("multiome_rna", "multiome_atac")
    )
    assert len(set(rna_rows)) == 100
    assert set(rna_rows) == set(atac_rows)
    assert abs(spearmanr(np.argsort(rna_rows), np.argsort(atac_rows)).statistic) < 0.4
    assert (
        truth["row"].isin(rna_rows) & (truth["scored"] | (truth["data_type"] == "multiome"))
    ).sum() == 0
    for mode in ("unpaired", "multiome-split"):
        assert read_mode_truth(tmp_path, mode).equals(read_mode_truth(draw_directory, mode))


def test_the_order_of_shared_counts_does_not_reveal_the_pairing(draw_directory):
    directory = draw_directory / "inputs/d.multiome-split"
    assert (directory / "rna.counts.h5").samefile(
        draw_directory / "inputs/d.multiome-guided/rna.counts.h5"
    )
    truth = read_mode_truth(draw_directory, "multiome-split")
    stored_rows = {}
    for name in ("rna", "atac"):
        adata = read_h5ad(directory / f"{name}.cells.h5")
        stored_rows[name] = pd.Series(adata.uns["rows"], truth["row"][adata.obs_names].to_numpy())
    paired = pd.DataFrame(stored_rows).dropna().reset_index()
    assert len(paired) == CELL_COUNTS["multiome"]
    # The dataset's rows are sorted by cell type. The standard error of a correlation is 0.05.
    assert (paired.corr() - np.eye(3)).abs().max(axis=None) < 0.2
