"""The sentences that qualify all the answers of a scenario."""

from collections.abc import Iterator, Mapping
from math import isfinite

from multiome_bench.report.advice.endpoints import (
    MIN_ORACLE_RECALL,
    RECALL_PREFIX,
)
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.planner import Planner
from multiome_bench.report.advice.recommendation import (
    QUESTION_TITLES,
    Question,
    Recommendation,
)
from multiome_bench.report.advice.score_table import ScoreTable
from multiome_bench.report.scenario import Scenario


def describe_failures(scenario: Scenario) -> str:
    """Name the entries with a run that failed or timed out, or return "" if there are none."""
    runs = scenario.runs
    entries = "; ".join(runs["entry"][runs["status"].isin(["failed", "timeout"])].unique())
    return entries and (
        f"Runs of {entries} failed. A method is left out of every condition in which one of its "
        "runs failed, and is not advised there."
    )


def describe_supervised_methods(scenario: Scenario, table: ScoreTable | None) -> str:
    """Say that the methods with `needs_labels` are not advised, and which of them scores highest.

    `scenario` has those methods and the controls, and `table` their scores of the objective.
    """
    titles = scenario.entries["title"][
        scenario.entries["method"].map(scenario.needs_labels)
    ].unique()
    text = (
        "Methods that learn from the scRNA cells' labels are not comparable with the others, so "
        f"these answers leave out {'; '.join(titles)}."
    )
    if table and (entries := table.rank_entries(table.entries, table.largest_weights).entries):
        score = table.estimate(entries[0], table.largest_weights).correct_for_selection(
            len(entries)
        )
        text += (
            f" Their highest {table.endpoint.title} is that of {entries[0].name}: "
            f"{table.format_score(score.mean, score.margin)}."
        )
    return text


def explain_missing_scores(scenario: Scenario, objective: str | None) -> str:
    """Return why no method has scores of `objective`, which is None if no metric can serve."""
    runs = scenario.runs[scenario.runs["control"] == ""]
    if not (runs["status"] == "ok").any():
        return "No method run succeeded."
    if objective is None:
        return (
            "Advice needs a score of a fixed set of cells against their labels. Rerun with "
            "labels and --metrics default."
        )
    if objective.startswith(RECALL_PREFIX) and not scenario.is_paired:
        return (
            f"{objective} needs the metric transfer_recall, and enough scRNA cells of that type "
            "for its label to win a vote. Use a design that draws more scRNA cells."
        )
    return f"No method has a score of {objective} on a fixed set of cells in this design."


def build_notes(
    scenario: Scenario,
    table: ScoreTable,
    recommendations: Mapping[Question, Recommendation],
    options: AdviceOptions,
) -> Iterator[str]:
    """State the objective of `table`, and what would decide the open `recommendations`."""
    cells = "all cells" if scenario.is_paired else "the scRNA and snATAC cells"
    if table.endpoint.id.startswith((RECALL_PREFIX, "transfer_")):
        cells = "labels that are transferred from the scRNA to the snATAC cells"
    yield (
        f"The objective is the {table.endpoint.title}, on {cells}. Differences under "
        f"{table.min_effect:g} count as negligible."
    )
    if table.layout.is_nested:
        yield from _describe_panel(scenario, table)
    counts = {
        QUESTION_TITLES[question]: count
        for question, recommendation in recommendations.items()
        if (count := recommendation.required_replicates) is not None
    }
    if finite_counts := [count for count in counts.values() if isfinite(count)]:
        titles = " and ".join(f"“{title}”" for title, count in counts.items() if isfinite(count))
        yield f"About {max(finite_counts):.0f} replicates (--replicates) might decide {titles}"
    if titles := " and ".join(
        f"“{title}”" for title, count in counts.items() if not isfinite(count)
    ):
        yield f"More replicates are unlikely to decide {titles} That takes a larger pilot."
    if options.budget is not None and table.layout.grid is None:
        yield "A purchase order for --budget needs --design plan."


def _describe_panel(scenario: Scenario, table: ScoreTable) -> Iterator[str]:
    scrna_count, snatac_count = scenario.conditions[["scRNA_cells", "snATAC_cells"]].iloc[0]
    yield f"The scores are those of {scrna_count:,} scRNA and {snatac_count:,} snATAC cells."
    scores = scenario.select_overall_scores(scenario.effective_scores)
    is_oracle = (scores["control"] == "ceiling") & (scores["metric"] == table.endpoint.id)
    if (
        table.endpoint.id.startswith("transfer_")
        and (score := scores["value"][is_oracle].mean()) < MIN_ORACLE_RECALL
    ):
        yield (
            f"With so few scRNA cells of the rare types, even a perfect integration scores only "
            f"{score:.2f}. Larger samples will score higher."
        )


def describe_defaults(planner: Planner | None, options: AdviceOptions) -> Iterator[str]:
    """State what a purchase order assumes in place of the values that were not given."""
    if planner is None:
        return
    if options.budget is None:
        yield "Without --budget, the budget is the cost of the largest experiment that was tested."
    if options.price_reads is None and options.price_rna_reads is None:
        yield "Without a price for reads, sequencing one cell to the pilot's depth costs 1."
    if not options.price_cell and not options.price_channel:
        yield "Without --price_channel or --price_cell, cells are free, which favours many cells."
    if None in (planner.costs.rna.reads, planner.costs.atac.reads):
        yield "For an order in reads, give --cellranger_metrics, or --rna_reads and --atac_reads."
    if None in (planner.costs.rna.saturation, planner.costs.atac.saturation):
        yield (
            "The saturation is unknown, so a lower depth may cost less than stated, and no greater "
            "depth is considered. Give --cellranger_metrics, or --rna_saturation and "
            "--atac_saturation."
        )
