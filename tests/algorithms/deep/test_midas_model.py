from multiprocessing.process import BaseProcess
from unittest.mock import patch

import numpy as np
import pytest

from benchmarks.epochs import use_stock_model
from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.methods import midas


def test_midas_minibatches_give_the_embedding_of_the_stock_loader(monkeypatch):
    scmidas = pytest.importorskip("scmidas", reason="test_contract.py runs it in its environment")
    configs = scmidas.load_config() | {"num_workers": 0, "persistent_workers": False}
    data, _ = simulate_draw("multiome-guided", 25, 30, 40)
    parameters = {"max_epochs": 1, "batch_size": 32, "n_peaks": 200, "use_samples": False}
    with use_stock_model("midas"), patch.object(scmidas, "load_config", lambda: configs):
        expected = midas.run(data, seed=0, **parameters).embedding
    monkeypatch.setattr(BaseProcess, "start", lambda _: pytest.fail("a loader process started"))
    np.testing.assert_allclose(midas.run(data, seed=0, **parameters).embedding, expected, atol=1e-6)
