import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.readers.samplesheet import Sample, read_samplesheet

SAMPLESHEET = "dataset,sample,rna,atac,site\nNA,01,my files/a.h5,b.h5,é\n"


def test_samplesheet_is_read_in_every_export_format(tmp_path, export_table):
    (tmp_path / "sheet.csv").write_bytes(export_table(SAMPLESHEET).encode())
    expected = Sample("01", {"rna": "my files/a.h5", "atac": "b.h5"}, {"site": "é"})
    assert read_samplesheet(tmp_path / "sheet.csv") == {"NA": [expected]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLESHEET.replace("sample", "sampel"), "Should 'sampel' be renamed"),
        (SAMPLESHEET + "NA,01,a,b,c\n", "listed twice"),
        (SAMPLESHEET.replace("my files/a.h5,b.h5", ","), "names no file"),
        (SAMPLESHEET.replace("site", "fragment"), "Did you mean 'fragments'"),
        (SAMPLESHEET.partition("\n")[0], "no samples"),
        ("", "cannot be read"),
        (SAMPLESHEET + "na,02,a,b,c\n", "both 'NA' and 'na'"),
        (SAMPLESHEET + "NA,02,a,b,c\nNA,03,a,b,Basel, CH\n", "more fields than the others"),
    ],
)
def test_invalid_samplesheet_is_rejected(tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(InputError, match=f"sheet.csv: .*{message}"):
        read_samplesheet(tmp_path / "sheet.csv")
