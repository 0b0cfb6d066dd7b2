"""Exceptions whose message is meant for the user, and is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_CHOICES = 30


class InputError(ValueError):
    """A file, design or parameter is invalid."""


class UnsuitableDataError(ValueError):
    """The data are valid, but a method or metric is undefined on them, as on too few cells."""


def build_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`, with the nearest match.

    `kind` says what the name denotes, such as "method".
    """
    sorted_choices = sorted(map(str, choices))
    matches = get_close_matches(name, sorted_choices, n=1)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    available = ", ".join(sorted_choices[:MAX_LISTED_CHOICES]) or "none"
    return InputError(f"Unknown {kind} {name!r}.{hint} Available: {available}.")


def format_error(error: Exception) -> str:
    """Return `error` as one line for a table. Unexpected errors start with their type."""
    is_expected = isinstance(error, InputError | UnsuitableDataError)
    return " ".join((str(error) if is_expected else f"{type(error).__name__}: {error}").split())
