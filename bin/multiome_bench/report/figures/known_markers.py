"""The dot plot of the genes of --marker_genes in each run's clusters."""

from collections.abc import Iterator, Sequence

import numpy as np

from multiome_bench.io.results import EmbeddingSummary
from multiome_bench.numerics.sparse import compute_reciprocal
from multiome_bench.report.figures.alluvial import list_cluster_labels
from multiome_bench.report.figures.style import (
    DataRow,
    Figure,
    build_entry_selector,
    build_figure,
    encode_nominal,
    encode_quantitative,
)


def build_known_marker_figures(
    summaries: Sequence[tuple[str, EmbeddingSummary]],
) -> Iterator[Figure]:
    """Yield the dot plot of the (entry, summary) pairs of one dataset that have `known_markers`."""
    summaries = [(entry, summary) for entry, summary in summaries if "known_markers" in summary]
    if not summaries:
        return
    markers = summaries[0][1]["known_markers"]
    gene_rows = [
        {"index": index, "gene": f"{gene} ({cell_type})"}
        for index, (gene, cell_type) in enumerate(
            zip(markers["genes"], markers["types"], strict=True)
        )
    ]
    # One row of arrays for each cluster, which the browser flattens, keeps the page small.
    rows = [{"entry": entry, **row} for entry, summary in summaries for row in _iter_rows(summary)]
    selector = build_entry_selector(entry for entry, _ in summaries)
    gene_lookup = {"data": {"values": gene_rows}, "key": "index", "fields": ["gene"]}
    spec = {
        "params": selector["params"],
        "transform": [
            *selector["transform"],
            {"calculate": f"sequence({len(gene_rows)})", "as": "index"},
            {"flatten": ["index", "fraction", "expression"]},
            {"lookup": "index", "from": gene_lookup},
        ],
        "width": {"step": min(20, 880 / len(gene_rows))},
        "height": {"step": 19},
        "mark": {"type": "circle", "opacity": 1, "tooltip": True},
        "encoding": {
            "x": encode_nominal(
                "gene", sort={"field": "index", "op": "min"}, axis={"labelFontSize": 10}
            ),
            "y": encode_nominal("cluster", "Cluster", sort={"field": "order", "op": "min"}),
            "size": encode_quantitative(
                "fraction",
                "Cells with the gene",
                scale={"domain": [0, 1], "range": [0, 280]},
                legend={"format": ".0%", "values": [0.25, 0.5, 0.75, 1]},
            ),
            "color": encode_quantitative(
                "expression",
                "Relative expression",
                # Vega-Lite would merge the two legends if their scales had the same `domain`.
                scale={"domainMin": 0, "domainMax": 1, "scheme": "oranges"},
                legend={"gradientLength": 80},
            ),
        },
    }
    caption = (
        "Known marker genes in each cluster, from its cells' original RNA counts, even where the "
        "method did not receive them. Colour is the mean log-normalised expression, relative to "
        "the gene's highest cluster."
    )
    yield build_figure("known_markers", caption, rows, spec)


def _iter_rows(summary: EmbeddingSummary) -> Iterator[DataRow]:
    """Yield a row for each cluster with RNA, ordered by the type whose markers are highest."""
    markers, labels = summary["known_markers"], list_cluster_labels(summary)
    means = np.array(markers["means"])
    relative_means = means * compute_reciprocal(means.max(0))
    types = np.array(markers["types"])
    # The fractions keep a gene that only a few cells have from deciding the order.
    strengths = relative_means * markers["fractions"]
    type_scores = [strengths[:, types == name].mean(1) for name in dict.fromkeys(types)]
    for order, index in enumerate(np.argsort(np.argmax(type_scores, 0), kind="stable")):
        yield {
            "cluster": labels[markers["clusters"][index]],
            "order": order,
            "fraction": markers["fractions"][index],
            "expression": relative_means[index].astype(float).round(2).tolist(),
        }
