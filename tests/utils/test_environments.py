import logging
import os
import sys
from functools import partial

import pytest

from multiome_bench.errors import InputError
from multiome_bench.execution.registry import check_installed
from multiome_bench.utils import environments, versions
from multiome_bench.utils.environments import call_in_environment


@pytest.fixture
def call_isolated(tmp_path, monkeypatch):
    """Calls a function in an environment "example", whose interpreter wraps this one."""
    python = tmp_path / "example/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(environments, "ISOLATED_DIRECTORY", tmp_path)
    yield partial(call_in_environment, "example", "absent_package")
    versions.subprocess_versions.clear()


def test_subprocess_is_used_only_if_the_module_is_missing(call_isolated):
    assert call_isolated(os.getppid) == os.getpid()
    assert call_in_environment("example", "numpy", os.getpid) == os.getpid()


def test_subprocess_logs_and_reports_its_versions(call_isolated, caplog, capfd):
    caplog.set_level(logging.INFO, "multiome_bench")
    call_isolated(partial(logging.getLogger("multiome_bench").info, "epoch 1"))
    assert "epoch 1" in capfd.readouterr().err
    call_isolated(partial(exec, "import iniconfig"))
    assert "iniconfig" in versions.subprocess_versions


def test_failures_keep_their_reason(call_isolated):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        call_isolated(partial(divmod, 1, 0))
    with pytest.raises(RuntimeError, match="'example' exited with status 3"):
        call_isolated(partial(os._exit, 3))


def test_isolated_environment_counts_as_installed(call_isolated):
    check_installed("Example", "example", ["absent_package"])
    with pytest.raises(InputError, match=r"`make extras METHODS=midas`, or use -profile docker"):
        check_installed("MIDAS", "midas", ["absent_package"])
