import os
import subprocess
import sys
from pathlib import Path

import pytest
from anndata import read_h5ad

from multiome_bench.cli.main import main


def test_out_cannot_overwrite_an_input(tiny_files, capsys):
    input_path = str(tiny_files / "multiome.h5mu")
    assert main(["integrate", "seurat_v4", "--multiome", input_path, "--out", input_path]) == 2
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["links", "--genes=g.bed", "--link_distance=-5"], "--link_distance is '-5'"),
        (["links", "--genes=g.bed", "--link_test=signak"], "Did you mean 'signac'"),
        (["integrate", "bridge", "--n_clusters=0"], "--n_clusters is '0'"),
        (["simulate", "tiny", "--seed=-1"], "--seed is '-1'"),
        (["simulate", "tinny"], "Did you mean 'tiny'"),
    ],
)
def test_every_command_applies_the_parameters_bounds(tmp_path, capsys, arguments, message):
    assert main([*arguments, f"--out={tmp_path}/out.h5ad"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_integrate_reads_every_repeated_input(tiny, tmp_path):
    rna = tiny.rna.to_anndata()
    rna[:100].copy().write(tmp_path / "a.h5ad")
    rna[100:250].copy().write(tmp_path / "b.h5ad")
    tiny.atac.to_anndata()[250:400].copy().write(tmp_path / "c.h5ad")
    (method := tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom multiome_bench.contract import Method, Result\n"
        "METHOD = Method(title='Mine', summary='', layouts=('unpaired',))\n"
        "def run(data, *, seed):\n    return Result(np.eye(len(data.cells))[:, :5])\n"
    )
    inputs = [f"--rna={tmp_path}/a.h5ad", f"--rna={tmp_path}/b.h5ad", f"--atac={tmp_path}/c.h5ad"]
    assert main(["integrate", str(method), *inputs, f"--out={tmp_path}/out.h5ad"]) == 0
    data_types = read_h5ad(tmp_path / "out.h5ad").obs["data_type"]
    assert data_types.value_counts().to_dict() == {"scRNA": 250, "snATAC": 150}
    assert main(["integrate", str(method), *inputs, f"--out={tmp_path}/b.h5ad"]) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["validate", "--input=a", "--input=b"],
        ["links", "--genes=g", "--out=o", "--rna=a", "--rna=b"],
        ["integrate", "bridge", "--out=a", "--out=b"],
    ],
)
def test_a_repeated_option_is_refused(capsys, arguments):
    with pytest.raises(SystemExit):
        main(arguments)
    assert "is given twice, as a and b" in capsys.readouterr().err


def test_a_repeated_method_parameter_is_refused(capsys):
    assert main(["integrate", "liger", "--set=k=5", "--set=k=6", "--out=out.h5ad"]) == 2
    assert "--set k is given twice" in capsys.readouterr().err


def test_a_closed_pipe_gives_no_traceback():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [sys.executable, Path(__file__).parents[2] / "bin/multiome-bench", "validate"]
    process = subprocess.run(
        [*command, "--simulate=tiny"], stdout=write_descriptor, stderr=subprocess.PIPE, text=True
    )
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (141, "")
