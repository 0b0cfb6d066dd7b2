"""Hatch build hook that adds the workflow to the wheel as multiome_bench/workflow/."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FILES = ["main.nf", "nextflow.config", "nextflow_schema.json", "tower.yml"]
DIRECTORIES = ["assets", "bin", "conf", "containers", "modules", "workflows"]


class WorkflowBuildHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if self.target_name != "wheel" or version == "editable":
            return
        # hatchling includes each source file once, but the wheel needs the package at two paths.
        self.temp_directory = TemporaryDirectory()
        root, staging_directory = Path(self.root), Path(self.temp_directory.name)
        ignore = shutil.ignore_patterns("__pycache__", "sif")
        for name in DIRECTORIES:
            shutil.copytree(root / name, staging_directory / name, ignore=ignore)
        for name in FILES:
            shutil.copy(root / name, staging_directory)
        build_data["force_include"][str(staging_directory)] = "multiome_bench/workflow"
