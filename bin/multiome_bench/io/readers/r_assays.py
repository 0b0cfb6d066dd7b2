"""The assays of Seurat and SummarizedExperiment objects, in one form. Counts load on request."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import match_peak_names
from multiome_bench.io.readers.r_conversion import (
    convert_data_frame,
    convert_matrix,
    convert_vector,
    format_ranges,
    get_dimension_names,
    get_matrix_shape,
    is_in_memory_matrix,
)
from multiome_bench.io.readers.r_serialization import RValue
from multiome_bench.utils.typing import Array, Sparse

PEAK_ASSAY_PATTERN = r"(?i)(sc|sn)?atac|peaks?|peakmatrix"
NORMALIZED_MATRIX_PATTERN = r"(?i)log|norm|scale|cpm|tpm|tf.?idf|spliced|ambiguous|^data$"
# The names that DropletUtils gives the columns of a 10x feature table, and scanpy's.
FEATURE_COLUMN_NAMES = {"ID": "gene_ids", "Symbol": "gene_symbols", "Type": "feature_types"}
# Genes and peaks share an assay only if each makes up this fraction of its names.
MIN_MODALITY_FRACTION = 0.01


@dataclass
class CountLayer:
    """An R matrix of counts, with its assay's index of each of its cells and features."""

    name: str
    matrix: RValue
    cell_indices: Array
    feature_indices: Array


@dataclass
class RAssay:
    """A Seurat assay, or the main or an alternative experiment of a SummarizedExperiment.

    Attributes
    ----------
    name
        The name in R.
    value
        The R object.
    obs, var
        The tables of the cells and of the features.
    layers
        The matrices that hold the counts. There are none if it has only normalised values.
    ranges
        The GRanges of the features, if any.
    is_default
        Whether this is the default assay or the main experiment.
    """

    name: str
    value: RValue
    obs: pd.DataFrame
    var: pd.DataFrame
    layers: list[CountLayer]
    ranges: RValue | None
    is_default: bool

    @cached_property
    def has_coordinate_name(self) -> Array:
        """Whether each feature is named like a peak."""
        return match_peak_names(self.var.index).to_numpy(bool)

    @cached_property
    def masks(self) -> dict[str, Array]:
        """The features that can be genes ("rna") and peaks ("atac")."""
        if "feature_types" in self.var:
            types = self.var["feature_types"].astype(str).str.lower()
            is_gene = types.isin(["gene expression", "gex"]).to_numpy()
            is_peak = types.isin(["peaks", "atac"]).to_numpy()
            if is_gene.any() or is_peak.any():
                is_untyped = self.var["feature_types"].isna().to_numpy()
                return {
                    "rna": is_gene | (is_untyped & ~self.has_coordinate_name),
                    "atac": is_peak | (is_untyped & self.has_coordinate_name),
                }
        is_peak = self.has_coordinate_name
        # Bioconductor gives ranges to genes too, but genes have names.
        has_peak_ranges = self.ranges is not None and (
            not _is_experiment(self.value)
            or self.var.index.str.fullmatch(r"(?i)(peak|region)?[._ -]?\d+").all()
        )
        names = [self.name, *(layer.name for layer in self.layers)]
        if has_peak_ranges or any(re.fullmatch(PEAK_ASSAY_PATTERN, name) for name in names):
            is_peak = np.ones(len(self.var), bool)
        elif min(is_peak.sum(), (~is_peak).sum()) < MIN_MODALITY_FRACTION * len(is_peak):
            is_peak = np.full(len(is_peak), is_peak.mean() > 0.5)
        return {"rna": ~is_peak, "atac": is_peak}

    def build_feature_table(self, modality: str) -> pd.DataFrame:
        """Return the rows of `var` for `modality`. Peaks without coordinates take their ranges."""
        mask, var = self.masks[modality], self.var
        if modality == "atac" and self.ranges and not self.has_coordinate_name[mask].all():
            var = var.set_axis(format_ranges(self.ranges))
        return var[mask]

    def find_conflicting_layers(self) -> list[str]:
        """Return the names of the layers that share an entry with another layer."""
        names = [
            layer.name
            for pair in combinations(self.layers, 2)
            if np.isin(pair[0].cell_indices, pair[1].cell_indices).any()
            and np.isin(pair[0].feature_indices, pair[1].feature_indices).any()
            for layer in pair
        ]
        return list(dict.fromkeys(names))

    def load_counts(self) -> tuple[Sparse, Array]:
        """Join the layers, with zeros where no layer has a feature, as `JoinLayers` does.

        Returns
        -------
        counts
            Shape (n_counted_cells, n_features).
        cell_indices
            The index in `obs` of each row. A cell in no layer has no row.
        """
        # Layers of the same cells, such as "counts.Gene Expression" and "counts.Peaks", are summed.
        blocks: dict[bytes, tuple[Sparse, Array]] = {}
        for layer in self.layers:
            counts = convert_matrix(layer.matrix)
            if counts.shape != (len(layer.cell_indices), len(layer.feature_indices)):
                raise InputError(
                    f"the matrix {layer.name!r} of the assay {self.name!r} has the shape "
                    f"{counts.shape[::-1]}, but the assay lists {len(layer.feature_indices)} "
                    f"features and {len(layer.cell_indices)} cells for it."
                )
            if counts.shape[1] < len(self.var):
                columns = layer.feature_indices.astype(counts.indices.dtype)[counts.indices]
                shape = counts.shape[0], len(self.var)
                counts = csr_array((counts.data, columns, counts.indptr), shape)
            key = layer.cell_indices.tobytes()
            blocks[key] = blocks[key][0] + counts if key in blocks else counts, layer.cell_indices
        if len(blocks) == 1:
            return blocks.popitem()[1]
        cell_indices = np.concatenate([indices for _, indices in blocks.values()])
        if len(np.unique(cell_indices)) < len(cell_indices):
            raise InputError(
                f"the layers {[layer.name for layer in self.layers]} of the assay {self.name!r} "
                "have only some cells in common. Apply JoinLayers() in R, and save it again."
            )
        counts = vstack([block for block, _ in blocks.values()], format="csr")
        blocks.clear()
        order = np.argsort(cell_indices)
        is_sorted = (np.diff(cell_indices) > 0).all()
        return counts if is_sorted else counts[order], cell_indices[order]


