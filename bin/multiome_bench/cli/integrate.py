"""`multiome-bench integrate`: integrate the user's samples, and write the result."""

from argparse import Namespace

from multiome_bench.cli.arguments import get_counts, get_given_values
from multiome_bench.errors import InputError
from multiome_bench.integration.cell_table import get_cell_table_path
from multiome_bench.integration.options import parse_assignments
from multiome_bench.integration.request import AUTO_ID
from multiome_bench.local_run import LOCAL_OPTIONS, run_local_integration
from multiome_bench.parameters import INTEGRATION_OPTIONS


def main(args: Namespace) -> None:
    """Write the embedding, or the whole analysis with its report, and the table of cells."""
    suffix = args.out.suffix
    if suffix not in (".h5ad", ".h5mu"):
        raise InputError(
            "--out must end in .h5ad, for the embedding, or .h5mu, for the whole analysis."
        )
    options = get_given_values(args, *INTEGRATION_OPTIONS, *LOCAL_OPTIONS)
    options["set"] = parse_assignments(options.get("set", []))
    report = args.out.with_suffix(".html") if suffix == ".h5mu" else None
    run_local_integration(
        args.method or AUTO_ID,
        get_counts(args),
        options,
        suffix=suffix,
        report=report,
        prefix="--",
        allow_packed=True,
    )
    paths = filter(None, [args.out, get_cell_table_path(args.out), report])
    print("Wrote", ", ".join(map(str, paths)))
