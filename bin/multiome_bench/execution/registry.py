"""Finding methods and metrics. A script is registered by being in its package."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.utils.discovery import list_script_names
from multiome_bench.utils.environments import ISOLATED_ENVIRONMENTS, find_isolated_python


def load_method(name: str | Path) -> MethodScript:
    """Load a built-in method by its id, or a custom method by its .py or .yaml file."""
    if Path(name).suffix in (".py", ".yaml", ".yml"):
        from multiome_bench.execution.custom_methods import load_custom_method

        return load_custom_method(Path(name))
    return load_built_in_method(str(name))


def load_built_in_method(method_id: str) -> MethodScript:
    """Load the script methods/<method_id>.py, or raise InputError with the nearest id."""
    if method_id not in (method_ids := list_script_names("methods")):
        raise build_unknown_name_error("method", method_id, method_ids)
    module = import_module(f"multiome_bench.methods.{method_id}")
    return MethodScript(method_id, module.METHOD, module.run)


def check_installed(title: str, environment: str, imports: Sequence[str]) -> None:
    """Raise InputError unless all `imports` of the method or metric `title` are installed."""
    missing = [name for name in imports if find_spec(name) is None]
    if missing and find_isolated_python(environment) is None:
        is_extra = environment not in ISOLATED_ENVIRONMENTS
        pip_hint = f" or `pip install '.[{environment}]'`" if is_extra else ""
        raise InputError(
            f"{title} needs {' and '.join(missing)}, which this Python lacks. In the checkout, run "
            f"`make extras METHODS={environment}`{pip_hint}, or use -profile docker."
        )


def load_metric_script(name: str) -> ModuleType:
    """Import the script metrics/<name>.py."""
    return import_module(f"multiome_bench.metrics.{name}")


@cache
def get_script_by_metric() -> dict[str, str]:
    """Return the name of the script that computes each metric id."""
    return {
        metric: script_name
        for script_name in list_script_names("metrics")
        for metric in load_metric_script(script_name).SCRIPT.metrics
    }


def select_metrics(names: Sequence[str]) -> dict[str, list[str]]:
    """Resolve the value of `--metrics`.

    Parameters
    ----------
    names
        Metric ids, script names or "default". A script name that is not also a metric id stands
        for all of the script's metrics. An empty sequence means "default".

    Returns
    -------
    The requested metric ids by script name, in the order in which the scripts declare them.
    """
    script_by_metric = get_script_by_metric()
    requested_metrics = set()
    for name in names or ["default"]:
        if name in script_by_metric:
            requested_metrics.add(name)
        elif name == "default":
            requested_metrics |= {
                metric
                for metric, script_name in script_by_metric.items()
                if load_metric_script(script_name).SCRIPT.metrics[metric].default
            }
        elif name in script_by_metric.values():
            requested_metrics |= load_metric_script(name).SCRIPT.metrics.keys()
        else:
            raise build_unknown_name_error("metric", name, script_by_metric)
    metrics_by_script: dict[str, list[str]] = {}
    for metric, script_name in script_by_metric.items():
        if metric in requested_metrics:
            metrics_by_script.setdefault(script_name, []).append(metric)
    return metrics_by_script
