import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.label_cases import Case, load_case, take_cells
from multiome_bench.blocks.calibration import build_vote_features, compute_calibration_error
from multiome_bench.blocks.label_transfer import compute_vote_fractions
from multiome_bench.contract import Method, Result
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError, UnsuitableDataError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_method
from multiome_bench.genomics.activity import compute_gene_activity
from multiome_bench.integration import analysis as analysis_module
from multiome_bench.integration.accuracy import HeldOutVotes, measure_accuracy
from multiome_bench.integration.export import build_mudata
from multiome_bench.integration.holdout import assign_cell_columns, build_holdout
from multiome_bench.integration.inputs import build_inputs
from multiome_bench.integration.label_transfer import TransferTest
from multiome_bench.integration.links import build_link_options
from multiome_bench.integration.request import AUTO_SCRIPT, validate_request
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.numerics.sparse import sum_rows
from multiome_bench.report.analysis_record import describe_analysis
from multiome_bench.report.integration_page import write_integration_report

pytestmark = pytest.mark.xdist_group("label_transfer")


@pytest.fixture(scope="module")
def shallow():
    """A dataset whose snATAC cells have a fifth of the depth, and its cells' types."""
    return load_case(Case("demo", 0, snatac_depth=0.2))


@pytest.fixture(scope="module")
def deep():
    return load_case(Case("tiny", 0))


@pytest.fixture
def analyze(monkeypatch):
    """Return `analyze_samples` for a loaded dataset, and a method's id or script."""

    def analyze_dataset(method, dataset, **parameters):
        with monkeypatch.context() as patch:
            patch.setattr(analysis_module, "load_dataset", lambda *_, **__: dataset)
            if isinstance(method, MethodScript):
                patch.setattr(analysis_module, "load_integration_method", lambda _: method)
            return analysis_module.analyze_samples(method, [], None, parameters, None, 0)

    return analyze_dataset


def hide_labels(dataset, is_hidden):
    return assign_cell_columns(dataset, label=dataset.cells["label"].mask(is_hidden, ""))


def is_multiome(dataset):
    return (dataset.cells["has_rna"] & dataset.cells["has_atac"]).to_numpy()


def select_snatac(analysis):
    return analysis.label_transfer.obs[analysis.cells["data_type"] == "snATAC"]


def render_report(analysis, path):
    record = describe_analysis("data", analysis, build_mudata(analysis, build_link_options()))
    write_integration_report(path, [json.loads(json.dumps(record, allow_nan=False))])
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("method", ["bridge", "seurat_v3"])
def test_a_method_gets_held_out_cells_as_snatac_cells(shallow, method):
    dataset, _ = shallow
    holdout = build_holdout(dataset, 0)
    data, cells = build_inputs(holdout.dataset, load_method(method).method, None)
    held_out = cells[cells["row"].isin(holdout.cell_indices)]

    assert len(held_out) == round(is_multiome(dataset).sum() / 4)
    assert set(held_out["data_type"]) == {"snATAC"}
    assert set(held_out["label"]) == {""}
    assert data.rna.counts.shape[0] == dataset.cells["has_rna"].sum() - len(held_out)
    depths = sum_rows(holdout.dataset.assays["atac"].counts)
    assert np.median(depths[holdout.cell_indices]) == pytest.approx(
        np.median(depths[~dataset.cells["has_rna"]]), rel=0.1
    )
    expected_activity = compute_gene_activity(data.atac, data.activity.features)
    assert (data.activity.counts != expected_activity.counts).nnz == 0
    assert data.atac.counts.data.min() > 0


def test_held_out_cells_are_recounted_from_thinned_fragments(tiny_files):
    files = dict.fromkeys(("rna", "atac"), tiny_files / "multiome.h5mu")
    files |= {"genes": tiny_files / "genes.bed", "fragments": tiny_files / "fragments.tsv.gz"}
    dataset = load_dataset([Sample("multiome", files)], LoadOptions())
    depths = sum_rows(dataset.assays["atac"].counts)
    holdout = build_holdout(assign_cell_columns(dataset, has_rna=depths > np.median(depths)), 0)
    is_held_out = np.isin(np.arange(len(depths)), holdout.cell_indices)
    for name in ("atac", "activity"):
        original, thinned = (source.assays[name].counts for source in (dataset, holdout.dataset))
        assert (original != thinned)[~is_held_out].nnz == 0
        fractions = sum_rows(thinned[is_held_out]) / sum_rows(original[is_held_out])
        assert np.median(fractions) == pytest.approx(holdout.retained_fraction, abs=0.03)
    assert holdout.retained_fraction < 0.8


