"""The BC paper's marker genes and marker peaks of each cluster, in the concatenated matrix."""

from typing import TypedDict

import numpy as np
import pandas as pd

from multiome_bench.blocks.markers import compute_group_means, find_markers
from multiome_bench.blocks.normalize import binarize_counts
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.genomics.intervals import get_transcription_starts
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.scoring import GroupScoreKey, Metric, MetricScript, Values

SCRIPT = MetricScript(
    {
        name: Metric(title, summary, None, default=False)
        for name, title, summary in [
            ("marker_genes", "Marker genes", "Marker genes of a cluster."),
            ("marker_peaks", "Marker peaks", "Marker peaks of a cluster."),
            ("marker_ratio", "Genes ÷ peaks", "Marker genes over marker peaks."),
            (
                "marker_linked",
                "With ÷ without",
                "Marker peaks whose gene is a marker, over the others.",
            ),
            (
                "marker_distal",
                "Distal share",
                "Fraction of marker peaks over 50 kb from their gene.",
            ),
        ]
    },
    per="run",
    needs=("genes", "paired"),
)

# A peak is distal if it is more base pairs than this from the nearest TSS.
DISTAL_THRESHOLD = 50_000
# The number of genes, and of peaks, that each cluster contributes to the report's dot plot.
PLOTTED_MARKER_COUNT = 2


class DotPlotData(TypedDict):
    """The data of the report's dot plot of markers.

    Attributes
    ----------
    clusters
        Name of each cluster.
    shares
        Shape (n_clusters, n_markers): the fraction of the cluster's cells with a nonzero count.
    name, kind
        Name of each marker, and whether it is a "gene" or a "peak".
    """

    clusters: list[int | str]
    shares: list[list[float]]
    name: list[str]
    kind: list[str]


def compute(context: RunContext) -> Values:
    """Publish the markers, and return each cluster's statistics and their means over clusters."""
    rna, atac = context.read_input_counts("rna"), context.read_input_counts("atac")
    cluster_names, cluster_codes = np.unique(context.clusters, return_inverse=True)
    if len(cluster_names) < 2:
        raise UnsuitableDataError("markers require at least 2 clusters, but there is only 1")
    features = pd.concat(
        [rna.features[[]].assign(kind="gene"), _find_nearest_genes(atac.features, rna.features)]
    )
    markers = find_markers([binarize_counts(rna.counts), atac.counts], cluster_codes)
    markers = markers.join(features.reset_index(names="name"), on="feature")

    top_markers = markers.groupby(["kind", "cluster"]).head(PLOTTED_MARKER_COUNT)
    top_markers = top_markers.drop_duplicates("feature")
    detection_rates = compute_group_means([rna.counts, atac.counts], cluster_codes, power=0)
    dot_plot = DotPlotData(
        clusters=cluster_names.tolist(),
        shares=detection_rates[:, top_markers["feature"]].round(3).tolist(),
        name=top_markers["name"].tolist(),
        kind=top_markers["kind"].tolist(),
    )
    table = markers.assign(cluster=cluster_names[markers["cluster"]]).drop(columns="feature")
    context.publish_table("markers", table, dot_plot)

    cluster_summaries = [
        _summarize_markers(markers[markers["cluster"] == code])
        for code in range(len(cluster_names))
    ]
    scores = pd.DataFrame(cluster_summaries, cluster_names)
    cluster_scores = {
        GroupScoreKey(metric, str(cluster_name)): value
        for (cluster_name, metric), value in scores.stack().dropna().items()
    }
    return {**scores.mean(), **cluster_scores}


def _find_nearest_genes(peaks: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Return, for each peak, the gene whose TSS is nearest to its midpoint and the distance."""
    annotated_genes = genes[genes["start"] >= 0]
    transcription_starts = pd.DataFrame(
        {
            "chrom": annotated_genes["chrom"].astype(str),
            "tss": get_transcription_starts(annotated_genes),
            "gene": annotated_genes.index,
        }
    )
    midpoints = pd.DataFrame(
        {"chrom": peaks["chrom"].astype(str), "midpoint": (peaks["start"] + peaks["end"]) // 2}
    )
    midpoints = midpoints.sort_values("midpoint")
    nearest = pd.merge_asof(
        midpoints,
        transcription_starts.sort_values("tss", kind="stable"),
        left_on="midpoint",
        right_on="tss",
        by="chrom",
        direction="nearest",
    )
    nearest = nearest.set_axis(midpoints.index).loc[peaks.index]
    distances = (nearest["midpoint"] - nearest["tss"]).abs()
    return nearest[["gene"]].assign(kind="peak", distance=distances)


def _summarize_markers(markers: pd.DataFrame) -> dict[str, float]:
    """Return the metrics of one cluster's `markers`. A ratio with a denominator of 0 is NaN."""
    genes = markers[markers["kind"] == "gene"]
    peaks = markers[markers["kind"] == "peak"]
    linked_peak_count = int(peaks["gene"].isin(genes["name"]).sum())
    return {
        "marker_genes": len(genes),
        "marker_peaks": len(peaks),
        "marker_ratio": len(genes) / (len(peaks) or np.nan),
        "marker_linked": linked_peak_count / (len(peaks) - linked_peak_count or np.nan),
        "marker_distal": (peaks["distance"] > DISTAL_THRESHOLD).mean(),
    }
