"""Synthetic scenarios whose correct ranking and recommendations are known."""

from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd
import pytest

from multiome_bench.io.results import AMOUNT_COLUMNS, RUN_KEY, SCORE_COLUMNS, Results
from multiome_bench.metrics import contingency, novelty_auroc, transfer
from multiome_bench.report.advice.options import AdviceOptions
from multiome_bench.report.advice.questions import build_advice, build_records
from multiome_bench.report.scenario import Scenario

CONTROLS = {
    "random": "floor",
    "no_integration": "baseline",
    "oracle": "ceiling",
    "type_mean": "reference",
}
CELL_COUNT_LEVELS = [("", cell_count, 1) for cell_count in (1000, 2000, 4000)]
METRICS = contingency.SCRIPT.metrics | transfer.SCRIPT.metrics | novelty_auroc.SCRIPT.metrics
MODES = {"": "multiome-guided", "split": "multiome-split", "unpaired": "unpaired"}


@pytest.fixture
def build_scenario():
    """A function that builds a scenario from the scores of its runs.

    Its `compute_score(method, cell_count, depth, seed)` returns the ARI, NaN for a failed run, or
    a dictionary by metric id or `recall:<type>`. With `compute_panel_score`, the design scores all
    cells. Its `levels` are (series, multiome cell count, multiome depth), one for each condition.
    The names in `CONTROLS` are controls. "a:split" and "a:unpaired" are modes of the method "a",
    the method "unpaired" runs in that mode, and any other name is a multiome-guided method.
    The method "supervised" needs labels.
    """

    def build_scenario(
        compute_score,
        *,
        levels=CELL_COUNT_LEVELS,
        methods=("a",),
        replicates=5,
        compute_panel_score=None,
        nested=False,
    ):
        scenario_key = {"dataset": "d", "scenario": "s"}
        conditions = [
            {
                **scenario_key,
                **dict.fromkeys(AMOUNT_COLUMNS, 1),
                "condition": str((series, cell_count, depth)),
                "series": series,
                "multiome_cells": cell_count,
                **{f"multiome_{key}depth": depth for key in ("", "rna_", "atac_")},
                **{"extra_cells": 0, "pilot_half": 0, "panel_fraction": 0.3},
            }
            for series, cell_count, depth in levels
        ]

        def tabulate_scores(compute):
            rows = []
            for seed, (level, replicate, name) in enumerate(
                product(levels, range(replicates), methods)
            ):
                method, _, mode = name.partition(":")
                mode = MODES["unpaired" if method == "unpaired" else mode]
                if nested and (mode == "unpaired") != (level[1] == 0):
                    continue
                values = compute(name, *level[1:], seed)
                for key, value in (values if isinstance(values, dict) else {"ari": values}).items():
                    metric, _, group = key.replace("recall:", "transfer_recall:").partition(":")
                    rows.append(
                        {
                            **dict.fromkeys(SCORE_COLUMNS, ""),
                            **scenario_key,
                            "condition": str(level),
                            "replicate": replicate,
                            "method": method,
                            "setting": "default",
                            "mode": mode,
                            "metric": metric,
                            "group": group,
                            "clustering": "louvain" if metric == "ari" else "",
                            "value": value,
                            "status": "failed" if np.isnan(value) else "ok",
                        }
                    )
            return pd.DataFrame(rows)

        scores = tabulate_scores(compute_score)
        runs = scores.drop_duplicates(RUN_KEY)
        info = {
            "designs": [
                {
                    "name": "s",
                    "modes": [
                        mode for mode in reversed(MODES.values()) if mode in set(runs["mode"])
                    ],
                    "scored": "all" if compute_panel_score else "single-modality",
                    "nested": nested,
                    "targets": {},
                    "mixing": [],
                }
            ],
            "sources": [
                {"dataset": "d", "label_keys": [""], "types": {"common": 9900, "rare": 100}}
            ],
            "methods": {
                name: {
                    "title": name,
                    "control": CONTROLS.get(name),
                    "embeds_in_umap": False,
                    "needs_labels": name == "supervised",
                }
                for name in runs["method"].unique()
            },
            "metrics": {name: asdict(METRICS[name]) for name in scores["metric"].unique()},
        }
        panel_scores = tabulate_scores(compute_panel_score) if compute_panel_score else scores[:0]
        results = Results(scores, runs, pd.DataFrame(conditions), info, [], panel_scores)
        return Scenario(results, "d", "s")

    return build_scenario


@pytest.fixture
def build_noisy_scenario(build_scenario):
    """Like `build_scenario`, for `compute_mean(method, cell_count, depth)` plus Gaussian noise."""

    def build_noisy_scenario(compute_mean, *, noise_sd=0.005, **options):
        def compute_score(method, cell_count, depth, seed):
            noise = np.random.default_rng(seed).normal(0, noise_sd)
            return compute_mean(method, cell_count, depth) + noise

        return build_scenario(compute_score, **options)

    return build_noisy_scenario


@pytest.fixture
def build_results(build_scenario):
    """A function that builds the results of several datasets, each from its mean ARI by method."""

    def build_results(*means_by_dataset, noise_sd=0.005):
        rng = np.random.default_rng(0)
        parts = {
            f"dataset{index}": build_scenario(
                lambda method, *_, means=means: rng.normal(means[method], noise_sd), methods=means
            ).results
            for index, means in enumerate(means_by_dataset)
        }
        tables = {
            field: pd.concat(
                (getattr(part, field).assign(dataset=name) for name, part in parts.items()),
                ignore_index=True,
            )
            for field in ("scores", "runs", "conditions")
        }
        results = parts["dataset0"]._replace(**tables)
        results.info["sources"] = [results.info["sources"][0] | {"dataset": name} for name in parts]
        for part in parts.values():
            results.info["methods"] |= part.info["methods"]
        return results

    return build_results


@pytest.fixture
def advise():
    """A function that returns a scenario's items of recommendations.json, by question."""

    def advise(scenario, **options):
        records = build_records(build_advice(scenario, AdviceOptions(**options)))
        return {record["question"]: record for record in records}

    return advise