@pytest.mark.parametrize(
    ("method", "labelled"),
    [("bridge", "both"), ("bridge", "scRNA"), ("bridge", "multiome"), ("seurat_v3", "both")],
)
def test_accuracy_and_confidence_hold_for_the_snatac_cells(analyze, shallow, method, labelled):
    dataset, cell_types = shallow
    is_hidden = {"scRNA": is_multiome(dataset), "multiome": ~is_multiome(dataset)}
    dataset = hide_labels(dataset, is_hidden.get(labelled, np.zeros(len(cell_types), bool)))
    analysis = analyze(method, dataset)
    obs, probabilities, record = analysis.label_transfer
    rows = analysis.cells["row"].to_numpy()
    is_correct = obs["transfer_best_guess"].to_numpy() == cell_types[rows]
    is_known = ~(obs["transfer_novelty"] > 1).to_numpy()
    is_snatac = (analysis.cells["data_type"] == "snATAC").to_numpy()

    # Both accuracies are of samples of cells, so they agree within the error of their difference.
    reported, expected = record["accuracy"], is_correct[is_snatac].mean()
    variance = expected * (1 - expected) * (1 / reported["cells"] + 1 / is_snatac.sum())
    assert abs(reported["accuracy"] - expected) < 3 * np.sqrt(variance)
    assert (record["inferred_cells"] > 0) == (labelled == "scRNA")
    assert is_known[is_snatac].mean() > 0.95
    confidence = obs["transfer_confidence"].to_numpy()
    for is_selected in (is_snatac & is_known, ~is_snatac & is_known):
        assert compute_calibration_error(confidence[is_selected], is_correct[is_selected]) < 0.05
    np.testing.assert_array_equal(probabilities.to_numpy().max(1), confidence)
    assert list(probabilities[is_known].idxmax(axis=1)) == list(obs["transferred_label"][is_known])
    labels = analysis.cells["label"].to_numpy()
    names, fractions = compute_vote_fractions(analysis.embedding, labels, rows)
    assert list(names[fractions.argmax(1)]) == list(obs["transfer_best_guess"])


def test_errors_of_the_inferred_truth_do_not_count_against_the_method():
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=4000)
    winners, rna_classes = (
        np.where(rng.random(4000) < rate, classes, (classes + rng.integers(1, 4, 4000)) % 4)
        for rate in (0.8, 0.7)
    )
    features = build_vote_features(np.eye(4)[winners], np.zeros(4))
    inferred, exact = (
        measure_accuracy(HeldOutVotes(features, likelihoods, winners), np.arange(4)).overall
        for likelihoods in (0.1 + 0.6 * np.eye(4)[rna_classes], np.eye(4)[classes])
    )
    assert exact["accuracy"] == pytest.approx(np.mean(winners == classes))
    assert np.mean(winners == rna_classes) < 0.6
    assert inferred["low"] < exact["accuracy"] < inferred["high"]
    assert inferred["high"] - inferred["low"] > 1.3 * (exact["high"] - exact["low"])


@pytest.mark.parametrize("missing_from", ["scRNA", "scRNA and multiome"])
def test_a_missing_type_is_unknown(analyze, deep, missing_from):
    dataset, cell_types = deep
    # The most distinct type is the one that the ATAC identifies most surely when it is present.
    evidence = TransferTest(dataset, None, 0).evidence
    is_reference = is_multiome(dataset)
    own_scores = evidence.atac.log_probabilities[is_reference, evidence.codes[is_reference]]
    is_type = cell_types == pd.Series(own_scores).groupby(cell_types[is_reference]).mean().idxmax()
    is_spared = dataset.cells["has_atac"] if missing_from == "scRNA" else ~dataset.cells["has_rna"]
    is_kept = ~is_type | is_spared.to_numpy()
    analysis = analyze("bridge", take_cells(hide_labels(dataset, is_multiome(dataset)), is_kept))
    obs = select_snatac(analysis)
    is_unknown = (obs["transferred_label"] == "Unknown").to_numpy()
    is_missing = is_type[~dataset.cells["has_rna"]]

    assert is_unknown[is_missing].mean() >= 0.8
    assert is_unknown[~is_missing].mean() <= 0.05
    np.testing.assert_array_equal(obs["transfer_confidence"].isna(), is_unknown)
    assert "Unknown" not in set(obs["transfer_best_guess"])
    assert analysis.label_transfer.record["data_types"][-1]["unknown"] == is_unknown.sum()


