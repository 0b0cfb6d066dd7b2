import re
import zlib

import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.files import prefix_errors_with_path, translate_read_errors, write_atomically


@pytest.mark.parametrize(
    "cause", [OSError("x"), EOFError("x"), UnicodeError("x"), zlib.error("x"), SyntaxError("x")]
)
def test_default_and_named_error_types_are_translated(tmp_path, cause):
    with (
        pytest.raises(InputError, match=r"cannot be read as a table \(x\)") as error,
        translate_read_errors(tmp_path, "a table", SyntaxError),
    ):
        raise cause
    assert str(error.value).startswith(f"{tmp_path.resolve()}: ")
    assert error.value.__cause__ is cause


@pytest.mark.parametrize("cause", [KeyError("x"), ValueError("x")])
def test_other_error_types_propagate(tmp_path, cause):
    with (
        pytest.raises(type(cause)) as error,
        prefix_errors_with_path(tmp_path),
        translate_read_errors(tmp_path, "a table"),
    ):
        raise cause
    assert error.value is cause


def test_input_error_is_prefixed_once_with_the_link_target(tmp_path):
    target, link = tmp_path.resolve() / "target.csv", tmp_path / "link.csv"
    target.touch()
    link.symlink_to(target)
    with (
        pytest.raises(InputError, match=f"^{re.escape(str(target))}: cause$"),
        prefix_errors_with_path(link),
        prefix_errors_with_path(link),
        translate_read_errors(link, "a table", ValueError),
    ):
        raise InputError("cause")


def test_failed_atomic_write_leaves_the_existing_file(tmp_path):
    def write_and_fail():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise RuntimeError

    path = tmp_path / "result.txt"
    path.write_text("complete")
    with pytest.raises(RuntimeError):
        write_and_fail()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "complete")
