"""Summarize one run's embedding for the report's figures."""

from pathlib import Path

import numpy as np

from multiome_bench.blocks.umap import compute_umap_2d
from multiome_bench.io.artifacts.run_output import read_run_output
from multiome_bench.io.artifacts.store import read_assay
from multiome_bench.io.files import write_json
from multiome_bench.report.embedding_summary import (
    sample_rows,
    summarize_embedding,
    summarize_known_markers,
)


def main(id: str, inputs_name: str) -> None:
    """Write `<id>.portrait.json`, with the known markers if `known_markers.h5ad` is staged.

    Parameters
    ----------
    id
        The run's id, which is the prefix of its result and cluster files.
    inputs_name
        The name of the run's inputs, whose ground truth is `<inputs_name>.csv`.
    """
    run_output = read_run_output(id, inputs_name)
    embedding, truth = run_output.embedding, run_output.truth
    umap = compute_umap_2d(embedding[sample_rows(len(embedding))], np.random.default_rng(0))
    summary = summarize_embedding(
        embedding,
        umap,
        truth["label"].to_numpy(),
        run_output.effective_clusters,
        truth["data_type"].to_numpy(),
    )
    if Path("known_markers.h5ad").exists():
        markers = read_assay(Path(), "known_markers").take_cells(truth["row"].to_numpy())
        if marker_summary := summarize_known_markers(markers, run_output.effective_clusters):
            summary["known_markers"] = marker_summary
    write_json(Path(f"{id}.portrait.json"), {"id": id, **summary}, indent=None)
