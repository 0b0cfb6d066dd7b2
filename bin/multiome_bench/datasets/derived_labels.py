"""Labels that are derived from the RNA, for a dataset that has none."""

from pathlib import Path

from multiome_bench.assay import Assay
from multiome_bench.datasets.options import LoadDiagnostics, LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.labels import read_markers
from multiome_bench.utils.typing import Array


def derive_labels(
    rna: Assay, markers_path: Path | None, options: LoadOptions, diagnostics: LoadDiagnostics
) -> Array | None:
    """Return labels of shape (len(rna),), or None if none are to be derived."""
    has_labels = "labels" not in diagnostics.missing_inputs
    if options.label_by_clusters and (has_labels or markers_path is not None):
        other_source = "the input has labels" if has_labels else "--marker_genes is set too"
        raise InputError(
            f"--label_by_clusters is for data without another source of labels, but "
            f"{other_source}. Remove one of the two."
        )
    if markers_path is None and not options.label_by_clusters:
        return None
    if has_labels:
        diagnostics.notes.append("The input has labels, so none are derived from --marker_genes.")
        return None
    from multiome_bench.datasets.marker_labels import label_by_clusters, label_by_markers

    del diagnostics.missing_inputs["labels"]
    if markers_path is not None:
        diagnostics.notes.append(
            f"The cell types are model-labelled: clusters of the RNA, named by the genes in "
            f"{markers_path.name}. They favour methods that follow the RNA."
        )
        return label_by_markers(rna.unpack(), read_markers(markers_path), diagnostics.notes)
    labels = label_by_clusters(rna.unpack())
    diagnostics.notes.append(
        f"The cell types are model-labelled: {len(set(labels))} clusters of the RNA, numbered by "
        "size (--label_by_clusters). They favour methods that follow the RNA. They are not "
        "corrected for batches, so where batches differ they also favour methods that keep "
        "batches apart."
    )
    return labels
