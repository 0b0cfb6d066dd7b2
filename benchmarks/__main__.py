"""Run one benchmark: `make benchmark ARGS="methods seurat_v3"` gives its name, then its cases."""

import argparse
from importlib import import_module

BENCHMARK_NAMES = (
    "agreement",
    "atlas",
    "bridge",
    "demo",
    "epochs",
    "estimates",
    "fragments",
    "gpu",
    "interfaces",
    "labels",
    "large_inputs",
    "leaderboard",
    "link_fdr",
    "links",
    "methods",
    "metrics",
    "neighbors",
    "packaged",
    "paired",
    "pbmc_types",
    "planner",
    "port_steps",
    "ports",
    "r_objects",
    "ranking",
    "saturation",
    "scale",
    "scenario",
    "scjoint",
)

parser = argparse.ArgumentParser("benchmarks")
parser.add_argument("benchmark", choices=BENCHMARK_NAMES)
parser.add_argument("names", nargs="*", help="the cases to run; by default, all")
args = parser.parse_args()
import_module(f"benchmarks.{args.benchmark}").main(args.names)