def is_seurat(value: RValue) -> bool:
    """Return whether `value` has the slots of a Seurat object of version 3 or later."""
    return all(value.find_attribute(slot) for slot in ("assays", "meta.data", "active.assay"))


def is_supported(value: RValue) -> bool:
    """Return whether `list_assays` supports `value`."""
    return is_seurat(value) or _is_experiment(value)


def list_assays(value: RValue) -> list[RAssay]:
    """Return the assays of a Seurat object or of a SummarizedExperiment, in their order in R."""
    if not is_seurat(value):
        return _list_experiments(value)
    obs = _build_seurat_obs(value)
    default_names = value.get_names("active.assay") or []
    return [
        _build_seurat_assay(name, assay, obs, name in default_names)
        for name, assay in value.get_attribute("assays").list_items()
    ]


def _is_experiment(value: RValue) -> bool:
    return all(value.find_attribute(slot) for slot in ("colData", "elementMetadata"))


def _build_seurat_obs(seurat: RValue) -> pd.DataFrame:
    """Return `meta.data`, with the active identities as `ident` unless a column equals them."""
    obs = convert_data_frame(seurat.get_attribute("meta.data"))
    identity_slot = seurat.get_attribute("active.ident")
    identities = pd.Series(convert_vector(identity_slot), identity_slot.get_names())
    if isinstance(obs.index, pd.RangeIndex) and len(obs) == len(identities):
        # Assigning a tibble to meta.data drops the row names.
        obs.index = identities.index
    identities = identities[~identities.index.duplicated()].reindex(obs.index)
    strings = identities.astype(str)
    if not any(
        column.dtype.kind != "f" and column.astype(str).equals(strings) for _, column in obs.items()
    ):
        obs["active.ident" if "ident" in obs else "ident"] = identities.array
    return obs


def _build_seurat_assay(name: str, assay: RValue, obs: pd.DataFrame, is_default: bool) -> RAssay:
    layers = []
    if (layer_slot := assay.find_attribute("layers")) is not None:
        cell_names, cell_indices = _read_layer_map(assay.get_attribute("cells"))
        feature_names, feature_indices = _read_layer_map(assay.get_attribute("features"))
        layers = [
            CountLayer(layer, matrix, cell_indices[layer], feature_indices[layer])
            for layer, matrix in layer_slot.list_items()
            if layer == "counts" or layer.startswith("counts.")
        ]
        shape = len(cell_names), len(feature_names)
        layers = [
            layer
            for layer in layers
            if layer.name == "counts"
            and (len(layer.cell_indices), len(layer.feature_indices)) == shape
        ] or layers
        feature_table = assay.find_attribute("meta.data")
    else:
        matrix = assay.get_attribute("counts")
        has_counts = not is_in_memory_matrix(matrix) or 0 not in get_matrix_shape(matrix)
        matrix = matrix if has_counts else assay.get_attribute("data")
        feature_names, cell_names = _get_names(matrix, 0), _get_names(matrix, 1)
        if has_counts:
            indices = np.arange(len(cell_names)), np.arange(len(feature_names))
            layers = [CountLayer("counts", matrix, *indices)]
        feature_table = assay.find_attribute("meta.features")
    var = pd.DataFrame() if feature_table is None else convert_data_frame(feature_table)
    if not obs.index.equals(cell_names) and not (
        obs.index.is_unique and cell_names.isin(obs.index).all()
    ):
        raise InputError(
            f"the row names of meta.data, such as {obs.index[:1].tolist()}, do not identify the "
            f"cells of the assay {name!r}, such as {cell_names[:1].tolist()}."
        )
    return RAssay(
        name,
        assay,
        _align_table(obs, cell_names),
        _align_table(var, feature_names),
        layers,
        assay.find_attribute("ranges"),
        is_default,
    )


