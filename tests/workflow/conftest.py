import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from multiome_bench.io.results import read_results

ROOT = Path(__file__).parents[2]


class WorkflowRun(NamedTuple):
    exit_status: int
    output: str
    output_directory: Path

    @property
    def results(self):
        assert self.exit_status == 0, self.output
        return read_results(self.output_directory)

    @property
    def executed_tasks(self):
        """The tags of the tasks that were not taken from the cache, by process."""
        assert self.exit_status == 0, self.output
        trace = pd.read_csv(self.output_directory / "pipeline_info/trace.tsv", sep="\t")
        trace = trace[trace["status"] != "CACHED"]
        return trace.groupby(trace["process"].str.split(":").str[-1])["tag"].agg(list).to_dict()


class Checkout:
    """A copy of the workflow that a test may edit, run by the real engine."""

    def __init__(self, directory):
        self.directory, self.run_count = directory, 0
        self.package_directory = directory / "bin/multiome_bench"
        for name in (
            "assets",
            "bin",
            "conf",
            "containers",
            "modules",
            "workflows",
        ):
            shutil.copytree(ROOT / name, directory / name)
        for name in ("main.nf", "nextflow.config", "nextflow_schema.json"):
            shutil.copy(ROOT / name, directory)

    def start(self, *arguments, outdir=None, launcher=("nextflow", "run", "."), **env):
        self.run_count += 1
        self.outdir = outdir or self.directory / f"results {self.run_count}"
        return subprocess.Popen(
            [*launcher, "-ansi-log", "false", "--outdir", self.outdir, *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", "NXF_OFFLINE": "true", **env},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            output = process.stdout.read()
        return WorkflowRun(process.returncode, output, self.outdir)


def pytest_itemcollected(item):
    """Tests that share the first run go to one worker."""
    if "first_run" in item.fixturenames:
        item.add_marker(pytest.mark.xdist_group("first_run"))


@pytest.fixture
def render_page(tmp_path):
    """Opens a page in Chromium, and checks that it draws all plots without messages or requests."""
    browser = shutil.which("chromium")

    def render(page):
        assert page.stat().st_size < 10e6
        if not browser:
            assert not os.environ.get("CI"), "CI must have a browser"
            pytest.skip("Chromium is not installed")
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync enable-logging=stderr dump-dom"
        flags += " virtual-time-budget=60000" + (" no-sandbox" if os.geteuid() == 0 else "")
        # The browser blocks whatever this policy does not allow, and logs each attempt.
        policy = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
        policy += "style-src 'unsafe-inline'; img-src data:"
        guarded_head = f'<head><meta http-equiv="Content-Security-Policy" content="{policy}">'
        html = page.read_text(encoding="utf-8")
        (tmp_path / "guarded.html").write_text(
            html.replace("<head>", guarded_head, 1), encoding="utf-8"
        )
        command = [
            browser,
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={tmp_path}/browser",
        ]
        process = subprocess.run(
            [*command, (tmp_path / "guarded.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert not [line for line in process.stderr.splitlines() if ":CONSOLE" in line]
        body = process.stdout.rpartition("</head>")[2]
        assert body.count('class="marks"') == html.count("<figure>") > 0
        return body

    return render


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


@pytest.fixture(scope="session")
def first_checkout(tmp_path_factory):
    return Checkout(tmp_path_factory.mktemp("workflow"))


@pytest.fixture(scope="session")
def first_run(first_checkout):
    return first_checkout.run("-profile", "test")
