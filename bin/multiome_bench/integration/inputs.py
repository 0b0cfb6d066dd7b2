"""A user's real scRNA, snATAC and multiome samples, as the inputs of a method."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.contract import Inputs, Layout, Method, encode_scrna_labels
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample

LAYOUT_DESCRIPTIONS = {
    "unpaired": "cells with RNA and cells with ATAC",
    "mosaic": "multiome cells",
    "paired": "multiome cells alone",
    "rna": "RNA alone",
}


def build_samples(
    rna: Any, atac: Any, multiome: Any, **shared_paths: str | Path | None
) -> list[Sample]:
    """Return a sample for each input, named after its data type and numbered if there are several.

    `rna`, `atac` and `multiome` are each None, an input or a list of inputs. An input is a path, an
    AnnData or a MuData. All samples get the `shared_paths`.
    """
    shared_files = {key: str(path) for key, path in shared_paths.items() if path is not None}
    samples = []
    for data_type, modalities, value in (
        (SCRNA, ["rna"], rna),
        (SNATAC, ["atac"], atac),
        (MULTIOME, ["rna", "atac"], multiome),
    ):
        inputs = value if isinstance(value, list | tuple) else [] if value is None else [value]
        for number, counts in enumerate(inputs, 1):
            name = f"{data_type}_{number}" if len(inputs) > 1 else data_type
            samples.append(Sample(name, dict.fromkeys(modalities, counts) | shared_files))
    if not samples:
        raise InputError("There are no counts. Set `rna`, `atac` or `multiome`.")
    return samples


def build_inputs(
    dataset: Dataset, method: Method, n_clusters: int | None
) -> tuple[Inputs, pd.DataFrame]:
    """Arrange `dataset` in the layout that `method` accepts.

    A method that cannot use paired cells gets each multiome cell as two cells.

    Returns
    -------
    data
        The method's inputs.
    cells
        The dataset's cell for each row of the result. Its column `row` indexes `dataset.cells`.
    """
    cells = dataset.cells.assign(row=range(len(dataset.cells)))
    is_paired = cells["has_rna"] & cells["has_atac"]
    is_split = select_layout(dataset, method) == "unpaired"
    cell_ids = cells["sample"] + ":" + cells["barcode"]
    # The same barcode may occur in two batches of a sample.
    occurrence = cell_ids.groupby(cell_ids).cumcount()
    cell_ids = cell_ids.where(occurrence == 0, cell_ids + "#" + occurrence.astype(str))

    tables, assays = {}, {}
    for modality, unpaired_type in (("rna", SCRNA), ("atac", SNATAC)):
        suffix = f"_{modality}" if is_split else ""
        table = cells.assign(data_type=np.where(is_paired, MULTIOME + suffix, unpaired_type))
        table.index = pd.Index(cell_ids.where(~is_paired, cell_ids + suffix).to_numpy())
        tables[modality] = table[cells[f"has_{modality}"].to_numpy()]
    for name, modality in (("rna", "rna"), ("atac", "atac"), ("activity", "atac")):
        assay = dataset.assays[name].take_cells(tables[modality]["row"].to_numpy())
        assays[name] = replace(assay, cells=tables[modality][["data_type", "batch"]])
    all_cells = pd.concat(tables.values())
    labels = (
        encode_scrna_labels(tables["rna"], tables["rna"].index) if method.needs_labels else None
    )
    data = Inputs(assays["rna"], assays["atac"], assays["activity"], n_clusters, labels=labels)
    return data, all_cells[~all_cells.index.duplicated()]


def select_layout(dataset: Dataset, method: Method) -> Layout:
    """Return the layout in which `method` gets `dataset`, or raise InputError if none fits."""
    missing_inputs = dataset.diagnostics.missing_inputs
    if "genes" in missing_inputs and method.needs_genes:
        raise InputError(f"{method.title}: {missing_inputs['genes']}")
    is_paired = dataset.cells["has_rna"] & dataset.cells["has_atac"]
    has_rna, has_atac = (dataset.cells[key].any() for key in ("has_rna", "has_atac"))
    # In order of preference.
    is_possible: dict[Layout, bool] = {
        "paired": is_paired.all(),
        "mosaic": is_paired.any(),
        "unpaired": has_rna and has_atac,
        "rna": not has_atac,
    }
    for layout in is_possible:
        if is_possible[layout] and layout in method.layouts:
            if layout not in method.get_layouts(has_genes="genes" not in missing_inputs):
                raise InputError(
                    f"{method.title} without multiome cells: {missing_inputs['genes']}"
                )
            if method.needs_labels:
                _check_scrna_labels(dataset, method)
            return layout
    required = " or ".join(LAYOUT_DESCRIPTIONS[layout] for layout in method.layouts)
    causes = [missing_inputs[name] for name in ("rna", "atac") if name in missing_inputs]
    raise InputError(" ".join([f"{method.title} needs {required}.", *causes]))


def _check_scrna_labels(dataset: Dataset, method: Method) -> None:
    scrna_labels = dataset.cells["label"][~dataset.cells["has_atac"]]
    if (type_count := scrna_labels[scrna_labels != ""].nunique()) < 2:
        raise InputError(
            f"{method.title} learns from the scRNA cells' labels and requires at least 2 cell "
            f"types among them, but found {type_count} in {len(scrna_labels):,} scRNA cells. It "
            "does not receive the labels of multiome or snATAC cells. Label an scRNA sample with "
            "--label_key or --labels, or choose another method."
        )
