"""The format of a run's published results, and its reader. docs/results.md describes the files."""

from collections.abc import Collection, Iterable
from json import JSONDecodeError
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NotRequired, TypedDict, cast

import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.io.files import prefix_errors_with_path, read_json, translate_read_errors
from multiome_bench.io.tables import read_table

if TYPE_CHECKING:
    from multiome_bench.datasets.summary import DatasetSummary

    class BenchmarkDatasetInfo(DatasetSummary):
        """The summary of a benchmark's dataset, with the label columns that were scored."""

        label_keys: list[str]


FORMAT_VERSION = 1
RUN_KEY = ["dataset", "scenario", "condition", "replicate", "method", "setting", "mode"]
SCORE_COLUMNS = [
    *RUN_KEY,
    *("clustering", "resolution", "label_key", "batch_by", "group", "metric", "value", "status"),
]
SCORE_NUMERIC_COLUMNS = ["replicate", "resolution", "value"]
RUN_NUMERIC_COLUMNS = [
    *("seconds", "cpu_seconds", "peak_memory_mb"),
    *("n_clusters_wanted", "n_clusters", "n_clusters_own"),
]
RUN_COLUMNS = [*RUN_KEY, "status", "reason", *RUN_NUMERIC_COLUMNS]
AMOUNT_COLUMNS = [
    f"{data_type}_{quantity}"
    for quantity in ("cells", "depth")
    for data_type in ("scRNA", "snATAC", "multiome")
]
CONDITION_COLUMNS = ["dataset", "scenario", "condition", "series", *AMOUNT_COLUMNS]
# Numeric columns of conditions.csv that the first release did not write.
NESTING_COLUMNS = [
    *("multiome_rna_depth", "multiome_atac_depth"),
    *("extra_cells", "pilot_half", "panel_fraction"),
]

RESTORE_HINT = "Restore the file that the benchmark wrote, or rerun the benchmark."


class WorkflowInfo(TypedDict):
    """The Nextflow version, and the container engine ("" without containers)."""

    nextflow: str
    containers: str


class LinkTestInfo(TypedDict):
    """The fields of `genomics.links.LinkTest`."""

    distance: int
    n_backgrounds: int
    p_value: float
    two_sided: bool
    min_correlation: float
    min_candidates: int
    signac_matching: bool
    one_gene_per_peak: bool


class OptionsInfo(TypedDict):
    """The fields of `benchmark.plan.PlanOptions`, and the link test."""

    methods: list[str]
    metrics: list[str]
    groups: list[str]
    targets: list[str]
    exclude_labels: list[str]
    controls: bool
    replicates: int | None
    seed: int
    link_test: LinkTestInfo


class DataTypeInfo(TypedDict):
    """The fields of `benchmark.design.DataTypeSpec`."""

    cells: list[int | float]
    depth: list[float]
    rna_depth: float
    atac_depth: float
    extra: int | float
    samples: list[str]
    without: list[str]


class SeriesInfo(TypedDict):
    """The fields of `benchmark.design.Series`, by alias."""

    name: str
    scRNA: DataTypeInfo
    snATAC: DataTypeInfo
    multiome: DataTypeInfo
    pilot_half: int


class ClusteringInfo(TypedDict):
    """The algorithms and resolutions of a design's common clusterings."""

    algorithms: list[str]
    resolutions: list[Literal["k"] | float]


class DesignInfo(SeriesInfo):
    """The fields of `benchmark.design.Design`, by alias."""

    description: str
    replicates: int
    nested: bool
    max_base_cells: int | None
    held_out: float | None
    modes: list[str]
    scored: Literal["single-modality", "all"]
    mixing: list[str]
    samples: list[str]
    groups: dict[str, dict[str, list[str]] | list[str]]
    targets: Literal["auto"] | dict[str, float | None]
    series: list[SeriesInfo]
    methods: list[str]
    metrics: list[str]
    clustering: ClusteringInfo
    settings: dict[str, dict[str, dict[str, Any]]]


