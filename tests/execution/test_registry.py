import pytest

from multiome_bench.errors import InputError
from multiome_bench.execution.registry import check_installed


def test_missing_package_error_names_package_and_remedy():
    with pytest.raises(InputError, match=r"needs absent_package, .*`make extras METHODS=custom`"):
        check_installed("Custom", "custom", ["numpy", "absent_package"])
