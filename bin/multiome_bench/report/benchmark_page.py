"""The report of a benchmark."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from multiome_bench.io.results import DesignInfo, Results
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.questions import Advice, build_advice
from multiome_bench.report.failures import (
    CauseCount,
    summarize_failures,
    summarize_missed_cluster_counts,
)
from multiome_bench.report.figures.alluvial import build_cluster_flow_figures
from multiome_bench.report.figures.embeddings import build_embedding_figures
from multiome_bench.report.figures.known_markers import build_known_marker_figures
from multiome_bench.report.figures.markers import build_marker_figures
from multiome_bench.report.figures.planning import build_curve_figures
from multiome_bench.report.figures.scaling import build_scaling_figures
from multiome_bench.report.figures.scores import build_score_figures
from multiome_bench.report.figures.style import Figure, assign_method_colors, assign_type_colors
from multiome_bench.report.figures.summary import build_gain_figures, build_summary_figure
from multiome_bench.report.figures.sweeps import build_sweep_figures
from multiome_bench.report.file_names import NameParts
from multiome_bench.report.leaderboard import (
    CATEGORY_TITLES,
    Leaderboard,
    ScenarioScores,
    build_leaderboard,
    build_overall_leaderboard,
)
from multiome_bench.report.leaderboard_table import (
    list_leaderboard_records,
    write_leaderboard_table,
)
from multiome_bench.report.leaderboard_text import describe_overall_ranking
from multiome_bench.report.methods_text import build_methods_paragraph, describe_derived_labels
from multiome_bench.report.planner_form import PlannerForm, build_planner_form
from multiome_bench.report.render import save_figures, write_page
from multiome_bench.report.scenario import Scenario, get_method_titles, list_scenarios

# The limit over all UMAPs of a page, which keeps it under 10 MB.
MAX_CELLS_PER_PAGE = 150_000


class Rankings(TypedDict):
    """The leaderboards of one scenario, or of one design over its datasets, and their figures."""

    leaderboard: Leaderboard | None
    common_leaderboard: Leaderboard | None
    # Without them, both leaderboards have the same scores.
    has_method_clusters: bool
    # Empty without a leaderboard.
    summary_figures: list[Figure]
    gain_figures: list[Figure]


class OverallSection(Rankings):
    """The template variables of one design's ranking over several datasets."""

    design: DesignInfo
    conclusions: list[str]
    # The datasets that lack the measure that ranks.
    omitted_datasets: list[str]


class ScenarioSection(Rankings):
    """The template variables of one scenario."""

    dataset: str
    design: DesignInfo
    advice: Advice
    planner_form: PlannerForm | None
    notes: list[str]
    # Rows of conditions.csv.
    conditions: list[dict[Hashable, str | float]]
    is_paired: bool
    scores_all_cells: bool
    unranked_modes: list[str]
    failures: list[CauseCount]
    missed_cluster_counts: list[CauseCount]
    figures: list[Figure]


class BenchmarkFindings(NamedTuple):
    """The advice of each scenario, and the overall ranking of each design that has one."""

    advice: list[Advice]
    overall_sections: list[OverallSection]


def write_benchmark_report(
    output_directory: Path, results: Results, options: AdviceOptions
) -> BenchmarkFindings:
    """Write report.html, leaderboard.csv and figures/ for a benchmark.

    Parameters
    ----------
    output_directory
        The directory that receives them.
    results
        The benchmark's results, from `read_results`.
    options
        The objective, the budget and the prices.
    """
    scenarios = list_scenarios(results)
    umap_count = sum("cells" in portrait for portrait in results.portraits)
    max_cells_per_umap = MAX_CELLS_PER_PAGE // max(umap_count, 1)
    type_colors = assign_type_colors(
        name for portrait in results.portraits for name in portrait.get("names", {}).get("type", [])
    )
    sections = [
        _build_section(scenario, options, max_cells_per_umap, type_colors) for scenario in scenarios
    ]
    all_advice = [section["advice"] for section in sections]
    overall_sections = list(_build_overall_sections(all_advice))
    write_page(
        output_directory / "report.html",
        "benchmark.html",
        info=results.info,
        derived_labels_by_dataset={
            source["dataset"]: describe_derived_labels(source) for source in results.info["sources"]
        },
        sections=sections,
        overall_sections=overall_sections,
        category_titles=CATEGORY_TITLES,
        method_titles=get_method_titles(results.info["methods"]),
        status_counts=results.runs["status"].value_counts().to_dict(),
        method_colors=assign_method_colors(results.info["methods"]),
        methods_paragraph=build_methods_paragraph(
            scenarios, has_overall_ranking=bool(overall_sections)
        ),
    )
    write_leaderboard_table(
        output_directory / "leaderboard.csv",
        [
            *(record for section in overall_sections for record in _list_records(section, None)),
            *(
                record
                for section in sections
                for record in _list_records(section, section["dataset"])
            ),
        ],
    )
    figures: dict[NameParts, Figure] = {}
    for overall in overall_sections:
        for figure in overall["summary_figures"] + overall["gain_figures"]:
            figures[overall["design"]["name"], figure.name] = figure
    for section in sections:
        form = section["planner_form"]
        for figure in (
            *section["summary_figures"],
            *section["gain_figures"],
            *section["figures"],
            *([form.surface] if form else []),
        ):
            figures[section["dataset"], section["design"]["name"], figure.name] = figure
    save_figures(output_directory / "figures", figures)
    return BenchmarkFindings(all_advice, overall_sections)


