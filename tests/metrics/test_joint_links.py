from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import eye_array

from multiome_bench.assay import DATA_TYPE_WITHOUT
from multiome_bench.blocks.normalize import log_normalize
from multiome_bench.contract import Imputation
from multiome_bench.genomics.links import LinkTest, PairedMatrices, call_links
from multiome_bench.io.artifacts import store
from multiome_bench.io.artifacts.links import write_links
from multiome_bench.io.artifacts.truth import read_truth
from multiome_bench.metrics import joint_links
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.numerics.sparse import encode_one_hot
from multiome_bench.stages import draw, prepare

MODES = ["multiome-split", "multiome-guided"]


@pytest.fixture(scope="module")
def draw_directory(tiny_files, tmp_path_factory):
    """A working directory with the prepared dataset and one draw of it in each of `MODES`."""
    directory = tmp_path_factory.mktemp("draw")
    with chdir(directory):
        sample = {"name": "tiny", "files": {"rna": 0, "atac": 0, "genes": 1}, "attributes": {}}
        prepare.main("tiny", [sample], [tiny_files / "multiome.h5mu", tiny_files / "genes.bed"], {})
        cells = store.read_cells(Path("source"))
        sampling_spec = {"cells": len(cells) // 4, "units": cells["unit"].unique().tolist()}
        draw_spec = {
            "sampling": dict.fromkeys(("scRNA", "snATAC", "multiome"), sampling_spec),
            "modes": MODES,
            "score_all_cells": False,
            "groups": {},
            "seed": 0,
        }
        draw.main("draw", None, draw_spec)
    return directory


@pytest.mark.parametrize("mode", MODES)
def test_joint_links_equal_links_called_on_dataset_rows(draw_directory, mode, monkeypatch):
    monkeypatch.chdir(draw_directory)
    inputs_directory = Path(f"inputs/draw.{mode}")
    truth = read_truth(Path(f"truth/draw.{mode}.csv"))
    assays = {
        modality: store.read_assay(Path("source"), modality) for modality in DATA_TYPE_WITHOUT
    }
    rng = np.random.default_rng(0)
    dataset_rows, imputed = {}, {}
    for modality, data_type in DATA_TYPE_WITHOUT.items():
        # Each cell is imputed from one random donor.
        recipients = truth[truth["data_type"] == data_type]
        input_cells = store.read_cells(inputs_directory, modality)
        donors = rng.integers(len(input_cells), size=len(recipients))
        weights = encode_one_hot(donors, len(input_cells))
        imputation = Imputation(recipients.index, assays[modality].features.index, weights)
        store.write_imputation(
            Path(f"run.imputed_{modality}.h5ad"), imputation, imputation.features
        )

        donor_rows = truth["row"][input_cells.index[donors]].to_numpy()
        identity = eye_array(len(donors), dtype=np.float32, format="csr")
        donor_values = log_normalize(assays[modality].counts[donor_rows])
        imputed[modality] = FactoredMatrix(donor_values, identity)
        dataset_rows[data_type] = recipients["row"].to_numpy()

    rna, atac = assays["rna"], assays["atac"]
    snatac_peak_counts = FactoredMatrix(atac.counts[dataset_rows["snATAC"]])
    scrna_expression = FactoredMatrix(log_normalize(rna.counts[dataset_rows["scRNA"]]))
    paired_rows = np.unique(truth.query("origin == 'multiome'")["row"])
    matrices = [
        PairedMatrices(imputed["rna"], snatac_peak_counts),
        PairedMatrices(scrna_expression, imputed["atac"]),
        PairedMatrices.from_counts(rna.counts[paired_rows], atac.counts[paired_rows]),
    ]
    expected_links = call_links(matrices, rna.features, atac.features, LinkTest(), 0)
    write_links(Path("true.links"), expected_links, rna.features, atac.features)

    context = RunContext("run", inputs_directory, truth, np.zeros(len(truth)), False, LinkTest(), 0)
    assert len(expected_links) > 20
    assert pd.Series(joint_links.compute(context)).tolist() == [1, 1, 1]
