"""Reading published results.

tests/data/format_1 holds the unedited results of a simulated benchmark at commit 6de8f96. They
must stay readable, so never regenerate them.
"""

import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

from multiome_bench.contract import Method
from multiome_bench.errors import InputError
from multiome_bench.genomics.links import LinkTest
from multiome_bench.io import results as results_module
from multiome_bench.io.results import (
    CONDITION_COLUMNS,
    FORMAT_VERSION,
    NESTING_COLUMNS,
    RUN_COLUMNS,
    SCORE_COLUMNS,
    DesignInfo,
    LinkTestInfo,
    MethodInfo,
    MetricInfo,
    OptionsInfo,
    RunInfo,
    read_results,
)
from multiome_bench.scoring import Metric

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data" / "format_1"
FILE_NAMES = ["scores.csv", "runs.csv", "conditions.csv", "run_info.json", "portraits.json"]


@pytest.fixture
def results_directory(tmp_path):
    """A writable copy of the format 1 results."""
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "results")


def expect_input_error(path, phrase):
    """Expect an `InputError` that starts with `path` and contains `phrase`."""
    pattern = f"^{re.escape(str(path.resolve()))}: .*{re.escape(phrase)}"
    return pytest.raises(InputError, match=pattern)


def test_the_directory_may_be_a_string():
    assert len(read_results(str(FORMAT_1_DIRECTORY)).scores) == 40


def test_format_1_results_are_read_completely():
    results = read_results(FORMAT_1_DIRECTORY)

    assert list(results.scores) == SCORE_COLUMNS
    assert list(results.runs) == RUN_COLUMNS
    assert list(results.conditions) == [*CONDITION_COLUMNS, *NESTING_COLUMNS]
    assert list(results.panel_scores) == SCORE_COLUMNS
    assert results.panel_scores.empty
    assert (len(results.scores), len(results.runs)) == (40, 12)
    assert results.scores["value"].notna().all()
    assert results.scores["value"][0] == pytest.approx(0.38100887978133946)
    assert results.conditions["multiome_depth"].tolist() == [0.5, 1]
    stored_info = json.loads((FORMAT_1_DIRECTORY / "run_info.json").read_bytes())
    (design,), (stored_design,) = results.info["designs"], stored_info["designs"]
    method_defaults = dict.fromkeys(
        ["needs_labels", "needs_genes_if_unpaired", "accepts_packed_counts"], False
    )
    methods = {name: info | method_defaults for name, info in stored_info["methods"].items()}
    assert results.info == stored_info | {"designs": [design], "methods": methods}
    defaults = {"rna_depth": 1, "atac_depth": 1, "extra": 0}
    specs = {name: defaults | stored_design[name] for name in ("scRNA", "snATAC", "multiome")}
    design_defaults = {"nested": False, "max_base_cells": None, "held_out": None, "pilot_half": 0}
    assert design == stored_design | specs | design_defaults
    assert results.conditions[NESTING_COLUMNS].to_numpy().tolist() == [
        [depth, depth, 0, 0, 400 / 900] for depth in (0.5, 1)
    ]
    assert results.portraits == json.loads((FORMAT_1_DIRECTORY / "portraits.json").read_bytes())


def test_empty_cells_are_nan_in_numeric_columns_and_empty_strings_elsewhere():
    link_scores = read_results(FORMAT_1_DIRECTORY).scores.query("metric == 'link_f1'")
    assert link_scores["resolution"].isna().all()
    assert set(link_scores["clustering"]) == {""}


def test_record_types_have_the_stored_keys():
    info = read_results(FORMAT_1_DIRECTORY).info
    for record, record_type in (
        (info, RunInfo),
        (info["options"], OptionsInfo),
        (info["options"]["link_test"], LinkTestInfo),
        (info["designs"][0], DesignInfo),
        (info["methods"]["bridge"], MethodInfo),
        (info["metrics"]["ari"], MetricInfo),
    ):
        # Only a torch method records its devices.
        expected_keys = record_type.__required_keys__ | record_type.__optional_keys__ - {"devices"}
        assert set(record) == expected_keys


@pytest.mark.parametrize(
    ("dataclass_type", "record_type", "added_keys"),
    [
        (Method, MethodInfo, {"defaults"}),
        (Metric, MetricInfo, set()),
        (LinkTest, LinkTestInfo, set()),
    ],
)
def test_record_types_have_the_fields_of_their_dataclasses(dataclass_type, record_type, added_keys):
    field_names = {field.name for field in fields(dataclass_type)}
    assert record_type.__required_keys__ == field_names | added_keys


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_missing_file_is_named(results_directory, file_name):
    (results_directory / file_name).unlink()
    with expect_input_error(results_directory / file_name, "no such file"):
        read_results(results_directory)


@pytest.mark.parametrize("file_name", FILE_NAMES)
@pytest.mark.parametrize("content", [b"", b"\x80\x81 binary", b'{"unterminated'])
def test_unparsable_file_is_named(results_directory, file_name, content):
    path = results_directory / file_name
    path.write_bytes(content if path.suffix == ".json" else content.removeprefix(b"{"))
    with expect_input_error(path, "cannot be read as"):
        read_results(results_directory)


@pytest.mark.parametrize(
    ("file_name", "content", "phrase"),
    [
        ("run_info.json", [], "no integer `format`"),
        ("run_info.json", {"format": "1"}, "no integer `format`"),
        ("run_info.json", {"format": 1}, "required keys are missing (designs, "),
        ("run_info.json", {"format": 1, "integrations": []}, "--workflow integrate"),
        ("run_info.json", {"format": FORMAT_VERSION + 1, "version": "9.0"}, "newer version 9.0"),
        ("portraits.json", {}, "not a list of JSON objects"),
        ("portraits.json", [1], "not a list of JSON objects"),
        ("portraits.json", [{"id": "a"}], "required keys are missing (condition, "),
    ],
)
def test_unexpected_json_content_is_rejected(results_directory, file_name, content, phrase):
    (results_directory / file_name).write_text(json.dumps(content))
    with expect_input_error(results_directory / file_name, phrase):
        read_results(results_directory)


@pytest.mark.parametrize(
    ("file_name", "column"),
    [("scores.csv", "value"), ("runs.csv", "seconds"), ("conditions.csv", "multiome_cells")],
)
def test_missing_or_non_numeric_column_is_named(results_directory, file_name, column):
    path = results_directory / file_name
    table = pd.read_csv(path)

    table.drop(columns=column).to_csv(path, index=False)
    with expect_input_error(path, f"required columns are missing ({column})"):
        read_results(results_directory)

    table.assign(**{column: "text"}).to_csv(path, index=False)
    with expect_input_error(path, f"numeric `{column}`"):
        read_results(results_directory)


@pytest.mark.parametrize("function_name", ["read_json", "read_table"])
@pytest.mark.parametrize("error_type", [KeyError, ValueError])
def test_programming_errors_propagate(monkeypatch, function_name, error_type):
    def raise_error(*_):
        raise error_type("programming error")

    monkeypatch.setattr(results_module, function_name, raise_error)
    with pytest.raises(error_type) as exception_info:
        read_results(FORMAT_1_DIRECTORY)
    assert exception_info.type is error_type
