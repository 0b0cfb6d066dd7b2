import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import mudata
import pytest

ROOT = Path(__file__).parents[2]
METRICS = "ari,kbet,link_f1"
SUMMARY_PROCESSES = {"PLAN", "AGGREGATE", "REPORT", "REGISTER_REPORTS"}


def select_scores(scores):
    return (
        scores[scores["metric"].isin(METRICS.split(","))]
        .drop(columns="dataset")
        .reset_index(drop=True)
    )


def test_every_condition_replicate_method_and_mode_is_scored(first_run):
    scores, runs, conditions, *_ = first_run.results
    assert list(conditions["multiome_cells"]) == [200, 400]
    assert runs.groupby(["method", "mode"]).size().to_dict() == {
        ("no_integration", "multiome-guided"): 4,
        ("oracle", "multiome-guided"): 4,
        ("random", "multiome-guided"): 4,
        ("seurat_v3", "multiome-split"): 4,
        ("seurat_v3", "unpaired"): 4,
        ("seurat_v4", "multiome-guided"): 4,
        ("type_mean", "multiome-guided"): 4,
    }
    assert set(runs["status"]) == set(scores["status"]) == {"ok"}
    assert (runs[["seconds", "cpu_seconds", "peak_memory_mb", "n_clusters"]] > 0).all(axis=None)
    assert set(scores.query("metric == 'foscttm'")["mode"]) == {"multiome-split"}
    links = scores.query("metric == 'link_f1'").groupby("method")["value"].mean()
    assert links["random"] < 0.15 < links["seurat_v3"] < links["oracle"]
    assert len(list(first_run.output_directory.glob("links/*.bedpe.gz"))) == 1 + 2 * 6
    assert {path.name for path in first_run.output_directory.glob("pipeline_info/*")} == {
        "trace.tsv",
        "timeline.html",
        "software_versions.yml",
    }
    assert set(scores.query("clustering == 'own'")["method"]) == {"seurat_v4", "oracle"}
    assert "28 of 28 method runs succeeded" in first_run.output
    assert "simulated, test_design: Which method?" in first_run.output

    ari = scores.query("metric == 'ari'").groupby("method")["value"].mean()
    assert ari["random"] < 0.02 < ari["no_integration"] < ari["seurat_v3"] < ari["oracle"] == 1


def test_truth_is_staged_only_for_controls_that_read_it(first_checkout, first_run):
    tasks = [path.parent for path in first_checkout.directory.glob("work/*/*/*.outcome.json")]
    assert len(tasks) >= len(first_run.results.runs)
    for task in tasks:
        command = (task / ".command.sh").read_text()
        reads_truth = any(f'"method":"{name}"' in command for name in ("oracle", "type_mean"))
        staged = {path.relative_to(task).parts[0] for path in task.rglob("*") if path.is_symlink()}
        assert staged == ({"inputs", "staged"} if reads_truth else {"inputs"})


def test_resume_reruns_only_the_affected_tasks(first_checkout, first_run):
    def resume_run(*arguments):
        options = "--metrics", "ari,nmi", "--controls", "false"
        return first_checkout.run("-profile", "test", "-resume", *options, *arguments)

    def edit_module(name):
        with (first_checkout.package_directory / name).open("a") as file:
            file.write("\n")

    def assert_reruns_only(method, workflow_run, other_processes):
        executed_tasks = workflow_run.executed_tasks
        assert set(executed_tasks) == {
            "INTEGRATE",
            "CLUSTER",
            "SUMMARIZE_EMBEDDING",
            "SCORE",
            *SUMMARY_PROCESSES,
            *other_processes,
        }
        assert all(
            method in tag
            for process in ("INTEGRATE", "CLUSTER", "SCORE")
            for tag in executed_tasks[process]
        )

    unchanged = first_checkout.run("-profile", "test", "-resume")
    assert unchanged.executed_tasks == {}
    assert unchanged.results.scores.equals(first_run.results.scores)

    advice_options = "--price_cell", 2, "--budget", 900, "--objective", "recall:type01"
    repriced = first_checkout.run("-profile", "test", "-resume", *advice_options)
    assert set(repriced.executed_tasks) == {"REPORT", "REGISTER_REPORTS"}

    refused = first_checkout.run("-profile", "test", "-resume", "--objective", "ami")
    assert refused.exit_status != 0
    assert "add it with --metrics default,ami" in refused.output
    assert "DRAW" not in refused.output

    edit_module("report/templates/base.html")
    edited = first_checkout.run("-profile", "test", "-resume")
    assert set(edited.executed_tasks) == {"FINGERPRINT", *SUMMARY_PROCESSES}
    assert set(resume_run().executed_tasks) == {"SCORE", *SUMMARY_PROCESSES}

    methods = first_checkout.package_directory / "methods"
    text = (methods / "random.py").read_text().replace('control="floor",', "")
    (methods / "added.py").write_text(text)
    assert_reruns_only(
        "added", resume_run("--methods", "seurat_v3,seurat_v4,added"), ["FINGERPRINT"]
    )

    edit_module("methods/seurat_v4.py")
    assert_reruns_only("seurat_v4", resume_run(), ["FINGERPRINT"])


