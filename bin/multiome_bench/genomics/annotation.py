"""Locating genes in an annotation."""

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.genomics.intervals import MITOCHONDRIAL_CHROMOSOME
from multiome_bench.utils.typing import Array

MISSING_COORDINATES = {"chrom": "", "start": -1, "end": -1, "strand": "", "coding": False}
MIN_ANNOTATED_FRACTION = 0.2
# The patches and alternative haplotypes of UCSC, Ensembl and RefSeq, after normalisation.
PATCH_PATTERN = r"_(?:alt|fix|hap\d+|PATCH)$|^chr_?(?:HSCHR|HG\d|N[TW]_)"


def select_loci(annotation: pd.DataFrame, peaks: pd.DataFrame) -> pd.DataFrame:
    """Keep one locus of each name: the first on a chromosome with `peaks`, or else the first.

    Of the chromosomes with peaks, patches and alternative haplotypes come last.
    """
    chroms = annotation["chrom"]
    ranks = np.where(chroms.isin(peaks["chrom"].unique()), chroms.str.contains(PATCH_PATTERN), 2)
    ranked = annotation.iloc[np.argsort(ranks, kind="stable")]
    return ranked[~ranked.index.duplicated()]


def locate_genes(features: pd.DataFrame, annotation: pd.DataFrame) -> pd.DataFrame:
    """Look up the coordinates of each gene by its id, or else its name, or else its symbol.

    Parameters
    ----------
    features
        One row for each gene, indexed by name, with the optional columns `id` and `symbol`.
    annotation
        The result of `select_loci`.

    Returns
    -------
    The row of `annotation` for each gene, with the index of `features`. Genes that are not in the
    annotation have `MISSING_COORDINATES`.

    Raises
    ------
    InputError
        If the fraction of genes that are in the annotation is below `MIN_ANNOTATED_FRACTION`.
    """
    rows = np.full(len(features), -1)
    for keys in _list_lookup_keys(features):
        rows = np.where(rows >= 0, rows, annotation.index.get_indexer(keys))
    if np.mean(rows >= 0) < MIN_ANNOTATED_FRACTION:
        raise InputError(
            f"Only {np.sum(rows >= 0)} of the data's {len(rows)} genes are in the annotation, but "
            f"at least {MIN_ANNOTATED_FRACTION:.0%} are required. The data has names such as "
            f"{list(features.index[:3])}, and the annotation has {list(annotation.index[:3])}. "
            "Check whether the annotation is for another species or uses other gene identifiers."
        )
    # The index −1 selects this appended row.
    missing_row = pd.DataFrame([MISSING_COORDINATES])
    return pd.concat([annotation, missing_row]).iloc[rows].set_axis(features.index)


def find_mitochondrial_genes(features: pd.DataFrame, annotation: pd.DataFrame | None) -> Array:
    """Find the genes that `annotation` puts on `chrM`, or whose name or symbol starts with `MT-`.

    Parameters
    ----------
    features
        One row for each gene, indexed by name, with the optional columns `id` and `symbol`.
    annotation
        The result of `read_annotation`.

    Returns
    -------
    A boolean mask of shape (n_genes,).
    """
    is_mitochondrial = np.zeros(len(features), bool)
    for keys in _list_lookup_keys(features):
        is_mitochondrial |= keys.str.match(r"(?i)MT-", na=False).to_numpy()
        if annotation is not None:
            names = annotation.index[annotation["chrom"] == MITOCHONDRIAL_CHROMOSOME]
            is_mitochondrial |= keys.isin(names).to_numpy()
    return is_mitochondrial


def _list_lookup_keys(features: pd.DataFrame) -> list[pd.Series]:
    """Return the genes' ids, names and symbols, in this order of precedence, without versions."""
    columns = features.get("id"), features.index.to_series(), features.get("symbol")
    return [strip_gene_versions(column) for column in columns if column is not None]


def strip_gene_versions(names: pd.Series) -> pd.Series:
    """Remove the version suffix from Ensembl ids, and leave other names unchanged."""
    return names.astype(str).str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True)
