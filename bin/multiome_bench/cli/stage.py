"""The entry point of the workflow's tasks. Unlike `main.py`, it does not import pydantic."""

import argparse
import json
from importlib import import_module

from multiome_bench.cli.runtime import execute_command
from multiome_bench.utils.discovery import list_script_names


def main() -> int:
    """Run the stage that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(
        "multiome-bench-stage",
        description="Run one task of the workflow.",
        fromfile_prefix_chars="@",
    )
    parser.add_argument("name", choices=list_script_names("stages"))
    parser.add_argument(
        "arguments",
        type=json.loads,
        help="the stage's arguments: one line of JSON, or @FILE with that line",
    )
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    def run_stage() -> None:
        import_module(f"multiome_bench.stages.{args.name}").main(**args.arguments)

    return execute_command(run_stage, args.threads)
