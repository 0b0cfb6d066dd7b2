"""Integrating a user's samples, and what follows from the result: clusters, scores and links."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from multiome_bench.assay import MULTIOME, SNATAC
from multiome_bench.contract import Imputation, Inputs, Result
from multiome_bench.datasets.dataset import Dataset, load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import UnsuitableDataError, format_error
from multiome_bench.execution.evaluation import build_scoring_input, score_embedding
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import check_installed, load_metric_script
from multiome_bench.execution.runner import run_method
from multiome_bench.integration.accuracy import HeldOutVotes
from multiome_bench.integration.inputs import build_inputs
from multiome_bench.integration.label_transfer import LabelTransfer, TransferTest, transfer_labels
from multiome_bench.integration.links import (
    LinkOptions,
    LinkResult,
    build_imputed_matrices,
    call_dataset_links,
)
from multiome_bench.integration.request import (
    AUTO_ID,
    AUTO_SCRIPT,
    load_candidates,
    load_integration_method,
    validate_request,
)
from multiome_bench.integration.selection import list_default_candidates, rank_candidates
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.io.results import MethodSelectionInfo
from multiome_bench.numerics.factored import FactoredMatrix
from multiome_bench.utils.typing import Array

logger = logging.getLogger("multiome_bench")

MAX_SCORED_CELLS = 20_000


@dataclass(frozen=True)
class Analysis:
    """One method's result on a user's dataset. The properties are computed on first use.

    `cells` has the dataset's cell for each row of `result`, as `build_inputs` returns it.
    With `auto`, `script` is the selected method, and `held_out_votes` is its test's result.
    """

    script: MethodScript
    parameters: dict[str, Any]
    seed: int
    dataset: Dataset
    data: Inputs
    cells: pd.DataFrame
    result: Result
    transfer_test: TransferTest
    method_selection: MethodSelectionInfo | None = None
    held_out_votes: HeldOutVotes | None = None

    @property
    def method_id(self) -> str:
        """The id of the requested method, which may be "auto"."""
        return self.script.id if self.method_selection is None else AUTO_ID

    @cached_property
    def embedding(self) -> Array:
        """The float32 coordinates, with shape (n_rows, n_dimensions)."""
        return np.asarray(self.result.embedding, np.float32)

    @cached_property
    def clusters(self) -> Array:
        """The codes of the method's clusters, or else of the common ones, with shape (n_rows,)."""
        from multiome_bench.blocks.clustering import compute_common_clusterings

        if self.result.clusters is not None:
            return pd.factorize(self.result.clusters, sort=True)[0]
        logger.info("Clustering")
        clusterings = compute_common_clusterings(
            self.embedding, self.data.n_clusters, seed=self.seed, graph=self.result.graph
        )
        return next(clusterings)[1].clusters

    @cached_property
    def umap(self) -> Array:
        """The UMAP of the embedding, with shape (n_rows, 2)."""
        from multiome_bench.blocks.umap import compute_umap_2d

        logger.info("Computing the UMAP")
        return compute_umap_2d(self.embedding, np.random.default_rng(self.seed))

    @cached_property
    def label_transfer(self) -> LabelTransfer | None:
        """The known and the transferred labels, or None if fewer than 2 cells have a label."""
        if np.sum(self.dataset.cells["label"] != "") < 2:
            return None
        test = self.transfer_test
        held_out = self.held_out_votes or test.run_method(self.script, self.parameters)
        return transfer_labels(
            self.embedding, self.cells, test, held_out, knows_labels=self.script.method.needs_labels
        )

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The scores that need no truth. The clusters serve as the labels of the mixing metrics."""
        logger.info("Scoring")
        permutation = np.random.default_rng(self.seed).permutation(len(self.cells))
        data_types = self.cells["data_type"].to_numpy()
        cells = build_scoring_input(
            self.embedding,
            {"cluster": self.clusters.astype(str)},
            {("", None): self.clusters},
            {"data_type": data_types, "batch": self.cells["batch"].to_numpy()},
            rows=np.sort(permutation[:MAX_SCORED_CELLS]),
            data_types=data_types,
            max_pairs=MAX_SCORED_CELLS,
            drop_constant_batchings=True,
        )
        metrics = ["silhouette", "asw_batch", "bras", "kbet"]
        if np.sum(data_types == f"{MULTIOME}_rna") > 1:
            metrics.append("foscttm")
        rows = [
            row
            for metric in metrics
            for row in score_embedding(load_metric_script(metric), [metric], cells)
        ]
        return pd.DataFrame(rows, columns=["metric", "batch_by", "value", "status"])

    @cached_property
    def rna_imputation(self) -> Imputation | None:
        """The result's RNA imputation with its basis, which is normalised only once."""
        imputation = self.result.imputed_rna
        return None if imputation is None else imputation.with_basis(self.data.rna)

    @cached_property
    def snatac_expression(self) -> tuple[pd.Index, FactoredMatrix] | None:
        """The ids of the imputed snATAC cells, and their values of shape (n_ids, n_genes)."""
        if (imputation := self.rna_imputation) is None:
            return None
        rows = np.flatnonzero(self.cells["data_type"][imputation.cells] == SNATAC)
        if not len(rows):
            return None
        return imputation.cells[rows], imputation.values(rows, self.data.rna.features.index)

    def call_links(self, options: LinkOptions) -> LinkResult | None:
        """Call links on the multiome cells or the imputed snATAC cells, as `options` selects."""
        imputed = build_imputed_matrices(self.data.atac, self.snatac_expression)
        return call_dataset_links(self.dataset, options, self.seed, imputed)


