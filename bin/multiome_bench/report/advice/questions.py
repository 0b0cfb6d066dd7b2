"""The questions that a design can answer, answered by the objective and by other endpoints."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from multiome_bench.report.advice.allocation import recommend_allocation
from multiome_bench.report.advice.amounts import (
    recommend_cell_count,
    recommend_depth,
)
from multiome_bench.report.advice.benefits import (
    GUIDED,
    SPLIT,
    assess_multiome_benefit,
    assess_pairing_benefit,
)
from multiome_bench.report.advice.costs import CostModel, build_cost_model
from multiome_bench.report.advice.endpoints import (
    COMMON_ARI,
    DEFAULT_OBJECTIVES,
    EndpointScores,
)
from multiome_bench.report.advice.layout import Layout
from multiome_bench.report.advice.method_choice import recommend_method
from multiome_bench.report.advice.notes import (
    build_notes,
    describe_defaults,
    describe_failures,
    describe_supervised_methods,
    explain_missing_scores,
)
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.planner import Planner
from multiome_bench.report.advice.purchase import recommend_purchase
from multiome_bench.report.advice.recommendation import (
    QUESTION_TITLES,
    Question,
    Recommendation,
    decline,
)
from multiome_bench.report.advice.score_table import Endpoint, ScoreTable
from multiome_bench.report.scenario import Scenario

# The best method for these is stated even where it is the best for the objective too.
OTHER_GOALS = {"link_f1": "peak-gene links", "novelty_auroc": "noticing a missing type"}
CHECKED_ENDPOINTS = (*DEFAULT_OBJECTIVES, COMMON_ARI, *OTHER_GOALS)
AMOUNT_QUESTIONS = ("cell_count", "depth")


@dataclass(frozen=True)
class Answer:
    """The `recommendation` by the objective, and those by other endpoints."""

    question: Question
    recommendation: Recommendation
    alternatives: Mapping[Endpoint, Recommendation] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The question, as the report asks it."""
        return QUESTION_TITLES[self.question]

    @property
    def remarks(self) -> list[str]:
        """A sentence for each other endpoint that reverses the advice or is a goal of its own."""
        remarks = []
        for endpoint, other in self.alternatives.items():
            if self.question == "method" and endpoint.id in OTHER_GOALS:
                remarks.append(f"For {OTHER_GOALS[endpoint.id]}: {other.headline}")
            elif self.is_reversed_by(other):
                remarks.append(f"The advice differs for the {endpoint.title}: {other.headline}")
        return remarks

    def is_reversed_by(self, other: Recommendation) -> bool:
        """Return whether `other` contradicts the recommendation with confidence."""
        advice = self.recommendation
        if self.question in AMOUNT_QUESTIONS:
            insufficient_amount = other.estimates.get("more_than") or 0
            return not isinstance(advice.verdict, str) and insufficient_amount >= advice.verdict
        if self.question == "method" and advice.entry and other.entry:
            return other.is_decisive and other.entry.name != advice.entry.name
        if not (advice.is_decisive and other.is_decisive):
            return False
        if advice.verdict == other.verdict == "buy":
            ratios = [advice.estimates[key] / other.estimates[key] for key in ("cells", "cost")]
            is_far = any(not 1 / 2 < ratio < 2 for ratio in ratios)
            return is_far or advice.estimates["method"] != other.estimates["method"]
        return other.verdict != advice.verdict


@dataclass(frozen=True)
class Advice:
    """All answers for one scenario.

    Attributes
    ----------
    table
        The objective's scores, or None if no method has any.
    recall_tables
        In a nested design, the recall of each cell type.
    planner
        In a nested design, the possible purchases.
    notes
        Sentences that apply to all answers.
    """

    scenario: Scenario
    table: ScoreTable | None
    recall_tables: Sequence[ScoreTable]
    planner: Planner | None
    answers: Sequence[Answer]
    notes: Sequence[str]


def build_advice(scenario: Scenario, options: AdviceOptions) -> Advice:
    """Answer the questions that the design of `scenario` can answer.

    Methods with `needs_labels` are candidates only if no other method was attempted.
    """
    runs = scenario.runs[(scenario.runs["control"] == "") & (scenario.runs["status"] != "skipped")]
    method_ids = set(runs["method"])
    supervised_ids = {name for name in method_ids if scenario.needs_labels(name)}
    if supervised_ids in (set(), method_ids):
        return _answer_questions(scenario, options)

    advice = _answer_questions(_exclude_methods(scenario, supervised_ids), options)
    supervised = _exclude_methods(scenario, method_ids - supervised_ids)
    table = advice.table and EndpointScores(supervised, options.min_effect).build_table(
        advice.table.endpoint.id
    )
    notes = [*advice.notes, describe_supervised_methods(supervised, table)]
    return replace(advice, scenario=scenario, notes=notes)


def _exclude_methods(scenario: Scenario, method_ids: Collection[str]) -> Scenario:
    results = scenario.results
    scores, runs, panel_scores = (
        table[~table["method"].isin(method_ids)]
        for table in (results.scores, results.runs, results.panel_scores)
    )
    results = results._replace(scores=scores, runs=runs, panel_scores=panel_scores)
    return replace(scenario, results=results)


