"""Gene annotation from BED, GTF or GFF3 files."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from warnings import catch_warnings

import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.annotation import MISSING_COORDINATES, strip_gene_versions
from multiome_bench.genomics.intervals import normalize_chromosome_names
from multiome_bench.io.files import build_read_error, prefix_errors_with_path, translate_read_errors
from multiome_bench.io.tables import READ_CSV_ERROR_TYPES

DESCRIPTION = "gene annotation (BED, GTF or GFF3)"
GFF_SUFFIXES = {".gtf", ".gff", ".gff3"}
GFF_COLUMNS = ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
# BED12 has this many fields. Later ones are ignored.
MAX_BED_FIELDS = 12
STRANDS = ["+", "-"]
# Ensembl's BioMart writes strands as numbers.
NUMERIC_STRANDS = {"1": "+", "+1": "+", "-1": "-"}
# A gene spans its records of the first of these types that the file has.
RECORD_TYPE_PATTERNS = ["gene$", "^(?:transcript|mRNA)$", "^exon$"]


def read_annotation(path: Path) -> pd.DataFrame:
    """Read gene coordinates from GTF or GFF3 (by extension) or BED, which may be compressed.

    Returns
    -------
    The columns `chrom`, `start`, `end` (0-based, half-open), `strand` and `coding`, with one row
    for each name of a gene (symbol and id) as the index. A name has one row for each
    chromosome, which is the first in the file; `select_loci` chooses among them. A gene without
    a stated type is `coding`.
    """
    with prefix_errors_with_path(path):
        is_gff = any(suffix.lower() in GFF_SUFFIXES for suffix in path.suffixes)
        genes = _read_gff(path) if is_gff else _read_bed(path)
        if genes.empty:
            raise InputError("the file lists no genes. Check that it is a gene annotation.")
    genes = genes.assign(
        chrom=normalize_chromosome_names(genes["chrom"]),
        name=strip_gene_versions(genes["name"]),
    )
    return genes.drop_duplicates(["name", "chrom"]).set_index("name")[list(MISSING_COORDINATES)]


def _read_bed(path: Path) -> pd.DataFrame:
    """Read BED6, or the same without the score. Lines without coordinates are headers."""
    fields = _read_bed_fields(path)
    genes = pd.DataFrame(
        {
            "chrom": fields[0],
            "start": _parse_coordinates(fields[1]),
            "end": _parse_coordinates(fields[2]),
            "name": fields[3],
            "strand": _parse_strands(fields),
        }
    )
    is_comment = genes["chrom"].str.startswith("#")
    is_gene = (
        ~is_comment
        & (genes[["chrom", "name"]] != "").all(axis=1)
        & genes["start"].between(0, genes["end"])
        & genes["strand"].isin(STRANDS)
    )
    is_header = is_comment | genes["chrom"].str.startswith(("track", "browser"))
    for index, row in fields[~is_gene & ~is_header].iterrows():
        line = " ".join(row).strip()
        # A malformed gene differs from a title or column names by its coordinates. The first line
        # may be a title with a year, so it also needs a strand.
        if re.search(r"\d{3}", line) and (index > 0 or row.isin(STRANDS).any()):
            raise _build_bed_error(line)
    if len(fields) and not is_gene.any():
        raise _build_bed_error(" ".join(fields.iloc[-1]).strip())
    return genes[is_gene].astype({"start": "int64", "end": "int64"}).assign(coding=True)


def _read_bed_fields(path: Path) -> pd.DataFrame:
    """Return the unquoted fields of each line, padded with "" to `MAX_BED_FIELDS` columns."""
    with (
        translate_read_errors(path, DESCRIPTION, *READ_CSV_ERROR_TYPES),
        # pandas warns when it truncates a line to `names`.
        catch_warnings(action="ignore", category=pd.errors.ParserWarning),
    ):
        # No `comment`: it would also cut a line at a spreadsheet's #REF! or #N/A.
        fields = pd.read_csv(
            path,
            sep=r"[\s,;]+",
            engine="python",
            encoding="utf-8-sig",
            names=range(MAX_BED_FIELDS),
            index_col=False,
            dtype=str,
            keep_default_na=False,
        )
    fields = fields.fillna("")
    text = "".join(fields.to_numpy().ravel())
    if "\0" in text:
        raise build_read_error(path, DESCRIPTION, "it contains NUL characters")
    return fields.map(lambda field: field.strip('"')) if '"' in text else fields


def _parse_strands(fields: pd.DataFrame) -> pd.Series:
    """Return the strand from the fifth or the sixth field, or another value if neither has one."""
    strands = fields[4].where(fields[4].isin(STRANDS), fields[5])
    for column in (5, 4):
        # A column of scores may hold 1, but never -1.
        if (fields[column] == "-1").any():
            return strands.where(strands.isin(STRANDS), fields[column].replace(NUMERIC_STRANDS))
    return strands


def _parse_coordinates(text: pd.Series) -> pd.Series:
    """Return integers, or NaN. R writes 100000 as 1e+05, and pandas may as 100000.0."""
    values = pd.to_numeric(text, errors="coerce")
    # In 12.000 the period is a thousands separator.
    return values.where((values % 1 == 0) & ~text.str.endswith(".000"))


def _build_bed_error(line: str) -> InputError:
    return InputError(
        f"the line {line[:80]!r} is not chrom, start, end, name, score (optional) and "
        "strand (+ or -, or 1 or -1). A GTF or GFF3 file must have that extension."
    )


def _read_gff(path: Path) -> pd.DataFrame:
    """Read GTF or GFF3, with one row for each gene's symbol and one for its id."""
    records, regions = _read_gff_records(path)
    with translate_read_errors(path, DESCRIPTION, OverflowError, ValueError):
        records = records.astype({"start": "int64", "end": "int64"})

    attributes = records["attributes"]
    symbols = _extract_attribute(attributes, "gene_name|gene_symbol|Name|gene")
    biotypes = _extract_attribute(attributes, "gene_type|gene_biotype|biotype")
    records = records.assign(
        id=_extract_attribute(attributes, "gene_id|ID").fillna(symbols),
        symbol=symbols,
        coding=biotypes.fillna("protein_coding") == "protein_coding",
    )
    genes = records.groupby(["id", "chrom", "strand"], sort=False, as_index=False).agg(
        start=("start", "min"),
        end=("end", "max"),
        symbol=("symbol", "first"),
        coding=("coding", "any"),
    )
    # GTF and GFF3 coordinates are 1-based and closed.
    genes["start"] -= 1
    # The peaks may name a chromosome by its accession or by its alias, so both loci are listed.
    aliases = genes["chrom"].map(_parse_chromosome_aliases(regions))
    genes = pd.concat([genes, genes.assign(chrom=aliases)[aliases.notna()]])
    named_genes = pd.concat([genes.assign(name=genes[key]) for key in ("symbol", "id")])
    return named_genes.dropna(subset="name")


