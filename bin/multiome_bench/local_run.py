"""One integration or link test in this process, for the command line and for Python."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.errors import InputError
from multiome_bench.integration.analysis import analyze_samples
from multiome_bench.integration.cell_table import get_cell_table_path, write_with_cell_table
from multiome_bench.integration.export import build_anndata, build_mudata, list_deferred_matrices
from multiome_bench.integration.inputs import build_samples
from multiome_bench.integration.links import call_dataset_links
from multiome_bench.integration.options import (
    attach_files,
    build_load_options,
    check_output_paths,
    distribute_assignments,
    resolve_link_options,
    select_dataset,
)
from multiome_bench.integration.request import AUTO_ID, load_integration_method
from multiome_bench.io.readers.samplesheet import Sample
from multiome_bench.io.tables import write_table
from multiome_bench.parameters import PER_SAMPLE_OPTIONS, Parameters, parse_parameters
from multiome_bench.utils.progress import log_heartbeat

# The options that the workflow has no use for: it integrates every dataset, into --outdir.
LOCAL_OPTIONS = ("dataset", "out")
LABEL_OPTIONS = ("label_key", "marker_genes", "label_by_clusters", "exclude_labels")


def run_local_integration(
    method: str | Path,
    counts: Mapping[str, Any],
    options: Mapping[str, Any],
    *,
    suffix: str,
    report: str | Path | None = None,
    prefix: str = "",
    allow_packed: bool = False,
) -> Any:
    """Integrate one dataset, and return the result.

    Parameters
    ----------
    method
        A built-in method's id, or a custom method's path.
    counts
        The arguments `rna`, `atac` and `multiome` of `build_samples`.
    options
        Values of `INTEGRATION_OPTIONS` and `LOCAL_OPTIONS`. `set` is a mapping.
    suffix
        ".h5ad" for the method's result, or ".h5mu" for the whole analysis.
    report
        The HTML file to write for the whole analysis.
    prefix
        As for `parse_parameters`.
    allow_packed
        Whether large counts may remain packed. Then only `out` has them, not the result.
    """
    parameters = _parse_options(counts, options, prefix)
    script = load_integration_method(method)
    (method_parameters,) = distribute_assignments([script], options.get("set", {}))
    link_options = resolve_link_options(parameters)
    name, samples = _select_samples(counts, options, parameters)
    outputs = [] if report is None else [Path(report)]
    if (out := options.get("out")) is not None:
        if Path(out).suffix != suffix:
            raise InputError(f"{prefix}out must end in {suffix}, but is {out}.")
        outputs += [Path(out), get_cell_table_path(Path(out))]
    check_output_paths(outputs, samples, parameters)

    is_whole_analysis = suffix == ".h5mu"
    reads_labels = (
        is_whole_analysis
        or script.id == AUTO_ID
        or script.method.needs_labels
        or _has_label_options(parameters, samples)
    )
    load_options = build_load_options(
        parameters, label_keys=parameters.label_key if reads_labels else (), keep_user_slots=True
    )
    _enable_logging()
    with log_heartbeat():
        analysis = analyze_samples(
            method,
            samples,
            load_options,
            method_parameters,
            parameters.n_clusters,
            parameters.seed,
            allow_packed=allow_packed,
        )
        result = (
            build_mudata(analysis, link_options) if is_whole_analysis else build_anndata(analysis)
        )
        if out is not None:
            write_with_cell_table(Path(out), result, list_deferred_matrices(analysis))
        if report is not None:
            from multiome_bench.report.analysis_record import describe_analysis
            from multiome_bench.report.integration_page import write_integration_report

            write_integration_report(Path(report), [describe_analysis(name, analysis, result)])
    return result


def call_local_links(
    counts: Mapping[str, Any],
    options: Mapping[str, Any],
    test_changes: Mapping[str, Any],
    *,
    prefix: str = "",
) -> pd.DataFrame:
    """Call links on the paired cells of one dataset, and return their table.

    `counts`, `options` and `prefix` are as for `run_local_integration`, but `rna` and `atac` are
    the same cells. `test_changes` are further arguments of `build_link_options`.
    """
    parameters = _parse_options(counts, options, prefix)
    link_options = resolve_link_options(parameters, **test_changes)
    given_names = {name for name, value in counts.items() if value is not None}
    if parameters.input is None and given_names not in ({"multiome"}, {"rna", "atac"}):
        raise InputError(
            f"Links require paired counts. Set {prefix}multiome, or both {prefix}rna and "
            f"{prefix}atac, or {prefix}input."
        )
    _, samples = _select_samples(counts, options, parameters, is_paired="rna" in given_names)
    out = options.get("out")
    check_output_paths([] if out is None else [Path(out)], samples, parameters)
    label_keys = parameters.label_key if parameters.exclude_labels else ()
    _enable_logging()
    with log_heartbeat():
        load_options = build_load_options(parameters, label_keys=label_keys)
        dataset = load_dataset(samples, load_options, with_activity=False)
        for name in ("rna", "atac", "genes"):
            if message := dataset.diagnostics.missing_inputs.get(name):
                raise InputError(message)
        links = call_dataset_links(dataset, link_options, parameters.seed)
    if links is None:
        raise InputError("Links require paired counts, but no sample has both `rna` and `atac`.")
    if out is not None:
        write_table(Path(out), links.table)
    links.table.attrs["summary"] = links.summary
    return links.table


def _parse_options(
    counts: Mapping[str, Any], options: Mapping[str, Any], prefix: str
) -> Parameters:
    """Validate the shared options. None stands for the default."""
    has_counts = any(value is not None for value in counts.values())
    if has_counts and options.get("input") is not None:
        raise InputError(
            f"{prefix}input cannot be used with {prefix}rna, {prefix}atac or {prefix}multiome. "
            "List all samples in the samplesheet."
        )
    values = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if value is not None and name not in (*LOCAL_OPTIONS, "set", *PER_SAMPLE_OPTIONS)
    }
    if options.get("input") is not None:
        for name, locations in _list_per_sample_files(options).items():
            if len(locations) > 1:
                raise InputError(
                    f"{prefix}input takes one file of {prefix}{name}. For several samples, use the "
                    f"column `{name}` of a samplesheet."
                )
            values[name] = locations[0]
    return parse_parameters(values, prefix=prefix, requires_input=False)


def _select_samples(
    counts: Mapping[str, Any],
    options: Mapping[str, Any],
    parameters: Parameters,
    *,
    is_paired: bool = False,
) -> tuple[str, list[Sample]]:
    """Return the dataset's name and samples. With `is_paired`, `rna` and `atac` are one sample."""
    if parameters.input is not None:
        return select_dataset(parameters, options.get("dataset"))
    if options.get("dataset") is not None:
        raise InputError("--dataset selects from a samplesheet, and requires --input.")
    if is_paired:
        samples = [Sample("multiome", {name: counts[name] for name in ("rna", "atac")})]
    else:
        samples = build_samples(**counts)
    return "Your samples", attach_files(samples, parameters, _list_per_sample_files(options))


def _list_per_sample_files(options: Mapping[str, Any]) -> dict[str, list[str]]:
    return {
        name: [str(path or "") for path in (value if isinstance(value, list | tuple) else [value])]
        for name in PER_SAMPLE_OPTIONS
        if (value := options.get(name))
    }


def _has_label_options(parameters: Parameters, samples: list[Sample]) -> bool:
    """Return whether labels were requested. Otherwise a faulty `cell_type` stops no method."""
    fields = Parameters.model_fields
    return any("labels" in sample.files for sample in samples) or any(
        getattr(parameters, name) != fields[name].default for name in LABEL_OPTIONS
    )


def _enable_logging() -> None:
    """Show progress, unless the caller has configured logging."""
    logger = logging.getLogger("multiome_bench")
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logger.level or logging.INFO)
