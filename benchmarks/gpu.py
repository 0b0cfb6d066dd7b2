"""Wall time of an epoch of each torch method on a GPU, against its stock package and the CPU.

Multigrate and scMoMaT are their stock packages. For scMoMaT an epoch is one step.
"""

import sys

from benchmarks.epochs import get_peer_trainer, measure_epoch, parse_measurement
from multiome_bench.numerics.devices import describe_device, select_device

MODE_BY_METHOD = {
    "cobolt": "multiome-guided",
    "glue": "unpaired",
    "midas": "multiome-guided",
    # It receives only the draw's multiome cells.
    "multigrate": "multiome-guided",
    "multivi": "multiome-guided",
    "scjoint": "multiome-split",
    "scmomat": "multiome-guided",
}
REPORT_COUNT_BY_DEVICE = {"cuda": 5, "cpu": 2}


def main(names: list[str]) -> None:
    """Measure the methods in `names`; by default, all."""
    import torch

    from benchmarks.inputs import prepare_draw

    if select_device() != "cuda":
        sys.exit(f"The gpu benchmark requires CUDA, but torch {torch.__version__} finds no device")
    print(f"{describe_device()}, torch {torch.__version__}")
    print("| Method | CPU s | GPU s | GPU MB | Loss | Stock's GPU s | Its loss | Times faster |")
    for method in names or MODE_BY_METHOD:
        directory = prepare_draw("tenx", MODE_BY_METHOD[method]).directory
        cuda, cpu = (
            measure_epoch(method, "ours", device, report_count, directory)
            for device, report_count in REPORT_COUNT_BY_DEVICE.items()
        )
        row = (
            f"| {method} | {cpu.wall_seconds:.3g} | {cuda.wall_seconds:.3g} "
            f"| {parse_measurement(cuda, 'gpu_mb'):,.0f} | {parse_measurement(cuda, 'loss'):g} |"
        )
        if get_peer_trainer(method):
            peer = measure_epoch(method, "peer", "cuda", REPORT_COUNT_BY_DEVICE["cuda"], directory)
            row += (
                f" {peer.wall_seconds:.3g} | {parse_measurement(peer, 'loss'):g} "
                f"| {peer.wall_seconds / cuda.wall_seconds:.1f} |"
            )
        print(row, flush=True)
