"""What a method with `needs_labels` receives from a user's samples."""

import numpy as np
import pytest

import multiome_bench
from benchmarks.label_cases import Case, build_case_inputs, load_case
from multiome_bench.contract import Method
from multiome_bench.errors import InputError
from multiome_bench.integration.holdout import assign_cell_columns, build_holdout
from multiome_bench.integration.inputs import build_inputs

CASE = Case("tiny", 0)
# It separates the labelled cells perfectly, and places all other cells at random.
MEMORIZING_METHOD = """
import numpy as np
from multiome_bench.contract import Method, Result

METHOD = Method("Mine", "", ("mosaic",), needs_labels=True)

def run(data, *, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(data.labels.max() + 1, size=len(data.cells))
    codes[np.flatnonzero(data.labels >= 0)] = data.labels[data.labels >= 0]
    return Result(rng.normal(np.eye(codes.max() + 1)[codes], 0.01))
"""


@pytest.fixture(scope="module")
def labelled_dataset():
    dataset, cell_types = load_case(CASE)
    return assign_cell_columns(dataset, label=cell_types)


@pytest.fixture
def method_path(tmp_path):
    (tmp_path / "mine.py").write_text(MEMORIZING_METHOD)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("layout", ["unpaired", "mosaic"])
@pytest.mark.parametrize("is_held_out", [False, True])
def test_only_the_scrna_labels_reach_only_a_declaring_method(labelled_dataset, layout, is_held_out):
    dataset = build_holdout(labelled_dataset, 0).dataset if is_held_out else labelled_dataset
    assert build_inputs(dataset, Method("Mine", "", (layout,)), None)[0].labels is None
    data, cells = build_inputs(dataset, Method("Mine", "", (layout,), needs_labels=True), None)

    assert list(data.cells) == ["data_type", "batch"]
    is_scrna = data.rna.cells["data_type"] == "scRNA"
    np.testing.assert_array_equal(data.labels >= 0, is_scrna)
    codes, names = data.labels[is_scrna], cells["label"][is_scrna.index[is_scrna]].to_numpy()
    np.testing.assert_array_equal(codes[:, None] == codes, names[:, None] == names)


def test_memorized_labels_inflate_neither_accuracy_nor_confidence(method_path):
    inputs, cell_types = build_case_inputs(CASE)
    inputs["rna"].obs.loc[inputs["rna"].obs_names[::2], "cell_type"] = np.nan
    for adata in (inputs["multiome"], *inputs["multiome"].mod.values()):
        adata.obs = adata.obs.drop(columns="cell_type", errors="ignore")
    mdata = multiome_bench.analyze(method_path, **inputs | {"genes": None})

    assert mdata.uns["label_transfer"]["accuracy"]["accuracy"] < 0.4
    obs = mdata.obs[(mdata.obs["data_type"] == "scRNA") & mdata.obs["label"].isna()]
    accuracy = np.mean(obs["transfer_best_guess"].to_numpy() == cell_types[obs["barcode"]])
    assert obs["transfer_confidence"].mean() == pytest.approx(accuracy, abs=0.1)


def test_labels_of_multiome_cells_alone_are_refused(method_path):
    inputs, _ = build_case_inputs(CASE)
    assert multiome_bench.integrate(method_path, **inputs).n_obs == 900
    del inputs["rna"].obs["cell_type"]
    with pytest.raises(InputError, match="Mine learns from the scRNA cells' labels"):
        multiome_bench.integrate(method_path, **inputs)
