"""The planner's calibration: its advice from pilots, against the truth of their populations.

The cases are the simulated populations, "cortex" and "surfaces".
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks.planner_truth import (
    NO_MULTIOME,
    PRESET_CHANGES,
    Point,
    Population,
    list_cortex_populations,
    simulate_population,
)
from multiome_bench.report.advice.costs import CostModel, Library
from multiome_bench.report.advice.endpoints import EndpointScores
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.planner import Planner
from multiome_bench.report.advice.questions import get_rule
from multiome_bench.report.advice.score_table import ScoreTable
from multiome_bench.report.advice.surface import predict_scores

MIN_EFFECT = AdviceOptions().min_effect
LIBRARY = Library(saturation=0.3)
# Sequencing a cell to the pilot's depth costs 1. Each case has the price of a cell, and a budget as
# a multiple of the cost of the largest measured experiment.
PRICE_CASES = [(0.1, 0.15), (0.1, 1.5), (3, 0.4)]

type Check = tuple[str, float]


def main(names: Sequence[str]) -> None:
    """Print the mean and the number of each check's outcomes, for each case."""
    outcomes = {}
    for name in names or ["surfaces", *list(PRESET_CHANGES)[1:], "cortex"]:
        if name == "surfaces":
            from benchmarks.planner_surfaces import check_surfaces

            print(check_surfaces(200).to_string(float_format="{:.3f}".format))
            continue
        if name == "cortex":
            checks = [check for item in list_cortex_populations() for check in check_cortex(item)]
        else:
            checks = list(check_population(simulate_population(name)))
        table = pd.DataFrame(checks, columns=["check", "value"]).astype({"value": float})
        outcomes[name] = table.groupby("check")["value"].agg(["mean", "count"])
    if outcomes:
        print(pd.concat(outcomes, axis=1).to_string(float_format="{:.3f}".format))


def build_table(population: Population, index: int) -> ScoreTable:
    """Return the default objective's scores in one pilot."""
    table = EndpointScores(population.run_pilot(index), MIN_EFFECT).build_table("transfer_f1")
    assert table is not None
    return table


def list_curve_points(table: ScoreTable) -> list[Point]:
    """List points on the curves by cells and by depth: measured, between those and beyond."""
    cells = table.layout.grid.cells.tolist()
    counts = [cells[0], round(1.4 * cells[1]), cells[2], cells[4], 2 * cells[4]]
    return [(count, 1, 1) for count in counts] + [(cells[3], 0.25, 0.25), (cells[3], 0.5, 0.5)]


def check_curves(table: ScoreTable, truth: dict[Point, pd.Series]) -> Iterator[Check]:
    """Check each entry's predictions at `list_curve_points`."""
    points = [point for point in list_curve_points(table) if point in truth]
    for entry in (entry for entry in table.entries if entry.uses_multiome):
        prediction = predict_scores(table, entry, *np.array(points, float).T)
        for point, mean, margin in zip(
            points, prediction.score.mean, prediction.get_margin(), strict=True
        ):
            region = "beyond" if point[0] > table.layout.grid.cells[-1] else "within"
            if region == "beyond":
                yield "extrapolates", np.isfinite(mean)
            if np.isfinite(mean):
                error = abs(mean - truth[point][entry.method])
                yield f"coverage of curves {region} the pilot", error <= margin
                yield f"margin of curves {region} the pilot", margin
                yield f"error of curves {region} the pilot", error


def check_cortex(population: Population) -> Iterator[Check]:
    """Check one third's predictions on the other libraries."""
    table = build_table(population, 0)
    panel_size = int(table.layout.conditions["scRNA_cells"].iloc[0])
    available_count = len(population.truth_rows) - 2 * panel_size
    points = list_curve_points(table)
    # The other libraries may hold slightly less than twice the pilot's cells.
    feasible_points = {point: (min(point[0], available_count), *point[1:]) for point in points}
    truth = population.get_true_scores(feasible_points.values(), panel_size)
    yield from check_curves(table, {point: truth[key] for point, key in feasible_points.items()})


