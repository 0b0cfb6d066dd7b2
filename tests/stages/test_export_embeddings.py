"""The published table of an embedding."""

import h5py
import numpy as np
import pandas as pd

from multiome_bench.io.artifacts.truth import write_truth
from multiome_bench.io.files import write_json
from multiome_bench.stages import export_embeddings


def test_coordinates_and_clusters_stay_with_their_barcodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = pd.DataFrame(
        {
            "sample": "a",
            "barcode": ["T-1", "A-1", "T-1"],
            "data_type": ["multiome_rna", "scRNA", "multiome_atac"],
            "scored": [False, True, False],
            "label": ["NA", "=B", "NA"],
        },
        ["c2", "c0", "c1"],
    )
    write_truth(tmp_path / "draw.csv", truth)
    with h5py.File("run.result.h5ad", "w") as file:
        file["obsm/X_integrated"] = np.array([[0.1, -1], [0.2, -2], [0.3, -3]], np.float32)
    clustering = {"clustering": "louvain", "resolution": 1, "clusters": [0, 1, 2]}
    write_json(tmp_path / "run.clusters.json", {"clusterings": [clustering]})

    export_embeddings.main({"run": "draw"})

    table = pd.read_csv("run.embedding.csv.gz", keep_default_na=False)
    assert list(table)[-3:] == ["cluster", "integrated_1", "integrated_2"]
    assert table.to_numpy().tolist() == [
        ["a", "A-1", "scRNA", True, "'=B", 1, 0.2, -2],
        ["a", "T-1", "multiome_atac", False, "NA", 2, 0.3, -3],
        ["a", "T-1", "multiome_rna", False, "NA", 0, 0.1, -1],
    ]