def test_scores_are_independent_of_other_methods(checkout, first_run, tiny_files):
    """Also with shell and HTML syntax in a name, and with the parsers of Nextflow 26."""
    name = "=é $(touch ran) `touch ran` \"'<script>/"
    data_directory = checkout.directory / "my data"
    data_directory.mkdir()
    shutil.copy(tiny_files / "multiome.h5mu", data_directory / "pilot (1) é.h5mu")
    quoted = name.replace('"', '""')
    rows = f'dataset,sample,rna,atac\n"{quoted}",a,pilot (1) é.h5mu,pilot (1) é.h5mu\n'
    (data_directory / "sheet.csv").write_text(rows, encoding="utf-8")
    workflow_run = checkout.run(
        *(
            "-profile",
            "test",
            "--input",
            data_directory / "sheet.csv",
            "--genes",
            tiny_files / "genes.bed",
        ),
        *("--methods", "seurat_v4", "--controls", "false", "--replicates", "1", "--seed", "0"),
        *("--metrics", METRICS),
        NXF_SYNTAX_PARSER="v2",
        NXF_DISABLE_PARAMS_TYPE_DETECTION="true",
    )
    scores = workflow_run.results.scores
    expected = first_run.results.scores.query("method == 'seurat_v4' and replicate == 1")
    assert select_scores(scores).equals(select_scores(expected))
    assert set(scores["dataset"]) == {name}
    assert not list(checkout.directory.rglob("ran"))
    assert "&lt;script&gt;/" in (workflow_run.output_directory / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["simulated", "bone marrow"])
def test_resume_detects_a_changed_file_in_an_input_directory(checkout, request, sample):
    data_directory = checkout.directory / "data"
    if sample == "simulated":
        tiny, genes = request.getfixturevalue("tiny"), request.getfixturevalue("tiny_files")
        genes /= "genes.bed"
        data_directory.mkdir()
        for modality in ("rna", "atac"):
            getattr(tiny, modality).to_anndata().write(data_directory / f"{modality}.h5ad")
    else:
        shared = request.getfixturevalue("shared")
        genes = shared / "data/genes/hg38.bed.gz"
        shutil.copytree(shared / "data/bmmc_500", data_directory, copy_function=shutil.copyfile)
    arguments = ["--input", data_directory, "--genes", genes, "--replicates", 1]
    arguments += ["--methods", "seurat_v3", "--controls", "false", "--metrics", "ari"]
    assert set(checkout.run(*arguments).results.scores["status"]) == {"ok"}
    (data_directory / "rna.h5ad").write_bytes(b"")
    assert "rna.h5ad: cannot be read" in checkout.run(*arguments, "-resume").output


def test_resume_repeats_only_the_affected_integrations(checkout, tiny_files):
    def list_integrations_after_editing(*module_names):
        for name in module_names:
            with (checkout.package_directory / name).open("a") as file:
                file.write("\n")
        arguments = "--workflow", "integrate", "--methods", "rna_only,atac_only", "-resume"
        data = "--input", data_directory, "--genes", tiny_files / "genes.bed"
        return checkout.run(*arguments, *data).executed_tasks.get("ANALYZE", [])

    data_directory = checkout.directory / "data"
    data_directory.mkdir()
    mdata = mudata.read_h5mu(tiny_files / "multiome.h5mu")
    for modality in ("rna", "atac"):
        mdata[modality][:200].copy().write(data_directory / f"{modality}.h5ad")
    assert len(list_integrations_after_editing()) == 2
    edited_modules = "report/integration_page.py", "methods/liger.py", "methods/rna_only.py"
    assert len(list_integrations_after_editing(*edited_modules)) == 1