def _read_gff_records(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the records of the first of `RECORD_TYPE_PATTERNS` that occurs, and the regions."""
    records: list[pd.DataFrame] = []
    regions = []
    best_level = len(RECORD_TYPE_PATTERNS) - 1
    for chunk in _iter_gff_chunks(path):
        regions.append(chunk[chunk["type"] == "region"])
        for level, pattern in enumerate(RECORD_TYPE_PATTERNS[: best_level + 1]):
            matches = chunk[chunk["type"].str.contains(pattern, na=False)]
            if len(matches) and level < best_level:
                records, best_level = [], level
            if level == best_level:
                records.append(matches)
                break
    return pd.concat(records), pd.concat(regions)


def _parse_chromosome_aliases(regions: pd.DataFrame) -> dict[str, str]:
    """Return the chromosome name of each accession, from the region records of NCBI's GFF3."""
    molecule_types = _extract_attribute(regions["attributes"], "genome")
    # A scaffold also has the attribute `chromosome`, but its own coordinates.
    names = _extract_attribute(regions["attributes"], "chromosome")
    names = names.where(molecule_types == "chromosome").mask(molecule_types == "mitochondrion", "M")
    return dict(names.set_axis(regions["chrom"]).dropna())


def _iter_gff_chunks(path: Path) -> Iterator[pd.DataFrame]:
    with (
        translate_read_errors(path, DESCRIPTION, *READ_CSV_ERROR_TYPES),
        pd.read_csv(
            path,
            sep="\t",
            names=GFF_COLUMNS,
            # Ignores the empty fields after trailing tabs.
            usecols=GFF_COLUMNS,
            index_col=False,
            comment="#",
            quoting=csv.QUOTE_NONE,
            dtype=str,
            chunksize=200_000,
        ) as chunks,
    ):
        try:
            yield from chunks
        except pd.errors.ParserError as error:
            # pandas reports a file without any line of nine fields as an error in `usecols`.
            cause = f"it lists no genes in nine fields that are separated by tabs: {error}"
            raise build_read_error(path, DESCRIPTION, cause) from error


def _extract_attribute(attributes: pd.Series, key_pattern: str) -> pd.Series:
    """Return the value of the first key that matches `key_pattern`, without Ensembl's `gene:`."""
    return attributes.str.extract(rf'(?:^|;)\s*(?:{key_pattern})[ =]"?(?:gene:)?([^";]+)')[0]
