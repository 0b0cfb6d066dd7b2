import numpy as np
import pytest

from multiome_bench.contract import Result
from multiome_bench.errors import UnsuitableDataError


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (Result(np.array([[0.0], [np.nan]])), "NaN or infinite for 1 of 2"),
        (Result(np.array([[0.0], [1e300]])), "NaN or infinite for 1 of 2"),
        (Result(np.zeros((3, 2))), "shape"),
        (Result(np.zeros((2, 2)), np.array([0.0, np.nan])), "clusters"),
    ],
)
def test_invalid_result_is_rejected(result, message):
    with pytest.raises(UnsuitableDataError, match=message):
        result.check(2)
