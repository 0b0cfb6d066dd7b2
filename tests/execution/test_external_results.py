import json

import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.execution.external_results import read_external_result


@pytest.mark.parametrize(
    ("exit_status", "status", "reason"),
    [
        (124, "timeout", "stopped after 61 seconds"),
        (3, "failed", "exited with status 3: no licence"),
        (0, "failed", "there is no embedding for this draw"),
    ],
)
def test_a_failed_command_is_recorded_with_its_times(tmp_path, exit_status, status, reason):
    (tmp_path / "exit_status.txt").write_text(f"{exit_status}\n")
    (tmp_path / "timing.json").write_text(json.dumps({"seconds": 61.25, "user": 50, "system": 2.5}))
    (tmp_path / "log.txt").write_text("no\nlicence\n")
    result, record = read_external_result(tmp_path, simulate_draw("paired")[0])
    assert result is None
    assert record == {
        "seconds": 61.25,
        "cpu_seconds": 52.5,
        "peak_memory_mb": None,
        "status": status,
        "reason": reason,
    }
