import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from multiome_bench import score
from multiome_bench.metrics import clisi
from multiome_bench.numerics import subspace_iteration


def build_adata(labels, batches, embedding=None):
    obs = pd.DataFrame({"cell_type": labels, "data_type": batches}).rename(index=str)
    noise = np.random.default_rng(0).standard_normal((len(obs), 5))
    return AnnData(obs=obs, obsm={"X_integrated": noise if embedding is None else embedding})


def test_scores_do_not_depend_on_the_names_of_labels():
    rng = np.random.default_rng(1)
    labels, batches = rng.choice(4, 600, p=[0.5, 0.3, 0.15, 0.05]), rng.integers(2, size=600)
    embedding = rng.standard_normal((600, 5)) + labels[:, None] + 0.5 * batches[:, None]
    renamed = np.array(["z", "<b>", "=1", "é"])[labels]
    first, second = (score(build_adata(values, batches, embedding)) for values in (labels, renamed))
    assert first.drop(columns="group").equals(second.drop(columns="group"))


@pytest.mark.parametrize(
    ("labels", "batches", "undefined"),
    [
        (["a"] * 40, ["x", "y"] * 20, {"ari", "nmi", "asw_label", "clisi"}),
        (["a", "b"] * 20, ["x"] * 40, {"asw_batch", "kbet"}),
        (["a", "a", "b", "b"], ["x", "y"] * 2, {"asw_batch", "kbet"}),
    ],
)
def test_an_undefined_score_has_its_reason_as_status(labels, batches, undefined):
    table = score(
        build_adata(labels, batches),
        metrics=["ari", "nmi", "asw_label", "asw_batch", "clisi", "kbet"],
    )
    missing = table[table["value"].isna()]
    assert set(missing["metric"]) == undefined
    assert missing["status"].str.match("undefined: (the scored|no cell type)").all()


def test_a_collapsed_embedding_is_scored():
    table = score(build_adata(["a", "b"] * 60, ["x"] * 60 + ["y"] * 60, np.zeros((120, 3))))
    assert (table["status"] == "ok").all()
    assert table.set_index("metric")["value"]["asw_label"] == 0.5


def test_an_exception_in_one_metric_does_not_affect_the_others(monkeypatch):
    monkeypatch.setattr(clisi, "compute", lambda _: 1 / 0)
    status = score(build_adata(["a", "b"] * 30, ["x"] * 30 + ["y"] * 30)).set_index("metric")[
        "status"
    ]
    assert status["clisi"] == "failed: ZeroDivisionError: division by zero"
    assert (status.drop("clisi") == "ok").all()


def test_kbet_is_the_same_by_either_eigensolver(monkeypatch):
    batches = np.arange(1200) % 2
    embedding = np.random.default_rng(0).standard_normal((1200, 8)) + 0.3 * batches[:, None]
    adata = build_adata(["a"] * 1200, batches, embedding)
    iterative_score = score(adata, metrics=["kbet"])["value"][0]
    monkeypatch.setattr(subspace_iteration, "MIN_SIZE_RATIO", 1200)
    assert 0.05 < iterative_score < 0.9
    assert score(adata, metrics=["kbet"])["value"][0] == pytest.approx(iterative_score, abs=0.002)