class MethodInfo(TypedDict):
    """The fields of `contract.Method`, with the method's parameters and package versions."""

    title: str
    summary: str
    layouts: list[str]
    doi: str | None
    port_of: str | None
    agreement: str
    needs_activity: bool
    can_use_activity: bool
    needs_gene_positions: bool
    needs_genes_if_unpaired: bool
    needs_labels: bool
    accepts_packed_counts: bool
    imputes: list[str]
    embeds_in_umap: bool
    control: Literal["floor", "baseline", "reference", "ceiling"] | None
    environment: str
    imports: list[str]
    container: str | None
    can_use_gpu: bool
    memory_mb: int
    defaults: dict[str, Any]
    # Benchmarks only: the overridden parameters, by design name and then by setting name.
    settings: NotRequired[dict[str, dict[str, dict[str, Any]]]]
    # Benchmarks only, and absent if no run of the method recorded them.
    versions: NotRequired[dict[str, str]]
    # Torch methods only: the distinct devices that its runs trained on.
    devices: NotRequired[list[str]]


class MetricInfo(TypedDict):
    """The fields of `scoring.Metric`."""

    title: str
    summary: str
    family: Literal["annotation", "mixing", "links", "imputation"] | None
    higher_is_better: bool
    is_silhouette: bool
    default: bool


class RunInfo(TypedDict):
    """The content of a benchmark's run_info.json."""

    format: int
    version: str
    workflow: WorkflowInfo
    options: OptionsInfo
    sources: list[BenchmarkDatasetInfo]
    designs: list[DesignInfo]
    # Both by dataset and then by design name.
    notes: dict[str, dict[str, list[str]]]
    targets: dict[str, dict[str, list[str]]]
    # Both by id.
    methods: dict[str, MethodInfo]
    metrics: dict[str, MetricInfo]


class AccuracyInfo(TypedDict):
    """The fraction of some held-out cells that were labelled correctly, with its 95% interval."""

    cells: int
    accuracy: float
    low: float
    high: float


class TypeAccuracyInfo(AccuracyInfo):
    """The accuracy of the held-out cells of one true type."""

    type: str


class ConfidenceBinInfo(AccuracyInfo):
    """The accuracy of the held-out cells in one range of confidence, and their mean confidence."""

    confidence: float


class DataTypeTransferInfo(TypedDict):
    """The unlabelled cells of one data type. A value that could not be measured is None."""

    data_type: str
    unlabelled: int
    unknown: int | None
    confidence: float | None


class LabelTransferInfo(TypedDict):
    """A label transfer. Results of earlier releases have only the counts and `agreement`."""

    labelled: int
    unlabelled: int
    # The number of unlabelled cells whose transferred label has a low confidence.
    unsure: int
    agreement: NotRequired[float]
    classes: NotRequired[list[str]]
    data_types: NotRequired[list[DataTypeTransferInfo]]
    # The accuracy as a sentence, or the reason why it is None.
    text: NotRequired[str]
    accuracy: NotRequired[AccuracyInfo | None]
    accuracy_by_type: NotRequired[list[TypeAccuracyInfo]]
    accuracy_by_confidence: NotRequired[list[ConfidenceBinInfo]]
    # The median fraction of a held-out cell's ATAC counts that thinning retained.
    retained_fraction: NotRequired[float]
    # The number of held-out cells whose type was inferred from RNA, and that inference's accuracy.
    inferred_cells: NotRequired[int]
    rna_accuracy: NotRequired[float]


class CandidateInfo(TypedDict):
    """One candidate of `auto`. Its status is "ok", or the reason why it failed."""

    method: str
    title: str
    status: str
    accuracy: NotRequired[float]
    low: NotRequired[float]
    high: NotRequired[float]


class MethodSelectionInfo(TypedDict):
    """The method that `auto` selected, and the tested candidates from best to worst."""

    selected: str
    reason: str
    candidates: list[CandidateInfo]


class IntegrationScore(MetricInfo):
    """One score of an integration, with the description of its metric."""

    metric: str
    batch_by: str
    value: float | None
    status: str


