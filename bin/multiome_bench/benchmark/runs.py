"""Expanding draws into the runs of methods × settings × modes, with the metrics of each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from multiome_bench.assay import MULTIOME, SCRNA, SNATAC
from multiome_bench.benchmark.conditions import Draw
from multiome_bench.benchmark.design import MODES, Design, Mode
from multiome_bench.contract import Layout, Method
from multiome_bench.errors import InputError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_metric_script
from multiome_bench.scoring import MetricScript
from multiome_bench.utils.identifiers import build_file_name

LAYOUT_BY_MODE: dict[Mode, Layout] = {
    "unpaired": "unpaired",
    "multiome-split": "unpaired",
    "multiome-guided": "mosaic",
    "paired": "paired",
    "rna-only": "rna",
}
DEFAULT_SETTING = "default"
MAX_SETTINGS = 1000


@dataclass(frozen=True)
class Run:
    """One method, with one setting, on one mode of a draw.

    Attributes
    ----------
    mode
        Empty if the run is skipped.
    parameters
        The keyword arguments that the setting passes to the method.
    metrics
        The ids of the applicable metrics, by metric script.
    panel_metrics
        The ids of those that also score the scRNA and snATAC cells alone, for panel_scores.csv.
    skipped
        The reason why the method cannot run on this draw, or empty if it can.
    """

    id: str
    draw: Draw
    method: str
    setting: str
    mode: str
    parameters: dict[str, Any]
    metrics: dict[str, list[str]]
    panel_metrics: list[str]
    skipped: str = ""


def plan_runs(
    design: Design,
    draws: Sequence[Draw],
    methods: Sequence[MethodScript],
    metrics: Mapping[str, list[str]],
    missing_inputs: Collection[str],
) -> Iterator[Run]:
    """Yield a run for each draw, method, setting and mode that the method supports.

    A method that supports no mode of a draw gets a skipped run for each setting. A control runs in
    one mode only, and is omitted where it cannot run. In a nested design, a control runs only
    without multiome cells, and a method is skipped only if it supports no mode of the design.

    Parameters
    ----------
    design
        Supplies the settings.
    draws
        The draws of `design` on one dataset.
    methods
        The selected methods, including controls.
    metrics
        The ids of the requested metrics, by metric script.
    missing_inputs
        The inputs that the dataset lacks, such as "labels" and "genes".
    """
    settings_by_method = {script.id: expand_settings(design, script) for script in methods}
    has_genes = "genes" not in missing_inputs
    method_by_id = {
        script.id: replace(script.method, layouts=script.method.get_layouts(has_genes))
        for script in methods
    }
    for draw, (method_id, method) in product(draws, method_by_id.items()):
        modes: list[str] = [
            mode for mode in draw.spec.modes if LAYOUT_BY_MODE[mode] in method.layouts
        ]
        if design.nested and "multiome-guided" in modes:
            # No experiment that a user could buy hides the pairing from a method that can use it.
            modes = [mode for mode in modes if mode != "multiome-split"]
        if method.control:
            # Only modes that score the same cells as the last are ranked, so one run serves them.
            modes = modes[-1:]
            if not modes or _lacks_required_input(method, missing_inputs):
                continue
            if design.nested and draw.spec.sampling[MULTIOME].cells:
                continue
        if design.nested and not modes and set(_list_supported_modes(method)) & set(design.modes):
            continue
        skip_reason = "" if modes else _get_skip_reason(method, design)
        settings = settings_by_method[method_id]
        for (setting, parameters), mode in product(settings.items(), modes or [""]):
            available_inputs = _get_available_metric_inputs(draw, method, mode, missing_inputs)
            applicable_metrics, panel_metrics = _select_run_metrics(
                metrics, draw, mode, available_inputs
            )
            if method.control == "reference":
                # It embeds the labels, so only its imputations are worth scoring.
                applicable_metrics, panel_metrics = (
                    _select_imputation_metrics(applicable_metrics),
                    [],
                )
                if not applicable_metrics:
                    continue
            run_id = f"{draw.id}.{build_file_name(method_id, setting, mode)}"
            yield Run(
                run_id,
                draw,
                method_id,
                setting,
                mode,
                parameters,
                applicable_metrics,
                panel_metrics,
                skip_reason,
            )


def expand_settings(design: Design, script: MethodScript) -> dict[str, dict[str, Any]]:
    """Return the validated parameters of each setting of a method, by setting name.

    A setting with lists of values becomes one setting for each combination of them, with a name
    such as "small: n_comps=10". A method without settings in `design` has only the default one.
    """
    settings = design.settings.get(script.id) or {DEFAULT_SETTING: {}}
    if settings.get(DEFAULT_SETTING):
        raise InputError(
            f"The setting {DEFAULT_SETTING!r} of {script.id} cannot change parameters. "
            "Give the setting another name."
        )
    expanded: dict[str, dict[str, Any]] = {}
    for name, parameters in settings.items():
        sweeps = {key: values for key, values in parameters.items() if isinstance(values, list)}
        combination_count = prod(map(len, sweeps.values()))
        if not 0 < combination_count <= MAX_SETTINGS - len(expanded):
            raise InputError(
                f"The setting {name!r} of {script.id} has {combination_count:,} combinations of "
                f"values. Each setting needs at least 1, and a method may have {MAX_SETTINGS:,} in "
                "total."
            )
        for values in product(*sweeps.values()):
            swept_values = dict(zip(sweeps, values, strict=True))
            suffix = ", ".join(f"{key}={value}" for key, value in swept_values.items())
            setting = f"{name}: {suffix}" if swept_values else name
            expanded[setting] = script.check_parameters(parameters | swept_values)
    return expanded


def _lacks_required_input(control: Method, missing_inputs: Collection[str]) -> bool:
    if control.reads_truth and "labels" in missing_inputs:
        return True
    return control.needs_genes and "genes" in missing_inputs


def _get_available_metric_inputs(
    draw: Draw, method: Method, mode: str, missing_inputs: Collection[str]
) -> set[str]:
    """Return the requirements of metric scripts that this run satisfies."""
    available_inputs = {"labels", "genes"} - set(missing_inputs)
    if mode in ("paired", "rna-only"):
        if mode == "paired" and not method.control:
            available_inputs.add("paired")
        return available_inputs
    if draw.spec.modes[0] in MODES:
        available_inputs.add("both_modalities")
    available_inputs |= {
        f"imputed_{modality}" for modality in method.imputes if modality in draw.withholds
    }
    if draw.spec.count_split_cells(mode) > 1:
        available_inputs.add("halves")
    return available_inputs


def _select_run_metrics(
    metrics: Mapping[str, list[str]],
    draw: Draw,
    mode: str,
    available_inputs: set[str],
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the `metrics` and the `panel_metrics` of a `Run`."""
    panel_types = [SCRNA, SNATAC] if "both_modalities" in available_inputs else []
    has_panel = draw.spec.score_all_cells and bool(panel_types)
    scored_types = [*panel_types, MULTIOME] if has_panel and mode != "unpaired" else panel_types
    applicable_metrics, panel_metrics = {}, []
    for script_name, metric_ids in metrics.items():
        script = load_metric_script(script_name).SCRIPT
        applicable_ids = script.select_metric_ids(metric_ids, scored_types)
        if applicable_ids and _is_applicable(script, available_inputs):
            applicable_metrics[script_name] = applicable_ids
            if has_panel and script.per != "run":
                panel_metrics += script.select_metric_ids(metric_ids, panel_types)
    return applicable_metrics, panel_metrics


def _select_imputation_metrics(metrics: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {
        name: metric_ids
        for name, metric_ids in metrics.items()
        if {"imputed_rna", "imputed_atac"} & set(load_metric_script(name).SCRIPT.needs)
    }


def _is_applicable(script: MetricScript, available_inputs: set[str]) -> bool:
    if script.is_cross_modal and "both_modalities" not in available_inputs:
        return False
    return available_inputs.issuperset(script.needs)


def _list_supported_modes(method: Method) -> list[Mode]:
    return [mode for mode, layout in LAYOUT_BY_MODE.items() if layout in method.layouts]


def _get_skip_reason(method: Method, design: Design) -> str:
    supported_modes = _list_supported_modes(method)
    if set(supported_modes) & set(design.modes):
        return "the condition has no multiome cells"
    return f"the method runs in {' or '.join(supported_modes)} mode, which the design lacks"
