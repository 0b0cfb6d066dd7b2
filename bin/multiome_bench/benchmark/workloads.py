"""The sizes of a benchmark's operations, which the cost model takes."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.benchmark.costs import Workload
from multiome_bench.benchmark.sampling import ASSAY_NAMES, DATA_TYPES_BY_MODE, DrawSpec
from multiome_bench.scoring import MetricScript

if TYPE_CHECKING:
    from multiome_bench.benchmark.preparation import PreparedSummary

MODALITIES_BY_DATA_TYPE = {SCRNA: ["rna"], SNATAC: ["atac"], MULTIOME: ["rna", "atac"]}
# A fraction of the reads retains more than that fraction of the entries.
DEPTH_EXPONENT = 0.8


def estimate_paired_workload(
    cell_count: int, summary: PreparedSummary, assay_names: Collection[str] = ASSAY_NAMES
) -> Workload:
    """Return the size of the assays `assay_names` of `cell_count` multiome cells at full depth."""
    entry_count = sum(summary["entries_by_assay"][name] for name in assay_names)
    return Workload(2 * cell_count, cell_count * entry_count)


def estimate_input_workload(
    spec: DrawSpec, mode: str, summary: PreparedSummary, *, with_activity: bool = False
) -> Workload:
    """Return the size of the inputs that a method reads in `mode`."""
    entries_by_modality = summary["entries_by_assay"].copy()
    entries_by_modality["atac"] += with_activity * entries_by_modality["activity"]
    cell_count = entry_count = 0.0
    for data_type in dict.fromkeys(DATA_TYPES_BY_MODE[mode].values()):
        sampling = spec.sampling[data_type]
        for modality in MODALITIES_BY_DATA_TYPE[data_type]:
            row_count = sampling.cells + sampling.extra_cells
            retained_fraction = sampling.depth_by_modality[modality] ** DEPTH_EXPONENT
            cell_count += row_count
            entry_count += row_count * entries_by_modality[modality] * retained_fraction
    return Workload(cell_count, entry_count)


def estimate_embedding_workload(spec: DrawSpec, mode: str) -> Workload:
    """Return the size of a method's result in `mode`."""
    samplings = [spec.sampling[data_type] for data_type in DATA_TYPES_BY_MODE[mode].values()]
    return Workload(sum(sampling.cells + sampling.extra_cells for sampling in samplings))


def estimate_scoring_workload(
    script: MetricScript, spec: DrawSpec, mode: str, summary: PreparedSummary
) -> Workload:
    """Return the number of scored cells, with the entries of the inputs if `script` reads them."""
    if "halves" in script.needs:
        return Workload(spec.count_split_cells(mode))
    cell_count = sum(
        spec.sampling[data_type].cells
        for data_type in set(DATA_TYPES_BY_MODE[mode].values())
        if data_type != MULTIOME or spec.score_all_cells or mode == "paired"
    )
    entry_count = estimate_input_workload(spec, mode, summary).entry_count
    return Workload(cell_count, entry_count if script.per == "run" else 0)
