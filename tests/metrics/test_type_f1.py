import pytest

from multiome_bench.metrics import type_f1
from multiome_bench.scoring import GroupScoreKey


def test_each_cell_type_is_scored_in_the_data_types_that_contain_it(eight_cells):
    expected = {
        GroupScoreKey("type_f1", "T", "x"): 2 * 2 / (3 + 2),
        GroupScoreKey("type_f1", "B", "y"): 2 * 2 / (3 + 2),
    }
    scores = type_f1.compute(eight_cells)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert GroupScoreKey("type_f1", "T", "y") not in scores
