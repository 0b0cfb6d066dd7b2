from pathlib import Path

import numpy as np
import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.contract import Method, Result
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.runner import run_method

EMBEDDING = np.ones((500, 2))


def run_custom_method(result):
    method = Method("Mine", "", ("paired",))
    script = MethodScript("mine", method, lambda data, seed: result, Path("mine.py"))
    return run_method(script, simulate_draw("paired")[0], seed=0, parameters={})


def test_details_of_a_custom_method_cannot_replace_the_keys_of_the_report():
    details = {"cells": 60, "markers": True}
    assert run_custom_method(Result(EMBEDDING, details=details)).details == {"details": details}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (EMBEDDING, "returns a ndarray, not Result"),
        (Result(EMBEDDING, details=[1]), "`details` must be a mapping"),
        (Result(EMBEDDING, details={(1, 2): 3}), "`details` must be a mapping"),
    ],
)
def test_a_malformed_result_is_refused(result, message):
    with pytest.raises(UnsuitableDataError, match=message):
        run_custom_method(result)
