import pandas as pd
import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.tables import read_table, read_user_table, write_table


def test_formulas_are_escaped_and_round_trip(tmp_path):
    table = pd.DataFrame({"text": ["=cmd()", "+1", "-", "@a", "'b", "NA", 'c,"d'], "value": -0.5})
    write_table(tmp_path / "table.csv", table)
    assert (tmp_path / "table.csv").read_text().splitlines()[1:3] == ["'=cmd(),-0.5", "'+1,-0.5"]
    assert read_table(tmp_path / "table.csv", ["value"]).equals(table)


@pytest.mark.parametrize("delimiter", ["\t", ";"])
@pytest.mark.parametrize(
    "label",
    ["CD4-positive, alpha-beta T cell", "CD16-positive, CD56-dim natural killer cell, human"],
)
def test_unquoted_commas_in_every_label_are_not_delimiters(tmp_path, delimiter, label):
    """As R's write.table(quote=FALSE) writes Cell Ontology labels."""
    rows = [[f"AAAC{base}-1", label] for base in "ACGT"]
    (tmp_path / "labels.txt").write_text("\n".join(["cell_type", *map(delimiter.join, rows)]))
    table = read_user_table(tmp_path / "labels.txt", "cell_type")
    assert table.to_numpy().tolist() == [["", "cell_type"], *rows]


@pytest.mark.parametrize("dtype", [object, "string", "category", None])
def test_formulas_are_escaped_in_every_text_dtype(tmp_path, dtype):
    table = pd.DataFrame({"text": pd.Series(["=a", None, "b"], dtype=dtype), "value": -1})
    write_table(tmp_path / "table.csv", table)
    assert (tmp_path / "table.csv").read_text().splitlines()[1:] == ["'=a,-1", ",-1", "b,-1"]


def test_numbers_in_an_object_column_are_not_escaped(tmp_path):
    write_table(tmp_path / "table.csv", pd.DataFrame({"mixed": [-1, "-1"]}, index=[0, 0]))
    assert (tmp_path / "table.csv").read_text().splitlines()[1:] == ["-1", "'-1"]


@pytest.mark.parametrize(
    ("rows", "line_number"),
    [
        ('a,B\nb,"T\nc,NK\n', 3),
        ('a,B\nb,"T', 3),
        ('a,"B\nb,T\nc,"NK"\n', 2),
        ('a,"B\nb,T\nc,NK"\n', 2),
        ('a,"B\n' + "b,T\n" * 50_000, 2),
    ],
    ids=["open", "last_row", "before_quoted_field", "closed_in_later_row", "long_table"],
)
def test_unclosed_quote_is_rejected_with_its_line_number(tmp_path, rows, line_number):
    (tmp_path / "labels.csv").write_text("barcode,cell_type\n" + rows)
    with pytest.raises(InputError, match=f"line {line_number}, which has an unclosed quote"):
        read_user_table(tmp_path / "labels.csv")


def test_quoted_field_may_contain_a_line_break(tmp_path):
    (tmp_path / "table.csv").write_text('a,"first\nsecond"\nb,"third" \n')
    assert list(read_user_table(tmp_path / "table.csv")[1]) == ["first\nsecond", "third"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_rejected_with_the_remedy(tmp_path, encoding):
    (tmp_path / "table.csv").write_text("barcode,cell_type\na,naïve", encoding)
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_user_table(tmp_path / "table.csv")
