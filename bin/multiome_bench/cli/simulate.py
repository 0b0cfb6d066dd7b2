"""`multiome-bench simulate`: write a simulated sample."""

from argparse import Namespace

from multiome_bench.cli.arguments import parse_options
from multiome_bench.simulation.export import export_simulation


def main(args: Namespace) -> None:
    """Write the sample of `args.preset` into the directory `args.out`."""
    seed = parse_options(args, "seed").seed
    export_simulation(args.preset, seed, args.out, with_fragments=args.fragments)
