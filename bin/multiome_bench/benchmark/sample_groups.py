"""Resolving the group, batch and sample names of a design to the cells of a dataset.

A unit is a set of cells with the same sample, batch, attributes and modalities. A group is a list
of unit indices.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import islice, permutations
from typing import TypedDict

import pandas as pd

from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.io.tables import normalize_column_name

# The allowed values of each attribute, or the names of batches and samples.
type Selector = Mapping[str, Sequence[str]] | Sequence[str]

# A role is a group name in the notation of Lee et al.: s1d2 is the second donor at the first site.
ROLE_PATTERN = re.compile(r"s(\d)d(\d)")
MAX_ROLE_ASSIGNMENTS = 20_000


class UnitSummary(TypedDict):
    """One unit. `names` holds its sample, batch and attributes, and `types` its cells by label."""

    names: dict[str, str]
    has_rna: bool
    has_atac: bool
    types: dict[str, int]


def partition_into_units(
    cells: pd.DataFrame, attributes: pd.DataFrame
) -> tuple[pd.Series, list[UnitSummary]]:
    """Partition the cells of a dataset into units.

    Parameters
    ----------
    cells
        One row per cell, with the columns `sample`, `batch`, `label`, `has_rna` and `has_atac`.
    attributes
        One column per attribute, such as `site` or `donor`, with the index of `cells`.

    Returns
    -------
    unit_indices
        The unit of each cell, of shape (n_cells,).
    units
        The summary of each unit, in index order.
    """
    # The prefix keeps attribute names from colliding with the other columns.
    table = pd.concat(
        [attributes.add_prefix("@"), cells[["sample", "batch", "has_rna", "has_atac"]]], axis=1
    )
    grouped = table.groupby(list(table.columns))
    units: list[UnitSummary] = [
        {
            "names": {
                column.removeprefix("@"): value
                for column, value in unit_cells.iloc[0].items()
                if isinstance(value, str)
            },
            "has_rna": bool(unit_cells["has_rna"].iloc[0]),
            "has_atac": bool(unit_cells["has_atac"].iloc[0]),
            "types": cells["label"][unit_cells.index].value_counts().to_dict(),
        }
        for _, unit_cells in grouped
    ]
    return grouped.ngroup(), units


def resolve_groups(
    names: Sequence[str],
    definitions: Mapping[str, Selector],
    units: Sequence[UnitSummary],
    notes: list[str],
) -> dict[str, list[int]]:
    """Return the unit indices of each of `names`.

    Parameters
    ----------
    names
        Each is a key of `definitions`, a batch or sample, or else a role.
    definitions
        The groups that the design or `--groups` defines.
    units
        The units of the dataset.
    notes
        Receives a message for each automatic assignment of roles.
    """
    unit_table = pd.DataFrame([unit["names"] for unit in units])
    unit_table["n"] = [sum(unit["types"].values()) for unit in units]
    dataset_names = _get_batch_and_sample_names(unit_table)
    groups = {
        name: _select_units(unit_table, definitions[name]) for name in names if name in definitions
    }
    undefined_names = [name for name in names if name not in groups]
    roles = []
    if not dataset_names.issuperset(undefined_names):
        roles = [name for name in undefined_names if ROLE_PATTERN.fullmatch(name)]
    for name in undefined_names:
        if name in roles:
            continue
        if name not in dataset_names:
            raise build_unknown_name_error(
                "group, batch or sample", name, {*dataset_names, *definitions}
            )
        groups[name] = _select_units(unit_table, [name])
    if roles:
        unassigned_units = unit_table.drop([unit for group in groups.values() for unit in group])
        role_groups = {} if groups else _assign_by_site_and_donor(roles, unassigned_units, notes)
        groups |= role_groups or _assign_by_batch_size(roles, unassigned_units, notes)
    return {name: groups[name] for name in names}


def _get_batch_and_sample_names(unit_table: pd.DataFrame) -> set[str]:
    return {*unit_table["batch"], *unit_table["sample"]}


def _select_units(unit_table: pd.DataFrame, selector: Selector) -> list[int]:
    if not isinstance(selector, Mapping):
        dataset_names = _get_batch_and_sample_names(unit_table)
        if unknown_names := set(selector) - dataset_names:
            raise build_unknown_name_error("batch or sample", min(unknown_names), dataset_names)
        is_selected = unit_table["batch"].isin(selector) | unit_table["sample"].isin(selector)
        return unit_table.index[is_selected].tolist()

    attribute_names = unit_table.columns.drop("n")
    selected_units = unit_table
    for attribute, values in selector.items():
        column = normalize_column_name(attribute)
        if column not in attribute_names:
            raise build_unknown_name_error("attribute", attribute, attribute_names)
        if unknown_values := set(values) - set(unit_table[column]):
            raise build_unknown_name_error(attribute, min(unknown_values), set(unit_table[column]))
        selected_units = selected_units[selected_units[column].isin(values)]
    return selected_units.index.tolist()


def _assign_by_site_and_donor(
    roles: Sequence[str], unit_table: pd.DataFrame, notes: list[str]
) -> dict[str, list[int]]:
    """Assign a (site, donor) pair to each role, maximising the size of the smallest group.

    The result is empty if no assignment is consistent with the numbers in `roles`.
    """
    if not {"site", "donor"} <= set(unit_table):
        return {}
    cell_counts = unit_table.groupby(["site", "donor"])["n"].sum()
    cell_counts = cell_counts.sort_values(ascending=False, kind="stable")
    role_numbers = [(role[1], role[3]) for role in roles]

    def is_consistent(pairs: Sequence[tuple[str, str]]) -> bool:
        """Two roles must have equal site or donor numbers exactly if their pairs agree there."""
        return all(
            (role_numbers[i][field] == role_numbers[j][field])
            == (pairs[i][field] == pairs[j][field])
            for i, j in permutations(range(len(roles)), 2)
            for field in (0, 1)
        )

    candidates = islice(permutations(cell_counts.index, len(roles)), MAX_ROLE_ASSIGNMENTS)
    best_pairs = max(
        filter(is_consistent, candidates),
        key=lambda pairs: min(cell_counts[pair] for pair in pairs),
        default=(),
    )
    groups = {}
    for role, (site, donor) in zip(roles, best_pairs, strict=False):
        notes.append(f"{role} is site {site}, donor {donor}.")
        groups[role] = _select_units(unit_table, {"site": [site], "donor": [donor]})
    return groups


def _assign_by_batch_size(
    roles: Sequence[str], unit_table: pd.DataFrame, notes: list[str]
) -> dict[str, list[int]]:
    """Assign the largest batches to `roles`, in descending order of size."""
    largest_batches = unit_table.groupby("batch")["n"].sum().nlargest(len(roles)).index
    if len(largest_batches) < len(roles):
        raise InputError(
            f"it needs a batch for each of the groups {', '.join(roles)}, but the number of "
            f"unassigned batches is {len(largest_batches)}. Name the batch column with "
            "--batch_key, or list the samples in a samplesheet."
        )
    batch_by_role = dict(zip(roles, largest_batches, strict=True))
    assignments = ", ".join(f"{role} is {batch}" for role, batch in batch_by_role.items())
    notes.append(
        "The groups were not matched by site and donor, so the largest batches are used, whether "
        f"their differences are technical or biological: {assignments}. Set --groups to assign "
        "other batches."
    )
    return {
        role: unit_table.index[unit_table["batch"] == batch].tolist()
        for role, batch in batch_by_role.items()
    }
