"""A loaded method, with its parameters and its requirements."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from multiome_bench.contract import Method, Result
from multiome_bench.errors import InputError, build_unknown_name_error

if TYPE_CHECKING:
    # The manifest imports pydantic, which would slow the start of every method's task.
    from multiome_bench.execution.manifest import MethodManifest

# For built-in methods. Each integer parameter counts features, neighbours, components or
# iterations, and a genome has fewer than 10 million tiles of 500 bases.
BOUNDS_BY_TYPE = {int: (1, 10**7), float: (0, 10**7)}


class MethodRequirements(TypedDict):
    """Where the workflow runs a method. `name` is that of its image."""

    name: str
    environment: str
    container: str | None
    gpu: bool


@dataclass(frozen=True)
class MethodScript:
    """A built-in or custom method.

    Attributes
    ----------
    id
        The name of its script or manifest, without the suffix.
    method, run
        The script's `METHOD` and `run`.
    path
        The file of a custom method.
    manifest
        The YAML description of a method that is not Python. Its `run` raises InputError.
    """

    id: str
    method: Method
    run: Callable[..., Result]
    path: Path | None = None
    manifest: MethodManifest | None = None

    def get_requirements(self) -> MethodRequirements:
        """Return where the method runs. A custom method uses the image of its environment."""
        return {
            "name": self.method.environment if self.path else self.id,
            "environment": self.method.environment,
            "container": self.method.container,
            "gpu": self.method.can_use_gpu,
        }

    def get_defaults(self) -> dict[str, Any]:
        """Return the default value of each parameter, by name."""
        return {name: default for name, (_, default) in self._get_fields().items()}

    def check_parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values`, converted to the types that `run` declares.

        Raises
        ------
        InputError
            If a name is unknown, or a value has the wrong type or is out of bounds.
        """
        from pydantic import Field, ValidationError, create_model

        fields = self._get_fields()
        for name in values:
            if name not in fields:
                raise build_unknown_name_error(f"parameter of {self.id}", name, fields)
        # Aliases, since a parameter may have a name that pydantic reserves, such as `copy`.
        definitions: dict[str, Any] = {
            f"field_{index}": (fields[name][0], Field(alias=name))
            for index, name in enumerate(values)
        }
        model = create_model(self.id, __config__={"allow_inf_nan": False}, **definitions)
        try:
            instance = model.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
            name = str(details["loc"][0])
            raise InputError(f"{self.id}: {name} is {values[name]!r}. {details['msg']}.") from None

        converted = dict(zip(values, vars(instance).values(), strict=True))
        for name, value in converted.items():
            if self.path is None and type(value) in BOUNDS_BY_TYPE:
                minimum, maximum = BOUNDS_BY_TYPE[type(value)]
                if not minimum <= value <= maximum:
                    raise InputError(
                        f"{self.id}: {name} is {values[name]!r}, and must be at least {minimum} "
                        f"and at most {maximum:,}."
                    )
        return converted

    def _get_fields(self) -> dict[str, tuple[Any, Any]]:
        """Return each parameter's type and default. An unannotated one has its default's type."""
        if self.manifest is None:
            parameters = inspect.signature(self.run, eval_str=True).parameters
            defaults = {
                name: parameter.default
                for name, parameter in parameters.items()
                if parameter.default is not parameter.empty and name != "seed"
            }
            annotations = {
                name: parameter.annotation
                for name, parameter in parameters.items()
                if parameter.annotation is not parameter.empty
            }
        else:
            defaults, annotations = self.manifest.parameters, {}
        return {
            name: (annotations.get(name, Any if default is None else type(default)), default)
            for name, default in defaults.items()
        }
