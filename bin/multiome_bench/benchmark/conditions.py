"""Expanding a design into the draws of its conditions × replicates, for one dataset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.benchmark.design import MODES, TARGETS_KEYWORD, DataTypeSpec, Design, Grid, Mode
from multiome_bench.benchmark.sample_groups import UnitSummary, resolve_groups
from multiome_bench.benchmark.sampling import (
    DrawSpec,
    SamplingRequest,
    SamplingSpec,
    Stratum,
    build_sampling_requests,
)
from multiome_bench.blocks.label_transfer import N_VOTERS
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.utils.identifiers import build_file_name, derive_seed

if TYPE_CHECKING:
    from multiome_bench.benchmark.preparation import PreparedSummary

MAX_DRAWS = 10_000
# `targets: auto` selects the type nearest the fraction of NK cells in the PBMCs of Lee et al.
AUTO_TARGET_FRACTION = 0.046
# Keeps a product such as 0.29 × 100 = 28.999… from being rounded down to 28 cells.
ROUNDING_TOLERANCE = 1e-6
# The minimum number of scRNA cells, and of snATAC cells, in the panel of a nested design.
MIN_PANEL_CELLS = 50
# A cell type with fewer scRNA cells cannot win a majority of the votes of label transfer.
MIN_PANEL_CELLS_PER_TYPE = N_VOTERS // 2 + 1
MODALITIES_BY_DATA_TYPE = {SCRNA: ["rna"], SNATAC: ["atac"], MULTIOME: ["rna", "atac"]}
REQUIRED_DATA_TYPES: dict[Mode, list[str]] = {
    "unpaired": [SCRNA, SNATAC],
    "multiome-split": [SCRNA, SNATAC, MULTIOME],
    "multiome-guided": [SCRNA, SNATAC, MULTIOME],
    "paired": [MULTIOME],
    "rna-only": [SCRNA],
}


@dataclass(frozen=True)
class Draw:
    """One replicate of one condition. No field depends on the selected methods.

    Attributes
    ----------
    scenario
        The name of the design.
    replicate
        Counted from 1.
    n_clusters
        The number of cell types in the units that the design uses, or None without labels.
    paired_units, n_paired
        Those of the design's units that have both modalities, and their number of cells. The true
        links are called on them.
    withholds
        The modalities that are measured in some of the drawn cells, but hidden from methods.
    panel_fraction
        The scRNA and snATAC cells that are scored, as a fraction of the cells in their units. A
        draw without a mode that has both counts the cells of its first mode.
    """

    id: str
    dataset: str
    scenario: str
    series: str
    condition: str
    replicate: int
    spec: DrawSpec
    n_clusters: int | None
    paired_units: list[int]
    n_paired: int
    withholds: list[str]
    panel_fraction: float


def plan_draws(
    design: Design, summary: PreparedSummary, *, seed: int, notes: list[str]
) -> list[Draw]:
    """List the distinct draws of `design` on one dataset.

    Parameters
    ----------
    design
        The design, with the command line's overrides applied.
    summary
        The summary that `prepare_dataset` returned.
    seed
        The seed from which each draw's seed is derived.
    notes
        Receives a message for each group or target type that was selected automatically.

    Raises
    ------
    InputError
        If the dataset cannot satisfy the design.
    """
    try:
        return list({draw.id: draw for draw in _iter_draws(design, summary, seed, notes)}.values())
    except InputError as error:
        raise InputError(f"The design {design.name!r} on {summary['dataset']!r}: {error}") from None


def _iter_draws(
    design: Design, summary: PreparedSummary, seed: int, notes: list[str]
) -> Iterator[Draw]:
    grids, units = design.build_grids(), summary["units"]
    _check_draw_count(grids.values(), design.replicates)
    nonempty_specs = [
        (data_type, spec)
        for grid in grids.values()
        for data_type, spec in grid.items()
        if any(spec.cells)
    ]
    group_names = sorted({name for _, spec in nonempty_specs for name in spec.samples})
    groups = resolve_groups(group_names, design.groups, units, notes)

    def select_units(data_type: str, spec: DataTypeSpec) -> list[int]:
        if design.nested:
            # Any cell of a nested draw may be needed as a multiome cell, so all must be paired.
            data_type, spec = MULTIOME, spec.model_copy(update={"cells": [1]})
        return _select_eligible_units(data_type, spec, groups, summary)

    if not nonempty_specs:
        raise InputError("it draws no cells. Set `cells` for scRNA, snATAC or multiome.")
    design_units: set[int] = set()
    for data_type, spec in nonempty_specs:
        design_units.update(select_units(data_type, spec))
    type_counts = _count_cell_types(units, sorted(design_units))
    n_clusters = None if "" in type_counts else len(type_counts)
    target_fractions = _resolve_target_fractions(design, type_counts, notes)
    paired_units = [
        unit for unit in sorted(design_units) if units[unit]["has_rna"] and units[unit]["has_atac"]
    ]
    n_paired = _count_cell_types(units, paired_units).total()

    for series, grid in grids.items():
        varied_keys = _list_varied_keys(grid)
        pilot_half = design.get_pilot_half(series)
        levels = [
            _iter_sampling_specs(
                _apply_base_limit(data_type, spec, design.max_base_cells, type_counts.total()),
                select_units(data_type, spec),
                units,
                target_fractions,
                type_counts,
            )
            for data_type, spec in grid.items()
        ]
        for combination in product(*levels):
            sampling = dict(zip(grid, combination, strict=True))
            modes = _select_feasible_modes(design.modes, sampling)
            if design.nested:
                _check_nested_cells(sampling, type_counts.total(), pilot_half)
                _record_nested_notes(design, sampling[SCRNA].cells, type_counts, units, notes)
            else:
                _check_available_cells(sampling, units)
            if design.nested and sampling[MULTIOME].cells:
                # Unpaired mode would repeat the result of the condition without multiome cells.
                modes.remove("unpaired")
            elif design.nested:
                # All depths of 0 cells are one condition.
                sampling[MULTIOME] = SamplingSpec(0, 1.0, sampling[MULTIOME].units)
            condition = _format_condition(series, varied_keys, sampling)
            withheld_modalities = [
                modality
                for modality, data_type in (("rna", SNATAC), ("atac", SCRNA))
                if set(sampling[data_type].units) & set(paired_units)
            ]
            panel_fraction = _compute_panel_fraction(sampling, modes[0], units)
            for replicate in range(1, design.replicates + 1):
                draw_seed = _derive_draw_seed(seed, {} if design.nested else sampling, replicate)
                draw_spec = DrawSpec(
                    sampling,
                    modes,
                    design.scored == "all",
                    groups,
                    draw_seed,
                    design.nested,
                    pilot_half,
                    design.held_out or 0,
                )
                yield Draw(
                    id=build_file_name(summary["dataset"], design.name, condition, replicate),
                    dataset=summary["dataset"],
                    scenario=design.name,
                    series=series,
                    condition=condition,
                    replicate=replicate,
                    spec=draw_spec,
                    n_clusters=n_clusters,
                    paired_units=paired_units,
                    n_paired=n_paired,
                    withholds=withheld_modalities,
                    panel_fraction=panel_fraction,
                )


def _check_draw_count(grids: Iterable[Grid], replicates: int) -> None:
    condition_count = sum(
        prod(len(spec.cells) * len(spec.depth) for spec in grid.values()) for grid in grids
    )
    if replicates * condition_count > MAX_DRAWS:
        raise InputError(
            f"it specifies over {MAX_DRAWS:,} draws ({condition_count:,} conditions with "
            f"replicates={replicates}). Use fewer conditions or replicates."
        )


def _derive_draw_seed(seed: int, sampling: Mapping[str, SamplingSpec], replicate: int) -> int:
    """Names are excluded, so that renaming a file or a cell type cannot change a score."""
    cell_counts = {data_type: spec.cells for data_type, spec in sampling.items()}
    reduced_depths = [spec.depth for spec in sampling.values() if spec.depth < 1]
    return derive_seed(seed, cell_counts, *reduced_depths, replicate)


def _select_eligible_units(
    data_type: str, spec: DataTypeSpec, groups: Mapping[str, list[int]], summary: PreparedSummary
) -> list[int]:
    """Return the units of `spec.samples`, or of the dataset, that can supply `data_type`."""
    units = summary["units"]
    group_units = {unit for name in spec.samples for unit in groups[name]}
    eligible_units = sorted(group_units if spec.samples else range(len(units)))
    if not any(spec.cells):
        return eligible_units
    for modality in MODALITIES_BY_DATA_TYPE[data_type]:
        eligible_units = [
            unit
            for unit in eligible_units
            if (units[unit]["has_rna"] if modality == "rna" else units[unit]["has_atac"])
        ]
        if not eligible_units:
            default_reason = f"No cell of the selected samples has {modality.upper()} counts."
            reason = summary["lacks"].get(modality, default_reason)
            raise InputError(f"it needs {data_type} cells. {reason}")
    return eligible_units


def _count_cell_types(units: Sequence[UnitSummary], unit_indices: Sequence[int]) -> Counter[str]:
    return sum((Counter(units[unit]["types"]) for unit in unit_indices), Counter())


def _resolve_target_fractions(
    design: Design, type_counts: Counter[str], notes: list[str]
) -> dict[str, float]:
    """Return the fraction of each data type that each target type must make up."""
    fractions = {label: count / type_counts.total() for label, count in type_counts.items()}
    if design.targets == "auto":
        target = min(fractions, key=lambda label: abs(fractions[label] - AUTO_TARGET_FRACTION))
        notes.append(
            f"The target type is {target} ({type_counts[target]:,} cells). "
            "Set --targets to select another."
        )
        return {target: fractions[target]}
    if unknown_labels := design.targets.keys() - type_counts.keys():
        raise build_unknown_name_error("target type", min(unknown_labels), type_counts)
    return {label: fraction or fractions[label] for label, fraction in design.targets.items()}


def _apply_base_limit(
    data_type: str, spec: DataTypeSpec, max_base_cells: int | None, paired_count: int
) -> DataTypeSpec:
    """Resolve the percentages of multiome and extra cells, if `max_base_cells` applies."""
    if max_base_cells is None or paired_count <= max_base_cells:
        return spec
    if data_type == MULTIOME:
        cell_counts = [_resolve_size(size, max_base_cells) for size in spec.cells]
        return spec.model_copy(update={"cells": cell_counts})
    return spec.model_copy(update={"extra": _resolve_size(spec.extra, max_base_cells)})


def _iter_sampling_specs(
    spec: DataTypeSpec,
    eligible_units: list[int],
    units: Sequence[UnitSummary],
    target_fractions: Mapping[str, float],
    type_counts: Counter[str],
) -> Iterator[SamplingSpec]:
    """Yield one data type's specification for each combination of `cells` and `depth`."""
    excluded_labels = set(spec.without)
    if TARGETS_KEYWORD in excluded_labels:
        if not target_fractions:
            raise InputError(
                f"`without: {TARGETS_KEYWORD}` needs the key `targets`. Add it to the design."
            )
        excluded_labels.remove(TARGETS_KEYWORD)
        excluded_labels.update(target_fractions)
    if unknown_labels := excluded_labels - type_counts.keys():
        raise build_unknown_name_error("cell type", min(unknown_labels), type_counts)

    eligible_count = _count_cell_types(units, eligible_units).total()
    for size, depth in product(spec.cells, spec.depth):
        cell_count = _resolve_size(size, eligible_count)
        quotas = {
            label: _scale_count(cell_count, fraction)
            for label, fraction in target_fractions.items()
        }
        quotas |= dict.fromkeys(sorted(excluded_labels), 0)
        extra_count = _resolve_size(spec.extra, eligible_count)
        yield SamplingSpec(
            cell_count, depth, eligible_units, quotas, spec.rna_depth, spec.atac_depth, extra_count
        )


