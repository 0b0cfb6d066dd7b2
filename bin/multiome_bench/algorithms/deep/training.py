"""Device, seed, allocator, logging and fast linear layers for training any torch model."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from multiome_bench.numerics.devices import describe_device, select_device

logger = logging.getLogger("multiome_bench")

# Parameters of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
TRAINING_MALLOC_OPTIONS = {M_TRIM_THRESHOLD: -1, M_MMAP_MAX: 0}
DEFAULT_MALLOC_OPTIONS = {M_TRIM_THRESHOLD: 128 * 1024, M_MMAP_MAX: 65536}


@contextmanager
def configure_training(title: str, seed: int) -> Iterator[torch.device]:
    """Seed torch, suppress warnings and make malloc retain freed memory, within a context.

    Parameters
    ----------
    title
        The method's name in the log.
    seed
        Seeds torch's generators, whose previous state is restored on exit.

    Yields
    ------
    torch.device
        The device of `select_device`. An optimiser step on any other raises RuntimeError, so a
        package cannot fall back to the CPU unnoticed.
    """
    device = torch.device(select_device())
    logger.info("%s: training on %s", title, describe_device())

    def check_device(optimizer: torch.optim.Optimizer, *_: object) -> None:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.device.type != device.type:
                    raise RuntimeError(
                        f"{title} must train on {device}, but has a parameter on {parameter.device}"
                    )

    # By default, every step would return its large tensors to the system and page-fault them again.
    _set_malloc_options(TRAINING_MALLOC_OPTIONS)
    try:
        with (
            torch.random.fork_rng(),
            # The libraries emit deprecation warnings that a user cannot act on.
            warnings.catch_warnings(action="ignore"),
            # After the step, since Lightning computes the gradients inside it.
            register_optimizer_step_post_hook(check_device),
        ):
            torch.manual_seed(seed)
            yield device
    finally:
        _set_malloc_options(DEFAULT_MALLOC_OPTIONS)


def log_epoch(title: str, epoch: int, n_epochs: int, loss: float) -> None:
    """Log the loss of `epoch`, which counts from 1, for the method `title`."""
    logger.info("%s: epoch %d of %d, loss %.6g", title, epoch, n_epochs, loss)


def multiply_matrices(a: Tensor, b: Tensor) -> Tensor:
    """Return the matrix product a @ b, detached from autograd.

    On a CPU this uses oneDNN, which is twice as fast as MKL on AMD processors.
    """
    if a.is_cpu and a.numel() and b.numel() and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(a.detach(), b.detach().T, None, "none", [], "")
    return a.detach() @ b.detach()


def apply_wide_layer(layer: nn.Linear, x: Tensor) -> Tensor:
    """Return `layer(x)`, with `multiply_matrices` in the forward and backward passes.

    `x` has shape (n_cells, in_features), and the result has shape (n_cells, out_features).
    `layer` must have a bias.
    """
    if not x.is_cpu:
        return nn.functional.linear(x, layer.weight, layer.bias)
    return _LinearFunction.apply(x, layer.weight, layer.bias)  # type: ignore[no-untyped-call]


class _LinearFunction(torch.autograd.Function):
    """x @ weightᵀ + bias, computed with `multiply_matrices`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return multiply_matrices(x, weight.T).add_(bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        grad_x = multiply_matrices(grad_output, weight) if ctx.needs_input_grad[0] else None
        return grad_x, multiply_matrices(grad_output.T, x), grad_output.sum(0)


def _set_malloc_options(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
