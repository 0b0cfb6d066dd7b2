"""Error reporting for readers, and atomic output for writers."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from multiome_bench.errors import InputError

# Failures of the operating system, of decompression and of text decoding.
READ_ERROR_TYPES = (OSError, EOFError, UnicodeError, zlib.error)


def build_read_error(path: Path, description: str, cause: str) -> InputError:
    """Return the error for a `path` whose content is not `description`, because of `cause`."""
    return InputError(
        f"{path.resolve()}: cannot be read as {description} ({' '.join(cause.split())}). "
        "Check whether it is empty, truncated or in another format."
    )


@contextmanager
def translate_read_errors(
    path: Path, description: str, *exception_types: type[Exception]
) -> Iterator[None]:
    """Report a library's failure to read `path` as an `InputError`.

    Enclose only the library call, so that a programming error is never reported as a bad file.
    An `InputError` passes through unchanged.

    Parameters
    ----------
    path
        The file or directory that the message names.
    description
        The expected content, which completes "cannot be read as".
    *exception_types
        What the library raises for malformed input, in addition to `READ_ERROR_TYPES`.
    """
    translated_types = READ_ERROR_TYPES + exception_types
    try:
        yield
    except InputError:
        raise
    except translated_types as error:
        raise build_read_error(path, description, str(error)) from error


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Prefix the message of an `InputError` with `path`, unless it already starts with it.

    Raises `InputError` on entry if `path` does not exist. Other exceptions propagate.
    """
    # Nextflow stages inputs as symbolic links, and the user knows them by their targets.
    resolved_path = path.resolve()
    if not path.exists():
        raise InputError(f"{resolved_path}: no such file or directory.")
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(resolved_path)):
            raise
        raise InputError(f"{resolved_path}: {error}") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial.{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """Return the parsed content of a JSON file."""
    return json.loads(path.read_bytes())


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    """Write `content` atomically. Values that JSON cannot represent are converted with `str`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=indent, default=str) + "\n")