def _resolve_size(size: float, eligible_count: int) -> int:
    """Return an int `size` as it is, and a float as that fraction of `eligible_count`."""
    return size if isinstance(size, int) else _scale_count(eligible_count, size)


def _scale_count(count: int, fraction: float) -> int:
    """Return `fraction` of `count`, rounded down."""
    return int(fraction * count + ROUNDING_TOLERANCE)


def _select_feasible_modes(
    modes: Sequence[Mode], sampling: Mapping[str, SamplingSpec]
) -> list[Mode]:
    """Return the modes for which the condition has cells of every required data type."""
    empty_data_types = {data_type for data_type, spec in sampling.items() if not spec.cells}
    feasible_modes = [
        mode for mode in modes if empty_data_types.isdisjoint(REQUIRED_DATA_TYPES[mode])
    ]
    if not feasible_modes:
        missing = [name for name in REQUIRED_DATA_TYPES[modes[0]] if name in empty_data_types]
        raise InputError(
            f"it specifies {_format_cell_counts(sampling)} cells, but {modes[0]} mode needs "
            f"{' and '.join(missing)} cells. Change `cells` or `modes`."
        )
    return feasible_modes


def _check_available_cells(
    sampling: Mapping[str, SamplingSpec], units: Sequence[UnitSummary]
) -> None:
    """Check that each request can be met, however many of its cells earlier requests draw."""
    stratum_sizes = {
        (index, label): count
        for index, unit in enumerate(units)
        for label, count in unit["types"].items()
    }

    def count_cells(strata: Iterable[Stratum]) -> int:
        return sum(stratum_sizes[stratum] for stratum in strata)

    earlier_requests: list[SamplingRequest] = []
    for request in build_sampling_requests(sampling, stratum_sizes):
        if request.cell_count < 0:
            raise InputError("the percentages in `targets` add up to over 100%. Reduce them.")
        if not request.cell_count:
            continue
        overlapping_strata: set[Stratum] = set()
        max_drawn_count = 0
        for earlier_request in earlier_requests:
            overlap = earlier_request.strata & request.strata
            overlapping_strata |= overlap
            max_drawn_count += min(earlier_request.cell_count, count_cells(overlap))
        required_count = request.cell_count + min(count_cells(overlapping_strata), max_drawn_count)
        available_count = count_cells(request.strata)
        if required_count > available_count:
            description = f"{request.label} cells" if request.label else "cells"
            raise InputError(
                f"it specifies {_format_cell_counts(sampling)} cells. That requires "
                f"{required_count:,} {description} from samples that have {available_count:,} "
                "usable ones. Reduce `cells`, or use percentages such as 15%."
            )
        earlier_requests.append(request)


