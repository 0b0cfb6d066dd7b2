"""scMoMaT's clusters of paired cells."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.methods import scmomat


@pytest.mark.parametrize("mode", ["paired", "multiome-guided"])
def test_only_paired_cells_are_clustered_on_30_other_cells(mode, monkeypatch):
    rng = np.random.default_rng(0)
    graphs = []

    def sample_factors(batches, **_options):
        return [rng.random((len(batch["rna"]), 30)) for batch in batches]

    def record_graph(graph, *_arguments, **_options):
        graphs.append(graph)
        return np.zeros(graph.shape[0], int)

    # The real module imports torch.
    training_module = SimpleNamespace(fit_scmomat=sample_factors)
    monkeypatch.setitem(sys.modules, "multiome_bench.algorithms.deep.scmomat", training_module)
    monkeypatch.setattr(scmomat, "cluster_leiden", record_graph)
    result = scmomat.run(simulate_draw(mode)[0], seed=0)
    assert (result.clusters is not None) == (mode == "paired")
    assert [np.diff(graph.indptr).min() for graph in graphs] == ([30] if mode == "paired" else [])
