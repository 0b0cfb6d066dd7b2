"""Unquoted YAML scalars, which stay text until a field of a model asks for their value.

YAML 1.1 reads the sample 1_1 as 11, the cell type 1.10 as 1.1 and the range 10:50 as 650.
"""

import re
from itertools import pairwise
from typing import Any

import yaml
from pydantic import BeforeValidator

SCALAR_TAGS = [f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "timestamp")]
# Sexagesimal, octal, and underscores that do not separate thousands.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r":|^[+-]?0\d+$|_(?!\d{3}(?!\d))")
# In a list without spaces, such as [200,400], each level is at most this multiple of the last.
MAX_LEVEL_RATIO = 10


class PlainScalar(str):
    """The text of a scalar as it was typed, with the `value` that YAML would give it.

    `ambiguity` is the error message to raise instead, if the text has several readings.
    """

    value: Any
    ambiguity: str | None = None


class TextLoader(yaml.SafeLoader):
    """Loads booleans, numbers and dates as `PlainScalar`."""

    def construct_plain_scalar(self, node: yaml.ScalarNode) -> PlainScalar:
        """Return the scalar of `node`, marked if its notation is ambiguous."""
        scalar = PlainScalar(node.value)
        if node.tag.endswith("timestamp"):
            scalar.value = node.value
        else:
            scalar.value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
            if AMBIGUOUS_NUMBER_PATTERN.search(scalar):
                scalar.ambiguity = (
                    f"line {node.start_mark.line + 1} has the ambiguous number {scalar}. Write "
                    "numbers without thousands separators, each level of a list separately, and "
                    "text in quotes"
                )
        return scalar

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        """Return the items of `node`, with numbers marked that a thousands separator has split."""
        items = super().construct_sequence(node, deep)
        gaps = [
            right.start_mark.index - left.end_mark.index for left, right in pairwise(node.value)
        ]
        for (left, right), gap in zip(pairwise(items), gaps, strict=True):
            is_number_pair = isinstance(left, PlainScalar) and isinstance(right, PlainScalar)
            if not (is_number_pair and gap == 1):
                continue
            if re.fullmatch(r"\d{1,3},\d{3}", text := f"{left},{right}") and (
                max(gaps) > 1 or not 0 < int(right) <= MAX_LEVEL_RATIO * int(left)
            ):
                left.ambiguity = (
                    f"line {node.start_mark.line + 1} has {text}, which may be one number or two. "
                    "Write numbers without thousands separators, and a space after each comma"
                )
        return items


for tag in SCALAR_TAGS:
    TextLoader.add_constructor(tag, TextLoader.construct_plain_scalar)


def resolve_scalars(content: Any) -> Any:
    """Replace each `PlainScalar` in `content` by its value, or raise ValueError if it has none."""
    if isinstance(content, dict):
        return {str(key): resolve_scalars(value) for key, value in content.items()}
    if isinstance(content, list):
        return [resolve_scalars(item) for item in content]
    if not isinstance(content, PlainScalar):
        return content
    if content.ambiguity:
        raise ValueError(content.ambiguity)
    return content.value


# The annotation of a field that holds numbers or free-form values, rather than names.
TYPED = BeforeValidator(resolve_scalars)
