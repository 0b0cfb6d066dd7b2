import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import InputError
from multiome_bench.execution.registry import load_method
from multiome_bench.execution.runner import run_method
from multiome_bench.numerics.devices import (
    REQUIRE_GPU_VARIABLE,
    describe_device,
    require_gpu,
    select_device,
)


@pytest.fixture(autouse=True)
def hide_gpu(monkeypatch):
    # On teardown, this also undoes require_gpu.
    monkeypatch.setenv(REQUIRE_GPU_VARIABLE, "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_cpu_is_selected_if_no_gpu_is_required():
    assert select_device() == describe_device() == "cpu"


@pytest.mark.parametrize("is_required", [False, True])
def test_available_gpu_is_selected_and_named(is_required, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Model 1")
    if is_required:
        require_gpu()
    assert select_device() == "cuda"
    assert describe_device() == "cuda (Model 1)"


@pytest.mark.parametrize(
    ("has_cuda_build", "cause"),
    [(False, "built without CUDA.*-profile conda"), (True, "CUDA_VISIBLE_DEVICES='7'")],
)
def test_required_gpu_that_is_unusable_raises_with_the_cause(has_cuda_build, cause, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: has_cuda_build)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    require_gpu()
    with pytest.raises(InputError, match=f"was given a GPU.*{cause}"):
        select_device()


def test_subprocess_inherits_the_requirement():
    require_gpu()
    code = "from multiome_bench.numerics.devices import is_gpu_required; assert is_gpu_required()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_required_gpu_is_checked_before_a_gpu_method_starts_and_not_for_other_methods():
    data, _ = simulate_draw("paired", 0, 0, 60)
    require_gpu()
    run_method(load_method("binary_pca"), data, seed=0, parameters={})
    script = replace(load_method("cobolt"), run=lambda *_, **__: pytest.fail("the method started"))
    with pytest.raises(InputError, match="was given a GPU"):
        run_method(script, data, seed=0, parameters={})
