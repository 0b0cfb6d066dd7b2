"""Drawing one replicate from a dataset, and building each mode's inputs and separate truth."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC, Assay, AssaySelection
from multiome_bench.benchmark.nested_sampling import sample_nested_cells
from multiome_bench.blocks.downsample import downsample_counts, downsample_counts_nested
from multiome_bench.genomics.activity import compute_gene_activity, count_fragments
from multiome_bench.numerics.sparse import compute_row_indptr
from multiome_bench.utils.identifiers import derive_seed
from multiome_bench.utils.typing import Array

if TYPE_CHECKING:
    from multiome_bench.benchmark.design import Mode

ASSAY_NAMES = ("rna", "atac", "activity")
# mode → data type that a method receives → data type that its cells were drawn as
DATA_TYPES_BY_MODE = {
    "unpaired": {SCRNA: SCRNA, SNATAC: SNATAC},
    "multiome-split": {
        SCRNA: SCRNA,
        SNATAC: SNATAC,
        "multiome_rna": MULTIOME,
        "multiome_atac": MULTIOME,
    },
    "multiome-guided": {SCRNA: SCRNA, SNATAC: SNATAC, MULTIOME: MULTIOME},
    "paired": {MULTIOME: MULTIOME},
    "rna-only": {SCRNA: SCRNA},
}

# A unit index and a label.
type Stratum = tuple[int, str]


@dataclass(frozen=True)
class SamplingSpec:
    """How to sample the cells of one data type.

    Attributes
    ----------
    cells
        The number of cells.
    depth
        The fraction of reads that is retained.
    units
        The indices of the units to sample from.
    quotas
        The exact number of cells for some labels. The other labels supply the remainder.
    rna_factor, atac_factor
        Multiply `depth` for one modality, in a nested draw.
    extra_cells
        The number of additional cells that are not scored, in a nested draw.
    """

    cells: int
    depth: float = 1
    units: list[int] = field(default_factory=lambda: [0])
    quotas: dict[str, int] = field(default_factory=dict)
    rna_factor: float = 1
    atac_factor: float = 1
    extra_cells: int = 0

    @property
    def depth_by_modality(self) -> dict[str, float]:
        """The fraction of the reads of "rna" and of "atac" that is retained."""
        return {"rna": self.depth * self.rna_factor, "atac": self.depth * self.atac_factor}


class SamplingSpecRecord(TypedDict):
    """A `SamplingSpec` as JSON."""

    cells: int
    depth: NotRequired[float]
    units: NotRequired[list[int]]
    quotas: NotRequired[dict[str, int]]
    rna_factor: NotRequired[float]
    atac_factor: NotRequired[float]
    extra_cells: NotRequired[int]


class DrawSpecRecord(TypedDict):
    """A `DrawSpec` as JSON."""

    sampling: dict[str, SamplingSpecRecord]
    modes: list[Mode]
    score_all_cells: bool
    groups: dict[str, list[int]]
    seed: int
    nested: NotRequired[bool]
    pilot_half: NotRequired[int]
    held_out: NotRequired[float]


@dataclass(frozen=True)
class DrawSpec:
    """Everything that a draw depends on, besides the dataset.

    Attributes
    ----------
    sampling
        The specification of each data type.
    modes
        The modes to build inputs for.
    score_all_cells
        Whether multiome cells are scored in addition to scRNA and snATAC cells.
    groups
        The unit indices of each group. If there are several groups, each becomes one batch.
    seed
        The seed of sampling, downsampling and shuffling.
    nested
        Whether draws with the same `seed` share their cells and molecules.
    pilot_half
        The half of the cells that a nested draw samples from, or 0 for all cells.
    held_out
        The fraction of the multiome cells whose pairing is hidden in guided mode.
    """

    sampling: dict[str, SamplingSpec]
    modes: list[Mode]
    score_all_cells: bool
    groups: dict[str, list[int]]
    seed: int
    nested: bool = False
    pilot_half: int = 0
    held_out: float = 0

    @classmethod
    def from_json(cls, record: DrawSpecRecord) -> Self:
        """Build a specification from JSON, with the data types in the order that seeds rely on."""
        sampling = {
            data_type: SamplingSpec(**record["sampling"][data_type])
            for data_type in (SCRNA, SNATAC, MULTIOME)
        }
        fields: dict[str, Any] = {**record, "sampling": sampling}
        return cls(**fields)

    @property
    def cell_count(self) -> int:
        """The total number of cells of all data types."""
        return sum(spec.cells + spec.extra_cells for spec in self.sampling.values())

    def count_split_cells(self, mode: str) -> int:
        """Return the number of multiome cells that a method receives as two rows in `mode`."""
        cell_count = self.sampling[MULTIOME].cells
        held_out_count = max(min(round(self.held_out * cell_count), cell_count - 1), 0)
        return {"multiome-split": cell_count, "multiome-guided": held_out_count}.get(mode, 0)


class SamplingRequest(NamedTuple):
    """A uniform sample from `strata`. `label` is that of a quota, or empty for the remainder."""

    data_type: str
    label: str
    cell_count: int
    strata: set[Stratum]


class ModeInputs(NamedTuple):
    """One mode of a draw. `truth` has a row for each row of a method's result, in its order."""

    selections: dict[str, AssaySelection]
    truth: pd.DataFrame

    def to_assays(self) -> dict[str, Assay]:
        """Return the selected rows of each assay, by assay name."""
        return {name: selection.to_assay() for name, selection in self.selections.items()}


