"""Listing the scripts of a package without importing them."""

import pkgutil
from importlib import import_module
from typing import Literal

type ScriptPackage = Literal["methods", "metrics", "stages"]


def list_script_names(package: ScriptPackage) -> list[str]:
    """Return the sorted names of the modules in `package` that have no leading underscore."""
    modules = pkgutil.iter_modules(import_module(f"multiome_bench.{package}").__path__)
    return [module.name for module in modules if not module.name.startswith("_")]
