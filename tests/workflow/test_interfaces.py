"""The workflow, the command line and Python have one set of options, and give one result."""

import inspect
import json
import re
from pathlib import Path

import mudata
import pandas as pd
import pytest

import multiome_bench
from multiome_bench.cli.main import main
from multiome_bench.errors import InputError
from multiome_bench.parameters import AdviceParameters, Parameters, PlatformParameters

ROOT = Path(__file__).parents[2]
# Any other parameter of the workflow must be an option of all three interfaces.
WORKFLOW_ONLY = {
    *AdviceParameters.model_fields,
    *PlatformParameters.model_fields,
    *("workflow", "methods", "custom_methods", "outdir", "simulate", "design", "controls"),
    *("metrics", "replicates", "groups", "targets", "method_timeout", "export_draws"),
    "save_embeddings",
}
LOCAL_ONLY = {"rna", "atac", "multiome", "dataset", "out"}


def test_an_option_of_one_interface_is_an_option_of_all(capsys):
    expected = set(Parameters.model_fields) - WORKFLOW_ONLY

    schema = json.loads((ROOT / "nextflow_schema.json").read_text())
    assert {"input", "set", *schema["x-file-columns"], *schema["x-analysis-values"]} == expected

    with pytest.raises(SystemExit):
        main(["integrate", "--help"])
    listed = set(re.findall(r"^  --(\w+)", capsys.readouterr().out, re.M))
    assert listed == expected | LOCAL_ONLY | {"threads"}

    method_parameters = {"n_genes", "n_comps"}
    for function, own_keywords in (
        (multiome_bench.integrate, set()),
        (multiome_bench.analyze, {"report"}),
    ):
        signature = set(inspect.signature(function).parameters) - {"method", "keywords"}
        with pytest.raises(InputError, match="Unknown option") as error:
            function("rna_only", no_such_option=1)
        accepted = set(str(error.value).partition("Available: ")[2].rstrip(".").split(", "))
        assert signature | accepted == expected | LOCAL_ONLY | own_keywords | method_parameters

    manual = (ROOT / "docs/own_data.md").read_text(encoding="utf-8")
    table = manual.partition("| Subject | Options |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == expected


def test_the_three_interfaces_give_the_same_result(checkout, tiny, tiny_files, monkeypatch):
    monkeypatch.chdir(checkout.directory)
    whole = mudata.read_h5mu(tiny_files / "multiome.h5mu")
    for name, adata in (("a", whole["rna"][:100]), ("b", whole["rna"][100:200])):
        adata.obs[["cell_type"]].rename_axis("barcode").to_csv(f"{name}.csv")
        (adata := adata.copy()).obs = adata.obs[[]]
        adata.write(f"{name}.h5ad")
    whole["atac"][200:300].copy().write("c.h5ad")
    whole[300:600].copy().write("d.h5mu")
    fragments = next(tiny_files.glob("*fragments.tsv.gz"))
    Path("sheet.csv").write_text(
        "dataset,sample,rna,atac,labels,fragments\nlab,a,a.h5ad,,a.csv,\nlab,b,b.h5ad,,b.csv,\n"
        f"lab,c,,c.h5ad,,{fragments}\nlab,d,d.h5mu,d.h5mu,,{fragments}\n"
    )
    min_count = int(pd.Series(tiny.rna.counts.sum(1)).quantile(0.1))
    options = {
        "input": "sheet.csv",
        "genes": tiny_files / "genes.bed",
        "qc": f"min_rna_counts={min_count}",
        "exclude_labels": "type02",
        "n_clusters": 3,
        "seed": 7,
        "link_distance": 20_000,
        "link_fdr": 0.2,
        "link_all_pairs": "true",
    }
    arguments = [text for name, value in options.items() for text in (f"--{name}", str(value))]
    arguments += ["--set", "n_comps=12"]

    workflow_run = checkout.run("--workflow", "integrate", "--methods", "bridge", *arguments)
    assert workflow_run.exit_status == 0, workflow_run.output
    assert main(["integrate", "bridge", *arguments, "--out", "command.h5mu"]) == 0
    expected = multiome_bench.analyze("bridge", **options, n_comps=12, out="python.h5mu")

    assert expected.uns["multiome_bench"]["parameters"] == {"n_comps": 12}
    assert expected.obs["cluster"].nunique() == 3
    assert "type02" not in set(expected.obs["label"])
    assert expected["rna"].X.sum(1).min() >= min_count
    assert expected.obs.query("sample == 'a'")["label"].notna().all()
    links = expected.uns["links"]
    assert (expected.uns["link_summary"]["fdr"], links["significant"].all()) == (0.2, False)
    for path in (
        workflow_run.output_directory / "integrated/lab.bridge.h5mu",
        Path("command.h5mu"),
    ):
        actual = mudata.read_h5mu(path)
        assert path.with_suffix(".cells.csv").read_text() == Path("python.cells.csv").read_text()
        assert (actual["atac"].X != expected["atac"].X).nnz == 0
        pd.testing.assert_frame_equal(actual.uns["links"], links, check_dtype=False)
        assert list(actual["rna"].var) == list(expected["rna"].var)


@pytest.mark.slow
def test_auto_is_the_workflows_default(checkout):
    workflow_run = checkout.run("--workflow", "integrate", "--simulate", "tiny")
    assert workflow_run.exit_status == 0, workflow_run.output
    mdata = mudata.read_h5mu(workflow_run.output_directory / "integrated/simulated.auto.h5mu")
    assert mdata.uns["method_selection"]["selected"] == mdata.uns["multiome_bench"]["method"]
