import pytest

from multiome_bench.metrics import contingency, graph_connectivity, scib


def test_scib_returns_its_declared_metrics_and_matches_ari_and_connectivity(build_random_cells):
    cells = build_random_cells(1)
    scib_scores = scib.compute(cells)
    assert set(scib_scores) == set(scib.SCRIPT.metrics)
    assert scib_scores["scib_ari"] == pytest.approx(contingency.compute(cells)["ari"])
    assert 0.2 < scib_scores["scib_clisi"] < 1
    connectivity = graph_connectivity.compute(cells)["graph_connectivity"]
    assert connectivity == pytest.approx(scib_scores["scib_graph_connectivity"])
    assert connectivity < 1
