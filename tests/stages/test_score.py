import os
import signal

import h5py
import numpy as np
import pandas as pd
import pytest

from multiome_bench.io.artifacts.truth import write_truth
from multiome_bench.io.files import read_json, write_json
from multiome_bench.metrics import asw_label
from multiome_bench.stages import score

METRICS = {"asw_label": ["asw_label"], "contingency": ["ari"]}
# Other tests leave threads in this process, which the children do not use.
pytestmark = pytest.mark.filterwarnings(
    "ignore:This process:DeprecationWarning", "ignore:.*JAX is multithreaded:RuntimeWarning"
)


@pytest.fixture
def list_scored_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = [0, 0, 0, 1, 1, 1]
    columns = {"data_type": "scRNA", "origin": "scRNA", "scored": True, "row": range(6)}
    write_truth(tmp_path / "draw.csv", pd.DataFrame({"label": labels, **columns}))
    with h5py.File("run.result.h5ad", "w") as file:
        file["obsm/X_integrated"] = np.arange(12, dtype=np.float32).reshape(6, 2)
    clustering = {"clustering": "louvain", "resolution": 1, "clusters": labels}
    write_json(tmp_path / "run.clusters.json", {"clusterings": [clustering]})

    def list_scored_metrics(**options):
        runs = {"run": {"inputs_name": "draw", "publish": False}}
        score.main("task", METRICS, runs, ["cell_type"], [], **options)
        rows = [row for path in tmp_path.glob("*.scores.json") for row in read_json(path)]
        return [row["metric"] for row in rows if row["status"] == "ok"]

    return list_scored_metrics


def test_one_task_scores_several_scripts(list_scored_metrics):
    assert list_scored_metrics() == ["asw_label", "ari"]


def test_a_script_that_is_killed_does_not_discard_the_others(list_scored_metrics, monkeypatch):
    monkeypatch.setattr(asw_label, "compute", lambda _cells: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(SystemExit, match="137"):
        list_scored_metrics()
    assert list_scored_metrics(is_last_attempt=True) == ["ari"]
