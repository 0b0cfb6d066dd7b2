"""The paths that only an atlas takes, forced on small samples."""

import errno
import shutil
from types import SimpleNamespace

import mudata
import numpy as np
import pytest

from multiome_bench.datasets import dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.execution.registry import load_method
from multiome_bench.integration import cell_table, holdout
from multiome_bench.integration.analysis import analyze_samples
from multiome_bench.integration.inputs import build_samples
from multiome_bench.local_run import run_local_integration
from multiome_bench.numerics.packed import BlockMatrix

pytestmark = pytest.mark.xdist_group("packed_analysis")


@pytest.fixture(scope="module")
def inputs(tiny_files):
    """Samples whose unlabelled snATAC cells are shallow, so that the others are thinned."""
    whole = mudata.read_h5mu(tiny_files / "multiome.h5mu")
    atac = whole["atac"][150:300].copy()
    del atac.obs["cell_type"]
    atac.X.data = atac.X.data * (np.random.default_rng(0).random(atac.X.nnz) < 0.6)
    multiome = mudata.MuData({name: whole[name][300:600].copy() for name in whole.mod})
    return {"rna": whole["rna"][:150].copy(), "atac": atac, "multiome": multiome}


@pytest.fixture
def run_analysis(inputs, tiny_files, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_UNPACKED_ENTRIES", 0)

    def run_bridge(path, allow_packed):
        options = {"genes": tiny_files / "genes.bed", "out": path}
        return run_local_integration(
            "bridge", inputs, options, suffix=path.suffix, allow_packed=allow_packed
        )

    return run_bridge


def test_packed_counts_give_the_same_file(run_analysis, tmp_path):
    expected = run_analysis(tmp_path / "expected.h5mu", False)
    assert run_analysis(tmp_path / "actual.h5mu", True)["rna"].X.nnz == 0
    actual = mudata.read_h5mu(tmp_path / "actual.h5mu")
    for name in ("rna", "atac", "gene_activity"):
        assert (actual[name].X != expected[name].X).nnz == 0
    for name in ("imputed_rna", "imputed_atac"):
        assert (actual.uns[name]["basis"] != expected.uns[name]["basis"]).nnz == 0
    # Rounding can flip the sign of a component.
    actual_products, expected_products = (
        result.obsm["X_integrated"] @ result.obsm["X_integrated"].T for result in (actual, expected)
    )
    assert np.abs(actual_products - expected_products).mean() < 1e-3
    assert np.abs(actual["imputed_rna"].X - expected["imputed_rna"].X).mean() < 1e-3
    assert list(actual.uns["links"]["peak"]) == list(expected.uns["links"]["peak"])
    assert actual.uns["label_transfer"]["retained_fraction"] < 1
    differences = actual.obs["transfer_confidence"] - expected.obs["transfer_confidence"]
    assert differences.abs().mean() < 0.01


@pytest.mark.parametrize("is_full_at_start", [False, True])
def test_full_disk_is_reported_and_leaves_no_file(
    run_analysis, tmp_path, monkeypatch, is_full_at_start
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if is_full_at_start:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    else:
        monkeypatch.setattr(cell_table, "write_csr_blocks", raise_disk_full)
    with pytest.raises(InputError, match=r"result.h5ad: cannot be written.*No space left"):
        run_analysis(tmp_path / "result.h5ad", True)
    assert not list(tmp_path.iterdir())


def test_other_methods_receive_csr_counts(inputs, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_UNPACKED_ENTRIES", 0)
    samples = build_samples(None, None, inputs["multiome"])
    analysis = analyze_samples("rna_only", samples, LoadOptions(), {}, 3, 0, allow_packed=True)
    assert not isinstance(analysis.data.rna.counts, BlockMatrix)


def test_held_out_run_samples_only_the_large_groups(inputs, monkeypatch):
    monkeypatch.setattr(holdout, "MAX_GROUP_CELLS", 160)
    loaded = dataset.load_dataset(build_samples(**inputs), LoadOptions())
    test_cells = holdout.build_holdout(loaded, 0)
    rows = holdout.embed_holdout(test_cells, load_method("bridge"), {}, None, 0).cell_indices
    assert {*range(300), *test_cells.cell_indices} <= set(rows)
    assert 160 <= len(rows) - 300 <= 160 + len(test_cells.cell_indices)


def test_no_membership_test_compares_the_strings_of_all_pairs_of_cells(
    run_analysis, tmp_path, monkeypatch
):
    isin, string_counts = np.isin, []

    def record_isin(elements, test_elements, **options):
        if np.asarray(elements).dtype == object:
            string_counts.append(len(test_elements))
        return isin(elements, test_elements, **options)

    monkeypatch.setattr(np, "isin", record_isin)
    run_analysis(tmp_path / "result.h5mu", False)
    assert max(string_counts) < 10
