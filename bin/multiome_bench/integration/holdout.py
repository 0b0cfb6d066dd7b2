"""The held-out test: some multiome cells pass through a method as snATAC cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from multiome_bench.blocks.depth_matching import compute_retained_fractions, thin_counts
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.runner import run_method
from multiome_bench.genomics.activity import compute_gene_activity, count_fragments
from multiome_bench.integration.inputs import build_inputs
from multiome_bench.numerics.packed import replace_rows
from multiome_bench.numerics.sparse import sum_rows
from multiome_bench.utils.typing import Array

# A larger fraction narrows the interval, but leaves the method fewer multiome cells to learn from.
HELD_OUT_FRACTION = 0.25
MIN_MULTIOME_CELLS = 120
MAX_HELD_OUT_CELLS = 2000
# The test uses at most this many labelled cells of each data type, and as many unlabelled ones.
MAX_GROUP_CELLS = 20_000


@dataclass(frozen=True)
class Holdout:
    """A dataset in which some multiome cells have become unlabelled snATAC cells.

    Attributes
    ----------
    dataset
        It has the cells of the original, in the same order.
    cell_indices
        The held-out cells, with shape (n_held_out,).
    retained_fraction
        The median fraction of a held-out cell's ATAC counts that thinning retained.
    is_sampled
        A mask of the cells that the test uses, with shape (n_cells,). It has the held-out ones.
    """

    dataset: Dataset
    cell_indices: Array
    retained_fraction: float
    is_sampled: Array


class EmbeddedCells(NamedTuple):
    """The rows of a method's result, and the index in the dataset of each row's cell."""

    embedding: Array
    cell_indices: Array


def assign_cell_columns(dataset: Dataset, **columns: Any) -> Dataset:
    """Return a dataset that shares the counts of `dataset`, with `columns` set in its cells."""
    cells = dataset.cells.assign(**columns)
    assays = {name: replace(assay, cells=cells) for name, assay in dataset.assays.items()}
    return replace(dataset, assays=assays)


def build_holdout(dataset: Dataset, seed: int) -> Holdout:
    """Hide the RNA and the label of random multiome cells, and thin their ATAC to snATAC depth.

    Raises
    ------
    UnsuitableDataError
        If there are no snATAC cells, or fewer than `MIN_MULTIOME_CELLS` multiome cells.
    """
    has_rna, has_atac = (dataset.cells[key].to_numpy() for key in ("has_rna", "has_atac"))
    multiome_indices = np.flatnonzero(has_rna & has_atac)
    if has_rna.all():
        raise UnsuitableDataError("there are no snATAC cells")
    if not len(multiome_indices):
        raise UnsuitableDataError("there are no multiome cells to test the transfer on")
    if len(multiome_indices) < MIN_MULTIOME_CELLS:
        raise UnsuitableDataError(
            f"the held-out test requires at least {MIN_MULTIOME_CELLS} multiome cells, but found "
            f"{len(multiome_indices)}"
        )
    rng = np.random.default_rng(seed)
    held_out_count = min(round(HELD_OUT_FRACTION * len(multiome_indices)), MAX_HELD_OUT_CELLS)
    selection = np.sort(rng.permutation(len(multiome_indices))[:held_out_count])
    cell_indices = multiome_indices[selection]
    depths = sum_rows(dataset.assays["atac"].counts)
    fractions = compute_retained_fractions(depths[multiome_indices], depths[~has_rna])[selection]

    is_held_out = np.isin(np.arange(len(has_rna)), cell_indices)
    labels = dataset.cells["label"].mask(is_held_out, "")
    # `build_inputs` passes on the RNA of no cell whose `has_rna` is False.
    assays = assign_cell_columns(dataset, has_rna=has_rna & ~is_held_out, label=labels).assays
    if (fractions < 1).any():
        # Gene activity is recounted from the thinned reads, so that it holds no further reads.
        reads = assays.get("fragments", assays["atac"]).take_cells(cell_indices).unpack()
        reads = replace(reads, counts=thin_counts(reads.counts, fractions, rng))
        peaks, genes = assays["atac"].features, assays["activity"].features
        thinned_assays = (
            count_fragments(reads, peaks, genes)
            if "fragments" in assays
            else (reads, compute_gene_activity(reads, genes))
        )
        for name, thinned in zip(("atac", "activity"), thinned_assays, strict=True):
            counts = replace_rows(assays[name].counts, cell_indices, thinned.counts)
            assays[name] = replace(assays[name], counts=counts)
    is_sampled = is_held_out | _sample_groups(dataset.cells, rng)
    return Holdout(
        replace(dataset, assays=assays), cell_indices, float(np.median(fractions)), is_sampled
    )


def _sample_groups(cells: pd.DataFrame, rng: np.random.Generator) -> Array:
    """Return a mask of a random `MAX_GROUP_CELLS` of each group of `cells`."""
    groups = [cells["has_rna"], cells["has_atac"], cells["label"] == ""]
    ranks = pd.Series(rng.permutation(len(cells)), cells.index).groupby(groups).rank()
    return ranks.to_numpy() <= MAX_GROUP_CELLS


def embed_holdout(
    holdout: Holdout,
    script: MethodScript,
    parameters: Mapping[str, Any],
    n_clusters: int | None,
    seed: int,
) -> EmbeddedCells:
    """Run the method of `script` on the sampled cells of `holdout`."""
    # `build_inputs` omits a cell that has neither modality.
    flags = {
        key: holdout.dataset.cells[key] & holdout.is_sampled for key in ("has_rna", "has_atac")
    }
    data, cells = build_inputs(
        assign_cell_columns(holdout.dataset, **flags), script.method, n_clusters
    )
    result = run_method(script, data, seed=seed, parameters=parameters)
    return EmbeddedCells(np.asarray(result.embedding, np.float32), cells["row"].to_numpy())
