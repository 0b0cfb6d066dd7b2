import json

import pytest

from multiome_bench.benchmark.design import read_design
from multiome_bench.errors import InputError


@pytest.fixture
def read_text(tmp_path):
    def read_text(text):
        (tmp_path / "design.yaml").write_text(text)
        return read_design(tmp_path / "design.yaml")

    return read_text


@pytest.mark.parametrize("name", ["1_1", "1.10", "007", "0x1F", "10:50", "no", "2024-01-05", "12"])
def test_names_stay_as_typed(read_text, name):
    design = read_text(
        f"name: {name}\ntargets:\n  {name}: 5%\ngroups:\n  {name}:\n    donor: {name}\n"
        f"scRNA: {{samples: [{name}], without: {name}}}\nsettings:\n  wnn:\n    {name}: {{}}"
    )
    names = [design.name, *design.targets, *design.groups, *design.groups[name]["donor"]]
    names += [*design.scrna.samples, *design.scrna.without, *design.settings["wnn"]]
    assert names == [name] * 7


@pytest.mark.parametrize(
    "text",
    [
        "multiome: {cells: [1,500, 2,500]}",
        "multiome: {cells: [1,500,2,500]}",
        "multiome: {cells: [12,500]}",
        "multiome: {cells: [100,000]}",
        "multiome: {cells: [10:50]}",
        "multiome: {cells: 0100}",
        "replicates: 1_1",
        "settings: {wnn: {a: {n_genes: [500, 1,500]}}}",
        "clustering: {resolutions: [1:30]}",
    ],
)
def test_an_ambiguous_number_is_refused_with_its_line(read_text, text):
    with pytest.raises(InputError, match=r"line 2 has .* thousands separators"):
        read_text(f"name: a\n{text}")


def test_unambiguous_values_keep_their_types(read_text):
    design = read_text(
        "multiome: {cells: [50,100,1_000]}\nclustering: {resolutions: [k, 1.50]}\n"
        "settings: {wnn: {a: {rate: 0.50, flag: no, sizes: [200,400], text: '1.10', none: null}}}"
    )
    assert design.multiome.cells == [50, 100, 1000]
    assert design.clustering.resolutions == ["k", 1.5]
    assert json.dumps(design.settings["wnn"]["a"]) == (
        '{"rate": 0.5, "flag": false, "sizes": [200, 400], "text": "1.10", "none": null}'
    )


def test_the_number_of_resolutions_is_limited(read_text):
    with pytest.raises(InputError, match=r"clustering\.resolutions: .* at most 100 items"):
        read_text(f"clustering: {{resolutions: {[1 + i / 1000 for i in range(101)]}}}")
