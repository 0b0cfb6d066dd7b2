"""Compilation of numerical loops with numba, on their first call."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps

# Sums may be reordered and fused, so that they use vector instructions. NaN and infinity keep
# their meaning.
FLOATING_POINT_FLAGS = {"reassoc", "contract", "nsz", "arcp"}


def compile_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` when it is first called, so that other tasks need not import numba.

    The kernel releases the GIL and checks no bounds. It can call only functions that are nested
    in it, and numba's own. Each combination of argument dtypes and layouts is compiled separately
    and cached on disk.
    """

    @cache
    def load_dispatcher() -> Callable[P, R]:
        from numba import njit

        from multiome_bench.numerics.kernel_cache import create_cache

        dispatcher = njit(function, nogil=True, fastmath=FLOATING_POINT_FLAGS, error_model="numpy")
        # A read-only container has no directory for the cache.
        with suppress(RuntimeError):
            dispatcher._cache = create_cache(function)
        return dispatcher

    @wraps(function)
    def call_kernel(*args: P.args, **kwargs: P.kwargs) -> R:
        return load_dispatcher()(*args, **kwargs)

    return call_kernel
