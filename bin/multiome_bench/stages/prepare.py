"""Load one dataset, and write the canonical form that all of its draws read."""

from pathlib import Path
from typing import Any

from multiome_bench.benchmark.preparation import prepare_dataset
from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.known_markers import extract_marker_counts
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.artifacts.store import write_assays, write_packed_assays
from multiome_bench.io.files import write_json
from multiome_bench.io.readers.samplesheet import StagedSample, resolve_staged_samples


def main(
    dataset: str, samples: list[StagedSample], staged_paths: list[str], options: dict[str, Any]
) -> None:
    """Write the assays to `source/` and their summary to `summary.json`.

    Parameters
    ----------
    dataset
        The name of the dataset.
    samples
        Its samples, whose files are indices into `staged_paths`.
    staged_paths
        The input files in the working directory.
    options
        The fields of `LoadOptions`.
    """
    load_options = LoadOptions(**options)
    loaded_dataset = load_dataset(resolve_staged_samples(samples, staged_paths), load_options)
    assays, summary = prepare_dataset(dataset, loaded_dataset, load_options.label_keys)
    write_packed_assays(Path("source"), assays)
    if (known_markers := loaded_dataset.known_markers) is not None:
        marker_counts = extract_marker_counts(assays["rna"], known_markers)
        write_assays(Path("source"), {"known_markers": marker_counts})
    write_json(Path("summary.json"), summary)
    print("\n".join(summary["lines"]))
