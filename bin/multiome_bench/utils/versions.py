"""The versions of the software that a process has imported."""

import platform
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version

# Distributions that are named unlike their modules. `packages_distributions()` takes seconds.
DISTRIBUTION_BY_MODULE = {"sklearn": "scikit-learn", "scvi": "scvi-tools", "xgboost": "xgboost-cpu"}
# What the subprocesses of isolated environments have imported.
subprocess_versions: dict[str, str] = {}


def get_imported_versions() -> dict[str, str]:
    """Return the versions of Python and of each imported distribution, sorted by name."""
    versions = {"python": platform.python_version()}
    packages = {name.partition(".")[0] for name, module in list(sys.modules.items()) if module}
    for package in packages:
        if package not in sys.stdlib_module_names and not package.startswith("_"):
            distribution = DISTRIBUTION_BY_MODULE.get(package, package)
            if found_version := _find_version(distribution):
                versions[distribution] = found_version
    return dict(sorted((versions | subprocess_versions).items()))


@cache
def _find_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
