"""Delimited text tables: those that users export from spreadsheets, and the published results."""

import csv
import re
import sys
from collections import Counter
from lzma import LZMAError
from pathlib import Path
from tarfile import TarError
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from xopen import xopen

from multiome_bench.errors import InputError
from multiome_bench.io.files import (
    build_read_error,
    translate_read_errors,
    write_atomically,
)

# A spreadsheet evaluates a field that starts with one of these, and hides a leading apostrophe.
ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")
FAST_GZIP = {"method": "gzip", "compresslevel": 1, "mtime": 0}
# How R, pandas and spreadsheets write a missing value.
MISSING_VALUES = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "None"]
# In order of precedence: a comma is the most likely to occur inside a field.
DELIMITERS = "\t;,"
# The number of leading lines in which the delimiter and the header are detected.
DETECTION_LINE_COUNT = 20
MAX_EXCERPT_LENGTH = 80
ENCODING_REMEDY = 'Save it as text in UTF-8, which a spreadsheet calls "CSV UTF-8".'
# What `pd.read_csv` raises for malformed text, and for the compression formats that it infers.
READ_CSV_ERROR_TYPES = (ValueError, csv.Error, BadZipFile, LZMAError, TarError)
# xopen imports these faster substitutes for zlib on the platforms that have them.
ZLIB_SUBSTITUTES = ("isal.isal_zlib", "zlib_ng.zlib_ng")
XOPEN_ERROR_TYPES = (
    LZMAError,
    *(sys.modules[name].error for name in ZLIB_SUBSTITUTES if name in sys.modules),
)


def normalize_column_name(header: str) -> str:
    """Return `header` in snake case, so that `Cell Type` and `cell_type` name the same column."""
    return re.sub(r"[\s_]+", "_", header.strip().lower())


def read_user_table(
    path: Path, column: str = "", description: str = "a table in UTF-8"
) -> pd.DataFrame:
    """Read a UTF-8 table with tabs, semicolons or commas as delimiters.

    Parameters
    ----------
    path
        The file, which may be compressed.
    column
        A column name that identifies the header. Rows above the first one that contains it are
        a title, and are skipped.
    description
        What error messages call the expected content.

    Returns
    -------
    Every field as stripped text, without empty rows or columns. The header is the first row.
    """
    with (
        translate_read_errors(path, description, *XOPEN_ERROR_TYPES),
        xopen(path, "rt", encoding="utf-8-sig", newline="", threads=0) as file,
    ):
        try:
            lines = file.readlines()
        except UnicodeDecodeError as error:
            raise InputError(f"cannot be read as {description}. {ENCODING_REMEDY}") from error
    lines = [line.replace("\xa0", " ") for line in lines]
    if any("\0" in line for line in lines):
        raise InputError(
            f"cannot be read as {description} (it contains NUL characters). {ENCODING_REMEDY}"
        )
    delimiter = _detect_delimiter(lines[:DETECTION_LINE_COUNT])
    records = _parse_records(lines, delimiter)
    rows = [row for record in records if any(row := [field.strip() for field in record])]
    if not rows:
        raise build_read_error(path, description, "it has no rows")
    header, *body = rows[_find_header_index(rows[:DETECTION_LINE_COUNT], column) :]

    modal_width = Counter(map(len, body)).most_common(1)[0][0] if body else 0
    if modal_width == len(header) + 1 and any(row[-1] for row in body if len(row) == modal_width):
        # R writes no header field above the row names.
        header = ["", *header]
    width = max(len(header), modal_width)
    for row in body:
        if any(row[width:]):
            raise InputError(
                f"the row {row} has more fields than the others. "
                f"Enclose text that contains {delimiter!r} in double quotes."
            )
    table = pd.DataFrame([row[:width] + [""] * (width - len(row)) for row in (header, *body)])
    return table.loc[:, (table != "").any()]


