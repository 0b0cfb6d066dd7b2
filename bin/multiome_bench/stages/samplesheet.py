"""Convert a samplesheet to JSON, from which the workflow stages each dataset's files."""

from dataclasses import asdict
from pathlib import Path

from multiome_bench.io.files import write_json
from multiome_bench.io.readers.samplesheet import read_samplesheet
from multiome_bench.parameters import parse_parameters


def main(samplesheet: str, fragments: str) -> None:
    """Write datasets.json. `fragments` is the value of --fragments, which must be empty."""
    parse_parameters({"input": samplesheet, "fragments": fragments or None})
    datasets = [
        {"dataset": name, "samples": [asdict(sample) for sample in samples]}
        for name, samples in read_samplesheet(Path(samplesheet)).items()
    ]
    write_json(Path("datasets.json"), datasets)
