from pathlib import Path
from runpy import run_path
from typing import get_args

import numpy as np

from multiome_bench.genomics.links import LINK_TESTS
from multiome_bench.parameters import Parameters, parse_parameters
from multiome_bench.simulation.presets import PRESETS

ROOT = Path(__file__).parents[1]


def test_the_generated_files_are_up_to_date():
    files = run_path(ROOT / "setup/generate_parameters.py")["generate_files"]()
    assert len(files) == 3
    for path, content in files.items():
        assert path.read_text(encoding="utf-8") == content, f"run `make parameters` for {path.name}"


def test_the_choices_are_those_that_are_implemented():
    fields = Parameters.model_fields
    assert get_args(fields["simulate"].annotation) == tuple(PRESETS)
    assert get_args(fields["link_test"].annotation) == tuple(LINK_TESTS)
    assert {test.distance for test in LINK_TESTS.values()} == {fields["link_distance"].default}


def test_numpy_integers_are_accepted():
    parameters = parse_parameters({"seed": np.int64(3), "n_clusters": np.uint8(5)})
    assert (parameters.seed, parameters.n_clusters) == (3, 5)
