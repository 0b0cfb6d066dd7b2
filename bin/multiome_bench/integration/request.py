"""Validating a request to integrate a user's samples, before any data is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from multiome_bench.contract import Inputs, Method, Result
from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.execution.method_script import MethodRequirements, MethodScript
from multiome_bench.execution.registry import load_built_in_method, load_method
from multiome_bench.parameters import Parameters
from multiome_bench.utils.discovery import list_script_names

AUTO_ID = "auto"


class AutoScript(MethodScript):
    """The declaration of `auto`, which `analyze_samples` replaces by the selected method."""

    def get_requirements(self) -> MethodRequirements:
        """Return the core image, which runs all default candidates."""
        return {**super().get_requirements(), "name": self.method.environment}


def _run_auto(data: Inputs, *, seed: int, candidates: str | list[str] = "") -> Result:
    """Declare the parameters of `auto`, which needs the labels that `Inputs` omits."""
    raise InputError(f"{AUTO_ID} runs only on your own samples.")


AUTO_SCRIPT = AutoScript(
    AUTO_ID,
    Method(
        title=AUTO_ID,
        summary="The method that labels the most held-out multiome cells correctly.",
        layouts=("unpaired", "mosaic", "paired", "rna"),
        can_use_activity=True,
    ),
    _run_auto,
)


def load_integration_method(name: str | Path) -> MethodScript:
    """Load `auto`, a built-in method by its id, or a custom method by its file."""
    return load_method(name) if Path(name).suffix else _load_by_id(str(name))


def _load_by_id(method_id: str) -> MethodScript:
    if method_id not in (method_ids := [AUTO_ID, *list_script_names("methods")]):
        raise build_unknown_name_error("method", method_id, method_ids)
    return AUTO_SCRIPT if method_id == AUTO_ID else load_built_in_method(method_id)


def load_candidates(candidates: str | Sequence[str]) -> list[MethodScript]:
    """Load the built-in methods in the parameter `candidates` of `auto`, which may be empty."""
    names = candidates.split(",") if isinstance(candidates, str) else candidates
    method_ids = dict.fromkeys(filter(None, map(str.strip, names)))
    scripts = [load_built_in_method(method_id) for method_id in method_ids]
    if controls := [script.id for script in scripts if script.method.control]:
        raise InputError(f"{AUTO_ID}: candidates has the control {controls[0]}. Remove it.")
    return scripts


def resolve_methods(parameters: Parameters) -> list[MethodScript]:
    """Load and validate the methods of `--workflow integrate`: built-in ones, then custom ones.

    As in a benchmark, `--methods` may repeat the id of a custom method.
    """
    custom_ids = [Path(path).stem for path in parameters.custom_methods]
    if len(set(custom_ids)) < len(custom_ids):
        raise InputError("Two files of --custom_methods have the same name, which is their id.")
    built_in_ids = [name for name in dict.fromkeys(parameters.methods) if name not in custom_ids]
    scripts = [
        *map(_load_by_id, built_in_ids),
        *map(load_method, parameters.custom_methods),
    ]
    for script in scripts:
        validate_request(script, {})
    return scripts


def validate_request(script: MethodScript, method_parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Check that `script` can integrate real samples, and return its converted parameters.

    Callers check that the method is installed, since RESOLVE_METHODS runs in the core image.
    """
    if script.method.reads_truth:
        raise InputError(f"{script.id} needs the truth of a draw, and runs only in a benchmark.")
    if script.manifest is not None:
        raise InputError(f"{script.id} is described in YAML, and so runs only in a benchmark.")
    parameters = script.check_parameters(method_parameters)
    if script is AUTO_SCRIPT:
        load_candidates(parameters.get("candidates", ""))
    return parameters
