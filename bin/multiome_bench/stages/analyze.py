"""Integrate the real samples of one dataset with one method."""

from pathlib import Path
from typing import Any

from multiome_bench.integration.analysis import analyze_samples
from multiome_bench.integration.cell_table import write_with_cell_table
from multiome_bench.integration.export import build_mudata, list_deferred_matrices
from multiome_bench.integration.options import build_load_options, resolve_link_options
from multiome_bench.io.artifacts.links import write_links
from multiome_bench.io.files import write_json
from multiome_bench.io.readers.samplesheet import StagedSample, resolve_staged_samples
from multiome_bench.numerics.devices import require_gpu
from multiome_bench.parameters import parse_parameters
from multiome_bench.report.analysis_record import describe_analysis
from multiome_bench.utils.environments import enable_pandas_3_behavior
from multiome_bench.utils.identifiers import sanitize_file_name
from multiome_bench.utils.progress import log_heartbeat


def main(
    dataset: str,
    samples: list[StagedSample],
    staged_paths: list[str],
    method: str,
    method_parameters: dict[str, Any],
    options: dict[str, Any],
    gpu: bool = False,
) -> None:
    """Write the MuData, its table of cells, its links, and the JSON that REPORT reads.

    `options` holds those of `INTEGRATION_OPTIONS` that are neither files nor `set`. `gpu` is
    whether the task was given a GPU, which the method must then use.
    """
    if gpu:
        require_gpu()
    enable_pandas_3_behavior()
    parameters = parse_parameters(options)
    with log_heartbeat():
        analysis = analyze_samples(
            method,
            resolve_staged_samples(samples, staged_paths),
            build_load_options(parameters, keep_user_slots=True),
            method_parameters,
            parameters.n_clusters,
            parameters.seed,
            allow_packed=True,
        )
        mdata = build_mudata(analysis, resolve_link_options(parameters))
    name = f"{sanitize_file_name(dataset)}.{sanitize_file_name(analysis.method_id)}"
    write_with_cell_table(
        Path("integrated", f"{name}.h5mu"), mdata, list_deferred_matrices(analysis)
    )
    if "links" in mdata.uns:
        features = analysis.data.rna.features, analysis.data.atac.features
        write_links(Path("links", f"{name}.links"), mdata.uns["links"], *features)
    write_json(Path(f"{name}.analysis.json"), describe_analysis(dataset, analysis, mdata), None)
