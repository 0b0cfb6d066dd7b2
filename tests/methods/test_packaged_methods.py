"""Harmony, MaxFuse, MIDAS and GLUE: refusals, and alignment of the modalities."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from benchmarks.packaged import compute_transfer_accuracy
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import InputError, UnsuitableDataError
from multiome_bench.execution.registry import check_installed, load_method

GLUE_PARAMETERS = {"max_epochs": 20, "n_genes": 300}


def load_installed_method(method_id):
    script = load_method(method_id)
    try:
        check_installed(script.method.title, script.method.environment, script.method.imports)
    except InputError as error:
        pytest.skip(str(error))
    return script


@pytest.mark.parametrize(
    ("method_id", "mode", "cell_counts", "parameters", "reason"),
    [
        ("harmony", "unpaired", (100, 29, 0), {}, "at least 30 cells .* 29 with ATAC"),
        ("harmony", "unpaired", (100, 100, 0), {"n_genes": 10}, "activity for at least 20"),
        ("maxfuse", "unpaired", (39, 100, 0), {}, "at least 40 cells .* 39 with RNA"),
        ("maxfuse", "unpaired", (100, 100, 0), {"n_genes": 10}, "activity for at least 20"),
        ("maxfuse", "unpaired", (100, 100, 0), {"n_lsi_comps": 3}, "at least 5 LSI components"),
        ("midas", "unpaired", (100, 100, 0), {}, "paired cells .* but found 0"),
        ("midas", "multiome-guided", (50, 50, 50), {"n_peaks": 5}, "at least 10 .* 5 peaks"),
    ],
)
def test_unsuitable_data_gives_the_reason(method_id, mode, cell_counts, parameters, reason):
    data, _ = simulate_draw(mode, *cell_counts)
    with pytest.raises(UnsuitableDataError, match=reason):
        load_method(method_id).run(data, seed=0, **parameters)


def test_glue_refuses_a_graph_in_which_one_gene_has_all_edges():
    data, _ = simulate_draw("unpaired", 100, 100, 0)
    genes = data.rna.features.assign(chrom="no_peaks")
    gene_index = data.rna.counts.sum(0).argmax()
    peak_chromosome = data.atac.features["chrom"].iloc[0]
    genes.loc[genes.index[gene_index], ["chrom", "start", "end"]] = peak_chromosome, 0, 10**9
    with pytest.raises(UnsuitableDataError, match="at least 2 variable genes"):
        load_method("glue").run(replace(data, rna=replace(data.rna, features=genes)), seed=0)


@pytest.mark.parametrize(
    ("method_id", "mode", "parameters"),
    [
        ("harmony", "multiome-split", {}),
        pytest.param("maxfuse", "multiome-split", {}, marks=pytest.mark.slow),
        pytest.param("glue", "multiome-split", GLUE_PARAMETERS, marks=pytest.mark.slow),
        pytest.param("glue", "multiome-guided", GLUE_PARAMETERS, marks=pytest.mark.slow),
        pytest.param(
            "midas",
            "multiome-guided",
            {"max_epochs": 30, "batch_size": 64, "learning_rate": 1e-3, "use_samples": False},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_snatac_cells_are_near_scrna_cells_of_their_type(method_id, mode, parameters):
    data, truth = simulate_draw(mode)
    embedding = load_installed_method(method_id).run(data, seed=2**31 - 1, **parameters).embedding
    # Placing every snATAC cell in one type would give at most this accuracy.
    largest_type_fraction = truth["label"].value_counts(normalize=True).max()
    accuracy = compute_transfer_accuracy(embedding, truth)
    assert accuracy > largest_type_fraction + 0.1


@pytest.mark.parametrize(
    ("mode", "expected_model"),
    [("multiome-split", "FastSCGLUEModel"), ("multiome-guided", "FastPairedSCGLUEModel")],
)
def test_glue_fits_the_model_of_its_layout_on_the_chosen_device(
    mode, expected_model, monkeypatch, caplog
):
    import torch

    from multiome_bench.algorithms.deep import glue

    def report_model(model, adatas, *_, **__):
        paired_count = adatas["rna"].obs_names.isin(adatas["atac"].obs_names).sum()
        device = next(model.net.parameters()).device
        raise InterruptedError(f"{type(model).__name__} on {device} with {paired_count} paired")

    # Every build of torch has the device "meta", and scglue would never choose it.
    monkeypatch.setattr(glue, "configure_training", lambda *_: nullcontext(torch.device("meta")))
    monkeypatch.setattr(glue.scglue.models.SCGLUEModel, "fit", report_model)
    glue.scglue.models.nn.autodevice.cache_clear()
    data, _ = simulate_draw(mode, 30, 30, 40)
    expected = f"^{expected_model} on meta with {data.rna_is_paired.sum()} paired"
    with pytest.raises(InterruptedError, match=expected):
        load_method("glue").run(data, seed=0)
    assert "Using CPU" not in caplog.text