def draw_replicate(
    dataset_cells: pd.DataFrame,
    load_assay: Callable[[str, Array], Assay],
    spec: DrawSpec,
    *,
    has_fragments: bool = False,
) -> Iterator[tuple[Mode, ModeInputs]]:
    """Sample the cells of one replicate, downsample their reads, and build each mode's inputs.

    Parameters
    ----------
    dataset_cells
        One row per cell of the dataset, with the columns `unit`, `batch` and `label`.
    load_assay
        Called with an assay name and sorted row indices. It must return a copy of those rows,
        because downsampling works in place. The cells of "rna" need `unit` and `batch`.
    spec
        What to draw.
    has_fragments
        Whether the dataset has the assay "fragments", which is then downsampled in place of the
        peak counts.

    Yields
    ------
    mode, inputs
        For each of `spec.modes`. The column `row` of the truth indexes `dataset_cells`.
    """
    is_extra = None
    if spec.nested:
        rows, data_types, is_extra = sample_nested_cells(dataset_cells, spec)
    else:
        rows, data_types = sample_cells(dataset_cells, spec.sampling, spec.seed)
    del dataset_cells
    assays = {name: load_assay(name, rows) for name in ASSAY_NAMES}
    if any(min(sampling.depth_by_modality.values()) < 1 for sampling in spec.sampling.values()):
        if has_fragments:
            assays["fragments"] = load_assay("fragments", rows)
        assays = downsample_draw(assays, rows, data_types, spec)

    cells = assays["rna"].cells
    batches = _assign_batches(cells, spec.groups)
    assays["rna"] = replace(assays["rna"], cells=cells.assign(batch=batches, row=rows))
    for mode in spec.modes:
        inputs = build_mode_inputs(
            assays,
            data_types,
            mode,
            spec.seed,
            score_all_cells=spec.score_all_cells,
            is_extra=is_extra,
            held_out_count=spec.count_split_cells(mode) if mode == "multiome-guided" else 0,
        )
        yield mode, inputs


def _assign_batches(cells: pd.DataFrame, groups: Mapping[str, list[int]]) -> pd.Series:
    """Return each cell's group name, or its batch if it has no group or there is only one."""
    if len(groups) <= 1:
        return cells["batch"]
    # Where groups overlap, the smaller one takes precedence.
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    group_names = cells["unit"].map({unit: name for name, units in largest_first for unit in units})
    return group_names.where(group_names.notna(), cells["batch"].astype(str))


