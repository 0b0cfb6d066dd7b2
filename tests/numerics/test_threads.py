import os
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from multiome_bench.numerics.threads import get_thread_count, map_in_threads


@pytest.mark.parametrize(
    ("value", "expected"),
    [("3", 3), ("4,2", 4), ("", os.process_cpu_count()), ("0", os.process_cpu_count())],
)
def test_thread_count_follows_the_environment(monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_thread_count() == expected


def test_items_run_concurrently_with_one_thread_each(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    barrier = threading.Barrier(2, timeout=60)

    def describe_thread(item):
        barrier.wait()
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        blas_thread_count = max(pool["num_threads"] for pool in pools)
        return item, get_thread_count(), blas_thread_count, np.geterr()["divide"]

    with np.errstate(divide="ignore"):
        results = map_in_threads(describe_thread, "ab")
    assert results == [("a", 1, 1, "ignore"), ("b", 1, 1, "ignore")]


def test_an_exception_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda divisor: 1 / divisor, [1, 0, 2])