def _parse_records(lines: list[str], delimiter: str) -> list[list[str]]:
    """Split `lines` into fields, and reject a quote that extends over the following rows."""
    # The final empty line makes an unclosed quote in the last row span several lines too.
    reader = csv.reader([*lines, "\n"], delimiter=delimiter, skipinitialspace=True)
    records: list[list[str]] = []
    start = 0
    try:
        for record in reader:
            if reader.line_num > start + 1:
                # A spreadsheet cell may contain line breaks, but not whole rows.
                next(csv.reader(lines[start:], reader.dialect, strict=True))
                row_width = max(len(record), 2)
                inner_lines = filter(str.strip, lines[start : reader.line_num])
                if all(line.count(delimiter) >= row_width - 1 for line in inner_lines):
                    raise csv.Error(f"it extends to line {reader.line_num}")
            records.append(record)
            start = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"cannot be read from line {start + 1}, which has an unclosed quote or an oversized "
            f"field ({error}): {lines[start].strip()[:MAX_EXCERPT_LENGTH]!r}. "
            "Close or remove the quote."
        ) from error
    return records


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that occurs in the most lines.

    CSV sniffers misjudge unquoted tables whose labels all contain a comma, such as Cell Ontology's
    "CD4-positive, alpha-beta T cell".
    """
    return max(DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in lines))


def _find_header_index(rows: list[list[str]], column: str) -> int:
    """Return the index of the first row that contains `column`, or 0."""
    name = normalize_column_name(column)
    for index, row in enumerate(rows):
        if name and name in map(normalize_column_name, row):
            return index
    return 0


def promote_header_row(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its first row, normalized, as the column names."""
    names = pd.Index([normalize_column_name(field) for field in table.iloc[0]])
    if names.has_duplicates:
        raise InputError(
            f"the column {names[names.duplicated()][0]!r} appears twice. Rename or remove one."
        )
    return table.iloc[1:].set_axis(names, axis=1)


def check_near_duplicate_names(names: pd.Series, subject: str = "the table") -> None:
    """Reject `names` that differ only in case, Unicode form or a final period.

    Such names are ambiguous: they may be typing variants or distinct values. `subject` starts the
    error message.
    """
    first_name_by_key: dict[str, str] = {}
    for name in names.unique():
        key = normalize("NFKC", name).casefold().removesuffix(".")
        first_name = first_name_by_key.setdefault(key, name)
        if first_name != name:
            raise InputError(
                f"{subject} has both {first_name!r} and {name!r}. Use one spelling if they mean "
                "the same, and clearly distinct names if they do not."
            )


def convert_to_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped text, with "" for a missing value and integers without ".0"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Converting the few categories is faster than converting every cell.
        names = convert_to_text(column.cat.categories.to_series()).to_numpy()
        values = np.append(names, "")[column.cat.codes]
        return pd.Series(values, column.index, dtype=object, name=column.name)
    text = column.astype(object).convert_dtypes().astype("string").str.strip().fillna("")
    return text.mask(text.isin(MISSING_VALUES), "").astype(object)


def find_column(table: pd.DataFrame, key: str) -> pd.Series | None:
    """Return the column `key` as text, or None if there is none.

    An exact match takes precedence over a match under `normalize_column_name`.
    """
    names = [
        name
        for name in table.columns
        if normalize_column_name(str(name)) == normalize_column_name(key)
    ]
    return convert_to_text(table[key if key in names else names[0]]) if names else None


def write_table(path: Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    """Write `table` atomically as .csv, .tsv or .tsv.gz, without its index.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe.
    """
    # The object, string and categorical dtypes all have the kind "O".
    escaped_columns = {
        name: pd.Series(map(_escape_formula, column), column.index, dtype=object)
        for name, column in table.items()
        if column.dtype.kind == "O"
    }
    with write_atomically(path) as temporary_path:
        table.assign(**escaped_columns).to_csv(
            temporary_path,
            sep=_get_delimiter(path),
            index=False,
            float_format=float_format,
            compression=FAST_GZIP if path.suffix == ".gz" else None,
        )


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(ESCAPED_PREFIXES) else value


def read_table(path: Path, numeric_columns: list[str]) -> pd.DataFrame:
    """Read the output of `write_table`. Columns other than `numeric_columns` remain text."""
    table = pd.read_csv(path, sep=_get_delimiter(path), dtype=str, keep_default_na=False)
    columns = {name: table[name].str.removeprefix("'") for name in table}
    columns |= {name: pd.to_numeric(table[name]) for name in numeric_columns}
    return table.assign(**columns)


def _get_delimiter(path: Path) -> str:
    return "\t" if ".tsv" in path.suffixes else ","
