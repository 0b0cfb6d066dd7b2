"""The method contract, checked on every script in methods/."""

import inspect
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks.reference import compare_labelings
from multiome_bench.assay import DATA_TYPE_WITHOUT
from multiome_bench.benchmark.runs import LAYOUT_BY_MODE
from multiome_bench.benchmark.simulated_draws import simulate_assays, simulate_draw
from multiome_bench.blocks.clustering import cluster_embedding
from multiome_bench.contract import Truth, encode_scrna_labels
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.registry import load_method
from multiome_bench.numerics.devices import describe_device
from multiome_bench.simulation.presets import PRESETS
from multiome_bench.utils.discovery import list_script_names
from multiome_bench.utils.environments import ISOLATED_ENVIRONMENTS, find_isolated_python

METHODS = list_script_names("methods")
# Their packages' licenses are restrictive, so `make extras` installs them only on request.
OPT_IN_METHODS = "harmony", "maxfuse"
# The deep models' defaults train for minutes.
SHORT_TRAINING = {
    "glue": {"max_epochs": 10},
    "midas": {"max_epochs": 3, "batch_size": 64, "learning_rate": 1e-3, "use_samples": False},
    "multigrate": {"max_epochs": 200},
    "mofa": {"max_iterations": 30},
    "multivi": {"max_epochs": 40, "learning_rate": 0.005},
    "scjoint": {"use_samples": False},
    "scmomat": {"n_steps": 1200, "use_samples": False},
}
MINIMAL_TRAINING = {
    "cobolt": {"n_epochs": 1},
    "glue": {"max_epochs": 1},
    "midas": {"max_epochs": 1, "batch_size": 16},
    "multigrate": {"max_epochs": 1},
    "mofa": {"max_iterations": 3},
    "multivi": {"max_epochs": 1},
    "scjoint": {"n_epochs": 1},
    "scmomat": {"n_steps": 5},
}
ARI_BOUNDS_BY_CONTROL = {
    None: (0.1, 1),
    "floor": (-0.02, 0.02),
    "baseline": (0.02, 1),
    "reference": (1, 1),
    "ceiling": (1, 1),
}
LAYOUT_PRIORITY = "mosaic", "unpaired", "paired", "rna"
MODE_BY_LAYOUT = {layout: mode for mode, layout in LAYOUT_BY_MODE.items()}


def prepare_run(method_id, *cell_counts, layout=None):
    """Return a method's script, and the inputs and truth table of a simulated draw for it."""
    script = load_method(method_id)
    if not all(map(find_spec, script.method.imports)):
        if method_id in ISOLATED_ENVIRONMENTS:
            pytest.skip("test_contract_holds_in_isolated_environment runs this test")
        if method_id in OPT_IN_METHODS:
            pytest.skip(f"opt-in: run `make extras METHODS={method_id}`")
    layout = layout or min(script.method.layouts, key=LAYOUT_PRIORITY.index)
    data, truth = simulate_draw(MODE_BY_LAYOUT[layout], *cell_counts)
    if script.method.reads_truth:
        assays = simulate_assays(PRESETS["tiny"])
        withheld = {}
        for modality, data_type in DATA_TYPE_WITHOUT.items():
            cells = truth[truth["data_type"] == data_type]
            assay = assays[modality].take_cells(cells["row"].to_numpy())
            withheld[modality] = replace(assay, cells=cells)
        data = replace(data, truth=Truth(truth["label"].to_numpy(), withheld))
    if script.method.needs_labels:
        data = replace(data, labels=encode_scrna_labels(truth, data.rna.cells.index))
    if not script.method.reads_activity:
        data = replace(data, activity=None)
    return script, data, truth


def compute_ari(result, truth, n_clusters):
    embedding = np.asarray(result.embedding, np.float32)
    clusters = cluster_embedding(embedding, n_clusters, seed=0).clusters
    return compare_labelings(truth["label"][truth["scored"]], clusters[truth["scored"]])["ari"]


@pytest.mark.parametrize("method_id", METHODS)
def test_result_is_valid_deterministic_and_within_ari_bounds(method_id):
    script, data, truth = prepare_run(method_id)
    original_rna, original_atac = data.rna.counts.copy(), data.atac.counts.copy()
    parameters = SHORT_TRAINING.get(method_id, {})
    result = script.run(data, seed=3, **parameters)
    repeated_result = script.run(data, seed=3, **parameters)

    result.check(len(truth))
    np.testing.assert_array_equal(result.embedding, repeated_result.embedding)
    np.testing.assert_array_equal(result.clusters, repeated_result.clusters)
    assert (original_rna != data.rna.counts).nnz == 0
    assert (original_atac != data.atac.counts).nnz == 0
    min_ari, max_ari = ARI_BOUNDS_BY_CONTROL[script.method.control]
    assert min_ari <= compute_ari(result, truth, data.n_clusters) <= max_ari
    if script.method.can_use_gpu:
        assert result.details["device"] == describe_device()

    result.check_imputations(data, script.method.imputes)


