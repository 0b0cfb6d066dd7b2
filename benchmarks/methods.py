"""CPU time and peak memory of the ports, against the R originals on the same draw.

The arguments select keys of `PORTS` and data sets. The original of a method is the script
originals/<method>.R. It runs in the R that $RSCRIPT_<METHOD> names, by default `Rscript`. Its cost
is cached in work/originals, so delete that after changing the script, the draw or the machine.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from benchmarks.measure import Cost, exclude_loading_time, measure_function, measure_median
from multiome_bench.execution.registry import load_method
from multiome_bench.io.artifacts.store import read_inputs

if TYPE_CHECKING:
    from multiome_bench.benchmark.design import Mode


class Port(NamedTuple):
    """The mode of a port's draw, and the R package that its original requires."""

    mode: Mode
    package: str


PORTS = {
    "seurat_v3": Port("multiome-split", "Seurat"),
    "seurat_v4": Port("multiome-guided", "Seurat"),
    "seurat_v4_integrate": Port("multiome-guided", "Seurat"),
    "seurat_v5": Port("multiome-guided", "Seurat"),
    "liger": Port("multiome-split", "rliger"),
    "uinmf": Port("multiome-split", "rliger"),
    "bindsc": Port("multiome-split", "bindSC"),
    # The study's code is not a package, so $FIGR_STUDY gives its directory.
    "figr": Port("multiome-split", "optmatch"),
    "stabmap": Port("multiome-guided", "StabMap"),
    "mojitoo": Port("paired", "MOJITOO"),
    "bridge": Port("multiome-guided", "Seurat"),
}
# bridge has no original, so it is compared with Seurat v4 in R.
PEER_BY_METHOD = {"bridge": "seurat_v4"}
DATASET_TITLES = {"tenx": "full size", "cortex": "cortex"}
TABLE_HEADER = (
    "| Method | Data | CPU s | Original's | Times faster | Peak MB | Original's |\n"
    + "|---" * 7
    + "|"
)
SKIP_ORIGINALS = "ports-only"


def run_port(
    method: str,
    inputs_directory: str,
    n_clusters: str,
    parameters: str = '{"seed": 0}',
    output_path: str = "",
) -> None:
    """Run a method on a draw, and print its CPU time without loading.

    `parameters` is a JSON object. If `output_path` is given, the result is written there as CSV.
    """
    script = load_method(method)
    with exclude_loading_time(
        lambda: read_inputs(
            Path(inputs_directory),
            with_activity=script.method.reads_activity,
            n_clusters=int(n_clusters),
        )
    ) as data:
        result = script.run(data, **json.loads(parameters))
    if output_path:
        table = pd.DataFrame(result.embedding, data.cells.index)
        if result.clusters is not None:
            table["cluster"] = result.clusters
        table.to_csv(output_path)


def format_row(method: str, dataset: str, cost: Cost, original_cost: Cost | None) -> str:
    """Format a row of the table that `TABLE_HEADER` starts."""
    original_seconds = speedup = original_peak = ""
    if original_cost:
        original_seconds = f"{original_cost.cpu_seconds:.1f}"
        speedup = f"{original_cost.cpu_seconds / cost.cpu_seconds:.1f}"
        original_peak = f"{original_cost.peak_mb:,.0f}"
    return (
        f"| {load_method(method).method.title} | {DATASET_TITLES[dataset]} "
        f"| {cost.cpu_seconds:.1f} | {original_seconds} | {speedup} "
        f"| {cost.peak_mb:,.0f} | {original_peak} |"
    )


def compare_costs(method: str, dataset: str, *, with_original: bool) -> str:
    """Measure a port and its original, and return their row of the table."""
    # A port's process imports this module, so these imports would add to its cost.
    from benchmarks import peers
    from benchmarks.inputs import prepare_draw

    mode, package = PORTS[method]
    draw = prepare_draw(dataset, mode)
    cost = measure_median(partial(measure_function, "methods", "run_port", method, *draw))
    original_cost = None
    if with_original:
        original = PEER_BY_METHOD.get(method, method)
        try:
            original_cost = peers.time_original(original, package, dataset, *draw)
        except RuntimeError as error:
            print(error, file=sys.stderr)
    return format_row(method, dataset, cost, original_cost)


def main(names: list[str]) -> None:
    """Measure the ports in `names` on the data sets in `names`; by default, all on both.

    With `SKIP_ORIGINALS` among `names`, the originals' columns are empty.
    """
    from benchmarks.inputs import list_datasets

    datasets = [name for name in names if name in DATASET_TITLES] or list_datasets()
    methods = [name for name in names if name not in {*DATASET_TITLES, SKIP_ORIGINALS}]
    with_original = SKIP_ORIGINALS not in names
    print(TABLE_HEADER)
    for dataset in datasets:
        for method in methods or PORTS:
            print(compare_costs(method, dataset, with_original=with_original), flush=True)
