"""Calling a function in an isolated environment, whose packages conflict with the core's pins.

An image or a conda environment has those packages itself. `make extras` installs them into a
virtual environment inside the joint one, and the function then runs in a subprocess.
"""

import logging
import pickle
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from multiome_bench.utils.versions import get_imported_versions, subprocess_versions

logger = logging.getLogger("multiome_bench")

# The dependency groups of pyproject.toml.
ISOLATED_ENVIRONMENTS = "maxfuse", "midas"
# Must match setup/install_method.
ISOLATED_DIRECTORY = Path(sys.base_prefix, "isolated")
# This package's parent directory may be a site-packages with the core's pins, so it is on the
# subprocess's path only for the first import.
SUBPROCESS_CODE = """
import sys
sys.path.insert(0, sys.argv[1])
import multiome_bench
del sys.path[0]
from multiome_bench.utils.environments import execute_call
execute_call(sys.argv[2], int(sys.argv[3]))
"""


def find_isolated_python(environment: str) -> Path | None:
    """Return the interpreter of `environment`, if `make extras` installed it as isolated."""
    path = ISOLATED_DIRECTORY / environment / "bin/python"
    return path if path.exists() else None


def enable_pandas_3_behavior() -> None:
    """Give pandas 2 the string dtype and the copy-on-write semantics that this package relies on.

    A whole task runs on pandas 2 in the image or conda environment of an isolated method. This
    affects the whole process, so only a stage may call it.
    """
    import pandas as pd

    if pd.__version__.startswith("2."):
        import anndata
        import mudata

        pd.options.future.infer_string = True
        pd.options.mode.copy_on_write = True
        anndata.settings.allow_write_nullable_strings = True
        # mudata 0.3 copies the modalities' columns into the joint tables, and 0.4 does not.
        if hasattr(mudata, "set_options"):
            mudata.set_options(pull_on_update=False)


def call_in_environment[T](environment: str, module_name: str, function: Callable[[], T]) -> T:
    """Call `function` in this process if `module_name` is installed, and else in `environment`.

    `function` and its result are pickled, so they must not contain objects of pandas or anndata,
    whose versions differ. A failure of the subprocess is raised as a RuntimeError with its reason,
    so validate the data before the call.
    """
    python = None if find_spec(module_name) else find_isolated_python(environment)
    if python is None:
        return function()
    with TemporaryDirectory() as directory:
        path = Path(directory, "call.pickle")
        path.write_bytes(pickle.dumps(function))
        arguments = Path(__file__).parents[2], path, str(logger.getEffectiveLevel())
        process = subprocess.run([python, "-P", "-c", SUBPROCESS_CODE, *arguments], check=False)
        if process.returncode:
            raise RuntimeError(
                f"the subprocess of environment {environment!r} exited with status "
                f"{process.returncode}"
            )
        result, error, versions = pickle.loads(path.read_bytes())
    subprocess_versions.update(versions)
    if error:
        raise RuntimeError(error)
    return result


def execute_call(path: str, log_level: int) -> None:
    """Call the pickled function at `path`, and replace it by (result, error, versions)."""
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(log_level)
    logger.propagate = False
    result, error = None, ""
    try:
        result = pickle.loads(Path(path).read_bytes())()
    except Exception as cause:  # its class may not be importable in the calling process
        logger.exception("The call in the isolated environment failed")
        error = f"{type(cause).__name__}: {cause}"
    Path(path).write_bytes(pickle.dumps((result, error, get_imported_versions())))
