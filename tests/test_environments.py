import os
import re
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from multiome_bench.execution.registry import load_method, load_metric_script
from multiome_bench.utils.discovery import list_script_names
from multiome_bench.utils.environments import ISOLATED_ENVIRONMENTS

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
EXTRAS = PROJECT["optional-dependencies"]
GROUPS = PYPROJECT["dependency-groups"]
OPT_IN_LICENSES = PYPROJECT["tool"]["multiome-bench"]["opt-in-licenses"]
JOINT_EXTRAS = [extra for name, extra in EXTRAS.items() if name not in OPT_IN_LICENSES]
# The requirements that each environment adds to the core's.
ENVIRONMENTS = {"core": [], **EXTRAS, "all-extras": list(chain.from_iterable(JOINT_EXTRAS))}


def read_dependencies(environment):
    """Return the conda specs and the pip requirements of containers/<environment>.yml."""
    content = yaml.safe_load((ROOT / f"containers/{environment}.yml").read_text())
    *conda_specs, pip_section = content["dependencies"]
    return conda_specs, [Requirement(line) for line in pip_section["pip"]]


def get_versions(pins):
    return {pin.name: Version(str(pin.specifier).removeprefix("==")) for pin in pins}


def read_versions(environment):
    return get_versions(read_dependencies(environment)[1])


def test_environment_files_match_the_extras_and_groups():
    assert {path.stem for path in ROOT.glob("containers/*.yml")} == {*ENVIRONMENTS, *GROUPS}
    assert set(ISOLATED_ENVIRONMENTS) == set(GROUPS)


@pytest.mark.parametrize("environment", GROUPS)
def test_isolated_environment_has_the_core_packages_and_its_requirements(environment):
    conda_specs, pins = read_dependencies(environment)
    versions = get_versions(pins)
    assert {Requirement(line).name for line in PROJECT["dependencies"]} <= set(versions)
    # `make extras` takes Python and torch from the joint environment.
    assert {spec for spec in conda_specs if not spec.startswith("torch")} <= set(
        read_dependencies("all-extras")[0]
    )
    versions |= dict(spec.split("=") for spec in conda_specs if "=" in spec)
    versions["torch"] = versions.get("pytorch-cpu")
    for requirement in map(Requirement, GROUPS[environment]):
        assert versions[requirement.name] in requirement.specifier


def list_built_images(tmp_path, *arguments):
    """Run containers/images with a mock `docker`, and return the environments that it builds."""
    docker = tmp_path / "docker"
    docker.write_text('#!/bin/sh\necho "$@"\n')
    docker.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    output = subprocess.check_output([ROOT / "containers/images", *arguments], env=env, text=True)
    return set(re.findall(r"ENVIRONMENT=(\S+)", output))


def test_opt_in_image_is_built_only_if_named(tmp_path):
    expected = {"core", *EXTRAS, *GROUPS} - set(OPT_IN_LICENSES)
    assert list_built_images(tmp_path) == expected
    assert list_built_images(tmp_path, "build", "harmony") == {"core", "harmony"}


def test_method_in_the_torch_environment_gets_the_torch_image(tmp_path):
    assert list_built_images(tmp_path, "build", "scjoint") == {"core", "torch"}


@pytest.mark.parametrize("method_id", OPT_IN_LICENSES)
def test_opt_in_package_is_installed_only_if_named(method_id):
    method = load_method(method_id).method
    assert "licens" in method.summary.lower()
    assert not set(method.imports) & set(read_versions("all-extras"))

    def list_commands(*variables):
        command = ["make", "--dry-run", "--always-make", "extras", *variables]
        # `make test METHODS=harmony` passes its variables on through the environment.
        env = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(command, cwd=ROOT, env=env, text=True)

    assert "install_method midas" in list_commands()
    assert method_id not in list_commands()
    assert f"install_method {method_id}" in list_commands(f"METHODS=liger,{method_id}")


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_pins_satisfy_the_requirements(environment):
    conda_specs, pins = read_dependencies(environment)
    conda_versions = dict(spec.split("=") for spec in conda_specs if "=" in spec)
    python_version = (ROOT / ".python-version").read_text().strip()
    assert re.fullmatch(rf"{re.escape(python_version)}\.\d+", conda_versions["python"])
    assert PROJECT["requires-python"] == f">={python_version}"

    versions = get_versions(pins) | {"torch": conda_versions.get("pytorch-cpu")}
    markers = {pin.name: pin.marker for pin in pins}
    for requirement in map(Requirement, PROJECT["dependencies"] + ENVIRONMENTS[environment]):
        assert versions[requirement.name] in requirement.specifier
        assert markers.get(requirement.name) == requirement.marker


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_every_environment_has_the_versions_of_the_core(environment):
    assert read_versions("core").items() <= read_versions(environment).items()


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_combined_environment_has_the_versions_of_each_image(environment):
    """Tests run in all-extras.yml, so it must not differ from an image."""
    versions, combined_versions = read_versions(environment), read_versions("all-extras")
    if environment in OPT_IN_LICENSES:
        combined_versions = versions | combined_versions
    assert versions.items() <= combined_versions.items()
    assert set(read_dependencies(environment)[0]) <= set(read_dependencies("all-extras")[0])


def test_development_requirements_do_not_shadow_the_environment():
    names = re.findall(r"^(\S+)==", (ROOT / "tests/requirements.txt").read_text(), re.MULTILINE)
    assert not set(names) & set(read_versions("all-extras"))


def test_script_environment_is_the_script_name_or_a_shared_one():
    """The workflow and containers/images rely on this, since they cannot import the scripts."""
    declared = {name: load_method(name).method.environment for name in list_script_names("methods")}
    declared |= {
        name: load_metric_script(name).SCRIPT.environment for name in list_script_names("metrics")
    }
    for name, environment in declared.items():
        has_own_environment = (ROOT / f"containers/{name}.yml").exists()
        assert environment in ({name} if has_own_environment else {"core", "torch"})
