import pytest

from multiome_bench.metrics import bras


@pytest.mark.filterwarnings("ignore")
def test_bras_matches_scib_metrics(build_random_cells):
    import scib_metrics

    cells = build_random_cells(0)
    expected = scib_metrics.bras(cells.embedding, cells.labels, cells.batches)
    assert bras.compute(cells)["bras"] == pytest.approx(expected, abs=1e-5)