def build_sampling_requests(
    sampling: Mapping[str, SamplingSpec], stratum_sizes: Mapping[Stratum, int]
) -> list[SamplingRequest]:
    """Split each data type into a request for each quota and a request for the remainder.

    The requests are in ascending order of the number of cells in their strata.
    """
    requests = []
    for data_type, spec in sampling.items():
        units = set(spec.units)
        strata = {(unit, label) for unit, label in stratum_sizes if unit in units}
        for quota_label, quota in spec.quotas.items():
            quota_strata = {(unit, label) for unit, label in strata if label == quota_label}
            requests.append(SamplingRequest(data_type, quota_label, quota, quota_strata))
        remaining_strata = {(unit, label) for unit, label in strata if label not in spec.quotas}
        remainder = spec.cells - sum(spec.quotas.values())
        requests.append(SamplingRequest(data_type, "", remainder, remaining_strata))
    return sorted(
        requests, key=lambda request: sum(stratum_sizes[stratum] for stratum in request.strata)
    )


def sample_cells(
    cells: pd.DataFrame, sampling: Mapping[str, SamplingSpec], seed: int
) -> tuple[Array, Array]:
    """Draw a uniform sample of `cells` for each data type. The samples are disjoint.

    `cells` needs the columns `unit` and `label`.

    Returns
    -------
    rows
        The sorted row indices of the sampled cells, of shape (n_sampled,).
    data_types
        The data type of each, of shape (n_sampled,).
    """
    rng = np.random.default_rng(seed)
    strata = pd.MultiIndex.from_frame(cells[["unit", "label"]])
    data_types = np.full(len(cells), "", object)
    for request in build_sampling_requests(sampling, Counter(strata)):
        if request.cell_count:
            available_rows = np.flatnonzero(strata.isin(request.strata) & (data_types == ""))
            sampled_rows = rng.choice(available_rows, request.cell_count, replace=False)
            data_types[sampled_rows] = request.data_type
    rows = np.flatnonzero(data_types != "")
    return rows, data_types[rows]


def downsample_draw(
    assays: Mapping[str, Assay], dataset_rows: Array, data_types: Array, spec: DrawSpec
) -> dict[str, Assay]:
    """Reduce each data type to its depth, and recompute gene activity.

    RNA is downsampled cell by cell. The fragments, or the peak counts if there are no fragments,
    are downsampled as one pool for each data type. A nested draw samples each molecule separately.

    Parameters
    ----------
    assays
        The sampled cells' `ASSAY_NAMES`, and optionally "fragments". Counts are modified in place.
    dataset_rows, data_types
        Each cell's row index in the dataset and its data type, both of shape (n_sampled,).
    spec
        Supplies the depths and the seed.

    Returns
    -------
    assays
        One for each of `ASSAY_NAMES`.
    """
    rng = np.random.default_rng(derive_seed(spec.seed, "depth"))
    rna = assays["rna"]
    atac_reads = assays.get("fragments", assays["atac"])
    for data_type, sampling_spec in spec.sampling.items():
        rows = np.flatnonzero(data_types == data_type)
        for modality, counts in (("rna", rna.counts), ("atac", atac_reads.counts)):
            depth = sampling_spec.depth_by_modality[modality]
            if depth < 1 and spec.nested:
                seed = derive_seed(spec.seed, "depth", modality)
                downsample_counts_nested(counts, rows, depth, cell_keys=dataset_rows, seed=seed)
            elif depth < 1:
                downsample_counts(counts, rows, depth, pooled=modality == "atac", rng=rng)
    genes = assays["activity"].features
    if "fragments" in assays:
        atac, activity = count_fragments(atac_reads, assays["atac"].features, genes)
    else:
        atac, activity = atac_reads, compute_gene_activity(atac_reads, genes)
    return {"rna": rna, "atac": atac, "activity": activity}


