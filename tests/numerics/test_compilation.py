import numba
import numpy as np
from numba.core.event import install_recorder

from multiome_bench.numerics.compilation import compile_kernel


def get_first(values):
    return values[0]


def test_each_signature_is_cached_in_a_file_that_needs_no_shared_index(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    arrays = np.float32([1.5]), np.int32([7])
    for values in arrays:
        compile_kernel(get_first)(values)
    assert [path.suffix for path in tmp_path.rglob("*.nb?")] == [".nbc", ".nbc"]

    with install_recorder("numba:compile") as recorder:
        assert [compile_kernel(get_first)(values) for values in arrays] == [1.5, 7]
    assert not recorder.buffer


def test_kernel_runs_without_a_writable_cache_directory(monkeypatch):
    # This locator accepts only a notebook's functions, so numba finds no directory.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "IPythonCacheLocator")

    @compile_kernel
    def divide(values, divisor):
        return values[0] / divisor

    assert divide(np.ones(1), 0.0) == np.inf
