"""The disk cache of compiled kernels, which concurrent tasks share. It imports numba."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class _KeyedCacheFile(IndexDataCacheFile):
    """Names each file after its key.

    numba numbers the files in an index. Two tasks that compile a kernel at the same time, for
    different dtypes or CPUs, can choose the same number, and later tasks then run the wrong code.
    """

    def save(self, key: Any, data: Any) -> None:
        # A full disk only makes the next task compile again.
        with suppress(OSError):
            self._save_data(self._build_file_name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._build_file_name(key))
        return None

    def _build_file_name(self, key: Any) -> str:
        digest = sha256(repr((self._version, self._source_stamp, key)).encode()).digest()
        return self._data_name(int.from_bytes(digest[:8]))


def create_cache(function: Callable[..., Any]) -> FunctionCache:
    """Return a cache for a dispatcher of `function`.

    Raises
    ------
    RuntimeError
        If no directory is writable.
    """
    cache = FunctionCache(function)
    stamp = cache._impl.locator.get_source_stamp()
    cache._cache_file = _KeyedCacheFile(cache.cache_path, cache._impl.filename_base, stamp)
    return cache
