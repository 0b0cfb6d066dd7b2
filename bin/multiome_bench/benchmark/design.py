"""The schema of design files, which docs/designs.md describes."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.io.yaml_models import YamlModel, read_yaml_model
from multiome_bench.io.yaml_scalars import TYPED
from multiome_bench.parameters import MAX_REPLICATES

type Mode = Literal["unpaired", "multiome-split", "multiome-guided", "paired", "rna-only"]
# The default modes: those that integrate scRNA cells with snATAC cells.
MODES: tuple[Mode, ...] = ("unpaired", "multiome-split", "multiome-guided")
DATA_TYPES = (SCRNA, SNATAC, MULTIOME)
# In `without`, this keyword expands to the design's target types.
TARGETS_KEYWORD = "targets"
MAX_RESOLUTIONS = 100
PERCENTAGE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ?%")


def _parse_percentage(value: Any) -> float:
    """Convert a positive percentage, such as "25%", to a fraction."""
    match = PERCENTAGE_PATTERN.fullmatch(str(value))
    if not match or not 0 < float(match[1]) <= 100:
        raise ValueError(f"{value!r} is not a percentage above 0% and up to 100%, such as 25%")
    return float(match[1]) / 100


def _parse_sample_size(value: Any) -> int | float:
    """Return a cell count as an int, or a percentage of the available cells as a float."""
    if type(value) is int and value >= 0:
        return value
    match = PERCENTAGE_PATTERN.fullmatch(str(value))
    if match and float(match[1]) <= 100:
        return float(match[1]) / 100
    raise ValueError(
        f"{value!r} is neither a number of cells, such as 1000, nor a percentage, such as 15%"
    )


def _normalize_targets(value: Any) -> Any:
    """Convert one name or a list of names to a mapping without fractions."""
    if isinstance(value, dict) or value == "auto":
        return value
    return dict.fromkeys(_wrap_in_list(value))


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


type SampleSize = Annotated[int | float, BeforeValidator(_parse_sample_size), TYPED]
type NonEmptyList[T] = Annotated[list[T], BeforeValidator(_wrap_in_list), Field(min_length=1)]
type Percentage = Annotated[float, BeforeValidator(_parse_percentage)]
type Resolution = Literal["k"] | Annotated[float, Field(gt=0, le=1000)]
type NameList = Annotated[list[str], BeforeValidator(_wrap_in_list)]


class DataTypeSpec(YamlModel):
    """The cells of one data type. Several values of `cells` or `depth` are levels of a grid.

    `rna_depth` and `atac_depth` multiply `depth` for one modality. Methods receive the `extra`
    cells, but metrics do not.
    """

    cells: NonEmptyList[SampleSize] = [0]
    depth: NonEmptyList[Percentage] = [1.0]
    rna_depth: Percentage = 1.0
    atac_depth: Percentage = 1.0
    extra: SampleSize = 0
    samples: NameList = []
    without: NameList = []


# The specification of each data type. Each combination of their levels is a condition.
type Grid = dict[str, DataTypeSpec]


class Series(YamlModel):
    """A grid of conditions, which overrides only those keys of the design that it sets."""

    name: str = ""
    scrna: DataTypeSpec = Field(DataTypeSpec(), alias="scRNA")
    snatac: DataTypeSpec = Field(DataTypeSpec(), alias="snATAC")
    multiome: DataTypeSpec = DataTypeSpec()
    # 0 is the whole dataset.
    pilot_half: Annotated[int, TYPED] = Field(0, ge=0, le=2)

    @property
    def data_type_specs(self) -> Grid:
        """The specification of each data type, in the order of `DATA_TYPES`."""
        return dict(zip(DATA_TYPES, (self.scrna, self.snatac, self.multiome), strict=True))


class ClusteringSpec(YamlModel):
    """The common clusterings. Resolution `k` is searched until there is a cluster for each type."""

    algorithms: NonEmptyList[Literal["louvain", "leiden"]] = ["louvain"]
    resolutions: Annotated[NonEmptyList[Resolution], TYPED] = Field(
        default=["k"], max_length=MAX_RESOLUTIONS
    )


class Design(Series):
    """A design file: which cells to draw, and which methods and metrics to run on them."""

    name: str = Field("", min_length=1)
    description: str = ""
    replicates: Annotated[int, TYPED] = Field(5, ge=1, le=MAX_REPLICATES)
    nested: Annotated[bool, TYPED] = False
    # The maximum cell count that percentages of multiome cells and of extra cells refer to.
    max_base_cells: Annotated[int | None, TYPED] = Field(None, ge=1)
    modes: NonEmptyList[Mode] = list(MODES)
    scored: Literal["single-modality", "all"] = "single-modality"
    # The fraction of the multiome cells whose pairing is hidden in guided mode, for FOSCTTM.
    held_out: Percentage | None = None
    mixing: NonEmptyList[Literal["data_type", "sample"]] = ["data_type"]
    samples: NameList = []
    # A group lists batches or samples, or the values that attributes must have.
    groups: dict[str, dict[str, NameList] | NameList] = {}
    # Cell types with a fixed fraction of each data type. None means their fraction in the dataset.
    targets: Annotated[
        Literal["auto"] | dict[str, Percentage | None], BeforeValidator(_normalize_targets)
    ] = {}
    series: list[Series] = []
    methods: NameList = []
    metrics: NameList = []
    clustering: ClusteringSpec = ClusteringSpec()
    # method → setting name → parameter → a value, or a list of values to sweep
    settings: Annotated[dict[str, dict[str, dict[str, Any]]], TYPED] = {}

    @model_validator(mode="after")
    def _sort_modes(self) -> Self:
        self.modes = [mode for mode in get_args(Mode.__value__) if mode in self.modes]
        return self

    @model_validator(mode="after")
    def _check_series_names(self) -> Self:
        if len({series.name for series in self.series}) < len(self.series):
            raise ValueError("each series needs a unique `name`")
        return self

    @model_validator(mode="after")
    def _check_held_out(self) -> Self:
        if self.held_out == 1:
            raise ValueError("`held_out` must be below 100%, so that some cells remain paired")
        if self.held_out and (self.nested or "multiome-guided" not in self.modes):
            raise ValueError("`held_out` requires the mode multiome-guided and `nested: false`")
        return self

    @model_validator(mode="after")
    def _check_nested_keys(self) -> Self:
        if self.max_base_cells and not self.nested:
            raise ValueError("`max_base_cells` requires `nested: true`")
        all_series: list[Series] = [self, *self.series]
        for series in all_series:
            nested_keys = ["pilot_half"] if series.pilot_half else []
            for data_type, spec in series.data_type_specs.items():
                is_used = {
                    "rna_depth": spec.rna_depth < 1,
                    "atac_depth": spec.atac_depth < 1,
                    "extra": spec.extra > 0,
                }
                for key in filter(is_used.get, is_used):
                    if (key == "extra") == (data_type == MULTIOME):
                        raise ValueError(f"`{key}` does not apply to {data_type} cells")
                    nested_keys.append(key)
            if nested_keys and not self.nested:
                raise ValueError(f"`{nested_keys[0]}` requires `nested: true`")
        return self

    @model_validator(mode="after")
    def _check_nesting(self) -> Self:
        if not self.nested:
            return self
        grids = self.build_grids().values()
        specs = [spec for grid in grids for spec in grid.values()]
        panels = [
            [(grid[data_type].cells, grid[data_type].depth) for data_type in (SCRNA, SNATAC)]
            for grid in grids
        ]
        is_satisfied = {
            "one value of `cells` and of `depth` for scRNA and for snATAC, in all series": all(
                panel == panels[0] and all(len(cells) == len(depth) == 1 for cells, depth in panel)
                for panel in panels
            ),
            "the same `samples` for all data types and series": all(
                set(spec.samples) == set(specs[0].samples) for spec in specs
            ),
            "all cell types, so remove `targets` and `without`": not (
                self.targets or any(spec.without for spec in specs)
            ),
            "`scored: single-modality`": self.scored == "single-modality",
            "the `modes` unpaired and either or both of multiome-split and multiome-guided": (
                {"unpaired"} < set(self.modes) <= set(MODES)
            ),
            "a condition with 0 multiome cells, in which the controls run": any(
                0 in grid[MULTIOME].cells for grid in grids
            ),
        }
        for requirement, is_met in is_satisfied.items():
            if not is_met:
                raise ValueError(f"`nested: true` requires {requirement}")
        return self

    def get_pilot_half(self, series_name: str) -> int:
        """Return the `pilot_half` of a series, with the design's value as the default."""
        for series in self.series:
            if series.name == series_name and "pilot_half" in series.model_fields_set:
                return series.pilot_half
        return self.pilot_half

    def build_grids(self) -> dict[str, Grid]:
        """Return the grid of each series by name, with the design's values as defaults.

        A design without series has one grid, whose name is empty.
        """
        grids: dict[str, Grid] = {}
        for series in self.series or [Series.model_validate({})]:
            grids[series.name] = {}
            for data_type, defaults in self.data_type_specs.items():
                overrides = series.data_type_specs[data_type]
                updates = {"samples": defaults.samples or self.samples}
                updates |= {key: getattr(overrides, key) for key in overrides.model_fields_set}
                grids[series.name][data_type] = defaults.model_copy(update=updates)
        return grids


def read_design(path: Path) -> Design:
    """Read and validate a design file. `name` defaults to the stem of `path`."""
    return read_yaml_model(path, Design, "a design", name=path.stem)
