"""Each run has a process of its own, and none that a method starts outlives its task."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from multiome_bench.io.artifacts.store import write_inputs

STAGE = Path(__file__).parents[2] / "bin/multiome-bench-stage"
# The subprocess ignores SIGTERM, and inherits the task's standard output.
METHOD = """
import os, signal, time
if os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("started", flush=True)
    time.sleep(60)
    os._exit(0)
time.sleep({seconds})
os._exit(3)
"""
# The seed selects what the method does.
VARYING_METHOD = """
import os, signal, time
import numpy as np
from multiome_bench.contract import Method, Result

METHOD = Method(title="Mine", summary="", layouts=("paired",))

def run(data, *, seed):
    if seed == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    elif seed == 2:
        time.sleep(60)
    elif seed == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    elif seed == 4:
        np.ones(300 << 20, np.uint8)
    return Result(np.ones((len(data.cells), 2)))
"""


@pytest.mark.parametrize(
    ("method_seconds", "timeout_seconds", "signal_number", "expected_status"),
    [
        (60, 4, None, "timeout"),
        (1, 50, None, "failed"),
        (60, 50, signal.SIGTERM, None),
        (60, 50, signal.SIGKILL, None),
    ],
)
def test_subprocesses_end_with_the_task(
    tmp_path, method_seconds, timeout_seconds, signal_number, expected_status
):
    (tmp_path / "mine.py").write_text(METHOD.format(seconds=method_seconds))
    run = {"id": "run", "inputs_name": "d", "parameters": {}, "n_clusters": None, "seed": 0}
    arguments = json.dumps({"method": "mine.py", "runs": [run], "timeout_seconds": timeout_seconds})
    command = [sys.executable, STAGE, "integrate", arguments]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as task:
        assert task.stdout.readline() == "started\n"
        if signal_number:
            task.send_signal(signal_number)
        # This returns once every process has closed the standard output.
        task.communicate(timeout=20)
    if expected_status:
        assert json.loads((tmp_path / "run.run.json").read_text())["status"] == expected_status


@pytest.mark.parametrize("is_last_attempt", [False, True])
def test_runs_that_share_a_task_fail_and_are_measured_separately(tiny, tmp_path, is_last_attempt):
    (tmp_path / "mine.py").write_text(VARYING_METHOD)
    write_inputs(tmp_path / "inputs/d", {"rna": tiny.rna, "atac": tiny.atac}, None)
    seeds = [4, 1, 2, 3, 0] if is_last_attempt else [3, 0]
    runs = [
        {"id": str(seed), "inputs_name": "d", "parameters": {}, "n_clusters": None, "seed": seed}
        for seed in seeds
    ]
    job = {"method": "mine.py", "runs": runs, "timeout_seconds": 5}
    arguments = json.dumps(job | {"is_last_attempt": is_last_attempt})
    task = subprocess.run([sys.executable, STAGE, "integrate", arguments], cwd=tmp_path)
    assert task.returncode == (0 if is_last_attempt else 137)
    if is_last_attempt:
        records = [json.loads((tmp_path / f"{seed}.run.json").read_text()) for seed in seeds]
        assert [record["status"] for record in records] == [
            "ok",
            "failed",
            "timeout",
            "failed",
            "ok",
        ]
        assert "Segmentation fault" in records[1]["reason"]
        assert "lack of memory" in records[3]["reason"]
        assert records[0]["peak_memory_mb"] > records[-1]["peak_memory_mb"] + 200


def test_task_that_cannot_use_its_gpu_records_the_reason(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write_inputs(tmp_path / "inputs/d", {"rna": tiny.rna, "atac": tiny.atac}, None)
    run = {"id": "run", "inputs_name": "d", "parameters": {}, "n_clusters": None, "seed": 0}
    arguments = json.dumps({"method": "cobolt", "runs": [run], "timeout_seconds": 60, "gpu": True})
    subprocess.run([sys.executable, STAGE, "integrate", arguments], cwd=tmp_path, check=True)
    record = json.loads((tmp_path / "run.run.json").read_text())
    assert record["status"] == "failed"
    assert record["reason"].startswith("The task was given a GPU, but torch")
