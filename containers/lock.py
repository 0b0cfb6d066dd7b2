"""Rewrite the environment files from pyproject.toml and .python-version. Requires uv on PATH.

The core is resolved first, without the extras. Each extra keeps the core's pins unless one of its
packages requires another version. all-extras.yml is the joint resolution, for `make extras`, of the
extras that are not opt-in. A dependency group is resolved without the core's lower bounds.
"""

import argparse
import re
import subprocess
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

CONTAINERS_DIRECTORY = Path(__file__).resolve().parent
PYPROJECT_PATH = CONTAINERS_DIRECTORY.parent / "pyproject.toml"
PYTHON_MINOR_VERSION = (CONTAINERS_DIRECTORY.parent / ".python-version").read_text().strip()
PYTHON_VERSION = f"{PYTHON_MINOR_VERSION}.8"
# PyPI's torch depends on several gigabytes of CUDA, and its extensions link against that build.
CONDA_SPECS = {
    "torch": "pytorch-cpu=2.10.0",
    "torchaudio": "torchaudio=2.10.0",
    "torchvision": "torchvision=0.25.0",
}

# Package name to `name==version`, followed by the environment marker if there is one.
Pins = dict[str, str]


def parse_pins(text: str) -> Pins:
    return {match[1]: match[0] for match in re.finditer(r"([\w.-]+)==.+", text)}


def read_pins(environment: str) -> Pins:
    path = CONTAINERS_DIRECTORY / f"{environment}.yml"
    return parse_pins(path.read_text()) if path.exists() else {}


def get_package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def resolve_pins(requirements: list[str], preferred_pins: Pins) -> Pins:
    """Resolve `requirements`, keeping the compatible `preferred_pins`."""
    with TemporaryDirectory() as directory:
        excludes_path, output_path = Path(directory, "conda.txt"), Path(directory, "pins.txt")
        excludes_path.write_text("\n".join(CONDA_SPECS))
        # uv reads its preferences from the existing output file.
        output_path.write_text("\n".join(preferred_pins.values()))
        command = ["uv", "pip", "compile", "-", "--python-version", PYTHON_VERSION]
        # --universal preserves the platform markers.
        command += ["--universal", "--quiet", "--no-header", "--no-annotate"]
        command += ["--excludes", excludes_path, "--output-file", output_path]
        subprocess.run(command, input="\n".join(requirements), text=True, check=True)
        text = output_path.read_text()
    pins = parse_pins(text)
    if len(pins) != len(text.splitlines()):
        raise SystemExit(f"{requirements} resolved to multiple versions of a package:\n{text}")
    return pins


def write_environment(
    environment: str, requirements: list[str], pins: Pins, comments: list[str]
) -> None:
    names = set(map(get_package_name, requirements))
    conda_specs = [spec for name, spec in CONDA_SPECS.items() if name in names]
    lines = [f"# {comment}" for comment in ("Written by lock.py.", *comments)]
    lines += ["channels:", "  - conda-forge", "dependencies:"]
    lines += [f"  - {spec}" for spec in (f"python={PYTHON_VERSION}", *conda_specs, "pip", "pip:")]
    lines += [f"      - {pin}" for pin in pins.values()]
    (CONTAINERS_DIRECTORY / f"{environment}.yml").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upgrade", action="store_true", help="ignore the existing pins")
    upgrade = parser.parse_args().upgrade
    pyproject = tomllib.loads(PYPROJECT_PATH.read_text())
    core = pyproject["project"]["dependencies"]
    extras = pyproject["project"]["optional-dependencies"]
    groups = pyproject["dependency-groups"]
    licenses = pyproject["tool"]["multiome-bench"]["opt-in-licenses"]

    environments = {"core": core, **{name: core + extra for name, extra in extras.items()}}
    # Not a valid module name, so no method can select this environment by its name.
    environments["all-extras"] = core + [
        requirement for name in extras if name not in licenses for requirement in extras[name]
    ]
    environments |= {name: [*map(get_package_name, core), *group] for name, group in groups.items()}

    core_pins: Pins = {}
    for environment, requirements in environments.items():
        existing_pins = {} if upgrade else read_pins("all-extras") | read_pins(environment)
        pins = resolve_pins(requirements, existing_pins | core_pins)
        if environment == "core":
            core_pins = pins
        # containers/images and setup/install_method read these comments.
        comments = [f"License: {licenses[environment]}"] if environment in licenses else []
        comments += ["Isolated"] if environment in groups else []
        write_environment(environment, requirements, pins, comments)


if __name__ == "__main__":
    main()
