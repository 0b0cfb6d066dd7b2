"""Extracting the `ScoreTable` of an endpoint from a scenario's results."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from multiome_bench.report.advice.layout import Layout
from multiome_bench.report.advice.score_table import Endpoint, Entry, ScoreTable
from multiome_bench.report.scenario import DRAW_KEY, Scenario
from multiome_bench.utils.typing import Array

RECALL_PREFIX = "recall:"
COMMON_ARI = "ari:common"
# Without `--objective`, the first of these that was scored is used.
DEFAULT_OBJECTIVES = ("transfer_f1", "ari")
# These are taken on the multiome cells, whose number varies, or do not compare with the truth.
UNSUITABLE_METRICS = ("foscttm", "silhouette")
MIN_ORACLE_RECALL = 0.9
SCORE_BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("transfer_f1", "transfer_accuracy", "transfer_recall"), (0, 1)),
    **dict.fromkeys(("nmi", "type_f1", "link_f1", "novelty_auroc"), (0, 1)),
    **dict.fromkeys(("nmi_scrna", "nmi_snatac", "nmi_multiome", "peak_auprc"), (0, 1)),
    **dict.fromkeys(("ari", "ari_scrna", "ari_snatac", "ari_multiome"), (-1, 1)),
}


@dataclass(frozen=True)
class EndpointScores:
    """The scores of a scenario from which advice is given."""

    scenario: Scenario
    min_effect: float

    @cached_property
    def layout(self) -> Layout:
        """The roles of the scenario's conditions."""
        scenario = self.scenario
        return Layout(scenario.conditions, scenario.panel_fraction, scenario.design["nested"])

    @cached_property
    def default_objective(self) -> str | None:
        """The first default objective that was scored, or else the first metric that ranks."""
        scenario = self.scenario.panel_scenario
        scores = scenario.select_overall_scores(scenario.effective_scores)
        ranking_ids = [
            metric_id
            for family in ("annotation", "links")
            for metric_id, metric in self.scenario.info["metrics"].items()
            if metric["family"] == family and metric_id not in UNSUITABLE_METRICS
        ]
        scored_ids = set(scores["metric"])
        return next((id for id in (*DEFAULT_OBJECTIVES, *ranking_ids) if id in scored_ids), None)

    @cached_property
    def recall_objectives(self) -> list[str]:
        """The objective of each cell type that has a recall, in descending order of abundance."""
        groups = set(self._recalls["group"])
        return [RECALL_PREFIX + name for name in self.scenario.source["types"] if name in groups]

    def build_table(self, objective: str) -> ScoreTable | None:
        """Tabulate a metric id, `recall:<type>` or `COMMON_ARI`. None if no method has scores."""
        scenario = self.scenario.panel_scenario
        if objective.startswith(RECALL_PREFIX):
            type_name = objective.removeprefix(RECALL_PREFIX)
            scores = self._recalls[self._recalls["group"] == type_name]
            title = f"recall of {type_name}"
            # With too few scRNA cells of the type, the recall measures the panel's size.
            if scores["value"][scores["control"] == "ceiling"].mean() < MIN_ORACLE_RECALL:
                return None
        else:
            is_common = objective == COMMON_ARI
            scores = scenario.select_overall_scores(
                scenario.common_scores if is_common else scenario.effective_scores
            )
            scores = scores[scores["metric"] == ("ari" if is_common else objective)]
            title = next(iter(scenario.get_measures(scores)), "")
            scores = scores[scores["measure"] == title]
            title = re.sub("^[A-Z](?=[a-z])", lambda match: match[0].lower(), title)
            title += " under the common clustering" if is_common else ""
        # Selecting the best value of a sweep uses the labels, so other settings take precedence.
        scores = scores[
            ~scores["swept"] | ~scores["method"].isin(scores["method"][~scores["swept"]])
        ]
        if not (scores["control"] == "").any() or objective == "foscttm":
            return None

        metric_id = scores["metric"].iloc[0]
        metric = scenario.info["metrics"][metric_id]
        entries = {
            key: entry
            for key, entry in self._build_entries(scores, metric["higher_is_better"])
            if not scenario.is_umap_silhouette(key, metric)
            and not (scenario.is_paired and key in scenario.incomparable_entries)
        }
        controls = scenario.entries["control"]
        candidates = [entry for key, entry in entries.items() if not controls[key]]
        if not candidates:
            return None
        # Noise mixes perfectly, so no method could exceed it there.
        roles = ("baseline",) if metric["family"] == "mixing" else ("baseline", "floor")
        baselines = [entry for key, entry in entries.items() if controls[key] in roles]
        if not baselines and (chance := self._get_chance_score(objective)) is not None:
            baselines = [Entry("chance", "", "", "", np.full_like(candidates[0].scores, chance))]
        bounds = SCORE_BOUNDS.get(metric_id, (-np.inf, np.inf))
        endpoint = Endpoint(objective, title, metric["higher_is_better"], bounds)
        return ScoreTable(self.layout, endpoint, candidates, baselines, self.min_effect)

    @cached_property
    def _recalls(self) -> pd.DataFrame:
        scores = self.scenario.panel_scenario.scores
        return scores[
            (scores["metric"] == "transfer_recall")
            & (scores["label_key"] == self.scenario.label_keys[0])
            & (scores["group"] != "")
        ]

    def _build_entries(
        self, scores: pd.DataFrame, higher_is_better: bool
    ) -> Iterator[tuple[str, Entry]]:
        """Yield the entries of `scores` with their keys. A failed run's score is NaN."""
        all_scores = self.scenario.panel_scenario.scores
        failures = all_scores[
            (all_scores["metric"] == scores["metric"].iloc[0])
            & all_scores["status"].str.match("failed|timeout")
        ]
        # A replicate in which the score is undefined, as for an absent type, is left out.
        attempts = pd.concat([scores, failures])
        conditions, replicates = self.scenario.conditions.index, attempts["replicate"].unique()
        draws = pd.MultiIndex.from_product([conditions, sorted(replicates)], names=DRAW_KEY)
        table = scores.pivot_table("value", DRAW_KEY, "entry")
        table = table.reindex(index=draws, columns=attempts["entry"].unique())
        for key in table.columns:
            method, setting, mode = self.scenario.entries.loc[key, ["method", "setting", "mode"]]
            values = table[key].to_numpy(float).reshape(len(conditions), -1)
            if self.layout.is_nested and mode == "unpaired":
                values = self._spread_over_conditions(values)
            # In a sentence, the mode reads better in parentheses than after a comma.
            name = re.sub(f", ({mode.removeprefix('multiome-')})$", r" (\1)", key)
            yield key, Entry(name, method, setting, mode, values if higher_is_better else -values)

    def _spread_over_conditions(self, values: Array) -> Array:
        """Repeat the scores without multiome cells in every condition that has the same panel."""
        layout = self.layout
        spread_values = np.full_like(values, np.nan)
        for index in np.flatnonzero(layout.cells == 0)[::-1]:
            spread_values[layout.pilot_halves == layout.pilot_halves[index]] = values[index]
        return spread_values

    def _get_chance_score(self, objective: str) -> float | None:
        """Return the highest score of labels that are unrelated to the cells, where it is known."""
        type_counts = self.scenario.source["types"]
        fractions = {name: count / sum(type_counts.values()) for name, count in type_counts.items()}
        chance_scores = {
            **dict.fromkeys(("ari", "ari_scrna", "ari_snatac", COMMON_ARI, "ami"), 0.0),
            **dict.fromkeys(("transfer_f1", "transfer_recall"), 1 / max(len(fractions), 1)),
            "novelty_auroc": 0.5,
            "transfer_accuracy": max(fractions.values(), default=0),
            **{RECALL_PREFIX + name: fraction for name, fraction in fractions.items()},
        }
        return chance_scores.get(objective)
