from itertools import pairwise

import pytest

from multiome_bench.benchmark.design import read_design
from multiome_bench.errors import InputError

UNPAIRED_DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\n"
VALID_DESIGN = UNPAIRED_DESIGN + "multiome: {cells: 100}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UNPAIRED_DESIGN + "multiome: {cells: 0.3}", "multiome.cells: 0.3 is neither"),
        (UNPAIRED_DESIGN + "multiome: {cels: 100}", "Did you mean 'cells'"),
        (UNPAIRED_DESIGN + "multiome: {cells: [1,000]}", "thousands"),
        (UNPAIRED_DESIGN + "multiome: {cells: 5, depth: 0.5}", "not a percentage"),
        ("description: " + "[" * 50 + "]" * 50, "nested over"),
        (
            "a: &a [x, x]\n"
            + "".join(
                f"{anchor}: &{anchor} [{f'*{previous}, ' * 30}]\n"
                for previous, anchor in pairwise("abcdef")
            ),
            "100,000 values",
        ),
        (VALID_DESIGN + "replicate: 3", "Did you mean 'replicates'"),
        (VALID_DESIGN + "replicates: 1000000", "less than or equal to 1000"),
        (VALID_DESIGN + "multiome: {cells: 5}", "line 4 repeats"),
        (VALID_DESIGN + "modes: [multiome_split]", "Did you mean 'multiome-split'"),
        (VALID_DESIGN + "series: [{name: a}, {name: a}]", "unique `name`"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "YAML mapping"),
    ],
)
def test_invalid_design_file_is_rejected_with_its_cause(write_design, text, message):
    with pytest.raises(InputError, match=message):
        read_design(write_design(text))
