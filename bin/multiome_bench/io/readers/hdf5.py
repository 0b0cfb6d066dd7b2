"""Access to users' HDF5 files and Zarr stores that reports corruption or an unexpected layout."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import h5py
import zarr
from anndata._io.specs.registry import IORegistryError

from multiome_bench.io.files import build_read_error, translate_read_errors

DESCRIPTION = ".h5ad, .h5mu, Zarr or 10x .h5"
# h5py maps HDF5's error codes to these, and anndata raises them for a malformed element.
HDF5_ERROR_TYPES = (IndexError, IORegistryError, KeyError, RuntimeError, TypeError, ValueError)

type Group = h5py.Group | zarr.Group


def is_group(element: Any) -> bool:
    """Return whether `element` is a group, and not an array or None."""
    return isinstance(element, h5py.Group | zarr.Group)


def translate_hdf5_errors(path: Path) -> AbstractContextManager[None]:
    """Return `translate_read_errors` for calls of h5py, zarr and anndata on the file `path`."""
    return translate_read_errors(path, DESCRIPTION, *HDF5_ERROR_TYPES)


def find_member(group: Group, name: str, path: Path) -> Any:
    """Open the member `name` of `group` in the file `path`, or return None if there is none."""
    if not is_group(group):
        raise build_read_error(path, DESCRIPTION, f"{group.name} is not a group")
    with translate_hdf5_errors(path):
        # `group.get` would also return None for a member that is corrupt.
        return group[name] if name in group else None  # noqa: SIM401


def get_member(group: Group, name: str, path: Path) -> Any:
    """Open the member `name` of `group`, which the layout of the file `path` requires."""
    member = find_member(group, name, path)
    if member is None:
        raise build_read_error(path, DESCRIPTION, f"the group {group.name} has no member {name!r}")
    return member


def get_dataset(group: Group, name: str, path: Path) -> h5py.Dataset:
    """Open the member `name` of `group`, which must be a one-dimensional HDF5 dataset."""
    member = get_member(group, name, path)
    if not isinstance(member, h5py.Dataset) or member.ndim != 1:
        raise build_read_error(path, DESCRIPTION, f"{member.name} is not a one-dimensional array")
    return member


def find_members(group: Group, name: str, path: Path) -> dict[str, Any] | None:
    """Open all members of the subgroup `name` of `group`, or return None if there is none."""
    subgroup = find_member(group, name, path)
    if subgroup is None:
        return None
    if not is_group(subgroup):
        raise build_read_error(path, DESCRIPTION, f"{subgroup.name} is not a group")
    with translate_hdf5_errors(path):
        return {key: subgroup[key] for key in sorted(subgroup)}
