"""Parallel loops on threads, for functions that release the GIL as NumPy and the kernels do."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

_is_worker_thread = ContextVar("is_worker_thread", default=False)


def get_thread_count() -> int:
    """Return $OMP_NUM_THREADS, by default the number of usable CPUs, or 1 in a parallel loop."""
    if _is_worker_thread.get():
        return 1
    # OpenMP allows a list, with one count for each level of nesting.
    outermost_count = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    is_valid = outermost_count.isdecimal() and int(outermost_count) > 0
    return int(outermost_count) if is_valid else os.process_cpu_count() or 1


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `function(item)` for each of `items`, in their order.

    A result is independent of the thread count if `items` are, so split work by its size alone.
    Inside `function`, BLAS and nested loops run on one thread.
    """
    items = list(items)
    thread_count = min(get_thread_count(), len(items))
    if thread_count <= 1:
        return list(map(function, items))
    # The context holds NumPy's error state.
    context = copy_context()
    context.run(_is_worker_thread.set, True)
    with limit_blas_to_one_thread(), ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(lambda item: context.copy().run(function, item), items))


def limit_blas_to_one_thread() -> Any:
    """Return a context manager within which BLAS rounds the same for any thread count."""
    return _load_blas_controller().limit(limits=1)


@cache
def _load_blas_controller() -> Any:
    # The controller finds only loaded libraries, and SciPy has a BLAS of its own.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
