"""Digests of the code that each script imports, which Nextflow's `-resume` cannot see."""

import hashlib
from pathlib import Path
from typing import get_args

import grimp

from multiome_bench.utils.discovery import ScriptPackage, list_script_names

# The directory that contains the package.
IMPORT_ROOT = Path(__file__).parents[2]


def compute_fingerprints() -> dict[str, dict[str, str]]:
    """Return a digest for each stage, method and metric, by package and script name.

    A digest changes with the script and with every module of this package that the script imports,
    directly or not. Modules that are loaded by name are not followed.
    """
    # With imports for type checkers, importing `__version__` would depend on the whole API.
    graph = grimp.build_graph("multiome_bench", cache_dir=None, exclude_type_checking_imports=True)
    sources = {module: _read_source(module) for module in graph.modules}

    def compute_digest(module: str) -> str:
        modules = sorted({module, *graph.find_upstream_modules(module)})
        return hashlib.sha256(b"\0".join(sources[name] for name in modules)).hexdigest()

    return {
        package: {
            name: compute_digest(f"multiome_bench.{package}.{name}")
            for name in list_script_names(package)
        }
        for package in get_args(ScriptPackage.__value__)
    }


def _read_source(module: str) -> bytes:
    path = IMPORT_ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