def build_mode_inputs(
    assays: Mapping[str, Assay],
    data_types: Array,
    mode: Mode,
    seed: int,
    *,
    score_all_cells: bool = False,
    is_extra: Array | None = None,
    held_out_count: int = 0,
) -> ModeInputs:
    """Select the rows that a method receives in `mode`, shuffled and with anonymous ids.

    Parameters
    ----------
    assays
        The sampled cells' `ASSAY_NAMES`. The truth is taken from the cell table of "rna".
    data_types
        The data type that each cell was drawn as, of shape (n_sampled,).
    mode
        A key of `DATA_TYPES_BY_MODE`.
    seed
        The seed of the draw.
    score_all_cells
        Whether multiome cells are scored too. In paired mode they always are.
    is_extra
        The mask of the scRNA and snATAC cells that are not scored, of shape (n_sampled,).
    held_out_count
        In guided mode, the number of multiome cells to split. The method sees their halves as
        scRNA and snATAC cells, and the truth names them as in split mode.

    Returns
    -------
    inputs
        The truth gains the columns `data_type`, `origin` and `scored`. It lists the rows with RNA
        first.
    """
    rng = np.random.default_rng(derive_seed(seed, mode))
    # The two halves of a split cell are two rows here, which are shuffled like all others.
    row_blocks = {
        data_type: np.flatnonzero(data_types == origin)
        for data_type, origin in DATA_TYPES_BY_MODE[mode].items()
    }
    if held_out_count:
        held_out_rows, row_blocks[MULTIOME] = np.split(
            rng.permutation(row_blocks[MULTIOME]), [held_out_count]
        )
        row_blocks |= {"multiome_rna": held_out_rows, "multiome_atac": held_out_rows}
    block_sizes = [len(block) for block in row_blocks.values()]
    order = rng.permutation(sum(block_sizes))
    rows = np.concatenate(list(row_blocks.values()))[order]
    row_data_types = np.repeat(list(row_blocks), block_sizes)[order]
    has_rna = ~np.isin(row_data_types, [SNATAC, "multiome_atac"])
    has_atac = ~np.isin(row_data_types, [SCRNA, "multiome_rna"])
    masks = dict(zip(ASSAY_NAMES, (has_rna, has_atac, has_atac), strict=True))
    # The prefix prevents an embedding of another draw from being scored against this one.
    id_prefix = derive_seed(
        [
            compute_row_indptr(assays[name].counts.indptr, rows[mask]).tolist()
            for name, mask in masks.items()
        ]
    )
    cell_ids = pd.Index([f"c{id_prefix:08x}_{index:07d}" for index in range(len(rows))])

    is_scored = data_types[rows] != MULTIOME
    if is_extra is not None:
        is_scored &= ~is_extra[rows]
    if score_all_cells or mode == "paired":
        # A split cell is scored once: half of them by the RNA row, the rest by the ATAC row.
        multiome_rows = rng.permutation(np.flatnonzero(data_types == MULTIOME))
        is_scored_by_rna = np.isin(rows, multiome_rows[: len(multiome_rows) // 2])
        is_scored |= np.where(is_scored_by_rna, has_rna, has_atac)
    truth = assays["rna"].cells.iloc[rows].set_axis(cell_ids)
    truth = truth.assign(data_type=row_data_types, origin=data_types[rows], scored=is_scored)

    # Batches are anonymised, because a sample's name may reveal its cell types.
    batches = np.char.add("batch", pd.factorize(truth["batch"])[0].astype(str))
    if held_out_count:
        row_data_types = np.select([~has_atac, ~has_rna], [SCRNA, SNATAC], MULTIOME)
    input_cells = pd.DataFrame({"data_type": row_data_types, "batch": batches}, cell_ids)
    selections = {
        name: AssaySelection(assays[name], rows[mask], input_cells[mask])
        for name, mask in masks.items()
    }
    return ModeInputs(selections, pd.concat([truth[has_rna], truth[~has_rna]]))