def test_a_type_named_unknown_is_an_ordinary_class(analyze, deep):
    dataset, _ = deep
    dataset = assign_cell_columns(
        dataset, label=dataset.cells["label"].replace("type01", "Unknown")
    )
    analysis = analyze("bridge", dataset)
    obs = select_snatac(analysis)
    named_count = (obs["transfer_confidence"][obs["transferred_label"] == "Unknown"] > 0.5).sum()
    assert named_count > 10
    assert analysis.label_transfer.record["data_types"][-1]["unknown"] < named_count / 2


@pytest.mark.parametrize(
    ("multiome_count", "reason"), [(0, "no multiome cells"), (60, "at least 120 multiome cells")]
)
def test_without_enough_multiome_cells_nothing_is_claimed(
    analyze, deep, tmp_path, multiome_count, reason
):
    dataset, _ = deep
    is_kept = ~is_multiome(dataset) | (is_multiome(dataset).cumsum() <= multiome_count)
    analysis = analyze("auto", take_cells(dataset, is_kept))
    assert analysis.script.id == "bridge"
    assert reason in analysis.method_selection["reason"]
    assert analysis.label_transfer.record["accuracy"] is None
    assert select_snatac(analysis)["transfer_confidence"].isna().all()
    assert select_snatac(analysis)["transfer_vote_fraction"].between(0, 1).all()
    assert "labels is unknown" in render_report(analysis, tmp_path / "report.html")


def test_a_failed_held_out_run_keeps_the_integration(analyze, deep):
    dataset, _ = deep

    def run(data, *, seed):
        if len(data.rna) < dataset.cells["has_rna"].sum():
            raise RuntimeError("too few cells")
        return Result(np.random.default_rng(seed).random((len(data.cells), 2)))

    analysis = analyze(MethodScript("mine", Method("Mine", "", ("mosaic",)), run), dataset)
    assert "RuntimeError: too few cells" in analysis.label_transfer.record["text"]
    assert select_snatac(analysis)["transfer_confidence"].isna().all()


@pytest.mark.parametrize("has_labels", [True, False])
def test_auto_selects_the_best_candidate(analyze, shallow, tmp_path, has_labels):
    dataset, cell_types = shallow
    dataset = hide_labels(dataset, np.full(len(cell_types), not has_labels))
    analysis = analyze("auto", dataset, candidates="seurat_v3,wnn,bridge")
    selection = analysis.method_selection

    assert [row["method"] for row in selection["candidates"]] == ["bridge", "seurat_v3"]
    assert ("RNA cluster" in selection["reason"]) != has_labels
    assert analysis.method_id == "auto"
    np.testing.assert_array_equal(analysis.embedding, analyze("bridge", dataset).embedding)
    if has_labels:
        page = render_report(analysis, tmp_path / "report.html")
        assert "Choice of method" in page
        assert analysis.label_transfer.record["text"] in page
    else:
        assert analysis.label_transfer is None


def test_auto_passes_over_candidates_that_fail(analyze, deep, monkeypatch):
    def run(data, *, seed):
        raise UnsuitableDataError("no anchors")

    bridge = load_method("bridge")
    candidates = [replace(bridge, id="broken", run=run), bridge]
    monkeypatch.setattr(analysis_module, "list_default_candidates", lambda: candidates)
    selection = analyze("auto", deep[0]).method_selection
    assert selection["selected"] == "bridge"
    assert "no anchors" in selection["candidates"][1]["status"]
    candidates.pop()
    with pytest.raises(UnsuitableDataError, match="every candidate of auto failed"):
        analyze("auto", deep[0])


@pytest.mark.parametrize(("has_atac", "expected"), [(True, "wnn"), (False, "bc_scanpy")])
def test_auto_has_a_default_for_paired_cells_and_for_rna(analyze, deep, has_atac, expected):
    dataset, cell_types = deep
    is_kept = (dataset.cells["has_rna"] & (dataset.cells["has_atac"] == has_atac)).to_numpy()
    dataset = take_cells(dataset, is_kept)
    analysis = analyze("auto", hide_labels(dataset, np.arange(is_kept.sum()) % 3 == 0))
    assert analysis.script.id == expected
    obs = analysis.label_transfer.obs
    accuracy = np.mean(obs["transfer_best_guess"].to_numpy() == cell_types[is_kept])
    assert obs["transfer_confidence"].mean() == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize(
    ("candidates", "message"), [("bridge,random", "control random"), ("brige", "Did you mean")]
)
def test_auto_rejects_invalid_candidates(candidates, message):
    with pytest.raises(InputError, match=message):
        validate_request(AUTO_SCRIPT, {"candidates": candidates})