@pytest.mark.parametrize("method_id", METHODS)
@pytest.mark.parametrize(
    "cell_counts", [(1, 1, 1), (3, 12, 8), (25, 25, 25), (0, 0, 60), (40, 1, 200)]
)
def test_small_input_gives_valid_result_or_unsuitable_data_error(method_id, cell_counts):
    script, data, truth = prepare_run(method_id, *cell_counts)
    if not len(truth):
        pytest.skip("planning rejects a draw without cells")
    try:
        result = script.run(data, seed=0, **MINIMAL_TRAINING.get(method_id, {}))
    except UnsuitableDataError:
        assert cell_counts != (25, 25, 25), "25 cells of each data type must be sufficient"
    else:
        result.check(len(truth))
        result.check_imputations(data, script.method.imputes)


@pytest.mark.parametrize(
    "method_id", ["seurat_v4_integrate", "multivi", "glue", "harmony", "scmomat"]
)
def test_batch_aware_method_accepts_single_batch(method_id):
    script, data, truth = prepare_run(method_id, 60, 60, 120)
    rna, atac = (
        replace(assay, cells=assay.cells.assign(batch="batch1")) for assay in (data.rna, data.atac)
    )
    data = replace(data, rna=rna, atac=atac)
    script.run(data, seed=0, **MINIMAL_TRAINING.get(method_id, {})).check(len(truth))


@pytest.mark.parametrize(
    ("method_id", "layout"),
    [
        (method_id, layout)
        for method_id in METHODS
        for layout in load_method(method_id).method.layouts
        if len(load_method(method_id).method.layouts) > 1
    ],
)
def test_method_supports_each_declared_layout(method_id, layout):
    script, data, truth = prepare_run(method_id, 80, 80, 120, layout=layout)
    result = script.run(data, seed=0, **MINIMAL_TRAINING.get(method_id, {}))
    result.check(len(truth))
    result.check_imputations(data, script.method.imputes)


def run_isolated_tests(method_id, *arguments):
    """Run pytest as a task runs in the method's image, and return its output if it passes."""
    python = find_isolated_python(method_id)
    if python is None and method_id in OPT_IN_METHODS:
        pytest.skip(f"opt-in: run `make extras METHODS={method_id}`")
    assert python, "run `make extras`"
    code = (
        f"import sys; sys.path.append({str(Path(pytest.__file__).parents[1])!r}); import pytest; "
        "from multiome_bench.utils.environments import enable_pandas_3_behavior; "
        "enable_pandas_3_behavior(); sys.exit(pytest.main())"
    )
    # The older releases that this environment pins warn about each other's interfaces.
    command = [python, "-c", code, *arguments, "-p", "no:cacheprovider", "-W", "ignore"]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("method_id", ISOLATED_ENVIRONMENTS)
def test_contract_holds_in_isolated_environment(method_id, request):
    """One process runs all of the method's tests, so that its package is imported once."""
    test_name = request.node.originalname
    paths = __file__, "tests/algorithms/deep/test_midas_model.py"
    output = run_isolated_tests(method_id, *paths, "-k", f"{method_id} and not isolated")
    assert test_name not in output, "the tests were skipped"


@pytest.mark.slow
@pytest.mark.parametrize("method_id", ISOLATED_ENVIRONMENTS)
def test_samples_are_read_and_exported_in_isolated_environment(method_id):
    run_isolated_tests(
        method_id,
        "tests/datasets/test_dataset.py",
        "tests/integration/test_export.py",
        "tests/io/artifacts",
        "tests/io/readers/test_feature_tables.py",
        "tests/io/readers/test_matrices.py",
    )


@pytest.mark.parametrize("method_id", METHODS)
def test_run_docstring_documents_each_parameter(method_id):
    run = load_method(method_id).run
    section = inspect.getdoc(run).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    headings = [line for line in section.splitlines() if not line.startswith(" ")]
    assert ", ".join(headings).split(", ") == list(inspect.signature(run).parameters)
