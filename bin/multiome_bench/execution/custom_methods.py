"""Loading custom methods: a Python script, or the manifest of a command or of saved embeddings."""

import inspect
import re
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, get_args

from multiome_bench.contract import Inputs, Layout, Method, Result
from multiome_bench.errors import InputError, format_error
from multiome_bench.execution.manifest import MethodManifest
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.io.files import prefix_errors_with_path
from multiome_bench.io.yaml_models import read_yaml_model
from multiome_bench.utils.discovery import list_script_names


def load_custom_method(path: Path) -> MethodScript:
    """Load the method in a .py or .yaml file. Its id is the file name without the suffix."""
    with prefix_errors_with_path(path):
        if path.stem in list_script_names("methods"):
            raise InputError(f"{path.stem} is the id of a built-in method. Rename the file.")
        if path.suffix == ".py":
            return _load_python_script(path)
    manifest = read_yaml_model(path, MethodManifest, "a method", title=path.stem)
    fields = manifest.model_dump(
        include={"title", "summary", "doi", "embeds_in_umap", "needs_labels", "memory_mb"}
    )
    method = Method(**fields, layouts=tuple(manifest.layouts))
    with prefix_errors_with_path(path):
        _check_label_layouts(method)
    return MethodScript(path.stem, method, _reject_call, path, manifest)


def _load_python_script(path: Path) -> MethodScript:
    spec = spec_from_file_location("custom_method_" + re.sub(r"\W", "_", path.stem), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        method, run = getattr(module, "METHOD", None), getattr(module, "run", None)
        # Annotations are evaluated only now, and may name something that is not imported.
        signature = inspect.signature(run, eval_str=True) if callable(run) else None
    except Exception as error:
        raise InputError(
            f"importing it raises {format_error(error)}. Import packages that are not in the core "
            "environment inside `run`."
        ) from error
    if not isinstance(method, Method) or run is None or signature is None:
        raise InputError("it needs `METHOD = Method(...)` and `def run(data, *, seed)`.")
    try:
        signature.bind(None, seed=0)
    except TypeError as error:
        raise InputError(f"run(data, seed=0) must be a valid call: {error}.") from None
    layouts = get_args(Layout.__value__)
    if not method.layouts or not set(method.layouts) <= set(layouts):
        raise InputError(
            f"METHOD.layouts is {method.layouts!r}, and must be a tuple of some of {layouts}."
        )
    if method.control:
        raise InputError(f"METHOD.control is {method.control!r}, but a custom method has none.")
    _check_label_layouts(method)
    return MethodScript(path.stem, method, run, path)


def _check_label_layouts(method: Method) -> None:
    """The paired layout has no scRNA cells, and in the rna layout their labels are the answer."""
    if method.needs_labels and not set(method.layouts) <= {"unpaired", "mosaic"}:
        raise InputError(
            f"needs_labels allows the layouts 'unpaired' and 'mosaic', but found {method.layouts}."
        )


def _reject_call(_data: Inputs, **_parameters: Any) -> Result:
    raise InputError("A method that is described in YAML runs only in a benchmark.")
