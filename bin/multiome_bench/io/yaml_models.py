"""Users' YAML files, loaded safely and validated against a pydantic model."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError, model_validator

from multiome_bench.errors import InputError, build_unknown_name_error
from multiome_bench.io.files import prefix_errors_with_path, translate_read_errors
from multiome_bench.io.yaml_scalars import TextLoader

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
# An alias counts as all the values that it expands to.
MAX_VALUES = 100_000


class YamlModel(BaseModel):
    """A YAML mapping that rejects an unknown key, and suggests the nearest known one."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: Any) -> Any:
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content if isinstance(content, dict) else ():
            if key not in known_keys:
                raise build_unknown_name_error("key", str(key), known_keys)
        return content


class _StrictLoader(TextLoader):
    """Rejects duplicate keys, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise InputError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}.")
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml_model[T: YamlModel](
    path: Path, model: type[T], description: str, **defaults: str
) -> T:
    """Read a YAML mapping and validate it.

    Parameters
    ----------
    path
        The YAML file.
    model
        The model to validate against.
    description
        What error messages call the file, such as "a design".
    **defaults
        Values for the keys that the file omits.
    """
    with prefix_errors_with_path(path):
        content = _load_yaml(path, description)
        if not isinstance(content, dict):
            raise InputError(f"{description} is a YAML mapping, with lines such as `key: value`.")
        try:
            return model.model_validate({**defaults, **content})
        except ValidationError as error:
            raise InputError(_format_validation_error(error)) from error


def _load_yaml(path: Path, description: str) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{description} may have at most {MAX_BYTES:,} bytes.")
    with translate_read_errors(path, description):
        text = path.read_bytes()
    try:
        _check_size(text)
        # PyYAML's constructors raise these for scalars such as `!!int many` and `!!bool maybe`.
        with translate_read_errors(path, description, KeyError, ValueError):
            return yaml.load(text, _StrictLoader)
    except yaml.YAMLError as error:
        raise InputError(f"the file is not valid YAML: {' '.join(str(error).split())}") from error


def _format_validation_error(error: ValidationError) -> str:
    """Return the dotted key and the cause of the first failure."""
    failure = error.errors()[0]
    key_path = ".".join(key for key in failure["loc"] if isinstance(key, str) and "[" not in key)
    cause = failure["msg"].removeprefix("Value error, ")
    if failure["type"] == "literal_error":
        choices = re.findall(r"'([^']+)'", failure["ctx"]["expected"])
        cause = str(build_unknown_name_error("value", str(failure["input"]), choices))
    return f"{key_path}: {cause}" if key_path else cause


def _check_size(text: bytes) -> None:
    """Enforce `MAX_DEPTH` and `MAX_VALUES` on the parser's events, before any object is built."""
    value_count = 0
    size_by_anchor: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            value_count += size_by_anchor.get(event.anchor, 1)
        else:
            value_count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            # An alias of a collection that is still open is recursive.
            size_by_anchor[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_at_start = open_collections.pop()
            size_by_anchor[anchor] = value_count - count_at_start
        if len(open_collections) > MAX_DEPTH or value_count > MAX_VALUES:
            raise InputError(
                f"the file is nested over {MAX_DEPTH} levels deep, or has over "
                f"{MAX_VALUES:,} values."
            )