def _check_nested_cells(
    sampling: Mapping[str, SamplingSpec], paired_count: int, pilot_half: int
) -> None:
    """Check the size of the panel, and that the paired cells or their half can supply the draw."""
    for data_type in (SCRNA, SNATAC):
        if sampling[data_type].cells < MIN_PANEL_CELLS:
            raise InputError(
                f"it scores {sampling[data_type].cells:,} {data_type} cells of {paired_count:,} "
                f"paired cells, but a nested design requires at least {MIN_PANEL_CELLS}. Use a "
                f"larger pilot, or a design with more `cells` for {data_type}."
            )
    required_count = sum(spec.cells + spec.extra_cells for spec in sampling.values())
    available_count = paired_count // 2 if pilot_half else paired_count
    if required_count > available_count:
        source = "half of the samples" if pilot_half else "the samples"
        raise InputError(
            f"it specifies {_format_cell_counts(sampling)} cells. That requires "
            f"{required_count:,} paired cells, but {source} have {available_count:,}. Reduce "
            "`cells` or `extra`, or use percentages such as 15%."
        )


def _record_nested_notes(
    design: Design,
    scrna_count: int,
    type_counts: Counter[str],
    units: Sequence[UnitSummary],
    notes: list[str],
) -> None:
    """Add the notes on the cells that a nested design cannot use or score well, each once."""
    messages = []
    if not all(unit["has_rna"] and unit["has_atac"] for unit in units):
        messages.append(f"Only the {type_counts.total():,} paired cells are drawn from.")
    if design.max_base_cells and design.max_base_cells < type_counts.total():
        messages.append(
            f"To limit the run time, the percentages of multiome cells refer to "
            f"{design.max_base_cells:,} of the {type_counts.total():,} paired cells. To measure "
            "larger amounts, copy the design and raise or remove `max_base_cells`."
        )
    min_count = MIN_PANEL_CELLS_PER_TYPE * type_counts.total() / scrna_count
    if rare_labels := sorted(label for label, count in type_counts.items() if count < min_count):
        messages.append(
            f"The panel has fewer than {MIN_PANEL_CELLS_PER_TYPE} scRNA cells of these types, too "
            f"few for a majority of the {N_VOTERS} votes that transfer a label, so their recall is "
            f"low with any method: {', '.join(rare_labels)}."
        )
    notes += [message for message in messages if message not in notes]


