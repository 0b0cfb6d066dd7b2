import shutil
import subprocess
from pathlib import Path

import pytest

from multiome_bench.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPT = """
import numpy as np
from multiome_bench.contract import Method, Result

METHOD = Method(title="Mine", summary="", layouts=("paired",))

def run(data, *, seed):
    x = np.log1p(data.rna.counts.toarray())
    {}
"""


def test_the_python_example_passes(capsys):
    assert main(["check-method", str(EXAMPLES / "ridge_map.py")]) == 0
    assert "mosaic: ok" in capsys.readouterr().out


@pytest.mark.slow
def test_the_r_example_passes(capsys):
    probe_command = ["Rscript", "-e", "library(Seurat); library(rhdf5)"]
    if not shutil.which("Rscript") or subprocess.run(probe_command, capture_output=True).returncode:
        pytest.skip("R with Seurat and rhdf5 is not installed")
    assert main(["check-method", str(EXAMPLES / "r_seurat/r_seurat.yaml"), "--no_docker"]) == 0


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "layouts: [paired]\ncommand: cat inputs/draw.json >&2; false", '"format": 1'),
        ("a.py", SCRIPT.format("return x"), "returns a ndarray, not Result"),
        ("a.py", SCRIPT.format("return Result(x[1:])"), "shape (499, 600) for 500 cells"),
        ("a.py", SCRIPT.format("return Result(x[::-1])"), "order of data.cells"),
        (
            "a.py",
            SCRIPT.format("return Result(x + np.random.default_rng().random(x.shape))"),
            "two runs",
        ),
        ("a.py", SCRIPT.format("data.rna.counts.data += 1; return Result(x)"), "changes its input"),
        ("a.py", SCRIPT.format("1 / 0"), "ZeroDivisionError"),
        ("a.py", SCRIPT.replace(", *, seed", "").format(""), "must be a valid call"),
        ("a.py", SCRIPT.replace('("paired",)', '"paired"').format(""), "must be a tuple"),
        ("a.py", "import absent_package", "inside `run`"),
        ("a.py", SCRIPT.replace("(data,", "(data: Inputs,").format(""), "NameError"),
        ("a.py", "x = 1", "needs `METHOD"),
        ("liger.py", "", "built-in method"),
        (
            "a.py",
            SCRIPT.replace("layouts=", "needs_labels=True, layouts=").format(""),
            "allows the",
        ),
        ("a.yaml", "layouts: [rna]\nneeds_labels: true\ncommand: x", "allows the layouts"),
        ("a.yaml", "layouts: [mosaic]\nneeds_labels: true\nembeddings: x", "requires `command`"),
        (
            "a.yaml",
            "layouts: [mosaic]\nneeds_labels: true\ncommand: wc -l scrna_labels.tsv >&2; false",
            "201 scrna_labels.tsv",
        ),
        ("a.yaml", "layouts: [paired]\ncommand: echo oops >&2; exit 3", "status 3: oops"),
        ("a.yaml", "layouts: [paired]\ncommand: 'true'", "no embedding.csv"),
        ("a.yaml", "layouts: [paired]\ncommand: echo c1,0.5 > embedding.csv", "another draw"),
        ("a.yaml", "layouts: [paired]\ncomand: x", "Did you mean 'command'"),
        ("a.yaml", "layouts: [paired]", "either `command` or `embeddings`"),
    ],
)
def test_a_contract_violation_is_reported(tmp_path, capsys, name, text, message):
    (tmp_path / name).write_text(text)
    assert main(["check-method", str(tmp_path / name)]) == 2
    assert message in "".join(capsys.readouterr())
