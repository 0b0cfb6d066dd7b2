import pytest

from multiome_bench.metrics import contingency
from multiome_bench.scoring import GroupScoreKey


@pytest.mark.parametrize("seed", range(3))
def test_ami_mi_and_fmi_match_scikit_learn(build_random_cells, seed):
    from sklearn import metrics

    cells = build_random_cells(seed)
    expected = {
        "ami": metrics.adjusted_mutual_info_score(cells.labels, cells.clusters),
        "mi": metrics.mutual_info_score(cells.labels, cells.clusters),
        "fmi": metrics.fowlkes_mallows_score(cells.labels, cells.clusters),
    }
    scores = contingency.compute(cells)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_each_cluster_and_cell_type_has_a_score(eight_cells):
    expected = {
        GroupScoreKey("cluster_accuracy", "1"): 4 / 5,
        "cluster_accuracy": (1 + 4 / 5 + 1) / 3,
        GroupScoreKey("congregated", "T"): 2 / 3,
        GroupScoreKey("congregated", "B"): 4 / 5,
    }
    scores = contingency.compute(eight_cells)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