def _get_names(matrix: RValue, axis: int) -> pd.Index:
    names = get_dimension_names(matrix, axis)
    return pd.Index([], dtype=str) if names is None else names


def _read_layer_map(layer_map: RValue) -> tuple[pd.Index, dict[str, Array]]:
    """Return the row names of a LogMap, and for each layer the indices of the rows that it has."""
    membership = layer_map.load_numbers().reshape(get_matrix_shape(layer_map)[::-1])
    indices = map(np.flatnonzero, membership)
    return _get_names(layer_map, 0), dict(zip(_get_names(layer_map, 1), indices, strict=True))


def _align_table(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Index `table` by `names`: by its row names if it has them, or else by position."""
    if table.index.equals(names):
        return table
    if isinstance(table.index, pd.RangeIndex) or not table.index.isin(names).any():
        return table.set_axis(names) if len(table) == len(names) else pd.DataFrame(index=names)
    return table[~table.index.duplicated()].reindex(names)


def _list_experiments(main: RValue) -> list[RAssay]:
    obs = convert_data_frame(main.get_attribute("colData"))
    if isinstance(obs.index, pd.RangeIndex):
        # DropletUtils leaves the columns unnamed.
        obs.index = pd.Index(obs.get("Barcode", obs.index)).astype(str).rename(None)
    main_name = list_slot_items(main, "int_metadata").get("mainExpName")
    name = main_name.load_strings()[0] if main_name and not main_name.is_null() else ""
    experiments = [_build_experiment(name or "main", main, obs, is_default=True)]
    if alternatives := list_slot_items(main, "int_colData", "listData").get("altExps"):
        for name, wrapper in list_slot_items(alternatives, "listData").items():
            experiment = wrapper.get_attribute("se")
            experiment_obs = convert_data_frame(experiment.get_attribute("colData"))
            experiment_obs = experiment_obs.drop(columns=obs.columns, errors="ignore").set_axis(
                obs.index
            )
            joined_obs = pd.concat([obs, experiment_obs], axis=1)
            experiments.append(_build_experiment(name, experiment, joined_obs, is_default=False))
    return experiments


def list_slot_items(value: RValue, *slots: str) -> dict[str, RValue]:
    """Return the elements of the list in the nested `slots`, or none if a slot is absent."""
    for slot in slots:
        if (inner := value.find_attribute(slot)) is None:
            return {}
        value = inner
    return dict(value.list_items())


def _build_experiment(name: str, value: RValue, obs: pd.DataFrame, *, is_default: bool) -> RAssay:
    row_ranges = value.find_attribute("rowRanges")
    ranges = None
    if row_ranges is None:
        feature_names = value.get_names("NAMES")
    elif (partitioning := row_ranges.find_attribute("partitioning")) is not None:
        # A GRangesList, which is also the placeholder for no ranges.
        feature_names = partitioning.get_names("NAMES")
    else:
        ranges = row_ranges
        feature_names = ranges.get_attribute("ranges").get_names("NAMES")
    var = convert_data_frame((row_ranges or value).get_attribute("elementMetadata"))
    var = var.rename(
        columns={old: new for old, new in FEATURE_COLUMN_NAMES.items() if new not in var}
    )
    if feature_names is None:
        feature_names = var.get("gene_symbols", var.get("gene_ids", var.index))
    var.index = pd.Index(feature_names).astype(str).rename(None)

    matrices = []
    if (assays := value.find_attribute("assays")) is not None:
        matrices = assays.get_attribute("data").get_attribute("listData").list_items()
    candidates = [item for item in matrices if item[0] == "counts"] or [
        item for item in matrices if not re.search(NORMALIZED_MATRIX_PATTERN, item[0])
    ]
    indices = np.arange(len(obs)), np.arange(len(var))
    layers = [CountLayer(layer, matrix, *indices) for layer, matrix in candidates]
    return RAssay(name, value, obs, var, layers, ranges, is_default)
