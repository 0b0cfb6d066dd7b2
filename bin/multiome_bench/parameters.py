"""The type, default, bounds and help text of every workflow parameter.

The command line reads this model directly. `make parameters` generates nextflow_schema.json,
conf/parameters.config and the table in docs/running.md from it.
"""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from multiome_bench.errors import InputError, build_unknown_name_error

DEFAULT_LABEL_KEY = "cell_type"
DEFAULT_BATCH_KEY = "batch"
DEFAULT_PRICE_READS = 1
MAX_REPLICATES = 1000
SAMPLESHEET_SUFFIXES = (".csv", ".tsv", ".txt")
# These parameters describe the files of `input`. Each is the default of a key of `Sample.files`.
COLUMN_BY_FILE_PARAMETER = {
    "genes": "genes",
    "labels": "labels",
    "marker_genes": "markers",
    "fragments": "fragments",
    "fasta": "fasta",
    "cellranger_metrics": "cellranger_metrics",
}
# For each parameter, the one that must be given with it.
REQUIRED_PARAMETERS = dict.fromkeys(COLUMN_BY_FILE_PARAMETER, "input") | {
    "price_rna_reads": "price_atac_reads",
    "price_atac_reads": "price_rna_reads",
}


def _split_commas(value: Any) -> Any:
    items = (
        value
        if isinstance(value, Iterable) and not isinstance(value, str)
        else str(value).split(",")
    )
    return [text for item in items if (text := str(item).strip())]


def _parse_number(value: Any) -> Any:
    """Accept the notation of Java's BigDecimal, as the workflow does: 1e3 but not 1_000."""
    if isinstance(value, str | bool):
        if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", str(value).strip()):
            raise ValueError("It must be a number")
        return Decimal(value)
    return value


