"""Call the true links of a dataset, on all of the paired cells that a design draws from."""

from pathlib import Path
from typing import Any

import numpy as np

from multiome_bench.genomics.links import LinkTest, PairedMatrices, call_links
from multiome_bench.io.artifacts.links import write_links
from multiome_bench.io.artifacts.store import read_assay, read_cells


def main(id: str, units: list[int], test: dict[str, Any], seed: int) -> None:
    """Read the cells of `units` from `source/`, and write `<id>.links.{tsv,bedpe}.gz`.

    `test` holds the fields of `LinkTest`.
    """
    dataset_directory = Path("source")
    rows = np.flatnonzero(read_cells(dataset_directory)["unit"].isin(units))
    rna = read_assay(dataset_directory, "rna", rows)
    atac = read_assay(dataset_directory, "atac", rows)
    matrices = PairedMatrices.from_counts(rna.counts, atac.counts)
    links = call_links([matrices], rna.features, atac.features, LinkTest(**test), seed)
    write_links(Path(f"{id}.links"), links, rna.features, atac.features)