def _compute_panel_fraction(
    sampling: Mapping[str, SamplingSpec], mode: Mode, units: Sequence[UnitSummary]
) -> float:
    data_types = (SCRNA, SNATAC) if mode in MODES else REQUIRED_DATA_TYPES[mode]
    specs = [sampling[data_type] for data_type in data_types]
    panel_units = sorted({unit for spec in specs for unit in spec.units})
    return sum(spec.cells for spec in specs) / _count_cell_types(units, panel_units).total()


def _format_cell_counts(sampling: Mapping[str, SamplingSpec]) -> str:
    return " + ".join(
        f"{spec.cells + spec.extra_cells:,} {data_type}" for data_type, spec in sampling.items()
    )


def _list_varied_keys(grid: Grid) -> list[tuple[str, str]]:
    """Return the (data type, key) pairs that have several levels."""
    return [
        (data_type, key)
        for data_type, key in product(grid, ("cells", "depth"))
        if len(getattr(grid[data_type], key)) > 1
    ]


def _format_condition(
    series: str, varied_keys: Sequence[tuple[str, str]], sampling: Mapping[str, SamplingSpec]
) -> str:
    """Name a condition by its series and its varied values. The name is part of each draw's id."""
    if not series and not varied_keys:
        varied_keys = [(MULTIOME if sampling[MULTIOME].cells else SCRNA, "cells")]
    parts = [series] if series else []
    for data_type, key in varied_keys:
        if key == "cells":
            parts.append(f"{data_type}={sampling[data_type].cells}")
        else:
            parts.append(f"{data_type} depth={100 * sampling[data_type].depth:g}%")
    return ", ".join(parts)
