"""One design on one dataset, with its scores arranged for comparison."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from multiome_bench.io.results import (
    AMOUNT_COLUMNS,
    RUN_KEY,
    DesignInfo,
    MethodInfo,
    MetricInfo,
    Results,
    RunInfo,
    RunPortrait,
)
from multiome_bench.utils.identifiers import is_swept

if TYPE_CHECKING:
    from multiome_bench.io.results import BenchmarkDatasetInfo

DRAW_KEY = ["condition", "replicate"]
# The display order. Metrics that are not listed follow these.
METRIC_ORDER = [
    *("ari", "ari_scrna", "ari_snatac", "ari_multiome"),
    *("nmi", "nmi_scrna", "nmi_snatac", "nmi_multiome"),
    *("transfer_f1", "transfer_accuracy", "transfer_recall"),
    *("type_f1", "asw_label", "isolated_labels", "clisi", "asw_batch", "bras", "ilisi", "kbet"),
    *("graph_connectivity", "foscttm", "link_f1", "link_recovery", "link_precision"),
    *("imputed_rna", "imputed_atac", "peak_auprc"),
]
PAIRED_REFERENCE = "Paired reference"


@dataclass(frozen=True)
class Scenario:
    """The part of `results` that belongs to the design `name` on `dataset`.

    An *entry* is a method under one setting in one mode, such as "Seurat v3, split". A *measure*
    is a metric under one grouping of batches, such as "kBET by sample". Both are identified by
    their display names.
    """

    results: Results
    dataset: str
    name: str
    # The id of a metric that precedes `METRIC_ORDER`, and so ranks the leaderboard.
    first_metric: str = ""

    @property
    def info(self) -> RunInfo:
        """The run_info.json of the whole benchmark."""
        return self.results.info

    @cached_property
    def design(self) -> DesignInfo:
        """The scenario's design."""
        return next(design for design in self.info["designs"] if design["name"] == self.name)

    @property
    def is_paired(self) -> bool:
        """Whether the design withholds no modality, as in the BC paper."""
        return bool({"paired", "rna-only"} & set(self.design["modes"]))

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """The scenario's rows of conditions.csv, indexed by condition."""
        return self._select_rows(self.results.conditions).set_index("condition")

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The scenario's rows of runs.csv, with `title`, `control`, `swept` and `entry`."""
        return self._add_entry_columns(self._select_rows(self.results.runs))

    @cached_property
    def entries(self) -> pd.DataFrame:
        """The method, title, setting, mode and control ("" for none), indexed by entry."""
        columns = ["method", "title", "setting", "mode", "control"]
        return self.runs.drop_duplicates("entry").set_index("entry")[columns]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scenario's rows of scores.csv, with the added columns of `runs` and `measure`."""
        scores = self._add_entry_columns(self._select_rows(self.results.scores))
        titles = scores["metric"].map(
            {name: metric["title"] for name, metric in self.info["metrics"].items()}
        )
        return scores.assign(
            measure=titles.where(scores["batch_by"] != "sample", titles + " by sample")
        )

    @cached_property
    def portraits(self) -> list[tuple[str, RunPortrait]]:
        """The scenario's items of portraits.json, as (entry, portrait) pairs."""
        portraits = [
            portrait
            for portrait in self.results.portraits
            if (portrait["dataset"], portrait["scenario"]) == (self.dataset, self.name)
        ]
        entries = self._add_entry_columns(pd.DataFrame(portraits, columns=RUN_KEY))["entry"]
        return list(zip(entries, portraits, strict=True))

    @cached_property
    def source(self) -> BenchmarkDatasetInfo:
        """The summary of the scenario's dataset."""
        return next(source for source in self.info["sources"] if source["dataset"] == self.dataset)

    @property
    def label_keys(self) -> list[str]:
        """The dataset's label columns, of which the first is used for ranking."""
        return self.source["label_keys"]

    @cached_property
    def panel_fraction(self) -> float:
        """The fraction of the dataset's cells that one draw scores, apart from multiome cells."""
        return float(self.conditions["panel_fraction"][self.conditions["pilot_half"] == 0].max())

    @cached_property
    def effective_scores(self) -> pd.DataFrame:
        """The scores of a run's method clusters if it has any, else of the common clustering.

        Scores that depend on no clustering are included.
        """
        scores = self.scores
        is_method_clustering = scores["clustering"] == "own"
        run_keys = [scores[key] for key in RUN_KEY]
        has_method_clusters = is_method_clustering.groupby(run_keys).transform("any")
        is_fallback = self._is_common_clustering & ~has_method_clusters
        return scores[is_method_clustering | (scores["clustering"] == "") | is_fallback]

    @cached_property
    def common_scores(self) -> pd.DataFrame:
        """The scores of the first common clustering."""
        return self.scores[self._is_common_clustering]

    @cached_property
    def incomparable_entries(self) -> pd.Index:
        """The entries that are not ranked, because they score other cells than the last mode."""
        multiome_cell_set = "all" if self.design["scored"] == "all" else "unpaired"
        # Any other mode is the name of its own set of scored cells.
        cell_sets = {"multiome-split": multiome_cell_set, "multiome-guided": multiome_cell_set}
        modes = self.entries["mode"][(self.entries["control"] == "") & (self.entries["mode"] != "")]
        used_modes = [mode for mode in self.design["modes"] if mode in set(modes)]
        ranked_cell_sets = [cell_sets.get(mode, mode) for mode in used_modes[-1:]]
        return modes.index[~modes.replace(cell_sets).isin(ranked_cell_sets)]

    @cached_property
    def panel_scenario(self) -> Scenario:
        """The scenario with scores of the scRNA and snATAC cells in place of those of all cells."""
        if self.is_paired or self.design["scored"] != "all":
            return self
        # These do not depend on which cells are scored.
        independent_ids = [
            metric_id
            for metric_id, metric in self.info["metrics"].items()
            if metric["family"] in ("links", "imputation")
        ]
        all_scores = self.results.scores
        scores = pd.concat(
            [self.results.panel_scores, all_scores[all_scores["metric"].isin(independent_ids)]],
            ignore_index=True,
        )
        return Scenario(self.results._replace(scores=scores), self.dataset, self.name)

    def merge_conditions(self, conditions: Sequence[str], first_metric: str) -> Scenario:
        """Return the scenario as if `conditions`, which share their panel, were its only one."""

        def select_merged_rows(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["condition"].isin(conditions)].assign(condition=conditions[0])

        results = self.results._replace(
            scores=select_merged_rows(self.results.scores),
            runs=select_merged_rows(self.results.runs),
        )
        return Scenario(results, self.dataset, self.name, first_metric)

    def select_overall_scores(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Select the `scores` that have a value, no `group`, and the first label key or none."""
        is_first_label_key = scores["label_key"].isin(["", self.label_keys[0]])
        return scores[is_first_label_key & (scores["group"] == "") & scores["value"].notna()]

    def get_measures(self, scores: pd.DataFrame) -> dict[str, MetricInfo]:
        """Return the metric of each measure in `scores`, in display order."""
        metric_ids = dict(zip(scores["measure"], scores["metric"], strict=True))
        order = list(dict.fromkeys([self.first_metric, *METRIC_ORDER, *self.info["metrics"]]))
        measures = sorted(metric_ids, key=lambda name: (order.index(metric_ids[name]), name))
        return {measure: self.info["metrics"][metric_ids[measure]] for measure in measures}

    def tabulate_by_draw(self, scores: pd.DataFrame, measure: str) -> pd.DataFrame:
        """Tabulate the mean of `measure` for each draw and entry.

        A run that failed or timed out gets the mean of the floor control, so that failing on hard
        draws cannot improve an entry's mean. For a mixing metric, or without a floor control, it
        gets the worst value in the table.

        Returns
        -------
        A table of shape (n_draws, n_entries), indexed by `DRAW_KEY`.
        """
        measure_scores = scores[scores["measure"] == measure]
        table = measure_scores.groupby([*DRAW_KEY, "entry"])["value"].mean().unstack()
        failed_runs = self.runs[
            self.runs["status"].isin(["failed", "timeout"]) & self.runs["entry"].isin(table.columns)
        ]
        if failed_runs.empty:
            return table

        metric = self.get_measures(measure_scores)[measure]
        floors = table.columns.intersection(self.entries.index[self.entries["control"] == "floor"])
        uses_floor_control = len(floors) > 0 and metric["family"] != "mixing"
        candidates = table[floors].mean() if uses_floor_control else table.stack().dropna()
        failure_score = min(candidates) if metric["higher_is_better"] else max(candidates)
        failure_scores = failed_runs.assign(value=failure_score).groupby([*DRAW_KEY, "entry"])
        return table.combine_first(failure_scores["value"].first().unstack())

    def needs_labels(self, method_id: str) -> bool:
        """Return whether a method learns from the scRNA cells' labels, and is not a control."""
        return _is_supervised(self.info["methods"][method_id])

    def embeds_in_umap(self, entry: str) -> bool:
        """Return whether the embedding of `entry` is a 2-D UMAP."""
        return self.info["methods"][self.entries["method"][entry]]["embeds_in_umap"]

    def is_umap_silhouette(self, entry: str, metric: MetricInfo) -> bool:
        """Return whether `metric` is a silhouette that the 2-D UMAP of `entry` inflates."""
        return metric["is_silhouette"] and self.embeds_in_umap(entry)

    def find_varied_amounts(self) -> dict[str, list[str]]:
        """Return, by series, the `AMOUNT_COLUMNS` that differ between its conditions."""
        return {
            str(series): [column for column in AMOUNT_COLUMNS if conditions[column].nunique() > 1]
            for series, conditions in self.conditions.groupby("series", sort=False)
        }

    @cached_property
    def _is_common_clustering(self) -> pd.Series:
        """The mask of the `scores` of the first common clustering."""
        scores = self.scores
        first_row = scores[~scores["clustering"].isin(["", "own"])].head(1)
        # Fixed resolutions share a name, whereas a searched resolution differs between runs.
        return scores["clustering"].isin(first_row["clustering"]) & (
            ~scores["clustering"].str.endswith("_fixed")
            | scores["resolution"].isin(first_row["resolution"])
        )

    def _select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["dataset"] == self.dataset) & (table["scenario"] == self.name)]

    def _add_entry_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Add `title`, `control`, `swept` and `entry` to a table with the columns `RUN_KEY`."""
        methods = self.info["methods"]
        title = table["method"].map(get_method_titles(methods)).astype(str)
        controls = {name: method["control"] or "" for name, method in methods.items()}
        control = table["method"].map(controls).astype(str)

        setting_suffix = " [" + table["setting"].astype(str) + "]"
        setting_suffix = setting_suffix.where(table["setting"] != "default", "")
        shows_mode = (control == "") & (table["mode"] != "") & (len(self.design["modes"]) > 1)
        mode_suffix = ", " + table["mode"].astype(str).str.removeprefix("multiome-")
        mode_suffix = mode_suffix.where(shows_mode, "")
        return table.assign(
            title=title,
            control=control,
            swept=table["setting"].map(is_swept).astype(bool),
            entry=title + setting_suffix + mode_suffix,
        )


def get_method_titles(methods: Mapping[str, MethodInfo]) -> dict[str, str]:
    """Return a unique title by method id, which also says whether the method needs labels.

    A title gets the id added if it equals another title, or could be the name of another's entry.
    """
    titles = {
        name: method["title"] + (" with labels" if _is_supervised(method) else "")
        for name, method in methods.items()
    }
    title_counts = Counter([*titles.values(), PAIRED_REFERENCE])
    prefixes = tuple(title + separator for title in title_counts for separator in (", ", " ["))
    suffixes = tuple(f" ({name})" for name in titles)
    return {
        name: f"{title} ({name})"
        if title_counts[title] > 1 or title.startswith(prefixes) or title.endswith(suffixes)
        else title
        for name, title in titles.items()
    }


def _is_supervised(method: MethodInfo) -> bool:
    return method["needs_labels"] and not method["control"]


def list_scenarios(results: Results) -> list[Scenario]:
    """List the scenarios of `results`, in the order of conditions.csv."""
    keys = results.conditions[["dataset", "scenario"]].drop_duplicates()
    return [Scenario(results, *key) for key in keys.itertuples(index=False)]
