"""Write the digest of the code behind each stage, method and metric."""

from pathlib import Path

from multiome_bench.execution.fingerprint import compute_fingerprints
from multiome_bench.io.files import write_json


def main() -> None:
    """Write fingerprints.json."""
    write_json(Path("fingerprints.json"), compute_fingerprints())
