"""`multiome-bench run` and `images`: start the packaged workflow, or build its images."""

import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from multiome_bench.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the workflow inside the package. In a checkout, the package is inside the workflow.
WORKFLOW_DIRECTORY = (
    PACKAGE_DIRECTORY / "workflow"
    if (PACKAGE_DIRECTORY / "workflow").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)


def run_workflow(arguments: list[str]) -> NoReturn:
    """Replace this process by `nextflow run` with `arguments`."""
    # Without a container, tasks use the python3 on PATH, which must be this interpreter.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not shutil.which("nextflow"):
        raise InputError(
            "nextflow is not on PATH. Install version 24.10 or later (https://nextflow.io), or in "
            "a checkout run `make setup` and put .tools/bin on PATH."
        )
    os.execvp("nextflow", ["nextflow", "run", str(WORKFLOW_DIRECTORY), *arguments])


def build_images(arguments: list[str]) -> NoReturn:
    """Replace this process by containers/images with `arguments`."""
    os.execvp("bash", ["bash", str(WORKFLOW_DIRECTORY / "containers/images"), *arguments])
