"""Convert the inputs of one mode of a draw to .h5ad files, for methods outside this package."""

from pathlib import Path

from multiome_bench.benchmark.sampling import ASSAY_NAMES
from multiome_bench.io.artifacts.store import read_assay, write_assays, write_draw_info
from multiome_bench.io.files import read_json

INPUTS_DIRECTORY = Path("inputs")


def main(name: str) -> None:
    """Read `inputs/`, and write the directory `name`."""
    for assay_name in ASSAY_NAMES:
        write_assays(Path(name), {assay_name: read_assay(INPUTS_DIRECTORY, assay_name)})
    write_draw_info(Path(name), read_json(INPUTS_DIRECTORY / "draw.json")["n_clusters"])