class IntegrationInfo(TypedDict):
    """The integration of one dataset by one method."""

    source: DatasetSummary
    method: MethodInfo
    seed: int
    n_clusters: int
    n_links: int | None
    transfer: LabelTransferInfo | None
    # Results of earlier releases lack these. `method_id` is as requested, and so may be "auto".
    method_id: NotRequired[str]
    selection: NotRequired[MethodSelectionInfo | None]
    link_summary: NotRequired[dict[str, Any] | None]
    metrics: list[IntegrationScore]
    versions: dict[str, str]


class IntegrationRunInfo(TypedDict):
    """The content of the run_info.json of `--workflow integrate`."""

    format: int
    version: str
    workflow: WorkflowInfo
    integrations: list[IntegrationInfo]


class Dendrogram(TypedDict, total=False):
    """A dendrogram of clusters in SciPy's coordinates; empty if none was computed."""

    # Cluster codes, in drawing order.
    leaves: list[int]
    # SciPy's `icoord` and `dcoord`, both of shape (n_clusters - 1, 4).
    across: list[list[float]]
    height: list[list[float]]


class MarkerSummary(TypedDict):
    """The top markers of a run's clusters."""

    clusters: list[int] | list[str]
    # Each marker's name, and whether it is a "gene" or a "peak".
    name: list[str]
    kind: list[str]
    # The fraction of cells in which the marker is detected, shape (n_clusters, n_markers).
    shares: list[list[float]]


class KnownMarkerSummary(TypedDict):
    """The expression of the genes of --marker_genes in a run's clusters."""

    # Each gene's symbol, and the cell type that it marks.
    genes: list[str]
    types: list[str]
    # The codes of the clusters that have a cell with RNA.
    clusters: list[int]
    # The fraction of those cells that have a count, and their mean log-normalised expression.
    # Both have the shape (len(clusters), len(genes)).
    fractions: list[list[float]]
    means: list[list[float]]


class EmbeddingSummary(TypedDict, total=False):
    """The data for the figures of one embedding.

    Each key is present only if the task that computes it ran. The record also holds any other
    keys of the method's `Result.details`.
    """

    # The category names of "type", "cluster" and "data_type", in order of their codes.
    names: dict[str, list[str]]
    # For a sample of cells: the UMAP coordinates "x" and "y", and the codes of those categories.
    cells: dict[str, list[int]]
    # Cell counts, shape (n_types, n_clusters).
    flows: list[list[int]]
    tree: Dendrogram
    markers: MarkerSummary
    known_markers: KnownMarkerSummary
    # The BC methods' details: two counts of selected features, and two values per LSI component.
    genes: int
    peaks: int
    variance: list[float]
    depth_correlation: list[float]


class RunPortrait(EmbeddingSummary):
    """An item of portraits.json: the `RUN_KEY` and figure data of a run of replicate 1."""

    id: NotRequired[str]
    dataset: str
    scenario: str
    condition: str
    replicate: int
    method: str
    setting: str
    mode: str


class Results(NamedTuple):
    """The content of a benchmark's CSV files, of run_info.json and of portraits.json.

    `panel_scores` has the columns of `scores`. For designs that also score multiome cells, it holds
    the scores of the scRNA and snATAC cells alone.
    """

    scores: pd.DataFrame
    runs: pd.DataFrame
    conditions: pd.DataFrame
    info: RunInfo
    portraits: list[RunPortrait]
    panel_scores: pd.DataFrame


def read_results(folder: str | Path) -> Results:
    """Read the published results of a benchmark.

    Parameters
    ----------
    folder
        The `--outdir` of the benchmark.

    Returns
    -------
    The tables and records. An empty cell is NaN in a numeric column and "" in any other.

    Raises
    ------
    InputError
        If a file is missing or malformed, or has a format newer than `FORMAT_VERSION`.
    """
    folder = Path(folder)
    # First, because a newer format may have other files and columns.
    info = _read_run_info(folder / "run_info.json")
    scores = _read_score_table(folder / "scores.csv")
    panel_path = folder / "panel_scores.csv"
    return Results(
        scores,
        _read_result_table(folder / "runs.csv", RUN_COLUMNS, ["replicate", *RUN_NUMERIC_COLUMNS]),
        _read_conditions(folder / "conditions.csv", info),
        info,
        _read_portraits(folder / "portraits.json"),
        _read_score_table(panel_path) if panel_path.exists() else scores.iloc[:0],
    )


