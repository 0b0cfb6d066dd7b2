import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BIN_DIRECTORY = Path(__file__).parents[2] / "bin"


def compute_digests(directory):
    """Run the stage of the copy in `directory`, and return its digests by "package.script"."""
    command = [sys.executable, "bin/multiome-bench-stage", "fingerprint", "{}"]
    subprocess.run(command, cwd=directory, check=True)
    packages = json.loads((directory / "fingerprints.json").read_text())
    return {f"{name}.{key}": packages[name][key] for name in packages for key in packages[name]}


@pytest.mark.parametrize(
    ("module", "affected", "unaffected"),
    [
        (
            "algorithms/seurat/wnn.py",
            {"methods.seurat_v4", "methods.wnn"},
            {"methods.seurat_v3", "stages.integrate"},
        ),
        # Imported only inside `run`, and there through another module.
        ("algorithms/deep/glue_balancing.py", {"methods.glue"}, {"methods.multivi"}),
        ("execution/evaluation.py", {"stages.score"}, {"stages.integrate", "methods.bridge"}),
        ("execution/runner.py", {"stages.integrate"}, {"stages.score", "stages.draw"}),
        ("api.py", set(), {"stages.aggregate", "stages.report", "stages.integrate"}),
    ],
)
def test_an_edit_changes_the_digests_of_its_importers(tmp_path, module, affected, unaffected):
    shutil.copytree(BIN_DIRECTORY, tmp_path / "bin")
    before = compute_digests(tmp_path)
    with (tmp_path / "bin/multiome_bench" / module).open("a") as file:
        file.write("\n")
    changed = {name for name, digest in compute_digests(tmp_path).items() if digest != before[name]}
    assert affected <= changed
    assert unaffected <= before.keys() - changed


def test_subpackages_have_no_code_in_their_init_files():
    """Importing a module runs them, but the digests do not include them."""
    paths = list(BIN_DIRECTORY.glob("multiome_bench/*/**/__init__.py"))
    assert paths
    for path in paths:
        module = ast.parse(path.read_bytes())
        assert ast.get_docstring(module), path
        assert len(module.body) == 1, path
