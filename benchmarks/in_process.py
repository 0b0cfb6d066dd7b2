"""Running a design in one process, with the workflow's functions and without its files."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from multiome_bench.assay import Assay
from multiome_bench.benchmark.aggregation import ClusteringRecord, TaskRecords, aggregate_records
from multiome_bench.benchmark.design import Design
from multiome_bench.benchmark.plan import Plan, PlanOptions, build_plan
from multiome_bench.benchmark.plan_record import build_plan_record
from multiome_bench.benchmark.preparation import PreparedSummary, prepare_dataset
from multiome_bench.benchmark.runs import Run
from multiome_bench.benchmark.sampling import ModeInputs, draw_replicate
from multiome_bench.blocks.clustering import compute_common_clusterings
from multiome_bench.contract import Inputs, Modality, Result, Truth, encode_scrna_labels
from multiome_bench.datasets.dataset import Dataset
from multiome_bench.datasets.options import LoadDiagnostics
from multiome_bench.errors import format_error
from multiome_bench.execution.evaluation import ScoreRow, score_run_output
from multiome_bench.execution.registry import load_metric_script
from multiome_bench.execution.runner import RunRecord, run_method
from multiome_bench.genomics.activity import compute_gene_activity
from multiome_bench.genomics.links import LinkTest
from multiome_bench.io.artifacts.run_output import METHOD_CLUSTERING_KEY, RunOutput
from multiome_bench.io.artifacts.store import select_withheld_cells
from multiome_bench.io.results import Results
from multiome_bench.simulation.counts import Simulation
from multiome_bench.utils.identifiers import derive_seed
from multiome_bench.utils.typing import Array


def prepare_simulation(
    sample: Simulation, rows: Array | None = None
) -> tuple[dict[str, Assay], PreparedSummary]:
    """Prepare the cells at `rows` of a simulated sample, by default all, as the dataset "pilot"."""
    rows = np.arange(len(sample.rna)) if rows is None else rows
    rna, atac = sample.rna.copy_cells(rows), sample.atac.copy_cells(rows)
    cells = pd.DataFrame({"label": rna.cells["cell_type"], "batch": rna.cells["batch"]})
    cells = cells.astype("str").assign(sample="pilot", has_rna=True, has_atac=True)
    assays = {"rna": rna, "atac": atac, "activity": compute_gene_activity(atac, rna.features)}
    assays = {name: replace(assay, cells=cells) for name, assay in assays.items()}
    dataset = Dataset(assays, cells[[]], cells[[]], LoadDiagnostics())
    return prepare_dataset("pilot", dataset, ["cell_type"])


def run_design(
    assays: Mapping[str, Assay],
    summary: PreparedSummary,
    design: Design | Path,
    method_ids: Sequence[str],
    seed: int,
    *,
    metrics: Sequence[str] = (),
    controls: bool = True,
    custom_method_paths: Sequence[Path] = (),
) -> Results:
    """Plan, draw, run and score `design`. The scores are those that the workflow computes.

    Parameters
    ----------
    assays, summary
        The result of `prepare_dataset`. They are not modified.
    design
        A design or its file.
    method_ids, seed, metrics, controls, custom_method_paths
        As the workflow's parameters. Metrics that read the counts are not supported. The common
        clusterings are computed only if a metric uses clusters.

    Returns
    -------
    The results as `read_results` returns them, without summaries of the embeddings.
    """
    options = PlanOptions(method_ids, metrics, controls, seed=seed)
    plan = build_plan([design], [summary], custom_method_paths, options)
    for metric_id, script in plan.scheduled_metrics.items():
        if script.per == "run":
            raise ValueError(f"The metric {metric_id} reads files that only the workflow writes.")
    runs_by_inputs = defaultdict(list)
    for run in plan.scheduled_runs:
        runs_by_inputs[run.draw.id, run.mode].append(run)

    def copy_rows(name: str, rows: Array) -> Assay:
        return assays[name].copy_cells(rows)

    run_records: dict[str, RunRecord] = {}
    clusterings, scores = {}, {}
    for draw in plan.draws:
        for mode, inputs in draw_replicate(
            assays["rna"].cells, copy_rows, draw.spec, has_fragments="fragments" in assays
        ):
            for run in runs_by_inputs[draw.id, mode]:
                start_time = time.process_time()
                try:
                    result = _run_on_inputs(run, plan, inputs, assays)
                except Exception as error:  # as in the workflow, a failure is recorded
                    run_records[run.id] = {"status": "failed", "reason": format_error(error)}
                    continue
                cpu_seconds = time.process_time() - start_time
                run_records[run.id] = {"status": "ok", "cpu_seconds": cpu_seconds}
                clusterings[run.id], scores[run.id] = _cluster_and_score(
                    run, plan.designs[0], result, inputs.truth, summary["label_keys"]
                )

    results, _ = aggregate_records(
        build_plan_record(plan, [summary], options, LinkTest()),
        TaskRecords(run_records, clusterings, {}, scores, {}),
        {"nextflow": "", "containers": ""},
    )
    score_defaults = dict.fromkeys(["clustering", "label_key", "batch_by", "group"], "")
    score_dtypes = dict.fromkeys(score_defaults, "str") | {"resolution": float, "value": float}
    return results._replace(
        scores=results.scores.astype(score_dtypes).fillna(score_defaults),
        panel_scores=results.panel_scores.astype(score_dtypes).fillna(score_defaults),
        runs=results.runs.astype({"reason": "str"}).fillna({"reason": ""}),
        conditions=results.conditions.reset_index(drop=True),
    )


def _run_on_inputs(
    run: Run, plan: Plan, inputs: ModeInputs, dataset_assays: Mapping[str, Assay]
) -> Result:
    script = plan.methods[run.method]

    def copy_selection(name: str) -> Assay:
        # A method may modify its counts, as it does in a task of its own.
        assay, rows, cells = inputs.selections[name]
        return Assay(assay.counts[rows], cells, assay.features)

    def copy_withheld(modality: Modality) -> Assay:
        cells, assay = select_withheld_cells(inputs.truth, modality), dataset_assays[modality]
        return Assay(assay.counts[cells["row"].to_numpy()], cells, assay.features)

    truth = None
    if script.method.reads_truth:
        withheld = {"rna": copy_withheld("rna"), "atac": copy_withheld("atac")}
        truth = Truth(inputs.truth["label"].to_numpy(), withheld)
    activity = copy_selection("activity") if script.method.reads_activity else None
    data = Inputs(
        copy_selection("rna"), copy_selection("atac"), activity, run.draw.n_clusters, truth
    )
    if script.method.needs_labels:
        data = replace(data, labels=encode_scrna_labels(inputs.truth, data.rna.cells.index))
    seed = derive_seed(run.draw.spec.seed, "integrate")
    return run_method(script, data, seed=seed, parameters=run.parameters)


def _cluster_and_score(
    run: Run, design: Design, result: Result, truth: pd.DataFrame, label_keys: Sequence[str]
) -> tuple[list[ClusteringRecord], list[ScoreRow]]:
    output = RunOutput(np.asarray(result.embedding, np.float32), truth, {})
    scripts = {load_metric_script(name): metric_ids for name, metric_ids in run.metrics.items()}
    records: list[ClusteringRecord] = []
    if any(script.SCRIPT.per == "clustering" for script in scripts):
        for name, clustering in compute_common_clusterings(
            output.embedding,
            run.draw.n_clusters,
            seed=derive_seed(run.draw.spec.seed, "cluster"),
            graph=result.graph,
            algorithms=design.clustering.algorithms,
            resolutions=design.clustering.resolutions,
        ):
            resolution, cluster_count = clustering.resolution, clustering.n_clusters
            output.clusterings[name, resolution] = clustering.clusters
            records.append(
                {"clustering": name, "resolution": resolution, "n_clusters": cluster_count}
            )
        if result.clusters is not None:
            output.clusterings[METHOD_CLUSTERING_KEY] = pd.Categorical(result.clusters).codes
    rows = [
        row
        for script, metric_ids in scripts.items()
        for row in score_run_output(
            {script: metric_ids},
            output,
            label_keys,
            design.mixing,
            score_panel=metric_ids[0] in run.panel_metrics,
        )
    ]
    return records, rows
