"""The choice between the CPU and a GPU. torch is imported only when the choice is made."""

import os
from typing import Literal

from multiome_bench.errors import InputError

# An environment variable, so that the subprocess of an isolated environment inherits it.
REQUIRE_GPU_VARIABLE = "MULTIOME_BENCH_REQUIRE_GPU"


def require_gpu() -> None:
    """Make `select_device` refuse the CPU, in this process and in its descendants."""
    os.environ[REQUIRE_GPU_VARIABLE] = "1"


def is_gpu_required() -> bool:
    """Return whether this process or an ancestor has called `require_gpu`."""
    return os.environ.get(REQUIRE_GPU_VARIABLE) == "1"


def select_device() -> Literal["cuda", "cpu"]:
    """Return "cuda" if torch can use a GPU, and otherwise "cpu".

    Raises
    ------
    InputError
        If a GPU is required, and torch cannot use one.
    """
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if not is_gpu_required():
        return "cpu"
    if torch.backends.cuda.is_built():
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        cause = (
            f"finds no CUDA device (CUDA_VISIBLE_DEVICES={visible_devices!r}). Check that "
            f"nvidia-smi works in the task's container"
        )
    else:
        cause = (
            "was built without CUDA, as it is by `make extras` and -profile conda. Use a container "
            "profile with the images of `make images GPU=1`"
        )
    raise InputError(
        f"The task was given a GPU, but torch {torch.__version__} {cause}, or remove -profile gpu "
        f"and --gpu to train on the CPU."
    )


def describe_device() -> str:
    """Return "cpu", or "cuda" with the GPU's name, for the device of `select_device`."""
    import torch

    return "cpu" if select_device() == "cpu" else f"cuda ({torch.cuda.get_device_name()})"
