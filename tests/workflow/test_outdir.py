"""The replacement of results in --outdir, called without any task."""

import shutil
from pathlib import Path

import pytest

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data/format_1"
SCRIPT = """
include { checkOutdir ; publishResults ; recoverOutdir } from './workflows/outdir'

workflow {
    recoverOutdir(file(params.outdir))
    checkOutdir(file(params.outdir), [])
    publishResults(file(params.outdir), file('task'))
    println('Published')
}
"""


def read_tree(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.name not in ("trace.tsv", "timeline.html")
    }


def write_results(directory, name):
    shutil.copytree(FORMAT_1_DIRECTORY, directory)
    (directory / "figures").mkdir()
    (directory / f"figures/{name}.svg").write_text(name)
    (directory / "report.html").write_text(name)
    return directory


@pytest.fixture
def outdir(checkout):
    (checkout.directory / "main.nf").write_text(SCRIPT)
    write_results(checkout.directory / "task", "new")
    return write_results(checkout.directory / "results", "old")


def test_new_results_replace_all_earlier_ones(checkout, outdir):
    (outdir / "notes.txt").write_text("The user's")
    assert checkout.run(outdir=outdir).exit_status == 0
    expected = read_tree(checkout.directory / "task") | {"notes.txt": b"The user's"}
    assert read_tree(outdir) == expected


@pytest.mark.parametrize("killed_while", [None, "moving the old results", "moving the new results"])
def test_a_failed_or_killed_publication_keeps_the_earlier_results(checkout, outdir, killed_while):
    expected = read_tree(outdir)
    if killed_while:
        old_directory = outdir / ".publishing/old"
        old_directory.mkdir(parents=True)
        for name in ("run_info.json", "figures"):
            (outdir / name).rename(old_directory / name)
    if killed_while == "moving the new results":
        for path in list(outdir.glob("[a-z]*")):
            path.rename(old_directory / path.name)
        (outdir / ".publishing/old_moved").touch()
        for name in ("report.html", "summary.txt"):
            (outdir / name).write_text("of the killed run")
    # This file cannot be copied, and comes after the report and the tables.
    (checkout.directory / "task/figures/unreadable.svg").symlink_to("unreadable.svg")

    workflow_run = checkout.run(outdir=outdir)

    assert workflow_run.exit_status != 0
    assert "Too many levels of symbolic links" in workflow_run.output
    assert "Published" not in workflow_run.output
    assert read_tree(outdir) == expected


@pytest.mark.parametrize("content", ['{"format": 1, "kallisto_version": "0.50"}', "["])
def test_another_programs_run_info_is_refused(checkout, outdir, content):
    (outdir / "run_info.json").write_text(content)
    expected = read_tree(outdir)
    workflow_run = checkout.run(outdir=outdir)
    assert workflow_run.exit_status != 0
    assert "was not written by multiome-bench" in workflow_run.output
    assert read_tree(outdir) == expected
