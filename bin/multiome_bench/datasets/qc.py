"""Optional quality control of cells and peaks."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.genomics.annotation import find_mitochondrial_genes
from multiome_bench.numerics.sparse import compute_reciprocal, select_columns, sum_rows
from multiome_bench.utils.typing import Array

PRESETS = {
    # Lee et al. follow the Seurat WNN tutorial, whose bounds are exclusive.
    "lee_pbmc": "min_rna_counts=1001 max_rna_counts=24999 min_atac_counts=5001 "
    "max_atac_counts=69999 max_mito_percent=19.9999",
    "bc": "min_features=2000 min_peak_cells=10",
}
CELL_METRICS = ("rna_counts", "atac_counts", "mito_percent", "features")
RULES = [
    *(f"{bound}_{metric}" for metric in CELL_METRICS for bound in ("min", "max")),
    "min_peak_cells",
]


def parse_qc_rules(items: Sequence[str]) -> dict[str, float]:
    """Parse preset names and `rule=number` items. A later item overrides an earlier one."""
    rules = {}
    for item in items:
        for assignment in PRESETS.get(item, item).split():
            name, _, value = assignment.partition("=")
            if name not in RULES:
                raise build_unknown_name_error("preset or rule (--qc)", name, [*PRESETS, *RULES])
            try:
                rules[name] = float(value)
            except ValueError as error:
                raise InputError(
                    f"--qc: {assignment!r} needs a number, as in {name}=10."
                ) from error
    return rules


def apply_qc_rules(
    assays: Mapping[str, Assay],
    rows_by_modality: Mapping[str, Array],
    rules: Mapping[str, float],
    annotation: pd.DataFrame | None = None,
) -> Array:
    """Test cells against the inclusive bounds in `rules`. Rules of an absent modality are ignored.

    Parameters
    ----------
    assays
        The assay of each modality.
    rows_by_modality
        The cells' row indices in each assay, of shape (n_cells,).
    rules
        The result of `parse_qc_rules`.
    annotation
        The result of `read_annotation`, which locates mitochondrial genes that have no symbol.

    Returns
    -------
    A mask of shape (n_cells,) that is True for the cells that pass.
    """
    metrics = {}
    feature_counts = []
    for modality, rows in rows_by_modality.items():
        counts = assays[modality].counts
        metrics[f"{modality}_counts"] = sum_rows(counts)[rows]
        feature_counts.append(np.diff(counts.indptr)[rows])
    metrics["features"] = np.sum(feature_counts, 0)
    limits_mito = rules.get("min_mito_percent", 0) > 0 or rules.get("max_mito_percent", 100) < 100
    if "rna" in rows_by_modality and limits_mito:
        rna = assays["rna"]
        is_mitochondrial = find_mitochondrial_genes(rna.features, annotation)
        if not is_mitochondrial.any():
            raise InputError(
                f"--qc limits mito_percent, but none of the {len(rna.features):,} genes, such as "
                f"{rna.features.index[0]!r}, is named MT-* or lies on the mitochondrial chromosome "
                "of --genes. Give --genes an annotation that has this chromosome, or disable the "
                "rule by appending max_mito_percent=100 to --qc."
            )
        mito_counts = sum_rows(select_columns(rna.counts, is_mitochondrial))[
            rows_by_modality["rna"]
        ]
        metrics["mito_percent"] = 100 * mito_counts * compute_reciprocal(metrics["rna_counts"])
    masks = [
        (rules.get(f"min_{name}", 0) <= values) & (values <= rules.get(f"max_{name}", np.inf))
        for name, values in metrics.items()
    ]
    return np.all(masks, 0)


def is_loss_plausible(assay: Assay, rows: Array, mask: Array, min_fraction: float) -> bool:
    """Return whether `mask` retains `min_fraction` of the cells `rows`, or of their counts.

    An unfiltered matrix loses most of its barcodes, but those are empty droplets with few counts.
    """
    if mask.mean() >= min_fraction:
        return True
    depths = sum_rows(assay.counts)[rows]
    return bool(mask.any() and depths[mask].sum() >= min_fraction * depths.sum())
