"""The modality, identifiers and GC content of the features in a user's `var` table."""

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import match_peak_names
from multiome_bench.io.readers.cell_tables import convert_to_names, find_columns, is_row_numbers
from multiome_bench.utils.accounting import record_filter
from multiome_bench.utils.typing import Array

# Keyed by the lower-case names of MuData modalities and of feature types.
MODALITY_BY_NAME = {
    **dict.fromkeys(["rna", "gex", "gene expression"], "rna"),
    **dict.fromkeys(["atac", "peaks", "peak", "chromatin accessibility"], "atac"),
}
OTHER_TYPE_PATTERN = r".* capture|adt|hto|custom|motifs?"
# The patterns of columns are in order of preference. `concatenate` appends a suffix such as "-0".
TYPE_COLUMN_PATTERNS = (r"feature_?types?(-.+)?", "modality")
ID_COLUMN_PATTERNS = (r"gene_?ids?(-.+)?", r"(gene_)?ensembl(_?gene)?(_?ids?)?")
GENERIC_ID_COLUMN_PATTERNS = (r"(feature_?)?ids?", "accession")
SYMBOL_COLUMN_PATTERNS = (
    r"((gene|hgnc|mgi)_?)?symbols?(-.+)?",
    r"(feature|(external_)?gene(_short)?)_?names?(-.+)?",
    "genes?",
)
# SeuratDisk's `raw` has its names in the column `_index`, which users rename to `features`.
NAME_COLUMN_PATTERNS = ("_index", "features?", *SYMBOL_COLUMN_PATTERNS, "(peak|name)s?")
GC_COLUMN_PATTERN = r"(?i)(percent[._ ]?)?gc([._ ]?(percent|content|fraction|bias))?"
ENSEMBL_ID_PATTERN = r"(ENS[A-Z]*G|FBgn|WBGene)\d+(\.\d+)?(_PAR_Y)?"
COMMON_PEAK_PATTERN = r"(?:chr[^:\-]+|[^:]+(?=:))[:_\-]\d+[_\-]\d+"
CHROMOSOME_PREFIX_PATTERN = r"(?i)chr(\d+|[xym]|mt|un)[:_.\-]"
# A table has genes and peaks only if each makes up this fraction, or genes reach this count.
MIN_MODALITY_FRACTION = 0.05
MIN_GENE_COUNT = 10
# Among genes, a peak needs a chromosome, a colon or a long number, all of which RP11-34-567 lacks.
PEAK_EVIDENCE_PATTERN = r"(?i)^chr|^scaffold|:|\d{5}|^(?:\d+|[XY]|MT)[_.\-].*\d{3}$"


def index_by_feature_name(var: pd.DataFrame) -> pd.DataFrame:
    """Return `var` indexed by text, which comes from a column if the index has row numbers."""
    names = var.index.astype(str)
    if _is_range(names):
        for column in find_columns(var, (*NAME_COLUMN_PATTERNS, *ID_COLUMN_PATTERNS)):
            values = pd.Index(convert_to_names(var[column]))
            if not values.hasnans and not is_row_numbers(values):
                names = values
                break
    return var.set_axis(names.rename(None))