def analyze_samples(
    method: str | Path,
    samples: Sequence[Sample],
    options: LoadOptions,
    method_parameters: Mapping[str, Any],
    n_clusters: int | None,
    seed: int,
    *,
    allow_packed: bool = False,
) -> Analysis:
    """Validate the request, load `samples` as one dataset, and run `method` on it.

    `method` is "auto", the id of a built-in method, or the path of a custom one. With
    `allow_packed`, large counts remain packed if the method accepts that.
    """
    script = load_integration_method(method)
    parameters = validate_request(script, method_parameters)
    scripts = [script]
    if script is AUTO_SCRIPT:
        scripts = load_candidates(parameters.get("candidates", "")) or list_default_candidates()
    for declaration in (candidate.method for candidate in scripts):
        check_installed(declaration.title, declaration.environment, declaration.imports)
    logger.info("Reading")
    with_activity = any(candidate.method.reads_activity for candidate in scripts)
    allow_packed &= all(candidate.method.accepts_packed_counts for candidate in scripts)
    dataset = load_dataset(samples, options, with_activity=with_activity, allow_packed=allow_packed)
    for note in dataset.diagnostics.notes:
        logger.info("%s", note)
    test = TransferTest(dataset, n_clusters, seed)
    if script is AUTO_SCRIPT:
        return _run_best_candidate(scripts, test)
    return _run_script(script, parameters, test)


def _run_script(script: MethodScript, parameters: dict[str, Any], test: TransferTest) -> Analysis:
    data, cells = build_inputs(test.dataset, script.method, test.n_clusters)
    logger.info("Running %s on %d cells", script.method.title, len(cells))
    result = run_method(script, data, seed=test.seed, parameters=parameters)
    return Analysis(script, parameters, test.seed, test.dataset, data, cells, result, test)


def _run_best_candidate(candidates: Sequence[MethodScript], test: TransferTest) -> Analysis:
    """Run the best of `candidates` on all cells, or the next best if the data do not suit it."""
    ranking = rank_candidates(candidates, test)
    failures = []
    for script in ranking.scripts:
        try:
            analysis = _run_script(script, {}, test)
        except UnsuitableDataError as error:
            failures.append(f"{script.id} failed on all cells: {format_error(error).rstrip('.')}.")
            logger.warning("%s", failures[-1])
            continue
        selection = MethodSelectionInfo(
            selected=script.id,
            reason=" ".join([f"auto selected {script.id}.", ranking.reason, *failures]),
            candidates=ranking.candidates,
        )
        logger.info("%s", selection["reason"])
        votes = ranking.votes.get(script.id)
        return replace(analysis, method_selection=selection, held_out_votes=votes)
    raise UnsuitableDataError(" ".join(["No candidate of auto could run.", *failures]))
