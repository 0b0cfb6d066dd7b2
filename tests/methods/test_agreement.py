"""The documentation states the tolerance that the agreement tests assert, and stays within it."""

import re
from pathlib import Path
from statistics import mean

import pytest

from benchmarks.agreement import PORT_TITLES, TABLE_HEADER
from benchmarks.ports import AGREEMENT_HEADER, COMPARISONS
from multiome_bench.methods._agreement import SCORE_TOLERANCE

ROOT = Path(__file__).parents[2]


def test_readme_states_the_tested_tolerance():
    text = " ".join((ROOT / "README.md").read_text().split())
    tolerances = re.findall(r"ARI and NMI are within (\d+\.\d+)", text)
    assert tolerances == [str(SCORE_TOLERANCE)]


def test_documented_scores_of_every_port_are_within_the_tolerance():
    text = (ROOT / "docs/methods.md").read_text()
    table = text.split(TABLE_HEADER)[1].split("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table.strip().splitlines()]
    assert [row[0] for row in rows if row[0] != "… own clusters"] == list(PORT_TITLES.values())
    for title, ari, original_ari, nmi, original_nmi, *_ in rows:
        for port_mean, original_range in ((ari, original_ari), (nmi, original_nmi)):
            # An original has at most two seeds, so the middle of its range is its mean.
            original_mean = mean(map(float, original_range.split("–")))
            assert float(port_mean) == pytest.approx(original_mean, abs=SCORE_TOLERANCE), title


@pytest.mark.parametrize("method_id", ["stabmap", "uinmf", "mojitoo"])
def test_documented_cortex_scores_of_a_live_comparison_are_within_the_tolerance(method_id):
    table = (ROOT / "docs/methods.md").read_text().split(AGREEMENT_HEADER)[1]
    row = table.split(f"| {COMPARISONS[method_id].title} | cortex |")[1]
    ari, original_ari, nmi, original_nmi = map(float, row.split("|")[:4])
    assert (ari, nmi) == pytest.approx((original_ari, original_nmi), abs=SCORE_TOLERANCE)