def complete_raw_features(raw_var: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `raw`, which often has more rows than `var` and fewer columns."""
    if raw_var.index.equals(var.index) or (len(raw_var) == len(var) and _is_range(raw_var.index)):
        return var
    if find_columns(raw_var, TYPE_COLUMN_PATTERNS):
        return raw_var
    types = var.loc[~var.index.duplicated(), find_columns(var, TYPE_COLUMN_PATTERNS)]
    return raw_var.join(types)


def classify_features(var: pd.DataFrame, modality: str | None, notes: list[str]) -> Array:
    """Return "rna", "atac" or "" (dropped) for each feature, with shape (n_features,).

    Parameters
    ----------
    var
        The features, indexed by name.
    modality
        What the name of a MuData modality says, if `var` belongs to one.
    notes
        Receives a sentence for each kind of dropped feature.
    """
    types = _get_stated_types(var)
    stated = types.str.lower().map(MODALITY_BY_NAME).fillna("").to_numpy(object)
    is_other_type = types.notna().to_numpy() & (stated == "")
    other_types = ", ".join(sorted(types[is_other_type].unique()))
    retained_count = int(np.sum(~is_other_type))
    record_filter(notes, "features", len(var), retained_count, f"of the type {other_types}")

    modalities = stated.copy()
    if modality is None:
        if (is_untyped := types.isna().to_numpy()).any():
            modalities[is_untyped] = _classify_names(var.index)[is_untyped]
    elif (stated == "rna").any() and (stated == "atac").any():
        # The modality is a whole multiome matrix.
        modalities[(stated == "") & ~is_other_type] = modality
    else:
        modalities[~is_other_type] = modality
        has_chromosome = var.index.str.match(CHROMOSOME_PREFIX_PATTERN) if modality == "rna" else []
        if np.sum(has_chromosome) > MIN_MODALITY_FRACTION * len(var):
            modalities[~is_other_type] = _classify_names(var.index)[~is_other_type]
            if not (modalities == "rna").any():
                raise InputError(
                    f"the RNA modality holds peaks, such as {var.index[0]!r}. Check whether the "
                    "names of the modalities are swapped."
                )
    reason = "that are named neither as genes nor as peaks"
    record_filter(notes, "features", retained_count, int(np.sum(modalities != "")), reason)
    return modalities


def build_feature_table(var: pd.DataFrame, modality: str) -> pd.DataFrame:
    """Return the `id` and `symbol` of genes, missing where unknown, and `gc` in percent, if any."""
    features = pd.DataFrame(index=var.index)
    if modality == "rna":
        features["id"], features["symbol"] = _identify_genes(var)
    for column in var.columns[var.columns.astype(str).str.fullmatch(GC_COLUMN_PATTERN)]:
        gc = pd.to_numeric(var[column], errors="coerce").to_numpy(float)
        features["gc"] = gc if (gc > 1).any() else 100 * gc
    return features


def _is_range(names: pd.Index) -> bool:
    """Return whether the strings `names` count from 0 or 1. Other numbers may be Entrez ids."""
    if not len(names) or names[0] not in ("0", "1"):
        return False
    return names.equals(pd.RangeIndex(int(names[0]), int(names[0]) + len(names)).astype(str))


def _get_stated_types(var: pd.DataFrame) -> pd.Series:
    """Return each feature's type. A column of other values, such as biotypes, is ignored."""
    stated = pd.Series(index=range(len(var)), dtype=str)
    for column in find_columns(var, TYPE_COLUMN_PATTERNS):
        types = convert_to_names(var[column])
        kinds = types.drop_duplicates().str.lower()
        if (kinds.isin(MODALITY_BY_NAME) | kinds.str.fullmatch(OTHER_TYPE_PATTERN)).any():
            stated = stated.fillna(types)
    return stated


def _classify_names(names: pd.Index) -> Array:
    """Classify by the whole table, since single genes are named like peaks."""
    # Parsing every name takes longer than reading the matrix.
    if all(part.str.fullmatch(COMMON_PEAK_PATTERN).all() for part in (names[:1], names)):
        return np.full(len(names), "atac")
    is_peak = np.array(match_peak_names(names), bool)
    if is_peak.all() or not is_peak.any():
        return np.where(is_peak, "atac", "rna")
    is_gene = ~is_peak
    is_gene[is_gene] = ~names[is_gene].str.match(CHROMOSOME_PREFIX_PATTERN)
    if is_gene.mean() < MIN_MODALITY_FRACTION and is_gene.sum() < MIN_GENE_COUNT:
        return np.where(is_peak, "atac", "")
    is_gene[is_peak] = ~names[is_peak].str.contains(PEAK_EVIDENCE_PATTERN)
    is_peak &= ~is_gene
    if is_peak.mean() < MIN_MODALITY_FRACTION:
        return np.full(len(names), "rna")
    return np.select([is_peak, is_gene], ["atac", "rna"], "")


def _identify_genes(var: pd.DataFrame) -> tuple[Array, Array]:
    """Return the id and the symbol of each gene."""

    def combine_columns(columns: list[str]) -> pd.Series:
        combined = pd.Series(index=names.index, dtype=str)
        for column in columns:
            values = convert_to_names(var[column])
            if not _is_range(pd.Index(values)):
                combined = combined.fillna(values)
        return combined

    names = pd.Series(var.index, dtype=str)
    generic_ids = combine_columns(find_columns(var, GENERIC_ID_COLUMN_PATTERNS))
    ids = combine_columns(find_columns(var, ID_COLUMN_PATTERNS))
    symbols = combine_columns(find_columns(var, SYMBOL_COLUMN_PATTERNS))
    # CELLxGENE makes symbols unique by appending the id.
    symbols = symbols.str.replace(rf"_{ENSEMBL_ID_PATTERN}$", "", regex=True).fillna(names)
    # Writers of 10x files repeat the symbols where they have no ids.
    ids = ids.mask((ids == symbols).all() & ~ids.str.fullmatch(ENSEMBL_ID_PATTERN))
    is_id = symbols.str.fullmatch(ENSEMBL_ID_PATTERN)
    for values in (generic_ids, names):
        if ids.hasnans:
            ids = ids.fillna(values.where(values.str.fullmatch(ENSEMBL_ID_PATTERN)))
    return ids.array, symbols.mask(is_id).array