def _parse_boolean(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("It must be true or false")
    return str(value).lower() == "true"


# Not `type` statements, which pydantic would turn into references in the JSON schema.
TextList = Annotated[list[str], BeforeValidator(_split_commas)]
Boolean = Annotated[bool, BeforeValidator(_parse_boolean)]
NUMERIC = BeforeValidator(_parse_number)
PositiveNumber = Annotated[float, Field(gt=0), NUMERIC]
NonNegativeNumber = Annotated[float, Field(ge=0), NUMERIC]
Saturation = Annotated[float, Field(ge=0, lt=1), NUMERIC]


def _declare_path(description: str, path_format: str = "file-path", default: Any = None) -> Any:
    return Field(default, description=description, json_schema_extra={"format": path_format})


class ParameterGroup(BaseModel):
    """One section of Seqera Platform's launch form."""

    # Groovy applies the same patterns, and pydantic's default engine lacks their lookahead.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, regex_engine="python-re")


class DataParameters(ParameterGroup, title="Data"):
    input: str | None = _declare_path(
        "A multiome file or directory, or a samplesheet. Without it, the workflow simulates a "
        "sample.",
        "path",
    )
    genes: str | None = _declare_path("The gene annotation: GTF, GFF3 or BED, gzipped or not.")
    labels: str | None = _declare_path(
        "A table of barcodes and cell types, for an input that has no labels."
    )
    marker_genes: str | None = _declare_path(
        "A table of cell types and their marker genes, from which missing labels are derived."
    )
    label_by_clusters: Boolean = Field(
        False, description="Whether to label an input that has no labels by its own RNA clusters."
    )
    fragments: str | None = _declare_path(
        "The input's ATAC fragments, from which peaks and gene activity are recounted."
    )
    fasta: str | None = _declare_path("The genome, for the peaks' GC content in the link test.")
    cellranger_metrics: str | None = _declare_path(
        "Cell Ranger ARC's per_barcode_metrics.csv or summary.csv, for the input's reads and "
        "saturation."
    )
    label_key: TextList = Field(
        [DEFAULT_LABEL_KEY],
        min_length=1,
        description="The column with the cell types. With several, comma-separated, every "
        "result of a benchmark is scored against each.",
    )
    batch_key: str = Field(
        DEFAULT_BATCH_KEY,
        description="The column with each cell's batch. Without one, each sample is a batch.",
    )
    exclude_labels: TextList = Field([], description="Cell types to exclude, comma-separated.")
    layer: str | None = Field(
        None, description="The layer with the raw counts. By default it is detected by its values."
    )
    qc: TextList = Field(
        [],
        description="Quality control: lee_pbmc, bc, or rules such as min_rna_counts=500, "
        "comma-separated.",
    )
    simulate: Literal["tiny", "demo", "sites", "five_groups", "tenx"] = Field(
        "demo", description="The preset to simulate when there is no input."
    )


class AnalysisParameters(ParameterGroup, title="Analysis"):
    workflow: Literal["benchmark", "integrate"] = Field(
        "benchmark", description="Whether to benchmark the methods or to integrate real samples."
    )
    design: TextList = Field(
        ["multiome_cells"],
        min_length=1,
        description="Built-in designs or YAML files, comma-separated.",
    )
    methods: TextList = Field(
        [],
        description="Methods, comma-separated. The default is the design's methods, or else all "
        "in the core environment. To integrate real samples, it is auto.",
    )
    custom_methods: TextList = Field(
        [], description="Your own methods: .py or .yaml files, comma-separated."
    )
    controls: Boolean = Field(True, description="Whether to run the controls beside the methods.")
    metrics: TextList = Field(
        [], description="Metrics, comma-separated. `default` stands for the default set."
    )
    replicates: Annotated[int, Field(ge=1, le=MAX_REPLICATES), NUMERIC] | None = Field(
        None, description="The number of draws for each condition. The default is the design's."
    )
    groups: TextList = Field(
        [], description="The batches in a design's groups, as s1d1=a+b,s2d1=c."
    )
    targets: TextList = Field(
        [], description="The cell types that missing_types removes, comma-separated."
    )
    link_test: Literal["paper", "signac", "lee_script"] = Field(
        "paper", description="The test for peak-gene links."
    )
    link_distance: Annotated[int, Field(ge=1, le=2**31 - 1), NUMERIC] = Field(
        50_000, description="The maximum distance of a linked peak from its gene's start, in bases."
    )
    link_fdr: Annotated[float, Field(gt=0, le=1), NUMERIC] = Field(
        0.05,
        description="The false discovery rate of the links in real samples. 1 gives the "
        "uncorrected test, which a benchmark always uses.",
    )
    link_all_pairs: Boolean = Field(
        False,
        description="Whether to list every tested peak-gene pair of real samples, and not only "
        "the significant ones.",
    )
    link_use_imputed: Boolean = Field(
        False,
        description="Whether to call links on the imputed RNA of real snATAC cells as well as on "
        "the multiome cells. Such links are exploratory.",
    )
    set: TextList = Field(
        [],
        description="The methods' parameters when real samples are integrated, as n_genes=2000, or "
        "as bindsc.n_genes=2000 for one of several methods, comma-separated.",
    )
    n_clusters: Annotated[int, Field(ge=1), NUMERIC] | None = Field(
        None, description="The target number of clusters when real samples are integrated."
    )
    seed: Annotated[int, Field(ge=0), NUMERIC] = Field(
        0, description="The seed from which all random numbers are derived."
    )
    method_timeout: str = Field(
        "12h",
        pattern=r"^(?=.*[1-9])(\d+(\.\d+)? ?[smhd] ?)+$",
        description="The time limit for one run of a method in a benchmark, such as 90s, 30m "
        "or 12h.",
    )


class OutputParameters(ParameterGroup, title="Output"):
    outdir: str = _declare_path("The directory for the results.", "directory-path", "results")
    export_draws: str | None = _declare_path(
        "A directory to copy the draws to, for methods that run elsewhere.", "directory-path"
    )
    save_embeddings: Boolean = Field(
        False,
        description="Whether a benchmark publishes the embeddings and clusters of its first "
        "replicate, with the cells' barcodes.",
    )


class AdviceParameters(ParameterGroup, title="Advice"):
    """Only the report reads these, so changing one reruns nothing else."""

    objective: str | None = Field(
        None,
        description="The score that the advice maximises: a metric, or recall:<type> for one cell "
        "type. The default is transfer_f1.",
    )
    min_effect: Annotated[float, Field(gt=0, lt=1), NUMERIC] = Field(
        0.03, description="The smallest difference in score that matters."
    )
    budget: PositiveNumber | None = Field(
        None, description="The amount to spend on multiome cells, in the unit of the prices."
    )
    price_cell: NonNegativeNumber = Field(0, description="The cost of preparing one multiome cell.")
    price_channel: NonNegativeNumber = Field(
        0, description="The cost of one channel of a chip, with both of its libraries."
    )
    cells_per_channel: Annotated[int, Field(ge=1), NUMERIC] = Field(
        10_000, description="The number of cells that one channel recovers."
    )
    price_reads: PositiveNumber | None = Field(
        None,
        description="The cost of sequencing one multiome cell to the input's depth. The default "
        f"is {DEFAULT_PRICE_READS}, unless reads are priced by the million.",
    )
    price_rna_reads: PositiveNumber | None = Field(
        None, description="The cost of a million RNA read pairs, in place of price_reads."
    )
    price_atac_reads: PositiveNumber | None = Field(
        None, description="The cost of a million ATAC read pairs, in place of price_reads."
    )
    rna_reads: PositiveNumber | None = Field(
        None, description="The input's mean raw RNA read pairs per cell. It overrides the files."
    )
    atac_reads: PositiveNumber | None = Field(
        None, description="The input's mean raw ATAC read pairs per cell. It overrides the files."
    )
    rna_saturation: Saturation | None = Field(
        None,
        description="The fraction of the input's usable RNA reads that are duplicates, such as "
        "0.6. It overrides the files.",
    )
    atac_saturation: Saturation | None = Field(
        None,
        description="The fraction of the input's usable ATAC reads that are duplicates, such as "
        "0.3. It overrides the files.",
    )


class PlatformParameters(ParameterGroup, title="Platform"):
    registry: str | None = Field(
        None,
        description="The registry that `make push` put the images in. Without it, they must be on "
        "this machine.",
    )
    images: TextList = Field(
        [],
        description="Replacement images for methods or metrics, as liger=my/image:1, "
        "comma-separated.",
    )
    queue: str | None = Field(None, description="The queue of Slurm or AWS Batch.")
    gpu: Boolean = Field(
        False,
        description="Whether torch methods use the CUDA images, and must train on a GPU. "
        "The gpu profile sets it.",
        json_schema_extra={"hidden": True},
    )
    help: Boolean = Field(
        False, description="List the parameters.", json_schema_extra={"hidden": True}
    )


GROUPS = (
    DataParameters,
    AnalysisParameters,
    AdviceParameters,
    OutputParameters,
    PlatformParameters,
)


# The options that the workflow, `multiome-bench links` and `multiome_bench.links` share.
LINK_OPTIONS = (
    *(name for name in DataParameters.model_fields if name != "simulate"),
    *("link_test", "link_distance", "link_fdr", "link_all_pairs", "seed"),
)
# Those of `--workflow integrate`, `multiome-bench integrate`, `integrate` and `analyze`.
INTEGRATION_OPTIONS = (*LINK_OPTIONS, "link_use_imputed", "n_clusters", "set")
# In place of a samplesheet's columns, the command line and Python take a list of these files.
PER_SAMPLE_OPTIONS = ("fragments", "labels")


# Pydantic lists the fields of the last base first.
class Parameters(
    PlatformParameters, OutputParameters, AdviceParameters, AnalysisParameters, DataParameters
):
    """All parameters of the workflow, with the rules that involve several of them."""

    @property
    def is_samplesheet(self) -> bool:
        """Whether `input` is a samplesheet, as its suffix says."""
        return PurePath(self.input or "").suffix.lower() in SAMPLESHEET_SUFFIXES

    @model_validator(mode="after")
    def _check_combinations(self, info: ValidationInfo) -> Self:
        for name, required_name in REQUIRED_PARAMETERS.items():
            if required_name == "input" and not (info.context or {}).get("requires_input", True):
                continue
            if getattr(self, name) is not None and getattr(self, required_name) is None:
                raise ValueError(f"--{name} requires --{required_name}.")
        for name in ("fragments", "cellranger_metrics"):
            if self.is_samplesheet and getattr(self, name) is not None:
                raise ValueError(
                    f"--{name} cannot be used with a samplesheet. Name each sample's file in the "
                    f"column `{name}`."
                )
        if self.price_reads is not None and self.price_rna_reads is not None:
            raise ValueError(
                "--price_reads cannot be used with --price_rna_reads and --price_atac_reads. Price "
                "the reads either per cell or per million."
            )
        if self.set and self.workflow != "integrate":
            raise ValueError(
                "--set requires --workflow integrate. In a benchmark, the design sets the methods' "
                "parameters."
            )
        return self


def parse_parameters(
    values: Mapping[str, Any], *, prefix: str = "--", requires_input: bool = True
) -> Parameters:
    """Convert and validate parameter values.

    Parameters
    ----------
    values
        Typed values or command-line text, by parameter name. Absent ones take their defaults.
    prefix
        What error messages put before a parameter's name. The Python interface passes "".
    requires_input
        Whether the file parameters require `input`. Python has other sources of counts.

    Raises
    ------
    InputError
        If a value has the wrong type, is out of bounds or conflicts with another.
    """
    try:
        return Parameters.model_validate(values, context={"requires_input": requires_input})
    except ValidationError as error:
        details = error.errors()[0]
        reason = details["msg"].removeprefix("Value error, ")
        if not details["loc"]:
            raise InputError(reason) from None
        name = str(details["loc"][0])
        field = Parameters.model_fields[name]
        if details["type"] == "literal_error":
            choices = get_args(field.annotation)
            kind = f"value of {prefix}{name}"
            raise build_unknown_name_error(kind, str(values[name]), choices) from None
        if details["type"] == "string_pattern_mismatch":
            reason = f"It has the wrong format. {field.description}".removesuffix(".")
        raise InputError(f"{prefix}{name} is {values[name]!r}. {reason}.") from None


def describe_parameter(name: str) -> str:
    """Return the help of the parameter `name`, with its default if it has one."""
    description, default = Parameters.model_fields[name].description, format_default(name)
    return f"{description} [{default}]" if default else str(description)


def format_default(name: str) -> str:
    """Return the default of the parameter `name` as it is typed, or "" if it has none."""
    default = Parameters.model_fields[name].default
    if isinstance(default, list):
        return ",".join(default)
    return "" if default is None else str(default).lower()