def _list_records(
    section: OverallSection | ScenarioSection, dataset: str | None
) -> Iterator[dict[str, object]]:
    leaderboards = {"default": section["leaderboard"], "common": section["common_leaderboard"]}
    for clustering, leaderboard in leaderboards.items():
        if leaderboard:
            yield from list_leaderboard_records(
                leaderboard,
                dataset=dataset,
                scenario=section["design"]["name"],
                clustering=clustering,
            )


def _build_overall_sections(all_advice: Sequence[Advice]) -> Iterator[OverallSection]:
    """Yield a section for each design that ranks a method on several datasets."""
    for name in dict.fromkeys(advice.scenario.name for advice in all_advice):
        design_advice = [advice for advice in all_advice if advice.scenario.name == name]
        if len(design_advice) < 2:
            continue
        rankings = _build_rankings(design_advice)
        leaderboard = rankings["leaderboard"]
        if leaderboard and (conclusions := list(describe_overall_ranking(leaderboard))):
            datasets = [advice.scenario.dataset for advice in design_advice]
            ranked_datasets = leaderboard["columns"][0]["datasets"]
            yield {
                **rankings,
                "design": design_advice[0].scenario.design,
                "conclusions": conclusions,
                "omitted_datasets": [name for name in datasets if name not in ranked_datasets],
            }


def _build_rankings(all_advice: Sequence[Advice]) -> Rankings:
    """Rank the scenario of one item of `all_advice`, or those of several together."""
    scenarios = [_select_ranked_conditions(advice) for advice in all_advice]
    parts = [
        ScenarioScores(scenario, scenario.select_overall_scores(scenario.effective_scores))
        for scenario in scenarios
    ]
    common_parts = [
        ScenarioScores(scenario, scenario.select_overall_scores(scenario.common_scores))
        for scenario in scenarios
    ]
    leaderboard, common_leaderboard = (
        build_overall_leaderboard(items) if len(items) > 1 else build_leaderboard(*items[0])
        for items in (parts, common_parts)
    )
    rows = leaderboard["rows"] if leaderboard else []
    return {
        "leaderboard": leaderboard,
        "common_leaderboard": common_leaderboard,
        "has_method_clusters": any(
            row["has_method_clusters"] and not row["control"] for row in rows
        ),
        "summary_figures": [build_summary_figure(leaderboard, scenarios[0].name)]
        if leaderboard
        else [],
        "gain_figures": list(build_gain_figures(leaderboard)) if leaderboard else [],
    }


def _select_ranked_conditions(advice: Advice) -> Scenario:
    """Return the scenario to rank: for a nested design, only its largest and smallest draws.

    The mean over its grid would describe no experiment, and its controls run only in the smallest.
    """
    scenario, table = advice.scenario, advice.table
    if table is None or not table.layout.is_nested:
        return scenario
    reads = table.layout.relative_reads
    conditions = scenario.conditions.index[(reads == 0) | (reads == reads.max())]
    return scenario.merge_conditions(list(conditions), table.endpoint.id)


def _build_section(
    scenario: Scenario,
    options: AdviceOptions,
    max_cells_per_umap: int,
    type_colors: Mapping[str, str],
) -> ScenarioSection:
    advice = build_advice(scenario, options)
    rankings = _build_rankings([advice])
    leaderboard = rankings["leaderboard"]
    # The figures' menus list the entries in the leaderboard's order.
    rows = leaderboard["rows"] if leaderboard else []
    row_indices = {row["entry"]: index for index, row in enumerate(rows)}
    portraits = sorted(scenario.portraits, key=lambda pair: row_indices.get(pair[0], len(rows)))
    return {
        **rankings,
        "dataset": scenario.dataset,
        "design": scenario.design,
        "advice": advice,
        "planner_form": build_planner_form(advice.planner, options.budget)
        if advice.planner
        else None,
        "notes": scenario.info["notes"][scenario.dataset][scenario.name],
        "conditions": scenario.conditions.reset_index().to_dict("records"),
        "is_paired": scenario.is_paired,
        "scores_all_cells": scenario.is_paired or scenario.design["scored"] == "all",
        "unranked_modes": list(scenario.entries["mode"][scenario.incomparable_entries].unique()),
        "failures": summarize_failures(scenario),
        "missed_cluster_counts": summarize_missed_cluster_counts(scenario),
        "figures": [
            *build_curve_figures(advice),
            *build_score_figures(scenario),
            *build_scaling_figures(scenario),
            *build_sweep_figures(scenario),
            *build_known_marker_figures(portraits),
            *build_cluster_flow_figures(portraits),
            *build_marker_figures(scenario),
            *build_embedding_figures(
                portraits,
                max_cells=max_cells_per_umap,
                type_colors=type_colors,
                include_cluster_figures=scenario.is_paired,
            ),
        ],
    }
