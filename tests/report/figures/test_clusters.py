"""The figures of single clusters: flows, known markers and accuracy along a sweep."""

import numpy as np
import pandas as pd
import pytest
import vl_convert
from scipy.sparse import csr_array

from benchmarks.in_process import prepare_simulation, run_design
from multiome_bench.assay import Assay
from multiome_bench.benchmark.design import Design
from multiome_bench.datasets.known_markers import extract_marker_counts
from multiome_bench.report.embedding_summary import summarize_embedding, summarize_known_markers
from multiome_bench.report.figures.alluvial import build_cluster_flow_figures
from multiome_bench.report.figures.known_markers import build_known_marker_figures
from multiome_bench.report.figures.sweeps import build_sweep_figures
from multiome_bench.report.scenario import list_scenarios

LABELS = np.repeat(["B", "T"], [2, 4])


def build_portrait(method, clusters, condition="all"):
    points = np.random.default_rng(0).random((len(LABELS), 2))
    data_types = np.full(len(LABELS), "multiome")
    summary = summarize_embedding(points, points, LABELS, np.array(clusters), data_types)
    keys = {"method": method, "condition": condition, "mode": "paired", "setting": "default"}
    return method, summary | keys


def test_cluster_flow_counts_the_cells_that_adjacent_clusterings_share():
    portraits = [
        build_portrait("atac_only", [0, 0, 0, 0, 0, 1]),
        build_portrait("bc_scanpy", [2, 2, 0, 0, 1, 1]),
        build_portrait("rna_only", [1, 1, 0, 0, 0, 0]),
    ]
    (figure,) = build_cluster_flow_figures(portraits)
    rows = figure.spec["data"]["values"]
    bands = {(row["column"], row["source"], row["target"]): row["n"] for row in rows if "n" in row}
    assert bands == {
        (0, "1: B", "2: B"): 2,
        (0, "0: T", "0: T"): 2,
        (0, "0: T", "1: T"): 2,
        (1, "2: B", "0: T"): 2,
        (1, "0: T", "0: T"): 2,
        (1, "1: T", "0: T"): 1,
        (1, "1: T", "1: T"): 1,
    }
    assert "ATAC clusters" in vl_convert.vegalite_to_svg(figure.spec)


def test_cluster_flow_needs_both_modalities_of_the_same_cells():
    portraits = [build_portrait(method, [0, 0, 1, 1, 1, 1]) for method in ("rna_only", "bc_scanpy")]
    assert not list(build_cluster_flow_figures(portraits))
    portraits.append(build_portrait("atac_only", [0, 0, 1, 1, 1, 1], "other cells"))
    assert not list(build_cluster_flow_figures(portraits))


def test_known_markers_are_averaged_over_the_cells_that_have_rna():
    # The first gene is no marker, but it counts towards the totals.
    counts = [[9, 0, 1], [10, 0, 0], [2, 2, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]
    rna = Assay(
        csr_array(np.array(counts, np.float32)),
        pd.DataFrame(index=range(6)),
        pd.DataFrame(index=range(3)),
    )
    table = pd.DataFrame({"cell_type": ["B", "T"], "column": [2, 1]}, ["MS4A1", "CD3D"])
    markers, clusters = extract_marker_counts(rna, table), np.array([7, 7, 5, 5, 3, 3])

    summary = summarize_known_markers(markers, clusters)
    assert summary["fractions"] == [[0, 1], [0.5, 0]]
    expected_means = [[0, np.log(5001)], [np.log(1001) / 2, 0]]
    np.testing.assert_allclose(summary["means"], expected_means, atol=1e-3)
    assert summarize_known_markers(markers.take_cells(np.arange(3, 6)), clusters[3:]) is None

    entry, portrait = build_portrait("a", clusters)
    assert not list(build_known_marker_figures([(entry, portrait)]))
    (figure,) = build_known_marker_figures([(entry, portrait | {"known_markers": summary})])
    rows = figure.spec["data"]["values"]
    assert [(row["cluster"], row["expression"]) for row in rows] == [
        ("7: B", [1, 0]),
        ("5: T", [0, 1]),
    ]
    svg = vl_convert.vegalite_to_svg(figure.spec)
    assert all(f">{text}<" in svg for text in ("MS4A1 (B)", "Cells with the gene"))


def test_a_sweep_shows_the_accuracy_of_each_cluster_of_one_replicate(tiny):
    design = Design.model_validate(
        {
            "name": "sweep",
            "replicates": 2,
            "modes": "paired",
            "multiome": {"cells": 200},
            "metrics": "cluster_accuracy",
            "settings": {"bc_signac": {"components": {"n_comps": [2, 3, 5, 8]}}},
        }
    )
    results = run_design(*prepare_simulation(tiny), design, ["bc_signac"], 0, controls=False)
    (scenario,) = list_scenarios(results)
    (figure,) = [item for item in build_sweep_figures(scenario) if "each cluster" in item.caption]
    points = pd.DataFrame(figure.spec["data"]["values"])

    scores = results.scores.query("clustering == 'own' and replicate == 1")
    overall_scores = scores[scores["group"] == ""]
    assert len(points) == len(scores) - len(overall_scores)
    assert points.groupby("x")["value"].mean().tolist() == pytest.approx(
        overall_scores["value"].tolist(), abs=1e-3
    )
    assert "Cluster accuracy" in vl_convert.vegalite_to_svg(figure.spec)