def _read_score_table(path: Path) -> pd.DataFrame:
    return _read_result_table(path, SCORE_COLUMNS, SCORE_NUMERIC_COLUMNS)


def _read_conditions(path: Path, info: RunInfo) -> pd.DataFrame:
    """Read conditions.csv, and derive the `NESTING_COLUMNS` that it lacks."""
    table = _read_result_table(path, CONDITION_COLUMNS, [*AMOUNT_COLUMNS, *NESTING_COLUMNS])
    panel_sizes = table["scRNA_cells"] + table["snATAC_cells"]
    dataset_sizes = {source["dataset"]: source["n_cells"] for source in info["sources"]}
    defaults = {
        "multiome_rna_depth": table["multiome_depth"],
        "multiome_atac_depth": table["multiome_depth"],
        "extra_cells": 0,
        "pilot_half": 0,
        "panel_fraction": panel_sizes.where(panel_sizes > 0, table["multiome_cells"])
        / table["dataset"].map(dataset_sizes),
    }
    return table.assign(**{name: value for name, value in defaults.items() if name not in table})


def _add_design_defaults(design: dict[str, Any]) -> None:
    """Add the keys of a design that the first release did not write."""
    design.setdefault("nested", False)
    design.setdefault("max_base_cells", None)
    design.setdefault("held_out", None)
    for series in (design, *design["series"]):
        series.setdefault("pilot_half", 0)
        for data_type in ("scRNA", "snATAC", "multiome"):
            series[data_type] = {"rna_depth": 1.0, "atac_depth": 1.0, "extra": 0} | series[
                data_type
            ]


def _read_run_info(path: Path) -> RunInfo:
    with prefix_errors_with_path(path):
        with translate_read_errors(path, "JSON", JSONDecodeError):
            info = read_json(path)
        if not isinstance(info, dict) or not isinstance(info.get("format"), int):
            raise InputError(f"it has no integer `format`. {RESTORE_HINT}")
        if info["format"] > FORMAT_VERSION:
            raise InputError(
                f"the newer version {info.get('version', '(unknown)')} wrote it in format "
                f"{info['format']}, but this version reads up to format {FORMAT_VERSION}. "
                "Upgrade multiome-bench to read it."
            )
        if "integrations" in info:
            raise InputError(
                "it describes a run of --workflow integrate, which has no benchmark results. "
                "Read the .h5mu files in integrated/ with mudata instead."
            )
        _check_required_names("keys", info, RunInfo.__required_keys__)
    for design in info["designs"]:
        _add_design_defaults(design)
    for method in info["methods"].values():
        method.setdefault("needs_genes_if_unpaired", False)
        method.setdefault("needs_labels", False)
        method.setdefault("accepts_packed_counts", False)
    return cast(RunInfo, info)


def _read_portraits(path: Path) -> list[RunPortrait]:
    with prefix_errors_with_path(path):
        with translate_read_errors(path, "JSON", JSONDecodeError):
            portraits = read_json(path)
        if not isinstance(portraits, list) or not all(isinstance(item, dict) for item in portraits):
            raise InputError(f"it is not a list of JSON objects. {RESTORE_HINT}")
        for portrait in portraits:
            _check_required_names("keys", portrait, RUN_KEY)
    return portraits


def _read_result_table(path: Path, columns: list[str], numeric_columns: list[str]) -> pd.DataFrame:
    with prefix_errors_with_path(path):
        with translate_read_errors(
            path, "a CSV table", pd.errors.EmptyDataError, pd.errors.ParserError
        ):
            table = read_table(path, [])
        _check_required_names("columns", table.columns, columns)
        for column in table.columns.intersection(numeric_columns):
            with translate_read_errors(path, f"a table with a numeric `{column}`", ValueError):
                table[column] = pd.to_numeric(table[column])
    return table


def _check_required_names(
    description: str, names: Collection[str], required_names: Iterable[str]
) -> None:
    if missing_names := sorted(name for name in required_names if name not in names):
        raise InputError(
            f"required {description} are missing ({', '.join(missing_names)}). {RESTORE_HINT}"
        )
