"""The report of an integration of a user's samples, with the metrics that need no ground truth."""

from collections.abc import Sequence
from pathlib import Path

from multiome_bench import __version__
from multiome_bench.report.analysis_record import AnalysisRecord
from multiome_bench.report.embedding_summary import (
    MAX_PLOTTED_CELLS,
)
from multiome_bench.report.figures.embeddings import build_embedding_figures
from multiome_bench.report.figures.style import Figure, assign_type_colors
from multiome_bench.report.file_names import NameParts
from multiome_bench.report.methods_text import (
    describe_derived_labels,
    describe_method,
    describe_versions,
)
from multiome_bench.report.render import save_figures, write_page


class IntegrationSection(AnalysisRecord):
    """The template variables of one integration."""

    figures: list[Figure]
    derived_labels: str
    methods_paragraph: str


def write_integration_report(
    path: Path, records: Sequence[AnalysisRecord], figure_directory: Path | None = None
) -> None:
    """Write the HTML report of one or more integrations.

    Parameters
    ----------
    path
        The HTML file to write.
    records
        One result of `describe_analysis` for each section.
    figure_directory
        The directory for SVG copies of the figures. With None, no copies are written.
    """
    type_colors = assign_type_colors(
        name for record in records for name in record["portrait"]["names"]["type"]
    )
    sections = [_build_section(record, type_colors) for record in records]
    write_page(path, "integration.html", sections=sections)
    if figure_directory is None:
        return
    figures: dict[NameParts, Figure] = {}
    for section in sections:
        dataset, method_id = section["source"]["dataset"], section["method_id"]
        for figure in section["figures"]:
            figures[dataset, method_id, figure.name] = figure
    save_figures(figure_directory, figures)


def _build_section(record: AnalysisRecord, type_colors: dict[str, str]) -> IntegrationSection:
    figures = build_embedding_figures(
        [("", record["portrait"])],
        max_cells=MAX_PLOTTED_CELLS,
        include_cluster_figures=True,
        type_colors=type_colors,
    )
    derived_labels = describe_derived_labels(record["source"])
    sentences = [
        f"The samples were integrated with {describe_method(record['method'])} in multiome-bench "
        f"{__version__}, with the seed {record['seed']}.",
        "" if (selection := record["selection"]) is None else selection["reason"],
        derived_labels,
        describe_versions([record["versions"]]),
    ]
    return {
        **record,
        "figures": list(figures),
        "derived_labels": derived_labels,
        "methods_paragraph": " ".join(filter(None, sentences)),
    }
