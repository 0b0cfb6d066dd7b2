"""Benchmark the integration of single-cell RNA, ATAC and multiome data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multiome_bench.api import analyze, integrate, links, score

__version__ = "0.1.0"
__all__ = ["analyze", "integrate", "links", "score"]


def __getattr__(name: str) -> Any:
    # Lazy, since every task imports this package and few of them need the API.
    if name in __all__:
        return getattr(import_module("multiome_bench.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
