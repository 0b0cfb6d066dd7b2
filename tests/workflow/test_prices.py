"""The workflow and `validate` refuse prices that the report could not apply."""

import shutil

import pytest

from multiome_bench.cli.main import main
from multiome_bench.errors import InputError
from multiome_bench.io.readers.cellranger_metrics import check_reads

MILLION_PRICES = ["--price_rna_reads", "2", "--price_atac_reads", "3"]
READ_CHECK_SCRIPT = """
include { checkReadsAreKnown } from './workflows/prices'

workflow {
    def summary = [dataset: 'd', sequencing: [rna: [molecules: 1000.0], atac: [molecules: 3000.0]]]
    [[rna_reads: 499], [rna_reads: 500], [atac_reads: 1499], [atac_reads: 1500]].each { advice ->
        try {
            checkReadsAreKnown(advice, summary)
            advice.each { name, reads -> println("--${name} ${reads} is accepted") }
        }
        catch (Exception failure) {
            println((failure.cause ?: failure).message)
        }
    }
}
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (MILLION_PRICES[:2], "--price_rna_reads requires --price_atac_reads"),
        ([*MILLION_PRICES, "--price_reads", "1"], "either per cell or per million"),
        ([*MILLION_PRICES, "--rna_reads", "3000"], "the ATAC read pairs per cell of"),
    ],
)
def test_unusable_prices_stop_before_any_task(checkout, tiny_files, capsys, arguments, message):
    arguments = ["--input", str(tiny_files / "multiome.h5mu"), *arguments]
    workflow_run = checkout.run(*arguments)
    assert workflow_run.exit_status == 1
    assert message in workflow_run.output
    assert "Submitted process" not in workflow_run.output
    assert main(["validate", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_workflow_rejects_the_same_read_counts_as_the_report(checkout):
    (checkout.directory / "main.nf").write_text(READ_CHECK_SCRIPT)
    output = checkout.run().output
    for library, molecule_count in (("rna", 1000), ("atac", 3000)):
        min_reads = molecule_count // 2
        check_reads(min_reads, molecule_count, library)
        assert f"--{library}_reads {min_reads} is accepted" in output
        with pytest.raises(InputError):
            check_reads(min_reads - 1, molecule_count, library)
        message = f"--{library}_reads {min_reads - 1} cannot give the {molecule_count} counts"
        assert message in output


@pytest.mark.slow
def test_a_directory_without_metrics_stops_before_the_plan(checkout, tiny_files, tmp_path):
    (tmp_path / "outs").mkdir()
    shutil.copy(tiny_files / "multiome.h5mu", tmp_path / "outs")
    workflow_run = checkout.run("--input", tmp_path / "outs", *MILLION_PRICES)
    assert "the RNA read pairs per cell of 'outs' are unknown" in workflow_run.output
    assert ":PLAN" not in workflow_run.output