def _answer_questions(scenario: Scenario, options: AdviceOptions) -> Advice:
    scores = EndpointScores(scenario, options.min_effect)
    costs = build_cost_model(scenario.source, options)
    objective = options.objective or scores.default_objective
    table = scores.build_table(objective) if objective else None
    questions = list(_list_questions(scenario, scores.layout))
    if table is None:
        reason = explain_missing_scores(scenario, objective)
        answers = [Answer(question, decline(reason)) for question in questions]
        return Advice(scenario, None, [], None, answers, [])

    def build_tables(objectives: Sequence[str]) -> list[ScoreTable]:
        return [table for objective in objectives if (table := scores.build_table(objective))]

    other_tables = build_tables([name for name in CHECKED_ENDPOINTS if name != objective])
    # Without a method's own clusters, the two ARIs are the same.
    if not (scenario.scores["clustering"][scenario.scores["control"] == ""] == "own").any():
        other_tables = [other for other in other_tables if other.endpoint.id != COMMON_ARI]
    recall_tables = build_tables(scores.recall_objectives if scores.layout.cell_axis else [])
    planner = Planner(table, costs) if "purchase" in questions else None
    failure_note = describe_failures(scenario)
    answers = []
    for question in questions:
        recommend = get_rule(question, costs, options.budget)
        checked_tables = other_tables + (recall_tables if question == "cell_count" else [])
        alternatives = {
            other.endpoint: recommend(other)
            for other in checked_tables
            if other.endpoint.id != objective
        }
        if planner and question == "purchase":
            # The page's form reuses the predictions that this planner caches.
            recommendation = recommend_purchase(planner, options.budget)
        else:
            recommendation = recommend(table)
        if failure_note and recommendation.is_decisive:
            headline = f"{recommendation.headline} Failed runs are left out."
            recommendation = replace(recommendation, headline=headline)
        answers.append(Answer(question, recommendation, alternatives))
    notes = [
        *build_notes(
            scenario, table, {answer.question: answer.recommendation for answer in answers}, options
        ),
        *filter(None, [failure_note]),
        *describe_defaults(planner, options),
    ]
    return Advice(scenario, table, recall_tables if planner else [], planner, answers, notes)


def get_rule(
    question: Question, costs: CostModel, budget: float | None
) -> Callable[[ScoreTable], Recommendation]:
    """Return the function that answers `question`."""
    rules: dict[Question, Callable[[ScoreTable], Recommendation]] = {
        "purchase": lambda table: recommend_purchase(Planner(table, costs), budget),
        "method": recommend_method,
        "multiome_benefit": assess_multiome_benefit,
        "pairing_benefit": assess_pairing_benefit,
        "cell_count": recommend_cell_count,
        "depth": lambda table: recommend_depth(table, costs),
        "allocation": lambda table: recommend_allocation(table, costs),
    }
    return rules[question]


def build_records(advice: Advice) -> list[dict[str, Any]]:
    """Return the items of recommendations.json for one scenario."""
    records = []
    for answer in advice.answers:
        recommendation, entry = answer.recommendation, answer.recommendation.entry
        records.append(
            {
                "dataset": advice.scenario.dataset,
                "scenario": advice.scenario.name,
                "question": answer.question,
                "verdict": recommendation.verdict,
                "text": " ".join([recommendation.text, *answer.remarks]),
                "objective": advice.table and advice.table.endpoint.id,
                "min_effect": advice.table and advice.table.min_effect,
                "method": entry and entry.method,
                "setting": entry and entry.setting,
                "mode": entry and entry.mode,
                "estimates": recommendation.estimates,
                "required_replicates": recommendation.required_replicates,
                "other_endpoints": [
                    {
                        "objective": endpoint.id,
                        "verdict": other.verdict,
                        "reverses": answer.is_reversed_by(other),
                        "text": other.text,
                    }
                    for endpoint, other in answer.alternatives.items()
                ],
                "notes": advice.notes,
            }
        )
    # pandas converts NumPy's types, and writes null for a number that is not finite.
    return json.loads(pd.Series(records, dtype=object).to_json(orient="values", double_precision=6))


def _list_questions(scenario: Scenario, layout: Layout) -> Iterator[Question]:
    entries = scenario.entries[
        (scenario.entries["control"] == "") & (scenario.entries["mode"] != "")
    ]
    modes = set(entries["mode"])
    uses_multiome = not scenario.is_paired and bool(modes & {GUIDED, SPLIT})
    if uses_multiome and layout.grid is not None:
        yield "purchase"
    if entries["method"].nunique() > 1 or (len(entries) > 1 and not scenario.is_paired):
        yield "method"
    if not uses_multiome:
        return
    if "unpaired" in modes or ("unpaired" in scenario.design["modes"] and layout.cell_axis):
        yield "multiome_benefit"
    if GUIDED in modes and (SPLIT in modes or layout.unpaired_arm):
        yield "pairing_benefit"
    if layout.cell_axis:
        yield "cell_count"
    if layout.depth_axis:
        yield "depth"
    if layout.cell_axis and layout.depth_axis:
        yield "allocation"
