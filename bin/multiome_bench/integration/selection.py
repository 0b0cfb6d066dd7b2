"""The method `auto`: the candidate that labels the most held-out cells correctly."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiome_bench.blocks.weighted_counts import WeightedCounts
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.errors import InputError, UnsuitableDataError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_built_in_method
from multiome_bench.integration.accuracy import HeldOutVotes, measure_accuracy
from multiome_bench.integration.evidence import compute_lsi_scores, whiten_scores
from multiome_bench.integration.holdout import assign_cell_columns
from multiome_bench.integration.inputs import select_layout
from multiome_bench.integration.label_transfer import TransferTest
from multiome_bench.io.results import CandidateInfo
from multiome_bench.utils.discovery import list_script_names

logger = logging.getLogger("multiome_bench")

# The first of these that suits the data wins a tie, and is taken where no test is possible.
PREFERRED_METHODS = "wnn", "bridge", "seurat_v3", "bc_scanpy"


class Ranking(NamedTuple):
    """The candidates from best to worst, with the test on the user's labels if it was run.

    Attributes
    ----------
    scripts
        The candidates that did not fail the test.
    votes
        Each candidate's held-out votes by its id, if they are on the user's labels.
    reason, candidates
        A sentence on the order, and the result of each tested candidate.
    """

    scripts: list[MethodScript]
    votes: dict[str, HeldOutVotes]
    reason: str
    candidates: list[CandidateInfo]


def list_default_candidates() -> list[MethodScript]:
    """Return the built-in methods of the core environment, without the controls.

    The others train for minutes to hours, and would make the result depend on what is installed.
    """
    method_ids = dict.fromkeys([*PREFERRED_METHODS, *list_script_names("methods")])
    return [
        script
        for script in map(load_built_in_method, method_ids)
        if script.method.environment == "core" and script.method.control is None
    ]


def rank_candidates(candidates: Sequence[MethodScript], test: TransferTest) -> Ranking:
    """Run the held-out test with each of `candidates` that suits the dataset of `test`.

    Without labels that allow the test, clusters of the RNA take their place. Without the cells
    that it needs, the order of `candidates` is kept.
    """
    scripts = _select_suitable(candidates, test.dataset)
    is_labelled = np.sum(test.dataset.cells["label"] != "") >= 2
    uses_clusters = not isinstance(test.holdout, str) and (
        not is_labelled or test.find_obstacle() is not None
    )
    if uses_clusters:
        test = TransferTest(_label_by_rna_clusters(test), test.n_clusters, test.seed)
    if obstacle := test.find_obstacle():
        reason = f"No candidate was tested, since {obstacle}. A fixed order decided."
        return Ranking(scripts, {}, reason, [])

    votes, rows = {}, list[CandidateInfo]()
    for number, script in enumerate(scripts, 1):
        logger.info("Candidate %d of %d: %s", number, len(scripts), script.id)
        row = CandidateInfo(method=script.id, title=script.method.title, status="ok")
        if isinstance(outcome := test.run_method(script, {}), str):
            row["status"] = outcome
        else:
            votes[script.id] = outcome
            overall = measure_accuracy(outcome, test.evidence.names).overall
            row |= {"accuracy": overall["accuracy"], "low": overall["low"], "high": overall["high"]}
            logger.info("%s labels %.0f%% of them correctly", script.id, 100 * row["accuracy"])
        rows.append(row)
    if not votes:
        causes = "; ".join(f"{row['method']}: {row['status']}" for row in rows)
        raise UnsuitableDataError(f"every candidate of auto failed ({causes})")
    rows.sort(key=lambda row: -row.get("accuracy", -1))
    script_by_id = {script.id: script for script in scripts}
    ranked = [script_by_id[row["method"]] for row in rows if row["method"] in votes]
    target = "RNA cluster, for lack of labels" if uses_clusters else "label"
    reason = f"The candidates were ranked by how many held-out cells got the right {target}."
    return Ranking(ranked, {} if uses_clusters else votes, reason, rows)


def _select_suitable(candidates: Sequence[MethodScript], dataset: Dataset) -> list[MethodScript]:
    scripts, messages = [], []
    for script in candidates:
        try:
            select_layout(dataset, script.method)
            scripts.append(script)
        except InputError as error:
            messages.append(str(error))
    if not scripts:
        # A missing annotation can be remedied, so its message comes first.
        missing_genes = dataset.diagnostics.missing_inputs.get("genes")
        cause = max(messages, key=lambda message: bool(missing_genes and missing_genes in message))
        raise InputError(f"No candidate of auto suits these samples. {cause}")
    return scripts


def _label_by_rna_clusters(test: TransferTest) -> Dataset:
    from multiome_bench.blocks.clustering import compute_common_clusterings

    logger.info("Clustering the RNA, since the test needs labels")
    cells = test.dataset.cells
    # The multiome cells alone are clustered, so that a data type cannot form a cluster.
    is_paired = (cells["has_rna"] & cells["has_atac"]).to_numpy()
    values = WeightedCounts(test.dataset.assays["rna"].take_cells(is_paired).counts)
    points = whiten_scores(compute_lsi_scores(values, np.random.default_rng(test.seed)))
    _, clustering = next(compute_common_clusterings(points, test.n_clusters, seed=test.seed))
    labels = np.full(len(cells), "", object)
    labels[is_paired] = clustering.clusters.astype(str)
    return assign_cell_columns(test.dataset, label=labels)
