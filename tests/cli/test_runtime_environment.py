import os

import pytest

from multiome_bench.cli.runtime import execute_command


@pytest.mark.parametrize(("given", "expected"), [(None, "4"), ("20", "20")])
def test_idle_blas_threads_sleep_unless_the_user_sets_a_timeout(monkeypatch, given, expected):
    name, values = "OPENBLAS_THREAD_TIMEOUT", []
    monkeypatch.setattr(os, "environ", {} if given is None else {name: given})
    execute_command(lambda: values.append(os.environ[name]))
    assert values == [expected]
