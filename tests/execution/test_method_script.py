from pathlib import Path

import pytest

from multiome_bench.contract import Method
from multiome_bench.errors import InputError
from multiome_bench.execution.method_script import MethodScript
from multiome_bench.execution.registry import load_method


def run_custom(data, *, seed, copy=True, offset: int = 0, _rate=0.5, model_name=None):
    raise NotImplementedError


CUSTOM_SCRIPT = MethodScript("mine", Method("Mine", "", ("rna",)), run_custom, Path("mine.py"))


def test_only_the_given_parameters_are_converted_and_returned():
    converted = load_method("seurat_v3").check_parameters({"n_comps": "20"})
    assert converted == {"n_comps": 20}


@pytest.mark.parametrize(
    ("method", "values", "message"),
    [
        ("seurat_v3", {"n_comps": 0}, "n_comps is 0, and must be at least 1"),
        ("seurat_v3", {"n_genes": 10**12}, "at most 10,000,000"),
        ("seurat_v3", {"n_comps": 2.5}, "n_comps is 2.5"),
        ("seurat_v3", {"seed": 1}, "Unknown parameter of seurat_v3 'seed'"),
        ("multivi", {"learning_rate": -1}, "must be at least 0"),
        ("multivi", {"learning_rate": "nan"}, "finite"),
        ("glue", {"max_epochs": 0}, "must be at least 1"),
    ],
)
def test_an_invalid_parameter_is_refused(method, values, message):
    with pytest.raises(InputError, match=message):
        load_method(method).check_parameters(values)


def test_a_custom_method_has_no_lower_bounds_and_may_use_any_name():
    values = {"copy": "false", "offset": "-3", "_rate": "2", "model_name": "x"}
    expected = {"copy": False, "offset": -3, "_rate": 2.0, "model_name": "x"}
    assert CUSTOM_SCRIPT.check_parameters(values) == expected
