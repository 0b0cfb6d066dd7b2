"""The SIMULATE process: write a simulated sample as input files of the workflow."""

from pathlib import Path

from multiome_bench.simulation.export import export_simulation


def main(preset: str, seed: int) -> None:
    """Write the sample of `preset` and `seed` into the working directory."""
    export_simulation(preset, seed, Path())