def check_population(population: Population) -> Iterator[Check]:
    """Check the curves, the purchases and the other verdicts of each pilot."""
    tables = [build_table(population, index) for index in range(len(population.pilot_rows))]
    panel_size = int(tables[0].layout.conditions["scRNA_cells"].iloc[0])
    planners = [
        (Planner(table, CostModel(LIBRARY, LIBRARY, price_cell)), budget_multiple)
        for table in tables
        for price_cell, budget_multiple in PRICE_CASES
    ]
    purchases = []
    points = set(list_curve_points(tables[0]))
    for planner, budget_multiple in planners:
        budget = budget_multiple * planner.default_budget
        affordable = planner.points[:, planner.costs.compute_cost(*planner.points) <= budget]
        # Of each pair of depths, the last candidate has the most cells.
        frontier = {
            (rna, atac): (int(cells), rna, atac) for cells, rna, atac in affordable.T.tolist()
        }
        order = planner.find_order(budget)
        smallest = (int(planner.points[0, 0]), *planner.points[1:, 0].tolist())
        purchases.append((order, frontier, smallest))
        yield "budget spent", planner.compute_cost(order.purchase) / budget
        points |= {*frontier.values(), order.purchase, smallest}
    largest_count = int(tables[0].layout.grid.cells[-1])
    deeper = float(LIBRARY.compute_molecule_fraction(np.asarray(2 + PRICE_CASES[0][0])))
    points |= {(largest_count, deeper, deeper)} | {
        (count, 1, 1) for count in tables[0].layout.grid.cells.tolist()
    }
    truth = population.get_true_scores(points, panel_size)

    for order, frontier, smallest in purchases:
        best_score = max(truth[point].max() for point in frontier.values())
        if best_score - max(truth[NO_MULTIOME].max(), truth[smallest].max()) > 2 * MIN_EFFECT:
            yield "decisive: purchase", order.verdict != "undetermined"
        if order.verdict != "undetermined":
            true_score = truth[order.purchase][order.entry.method]
            yield (
                "coverage of purchases",
                order.score["lower"] <= true_score <= order.score["upper"],
            )
            yield "regret of purchases", best_score - true_score
            for name, depth in (("the pilot's", 1), ("a quarter of the", 0.25)):
                yield (
                    f"regret of cells at {name} depth",
                    best_score - truth[frontier[depth, depth]].max(),
                )
    for table in tables:
        yield from check_curves(table, truth)
        yield from check_verdicts(table, truth, largest_count, deeper)


def check_verdicts(
    table: ScoreTable, truth: dict[Point, pd.Series], largest_count: int, deeper: float
) -> Iterator[Check]:
    """Check whether each verdict is right, and whether there is one where the effect is large."""
    costs = CostModel(LIBRARY, LIBRARY, PRICE_CASES[0][0])
    scores = truth[largest_count, 1, 1]
    best = scores.idxmax()
    cell_gain = truth[2 * largest_count, 1, 1][best] - scores[best]
    depth_gain = truth[largest_count, deeper, deeper][best] - scores[best]
    multiome_gain = (scores - truth[NO_MULTIOME]).max()
    effects = {
        "method": scores.max() - scores.min(),
        "multiome_benefit": multiome_gain,
        "allocation": abs(cell_gain - depth_gain),
        "cell_count": 0,
    }
    for question, effect in effects.items():
        recommendation = get_rule(question, costs, None)(table)
        verdict = recommendation.verdict
        if effect > 2 * MIN_EFFECT:
            yield f"decisive: {question}", recommendation.is_decisive
        is_wrong = {
            "undetermined": False,
            "yes": multiome_gain <= 0,
            "no": multiome_gain >= MIN_EFFECT,
            "cells": cell_gain <= depth_gain,
            "depth": depth_gain <= cell_gain,
            "neither": max(cell_gain, depth_gain) >= MIN_EFFECT,
        } | {method: method != best for method in scores.index}
        if isinstance(verdict, int):
            method = recommendation.entry.method
            gain = truth[2 * largest_count, 1, 1][method] - truth[verdict, 1, 1][method]
            is_wrong[verdict] = gain >= MIN_EFFECT
        yield f"wrong: {question}", is_wrong[verdict]
