from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from multiome_bench.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_an_integration_keeps_unlabelled_cells(tiny, tiny_files, tmp_path, capsys):
    atac = tiny.atac.take_cells(np.arange(300))
    replace(atac, cells=atac.cells[[]].add_prefix("b_", axis=0)).to_anndata().write(
        tmp_path / "atac.h5ad"
    )
    multiome = tiny_files / "multiome.h5mu"
    (tmp_path / "sheet.csv").write_text(
        f"dataset,sample,rna,atac\nd,a,{multiome},{multiome}\nd,b,,atac.h5ad"
    )
    arguments = ["validate", "--workflow=integrate", f"--input={tmp_path}/sheet.csv"]
    assert main([*arguments, "--methods=bridge"]) == 0
    output = capsys.readouterr().out
    assert "900 paired, 300 ATAC only" in output
    assert "Dropped" not in output
    assert main([*arguments, "--methods=wnn"]) == 2
    assert "WNN needs multiome cells alone" in capsys.readouterr().err


def test_the_dataset_and_the_plan_are_printed(tiny_files, capsys):
    arguments = [
        "validate",
        f"--input={tiny_files}/multiome.h5mu",
        f"--genes={tiny_files}/genes.bed",
    ]
    assert (
        main(
            [
                *arguments,
                "--design=depth,technical_batch",
                "--methods=seurat_v3,wnn",
                "--exclude_labels=type01",
                *("--controls=false", "--outdir=elsewhere", "--seed=3"),
            ]
        )
        == 0
    )
    output = capsys.readouterr().out
    for phrase in (
        "Cell types (4)",
        "Counts: RNA from X",
        "by --exclude_labels",
        "seurat_v3: 40 runs",
        "wnn: skipped",
        "of CPU time",
    ):
        assert phrase in output
    assert "oracle" not in output
    assert main([*arguments, "--design=dept"]) == 2
    assert "Did you mean 'depth'" in capsys.readouterr().err


def test_without_input_the_simulated_sample_is_validated(capsys):
    assert main(["validate", "--simulate=tiny", "--methods=bridge", "--controls"]) == 0
    output = capsys.readouterr().out
    assert "multiome_cells on simulated" in output
    assert "oracle" in output


def test_an_integration_accepts_the_id_of_a_custom_method(capsys):
    arguments = ["--methods=ridge_map", f"--custom_methods={EXAMPLES}/ridge_map.py"]
    assert main(["validate", "--simulate=tiny", "--workflow=integrate", *arguments]) == 0
    assert capsys.readouterr().out.count("ridge_map: runs on") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--replicates=0"], "--replicates is '0'"),
        (["--replicates=1001"], "1000"),
        (["--seed=-1"], "--seed is '-1'"),
        (["--link_distance=abc"], "must be a number"),
        (["--price_reads=0"], "greater than 0"),
        (["--rna_saturation=60"], "less than 1"),
        (["--simulate=tiny", "--rna_reads=20"], "20 RNA read pairs per cell cannot give"),
        (["--simulate=tiny", "--objective=recall:T"], "--objective recall:T is not scored"),
        (["--input=a.csv", "--cellranger_metrics=m.csv"], "column `cellranger_metrics`"),
        (["--method_timeout=soon"], "90s, 30m or 12h"),
        (["--link_test=signak"], "Did you mean 'signac'"),
        (["--layer=true"], "needs a value"),
        ([f"--genes={EXAMPLES}/ridge_map.py"], "--genes requires --input"),
        (["--input=a.csv", "--fragments=f.tsv"], "column `fragments`"),
        (["--input=absent.h5mu"], "--input: there is no file"),
        (["--custom_methods=liger"], "--custom_methods: there is no file"),
        ([f"--methods={EXAMPLES}/ridge_map.py"], "Unknown method"),
        (["--workflow=integrate", "--methods=bindsc", "--set=n_gene=5"], "Did you mean 'n_genes'"),
        (["--workflow=integrate", "--methods=oracle"], "only in a benchmark"),
        (["--workflow=integrate", f"--methods={EXAMPLES}/ridge_map.py"], "Unknown method"),
        (["--workflow=integrate", "--methods=bridge", "--design=dept"], "Did you mean 'depth'"),
        (
            ["--workflow=integrate", f"--custom_methods={EXAMPLES}/r_seurat/r_seurat.yaml"],
            "only in a benchmark",
        ),
    ],
)
def test_parameters_that_a_run_refuses_are_refused(capsys, arguments, message):
    assert main(["validate", *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("keys", ["command: sh run.sh\nfiles: [run.sh]", "embeddings: run.sh"])
def test_the_paths_in_a_manifest_must_exist(tmp_path, capsys, keys):
    (tmp_path / "mine.yaml").write_text(f"layouts: [mosaic]\n{keys}")
    arguments = ["validate", "--simulate=tiny", f"--custom_methods={tmp_path}/mine.yaml"]
    assert main(arguments) == 2
    assert "mine.yaml: there is no file or directory" in capsys.readouterr().err
    (tmp_path / "run.sh").touch()
    assert main(arguments) == 0


def test_the_prediction_names_the_methods_whose_time_it_omits(capsys):
    arguments = ["validate", "--simulate=tiny", "--methods=bridge"]
    assert main([*arguments, "--workflow=integrate"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("About ")
    custom_method = EXAMPLES / "ridge_map.py"
    assert main([*arguments, f"--custom_methods={custom_method}"]) == 0
    *_, estimate, caveat = capsys.readouterr().out.splitlines()
    assert estimate.startswith("At least ")
    assert caveat.startswith("The time leaves out ridge_map,")