def test_docker_gives_the_same_scores(checkout, first_run):
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        assert not os.environ.get("CI"), "CI must have an engine"
        pytest.skip("no Docker engine is running")
    subprocess.run(["make", "images", "METHODS=core"], cwd=ROOT, check=True)
    workflow_run = checkout.run("-profile", "test,docker", "--replicates", 1, "--metrics", METRICS)
    expected = first_run.results.scores.query("replicate == 1")
    assert select_scores(workflow_run.results.scores).equals(select_scores(expected))
    assert workflow_run.results.info["workflow"]["containers"] == "docker"
    launcher = next(checkout.directory.glob("work/*/*/.command.run")).read_text()
    assert '-e "OPENBLAS_CORETYPE"' in launcher

    assert {path.stat().st_uid for path in checkout.directory.glob("work/*/*/*.json")} == {
        os.getuid()
    }
    assert (
        "`make images METHODS=glue`"
        in checkout.run("-profile", "test,docker", "--methods", "glue").output
    )

    example = (ROOT / "examples/ridge_map.py").read_text()
    custom_method = checkout.directory / "mine.py"
    custom_method.write_text(example.replace("layouts=", 'environment="scib", layouts='))
    integration = (
        "-profile",
        "test,docker",
        "--workflow",
        "integrate",
        "--custom_methods",
        custom_method,
    )
    assert "`make images METHODS=scib`" in checkout.run(*integration).output

    with (checkout.directory / "containers/core.yml").open("a") as file:
        file.write("# another environment\n")
    assert "`make images`" in checkout.run("-profile", "test,docker").output


@pytest.mark.slow
def test_a_run_that_is_killed_and_resumed_gives_the_same_tables(checkout, first_run):
    arguments = "-profile", "test", "--replicates", 1, "--controls", "false", "--metrics", METRICS
    with checkout.start(*arguments) as process:
        next(line for line in process.stdout if "CLUSTER" in line)
        os.killpg(process.pid, signal.SIGKILL)
    resumed = checkout.run(*arguments, "-resume")
    assert "PREPARE" not in resumed.executed_tasks
    expected = first_run.results.scores.query("replicate == 1 and method.str.startswith('seurat')")
    assert select_scores(resumed.results.scores).equals(select_scores(expected))


def test_the_wheel_contains_the_workflow(checkout, first_run, tmp_path):
    pip, target = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "installed"
    subprocess.run([*pip, "install", "--no-deps", "--target", target, ROOT], check=True)
    for name in ("bin", "modules", "workflows"):
        shutil.rmtree(checkout.directory / name)
    workflow_run = checkout.run(
        *("-profile", "test", "--replicates", 1, "--controls", "false"),
        *("--methods", "seurat_v4", "--metrics", METRICS),
        launcher=[target / "bin/multiome-bench", "run"],
        PYTHONPATH=str(target),
    )
    assert str(target) in workflow_run.output
    expected = first_run.results.scores.query("method == 'seurat_v4' and replicate == 1")
    assert select_scores(workflow_run.results.scores).equals(select_scores(expected))


def test_every_process_has_a_stub(checkout):
    executed_tasks = checkout.run("-profile", "test", "-stub").executed_tasks
    processes_with_stub = {
        path.stem.upper() for path in ROOT.glob("modules/*.nf") if "stub:" in path.read_text()
    }
    assert processes_with_stub == {path.stem.upper() for path in ROOT.glob("modules/*.nf")} - {
        "UTILS",
        "IMAGES",
        "STAGING",
    }
    assert processes_with_stub - set(executed_tasks) == {
        "SAMPLESHEET",
        "EXTERNAL",
        "EXPORT_DRAW",
        "EXPORT_EMBEDDINGS",
        "ANALYZE",
        "RESOLVE_METHODS",
    }
    # The two conditions of a replicate share a task.
    assert len(executed_tasks["INTEGRATE"]) == 28 / 2


@pytest.mark.parametrize(
    ("profile", "executor"),
    [("awsbatch,gpu", "awsbatch"), ("googlebatch", "google-batch"), ("slurm,apptainer", "slurm")],
)
def test_platform_profiles_set_the_executor(checkout, profile, executor):
    """The profile is resolved, and never launched."""
    config = subprocess.check_output(
        ["nextflow", "config", "-flat", "-profile", profile], cwd=checkout.directory, text=True
    )
    assert f"process.executor = '{executor}'" in config
